"""Frames of pandas and Polars go in, and `label` gives them back with their sessions."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import streamgom
from streamgom import InputError, InputWarning

CLICKS = pa.table(
    {
        "user": [7, 8, 7, 7, 7],
        "at": pd.to_datetime(
            [f"2026-01-05 {t}" for t in ("9:10", "9:00", "9:00", "11:00", "9:10")]
        ),
        "event": ["buy", "view", "view", "view", "buy"],
        "price": [19.99, None, 0.01, 5.0, 19.99],
        "message": [1, 2, 3, 4, 1],
    }
)
FIELDS = {"key": "user", "time": "at"}


def test_a_pandas_frame_keeps_its_index_its_types_and_what_arrow_cannot_hold():
    frame = CLICKS.to_pandas().astype({"event": "category"}).assign(odd=[object(), 1, "a", [], 2])
    frame.index = pd.Index([5, 5, 3, 2, 1], name="row")
    labelled = streamgom.label(frame, **FIELDS)
    pd.testing.assert_frame_equal(labelled.drop(columns=["session_id", "position"]), frame)
    morning, later, other = streamgom.sessions(frame, **FIELDS)["id"].to_pylist()
    assert labelled["session_id"].tolist() == [morning, other, morning, later, morning]
    assert labelled["position"].tolist() == [2, 1, 1, 1, 3]


def test_the_time_may_be_a_pandas_index():
    frame = CLICKS.to_pandas().set_index("at")
    assert streamgom.label(frame, **FIELDS)["position"].tolist() == [2, 1, 1, 1, 3]


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_a_polars_frame_comes_back_as_its_own_kind_with_nulls_for_what_did_not_count(kind):
    frame = kind(CLICKS)
    labelled = streamgom.label(frame, **FIELDS, dedupe="message", where="user = 7")
    assert_frame_equal(labelled.drop("session_id", "position"), frame)
    assert labelled.lazy().collect()["position"].to_list() == [2, None, 1, 1, None]


def test_any_other_table_comes_back_as_arrow_whatever_its_batches():
    options = FIELDS | {"split_after": "price > 10"}
    for table in (CLICKS.to_reader(2), duckdb.from_arrow(CLICKS)):
        assert streamgom.label(table, **options)["position"].to_pylist() == [2, 1, 1, 1, 1]
    assert streamgom.label(CLICKS.slice(0, 0), **options).shape == (0, 7)


def test_a_rejected_row_stays_in_its_place():
    frame = pl.DataFrame({"user": [None, 7, 7], "at": ["2026-01-05", "never", "2026-01-05"]})
    with pytest.warns(InputWarning, match="rejected"):
        assert streamgom.label(frame, **FIELDS)["position"].to_list() == [None, None, 1]


@pytest.mark.parametrize(
    ("frame", "message"),
    [("a.log", "pass events_to"), (CLICKS.append_column("position", CLICKS[0]), "rename or drop")],
)
def test_label_refuses_files_and_overwrites_no_column(frame, message):
    with pytest.raises(InputError, match=message):
        streamgom.label(frame, **FIELDS)


def test_aggregates_keep_a_typed_column_s_type():
    frame = pl.DataFrame(CLICKS).with_columns(day=pl.col("at").dt.date(), paid=pl.col("price") > 9)
    aggregates = {
        "person": "first(user)",
        "prices": "list(price)",
        "total": "sum(price)",
        "days": "list(distinct day)",
        "paid": "last(paid)",
        "bought": "min(at) filter (where paid)",
    }
    rows = streamgom.sessions(frame, **FIELDS, aggregates=aggregates).select([*aggregates])
    assert rows.to_pylist()[0] == {
        "person": 7,
        "prices": [0.01, 19.99, 19.99],
        "total": Decimal("39.99"),
        "days": [date(2026, 1, 5)],
        "paid": True,
        "bought": datetime(2026, 1, 5, 9, 10, tzinfo=UTC),
    }
    assert rows.schema.field("person").type == pa.int64()


def test_a_lazy_frame_computes_only_the_columns_that_are_used():
    frame = pl.LazyFrame(CLICKS).with_columns(failing=pl.col("event").cast(pl.Int8))
    rows = streamgom.sessions(frame, **FIELDS, aggregates={"n": "count(price)"})
    assert rows["n"].to_pylist() == [3, 1, 0]
    with pytest.raises(pl.exceptions.InvalidOperationError):
        frame.collect()
