import json
import random

import pyarrow as pa
import pytest

from streamgom.errors import ConfigError, StateError
from streamgom.sink import payload
from tests.sink.results import SCHEMA, of_every_type, result, table

CHARACTERS = [*map(chr, range(0x22 + 1)), *"\\/nu0é\x7f\u2028😀"]


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_written_as_the_standard_library_writes_it(seed):
    rng = random.Random(seed)

    def text():
        return rng.choice([None, "".join(rng.choices(CHARACTERS, k=rng.randrange(9)))])

    rows = [
        {'a"\n': text(), "list": rng.choice([None, [text() for _ in range(rng.randrange(4))]])}
        for _ in range(200)
    ]
    written = payload.encode(pa.Table.from_pylist(rows).slice(seed))
    compact = {"ensure_ascii": False, "separators": (",", ":")}
    assert written.to_pylist() == [json.dumps({"v": 1, **row}, **compact) for row in rows[seed:]]


def test_each_type_has_its_documented_form():
    row = json.loads(payload.encode(of_every_type()[1])[0].as_py())
    assert row["start"] == "2026-01-01T00:00:00.000000Z"
    assert (row["local"], row["date"], row["wait"]) == ("1970-01-01T00:00:00.001", "0001-01-01", 1)
    assert (row["money"], row["dust"], row["raw"]) == ("-0.01", "0.0000000001", "/wA=")
    assert row["lines"][0] == {
        "time": "2026-01-01T00:00:01.000000Z",
        "amount": "1.5000",
        "a.b": '"',
    }
    assert row["tags"] == [{"key": "a", "value": 1}, {"key": "b", "value": None}]


def test_floats_stay_floats_and_what_json_has_no_number_for_is_null():
    written = payload.encode_values(pa.array([float("nan"), float("-inf"), None, -3.0, 0.5, 1e22]))
    assert written.to_pylist() == ["null", "null", "null", "-3.0", "0.5", "1e+22"]


@pytest.mark.parametrize("padding", [0, 899_000, 1_100_000])
def test_payloads_of_any_length_decode_alike(padding):
    description, rows = of_every_type()
    padded = [f"{text[:-1]}{' ' * padding}}}" for text in payload.encode(rows).to_pylist()]
    assert payload.decode(pa.array(padded), description.schema).to_pylist() == rows.to_pylist()


def test_a_newer_or_foreign_payload_is_refused():
    (text,) = payload.encode(table([result("a")])).to_pylist()
    with pytest.raises(StateError, match=r"version 2.*upgrade"):
        payload.decode(pa.array([text.replace('"v":1', '"v":2')]), SCHEMA)
    with pytest.raises(StateError, match="not one that streamgom wrote"):
        payload.decode(pa.array([text[:-9]]), SCHEMA)


def test_a_column_may_not_take_the_versions_name():
    with pytest.raises(ConfigError, match="column named 'v'"):
        payload.encode(pa.table({"v": [1]}))
