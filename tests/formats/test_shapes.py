"""The short cut for records of the usual shape gives just what the general scanner gives."""

import ipaddress
import json
import random
from dataclasses import replace

import pyarrow as pa
import pytest

from streamgom.config.input import InputSettings
from streamgom.formats.decoders import decoder_for
from streamgom.formats.scan.shapes import Shapes
from streamgom.model.events import Field
from tests.formats.reading import WEB, as_records, from_topic, micros
from tests.formats.samples import ENVELOPES, LINES, combined, lines, requests, written
from tests.formats.test_properties import mutated

NUMBERS = (Field("money", pa.decimal128(30, 4), "bytes"), Field("code", pa.float64(), "status"))
NEEDED = (Field("referrer", pa.string(), "referrer", required=True, nullable=False),)
SIZE = (Field("bytes", pa.int64(), "bytes", dash_is_zero=True),)
MOVED = ["combined", "extra fields"] * 6 + [
    "host first",
    "no referrer",
    "list first",
    "client for a user",
]
PASTED = '$time_iso8601|$remote_addr|$status "$request" $http_user_agent'
EVENTS = [
    event | {name: value for name, value in odd if number % 5 == len(name) % 5}
    for number, event in enumerate(requests(60))
    for odd in [[("referrer", "-"), ("bytes", 0), ("key", "2001:DB8:0::5")][: number % 4]]
]


def as_json(event, **style):
    minute, second = event["time"] // 10**9 % 60, event["bytes"] % 62
    moment = f"2026-01-15T00:{minute:02}:{second:02}.{event['status']}Z"
    http = {"status": event["status"], "other": [1, {"a": None}], "size": event["bytes"]}
    return json.dumps(
        {"a rather long name for a member": True, "time": moment, "client": event["key"]}
        | {"ip": "192.0.2.9", "path": event["path"], "httpRequest": http, "bytes": event["bytes"]}
        | {"referrer": None if event["referrer"] == "-" else event["referrer"]}
        | {"user_agent": event["user_agent"], "note": 'a "b" é'},
        **style,
    )


COMPACT = [as_json(event, separators=(",", ":")) for event in EVENTS]
CASES = {
    **{name: (lines(name, EVENTS), {}, WEB) for name in list(LINES)[:5]},
    **{name: (lines(name, EVENTS), {"format": name}, WEB) for name in ("alb", "elb", "haproxy")},
    "nginx json": (lines("nginx json", EVENTS), {}, WEB),
    "traefik": (lines("traefik", EVENTS), {"key": "ClientHost", "time": "StartUTC"}, WEB),
    "numbers": (lines("combined", EVENTS), {}, NUMBERS),
    "a needed field": (lines("combined", EVENTS), {}, NEEDED),
    "keyed by agent": (lines("combined", EVENTS), {"key": "user_agent"}, WEB[:2]),
    "pasted": (
        written('{t:%FT%T}+01:00|{key}|{status} "GET {path} HTTP/2" curl', EVENTS),
        {"format": PASTED},
        WEB,
    ),
    "sizes of zero": ([x.replace(" 0 ", " - ") for x in lines("combined", EVENTS)], {}, SIZE),
    "fields out of place": ([x for name in MOVED for x in lines(name, EVENTS[:9])], {}, WEB),
    "only the status": ([x for name in MOVED for x in lines(name, EVENTS[:9])], {}, WEB[3:4]),
    "only the referrer": ([x for name in MOVED for x in lines(name, EVENTS[:9])], {}, WEB[1:2]),
    "w3c": (written("{t:%s} {key} {status} -", EVENTS), {"columns": "ts,c-ip,sc-status,x"}, WEB),
    "pasted in an envelope": (
        [
            wrap(x)
            for x in written("{t:%FT%T}Z {key} a", EVENTS)
            for wrap in (str, str, ENVELOPES["cri"])
        ],
        {"format": "$time_iso8601 $remote_addr $rest"},
        WEB,
    ),
    "compact json": (COMPACT, {}, WEB),
    "spaced json": (list(map(as_json, EVENTS)), {"key": "client", "time": "time"}, WEB),
}


def scanned(decoder, records, views, shape):
    arrays, *notes = decoder.scanner.read(records.data, records.starts, records.ends, views, shape)
    rows = len(notes[-1])
    for array in filter(None, arrays):
        array.validate(full=True)
    columns = [[None] * rows if array is None else array.to_pylist() for array in arrays]
    return columns, [note.tolist() for note in notes]


@pytest.mark.parametrize("name", CASES)
def test_a_shape_changes_no_value_and_no_outcome(name):
    texts, settings, fields = CASES[name]
    rng, seeds = random.Random(name), [text.encode() for text in texts]
    decoder = decoder_for(None, InputSettings(**settings), fields)
    shape = Shapes(decoder.program).like(seeds[0])
    assert shape is not None
    for views in (False, True) * 10:
        # The scanner drops a shape that most records lack.
        values = [mutated(rng, seeds) if n % 3 == 1 else rng.choice(seeds) for n in range(1000)]
        records = as_records(values)

        assert scanned(decoder, records, views, shape) == scanned(decoder, records, views, None)


@pytest.mark.parametrize("texts", [lines("combined"), lines("common"), COMPACT])
def test_ordinary_records_take_the_short_cut(texts):
    decoder = decoder_for(None, InputSettings(), WEB)
    shape, records = Shapes(decoder.program).like(texts[0].encode()), as_records(texts)
    status, size = 5, 6
    swapped = {status: size, size: status}
    parts = [replace(part, column=swapped.get(part.column, part.column)) for part in shape.parts]

    right, _ = scanned(decoder, records, False, shape)
    wrong, _ = scanned(decoder, records, False, replace(shape, parts=tuple(parts)))

    taken = sum(a == b for a, b in zip(right[status], wrong[size], strict=True))
    assert taken > 0.8 * len(texts)


def test_an_address_is_spelled_as_python_spells_it():
    rng = random.Random(0)
    groups = ["0", "0", "00", "1", "0a", "ab", "f0", "Ab", "1234"]
    texts = []
    for _ in range(5000):
        words, (start, stop) = rng.choices(groups, k=8), sorted(rng.sample(range(9), 2))
        cut = ":".join(words[:start]) + "::" + ":".join(words[stop:])
        texts.append(rng.choice([cut, ":".join(words)]))

    result = from_topic(*(combined(client=text) for text in texts))

    assert result.column("key") == [ipaddress.ip_address(text).compressed for text in texts]


def test_a_time_is_right_whatever_time_came_before_it():
    rng = random.Random(0)
    texts = [
        f"2026-01-15T09:0{rng.random() < 0.1:d}:{rng.randrange(60):02}{fraction}{zone}"
        for zone in ("Z", "+05:30", "")
        for digits in range(12)
        for fraction in (
            f".{rng.randrange(10**digits):0{digits}}" if digits else "" for _ in range(9)
        )
    ]
    late = ["2026-01-15T24:00:00Z", "2026-01-15T24:00:01Z", "2026-01-15T09:00:61Z"]

    result = from_topic(*(json.dumps({"client": "a", "time": text}) for text in texts + late))

    assert result.column("time") == [*map(micros, texts), micros("2026-01-16")]
