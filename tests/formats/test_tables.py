"""Tables as people save them, and as Python holds them."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from streamgom.errors import InputError
from streamgom.model.events import Field
from tests.formats.reading import from_topic, micros, read, replayed

AMOUNT = (Field("amount", pa.decimal128(30, 2), "amount", required=True),)
NAMES = {"key": "user_id", "time": "when", "fields": AMOUNT}
CLEAN = "user_id,when,amount\n007,2026-01-15 09:00:00,1234.5\n7,2026-01-16 10:30:00,-2\n"
ROWS = [
    {"key": "007", "time": micros("2026-01-15 09:00"), "amount": Decimal("1234.5")},
    {"key": "7", "time": micros("2026-01-16 10:30"), "amount": Decimal(-2)},
]
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "title": "Visits, January\nExported by ops\n\n" + CLEAN,
    "padded title": "Visits;;\n;;\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "case and spaces": CLEAN.replace("user_id,when,amount", " User ID , WHEN,Amount "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted line ends": CLEAN.replace("\n", ',"a\n""b"",c"\n'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{n or ''},{x}\n" for n, x in enumerate(CLEAN.splitlines())),
    "header repeated": CLEAN.replace("\n7", "\nuser_id,when,amount\n7"),
    "commented header": "# " + CLEAN,
    "decimal commas": SEMICOLONS.replace("1234.5", "1.234,50"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "day first": CLEAN.replace("2026-01-15", "15/01/2026").replace("2026-01-16", "16/01/2026"),
    "aligned": "user_id  when                  amount\n-------  -------------------  -------\n"
    "007      2026-01-15 09:00:00  1,234.5\n7        2026-01-16 10:30:00       -2\n",
    "padded": "Visits in January\n\nuser_id when  amount\n  007 2026-01-15T09:00  1234.5\n"
    '    7 "2026-01-16 10:30"      -2\n',
    "month first": CLEAN.replace("2026-01-15", "1/15/26").replace("2026-01-16", "1/16/26"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_rows_however_it_was_saved(save, name):
    path = save(SAVED[name])
    whole = read(path, **NAMES)
    assert (whole.rows, whole.rejects) == (ROWS, [])
    assert read(path, block_bytes=7, **NAMES).outcome == whole.outcome
    assert replayed(path, **NAMES).outcome == whole.outcome


def test_without_a_header_columns_go_by_number_or_by_given_names(save):
    rows = CLEAN.splitlines()[1:]
    assert read(save(rows), key="1", time="2").column("key") == ["007", "7"]
    assert read(save(rows), columns="user_id,when,amount", **NAMES).rows == ROWS
    assert from_topic(*CLEAN.splitlines(), columns="user_id,when,amount", **NAMES).rows == ROWS


def test_a_padded_table_needs_no_header_and_rejects_a_row_that_lacks_a_cell(save):
    rows = ["  007  20260115T0900  x  1234.5", "    7  20260116T1030 xy      -2"] * 3
    amount = [Field("amount", AMOUNT[0].type, "4", required=True)]
    for flags in ({}, {"delimiter": "space"}, {"format": "padded"}):
        result = read(
            save([*rows, "    8  20260116T1030   5"]), key="1", time="2", fields=amount, **flags
        )
        assert result.rows == ROWS * 3
        assert "lacks a cell" in result.reasons[0]
    assert from_topic(*rows, format="padded", key="1", time="2", fields=amount).rows == ROWS * 3


def test_single_spaces_may_still_part_empty_cells(save):
    path = save(["user_id note when amount", "007  20260115T0900 1234.5", "7 x 20260116T1030 -2"])
    assert read(path, delimiter="space", **NAMES).rows == ROWS


def test_an_unknown_column_lists_the_columns_and_the_nearest(save):
    with pytest.raises(InputError, match=r"did you mean 'user_id'.*'user_id', 'when', 'amount'"):
        read(save(CLEAN), key="usr_id", time="when")
    with pytest.raises(InputError, match="--key 'user_id'"):
        read(save(CLEAN))


def test_the_header_is_listed_though_every_row_has_more_separators(save):
    header, *rows = CLEAN.splitlines()
    path = save("\n".join([header, *(f"{row},," for row in rows)]))
    with pytest.raises(InputError, match=r"the columns are 'user_id', 'when', 'amount'$"):
        read(path)


def test_bytes_that_are_not_utf8_lose_no_event_and_join_no_keys(save):
    keys = [b"Ren\xe9", b"Ren\xe8", "René".encode(), "Ren\ufffd".encode(), rb"Ren\xe9"]
    path = save(b"k,time\n" + b"".join(key + b",2026-01-15\n" for key in keys))
    assert len(set(read(path, key="k").column("key"))) == len(keys)
    assert read(path, key="k", encoding="cp1252").column("key")[:2] == ["René", "Renè"]


def test_utf16_is_named_and_then_read(save):
    path = save(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="--encoding utf-16"):
        read(path, **NAMES)
    assert read(path, encoding="utf-16", **NAMES).rows == ROWS


def test_an_open_decimal_mark_stops_and_names_the_flag(save):
    path = save("user_id;when;amount\n7;2026-01-15;1,230\n")
    with pytest.raises(InputError, match=r"'1,230'.*--decimal"):
        read(path, **NAMES)
    assert read(path, decimal=",", **NAMES).column("amount") == [Decimal("1.23")]


def test_sizes_with_points_between_thousands_are_whole_numbers(save):
    path = save("ip;time;bytes\na;2026-01-15;15.300\na;2026-01-15;1.000\n")
    assert read(path).column("bytes") == [15300, 1000]


def test_a_bad_row_is_rejected_with_its_line_and_spoils_no_other(save):
    bad = ['8,"2026-01-15,1', "8,2026-01-15,1.005", "8,soon,1", ",2026-01-15,1", "8,2026-01-15,1,5"]
    result = read(save(["Title", *CLEAN.splitlines()[:2], *bad, CLEAN.splitlines()[2]]), **NAMES)
    assert result.rows == ROWS
    assert [reject["line"] for reject in result.rejects] == [4, 5, 6, 7, 8]
    causes = ["quote", "decimal places", "valid time", "missing", "more cells"]
    assert all(cause in reason for cause, reason in zip(causes, result.reasons, strict=True))


TABLE = pa.table(
    {
        "User ID": ["007", "7"],
        "when": pa.array([row["time"] for row in ROWS], pa.timestamp("us")),
        "amount": [1234.5, -2.0],
    }
)


def test_tables_of_every_library_give_the_same_rows():
    import duckdb
    import polars

    frame = TABLE.to_pandas()
    tables = [TABLE, TABLE.to_batches()[0], TABLE.to_reader(1), duckdb.from_arrow(TABLE)]
    tables += [frame, frame.astype({"User ID": "category"}), frame.set_index("when")]
    tables += [(frame := polars.from_arrow(TABLE)), frame.cast({"User ID": polars.Categorical})]
    for table in tables:
        assert read(table, **NAMES).rows == ROWS, type(table)


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (pa.array([7, None], pa.uint8()), "7"),
        (pa.array([12345678901234.0, float("nan")]), "12345678901234"),
        (pa.array([b"a", None], pa.large_binary()), "a"),
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array([UUID(int=1).bytes, None], pa.uuid()), str(UUID(int=1))),
        (pa.array([["a", "b"], []]), "a"),
        (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), "('a', 1)"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_key_of_any_type_is_text_and_a_null_one_is_rejected(keys, text):
    table = pa.table({"k": keys, "time": [date(2026, 1, 15)] * 2})
    result = read(table, key="k")
    assert result.rows == [{"key": text, "time": micros("2026-01-15")}]
    assert [reject["position"] for reject in result.rejects] == [1]
    assert replayed(table, key="k").outcome == result.outcome


MOMENT = micros("2026-01-15 09:00:00.25")


@pytest.mark.parametrize(
    "times",
    [
        pa.array([MOMENT * 1000], pa.timestamp("ns", "Asia/Kathmandu")),
        pa.array([MOMENT // 1000, None], pa.timestamp("ms", "America/New_York")),
        pa.array([MOMENT, None], pa.timestamp("us")),
        pa.array([MOMENT // 1000]),
        pa.array([MOMENT / 1e6]),
        pa.array([MOMENT / 1e3]),
        pa.array([Decimal(MOMENT) / 10**6]),
    ],
    ids=lambda times: str(times.type),
)
def test_a_time_of_any_type_is_the_same_instant(times):
    table = pa.table({"user": [{"id": "a"}] * len(times), "time": times})
    assert read(table, key="user.id").column("time") == [MOMENT]
    assert replayed(table, key="user.id").column("time") == [MOMENT]


def test_what_is_not_a_table_is_refused():
    with pytest.raises(InputError, match="cannot read a dict"):
        read({"key": []})
