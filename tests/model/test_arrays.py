"""The gathering kernels, against Arrow's own `take` and plain lists."""

import random
from itertools import compress

import numpy as np
import pyarrow as pa
import pytest

from streamgom.model._take import take_lists
from streamgom.model.arrays import filter_rows, offsets_of, take

TEXTS = [None, "", "a", "twelve bytes", "thirteen byte", "é" * 200]
COLUMNS = {
    "string": pa.array,
    "binary": lambda texts: pa.array(texts, pa.binary()),
    "views": lambda texts: pa.concat_arrays(
        [pa.array(half, pa.string_view()) for half in (texts[:50], texts[50:])]
    ),
    "null codes": lambda texts: pa.array(texts).dictionary_encode(),
    "null entries": lambda texts: pa.array(texts).dictionary_encode("encode"),
    "numbers": lambda texts: pa.array([(text and len(text)) or None for text in texts]),
    "lists": lambda texts: pa.array([(text and [text]) or None for text in texts]),
}


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("kind", COLUMNS)
def test_take_gives_the_values_of_its_rows(kind, count):
    rng = random.Random(count)
    column = COLUMNS[kind](rng.choices(TEXTS, k=100))[3:]
    rows = pa.array(rng.choices([None, *range(len(column))], k=count + 5), pa.int64())[5:]

    taken = take(column, rows)

    taken.validate(full=True)
    values = column.to_pylist()
    assert taken.to_pylist() == [None if row is None else values[row] for row in rows.to_pylist()]


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_filter_keeps_the_chosen_values_and_their_type(kind, share):
    rng = random.Random(0)
    column = COLUMNS[kind](rng.choices(TEXTS, k=100))[3:]
    kept = np.array([rng.random() < share for _ in column])

    filtered = filter_rows(pa.record_batch({"values": column}), kept)["values"]

    filtered.validate(full=True)
    assert filtered.type == column.type
    assert filtered.to_pylist() == list(compress(column.to_pylist(), kept))


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_or_list_that_is_not_there_is_an_error(row):
    with pytest.raises(IndexError):
        take(pa.array(["a", "b"]), pa.array([0, row]))
    with pytest.raises(IndexError):
        take_lists(np.array([0, 1, 2]), np.array([7, 8]), np.array([0, row]))


def test_take_lists_gives_whole_lists():
    lists, chosen = [[4, 5], [], [6], [7, 8, 9]], [3, 1, 0, 3]
    offsets = offsets_of(np.array(list(map(len, lists))))

    bounds, items = take_lists(offsets, np.arange(4, 10), np.array(chosen))

    assert [part.tolist() for part in np.split(items, bounds[1:-1])] == [lists[n] for n in chosen]
