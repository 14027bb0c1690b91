"""Coded text, against plain lists."""

import random

import numpy as np
import pyarrow as pa
import pytest

from streamgom.model.coding import CODED, concat_coded, take_coded

TEXTS = [None, "", "a", "twelve bytes", "thirteen byte", "é" * 200]


def as_views(texts):
    return pa.array(texts, pa.string_view())


def as_dictionary(texts):
    return pa.array(texts, pa.string()).dictionary_encode()


@pytest.mark.parametrize("form", [as_views, as_dictionary])
def test_taken_rows_have_a_dictionary_of_only_their_values(form):
    texts = random.Random(0).choices(TEXTS, k=300)
    rows = np.array([row for row, text in enumerate(texts[7:]) if text != "a"][::-1])

    taken = take_coded(form(texts)[7:], rows)

    taken.validate(full=True)
    assert taken.to_pylist() == [texts[7 + row] for row in rows]
    assert sorted(filter(None, taken.dictionary.to_pylist())) == sorted(TEXTS[3:])


def test_a_dictionary_keeps_its_type_and_may_be_left_with_no_entry():
    column = pa.array(["a", "b", None, "c"]).cast(pa.dictionary(pa.int8(), pa.string()))
    taken = take_coded(column, np.array([3, 2, 0, 3]))
    assert (taken.type, taken.to_pylist()) == (column.type, ["c", None, "a", "c"])
    assert take_coded(column, np.array([2])).to_pylist() == [None]


def test_text_that_never_repeats_gets_no_dictionary():
    texts = [f"message-{number}" for number in range(100)]
    assert take_coded(as_views(texts), np.arange(100)).equals(pa.array(texts))


def test_a_column_stays_coded_beside_plain_text_a_large_dictionary_and_a_missing_column():
    texts = random.Random(0).choices(TEXTS, k=50)
    columns = [as_dictionary(texts), pa.array(texts), as_dictionary(texts)[48:]]
    batches = [pa.record_batch({"text": each, "n": range(len(each))}) for each in columns]

    joined = concat_coded([*batches, pa.record_batch({"n": [7]})])

    joined.validate(full=True)
    assert joined.schema == pa.schema({"text": CODED, "n": pa.int64()})
    assert joined["text"].to_pylist() == [*texts, *texts, *texts[48:], None]
    assert joined["n"].to_pylist() == [*range(50), *range(50), 0, 1, 7]
