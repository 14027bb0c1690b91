"""Computes expressions as users do: as the first value of sessions of one event each."""

import warnings

import pyarrow as pa

import streamgom


def with_key_and_time(columns):
    count = len(next(iter(columns.values())))
    return pa.table({**columns, "k": [f"{row:06}" for row in range(count)], "t": [1e9] * count})


def compute(expressions, columns, **options):
    """Each expression's values, and the warnings."""
    aggregates = {f"x{number}": f"first({text})" for number, text in enumerate(expressions)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", streamgom.InputWarning)
        table = with_key_and_time(columns)
        results = streamgom.sessions(table, key="k", time="t", aggregates=aggregates, **options)
    return [results[name].to_pylist() for name in aggregates], [str(w.message) for w in caught]


def values(expression, texts, **options):
    """With the field `x`."""
    return compute([expression], {"x": pa.array(texts)}, **options)[0][0]
