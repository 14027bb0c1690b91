"""Random expressions and aggregates give what DuckDB gives.

DuckDB is told what is implied here: text is read as a number, and a division by zero is null.
"""

import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import streamgom
from tests.expressions.computing import compute, with_key_and_time

WORDS = ["a", "A", "ab", "a/b/c", "/é%", "a_b", "x.y", "b\\", " a ", "it's", "a\nb", None]
NUMERALS = ["0", "7", "-3", "12.5", "-0.25", "1e2", "007", "n/a", "4.", None]
PATTERNS = ["'a'", "'^a.'", "'(a)(b)?'", r"'[(/](\w)'", "'(?:a|x)(.)'"]
LIKES = ["'a%'", "'%b'", "'_'", "'%.%'", "'a_b'", "'%\\'", "'/é%'"]

#: For each type, its forms. A capital stands for a part: Text, Number, Boolean, or Double.
FORMS = {
    "T": [
        *("lower(§T)", "upper(§T)", "trim(§T)", "concat(§T, §T, §T)", "(§T || §T)"),
        *("coalesce(§T, §T)", "nullif(§T, §T)", "replace(§T, 'a', 'bb')", "if(§B, §T, §T)"),
        *("split_part(§T, '/', 2)", "split_part(§T, 'a', -1)", "regexp_extract(§T, §P)"),
        *("regexp_extract(§T, '(a|x)(.)?', 2)", "case §T when §T then §T else §T end"),
        *("case when §B then §T when §B then §T end", "cast(§B as text)", "length(§T)::text"),
    ],
    "N": [
        *("(§N + §N)", "(§N - §N)", "(§L * §L)", "(- §N)", "abs(§N)", "round(§N, 1)"),
        *("coalesce(§N, §N)", "nullif(§N, §N)", "case when §B then §N else §N end"),
        *("(§N % nullif(§L, 0))", "cast(§N as integer)", "cast(§N as decimal(12, 1))"),
        *("length(§T)", "cast(§B as int)", "(i // nullif(length(§T), 0))"),
    ],
    "D": ["(§N / nullif(§N, 0))", "(§N + f)", "(f * §N)", "cast(§N as double)"],
    "B": [
        *(f"(§{kind} {sign} §{kind})" for kind in "TN" for sign in ("=", "<>", "<", ">=")),
        *("(§B and §B)", "(§B or §B or §B)", "(not §B)", "(§B is true)", "(§B is not false)"),
        *("(§T is null)", "(§N is not null)", "(§T is distinct from §T)", "(§N between §N and §N)"),
        *("(§T in ('a', 'ab'))", "(§T not in (§T, 'A', null))", "(§N in (7, 12.5, §N))"),
        *("(§T like §K)", "(§T not like §K)", "(§T ilike §K)", "(§T not like '%!%' escape '!')"),
        *("regexp_matches(§T, §P)", "regexp_matches(§T, §P, 'i')"),
    ],
}
#: `#` marks text that is read as a number.
LEAVES = {
    "T": ["s", "s", "u", "'a'", "'it''s'", "''"],
    "N": ["(#n + 0)", "(#m * 1)", "i", "2", "0", "-1.5"],
    "B": ["b", "true", "(#n > 1)", "(i = #m)"],
    "P": PATTERNS,
    "K": LIKES,
}


def expression(chance, kind, depth):
    if kind in "PKL" or not depth or (kind != "D" and chance.random() < 0.15):
        return chance.choice(LEAVES["N" if kind == "L" else kind])
    head, *rest = chance.choice(FORMS[kind]).split("§")
    return head + "".join(expression(chance, part[0], depth - 1) + part[1:] for part in rest)


def for_duckdb(text):
    for name in "nm":
        text = text.replace(f"#{name}", f"try_cast({name} as decimal(12, 3))")
    return text


def random_columns(chance, rows):
    choices = {"s": WORDS, "u": WORDS, "n": NUMERALS, "m": NUMERALS}
    choices |= {"i": [0, 1, -7, 12, None], "f": [0.5, -2.25, 1e3, None], "b": [True, False, None]}
    return {name: [chance.choice(some) for _ in range(rows)] for name, some in choices.items()}


def comparable(values):
    return [round(float(v), 7) if isinstance(v, Decimal | float) else v for v in values]


@pytest.mark.parametrize("seed", range(8))
def test_scalars(seed):
    chance = random.Random(seed)
    columns = random_columns(chance, 60)
    texts = [expression(chance, chance.choice("TTNNBBD"), chance.randint(1, 3)) for _ in range(60)]
    found, _ = compute([text.replace("#", "") for text in texts], columns)
    rows = duckdb.from_arrow(with_key_and_time(columns))
    expected = zip(*rows.select(", ".join(map(for_duckdb, texts))).fetchall(), strict=True)
    for text, ours, theirs in zip(texts, found, expected, strict=True):
        assert comparable(ours) == comparable(theirs), text


AGGREGATES = {
    **dict.fromkeys(["count(§T)", "count(distinct §T)", "count(*)", "count(distinct §N)"], ""),
    **dict.fromkeys(["sum(§N)", "avg(§N)", "min(§N)", "max(§D)", "sum(#n)", "max(#m)"], ""),
    **dict.fromkeys(["bool_or(§B)", "bool_and(§B)"], ""),
    **dict.fromkeys(["list(§T)", "list(§B)"], " order by t"),
    **dict.fromkeys(["first(§T)", "last(§T)", "last(§B)", "first(§N)"], " order by t"),
}


@pytest.mark.parametrize("seed", range(4))
def test_aggregates(seed):
    chance = random.Random(seed)
    columns = random_columns(chance, 300)
    columns |= {"k": [f"k{chance.randrange(40):02}" for _ in range(300)]}
    table = pa.table(columns | {"t": chance.sample(range(10**9, 10**9 + 300), 300)})
    ours, theirs = {}, []
    for number, (form, ordering) in enumerate(2 * list(AGGREGATES.items())):
        head, _, kind = form[:-1].partition("§")
        argument = expression(chance, kind, 2) if kind else ""
        condition = expression(chance, "B", 1) if number >= len(AGGREGATES) else None
        where = f" filter (where {condition})" if condition else ""
        ours[f"x{number}"] = f"{head}{argument}){where}".replace("#", "")
        if head in ("first(", "last("):
            where = f" filter (where {condition or 'true'} and {argument} is not null)"
        theirs.append(for_duckdb(f"{head}{argument}{ordering}){where}"))

    # The parts overlap in time, so their spans do.
    parts = [table.slice(first, 100) for first in (0, 100, 200)]
    with pytest.warns(streamgom.InputWarning, match="could not be read as a number"):
        found = streamgom.sessions(parts, key="k", time="t", aggregates=ours)
    query = f"select {', '.join(theirs)} from events group by k order by k"
    expected = zip(*duckdb.from_arrow(table).query("events", query).fetchall(), strict=True)
    for name, values in zip(ours, expected, strict=True):
        assert comparable(found[name].to_pylist()) == comparable(values), ours[name]
