"""The short cut for records of the usual shape gives just what the general scanner gives."""

import ipaddress
import json
import random
from itertools import cycle

import pyarrow as pa
import pytest

from examples.clicks import click_lines
from examples.visits import generate
from streamgom.config.input import InputSettings
from streamgom.formats.decoders import decoder_for
from streamgom.formats.scan._scan import Shortcut
from streamgom.formats.scan.shapes import Shapes
from streamgom.formats.text.framing import Framing
from streamgom.model.events import Field
from tests.formats.reading import WEB, as_records, from_topic, micros
from tests.formats.samples import ENVELOPES, LINES, combined, lines, requests, written
from tests.formats.test_properties import mutated

ROUNDS = 5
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
ODD = [
    event | {"path": event["path"] + path, "user_agent": event["user_agent"] + agent}
    for event, path, agent in zip(
        EVENTS,
        cycle(["", "/thé", "&a=<b>", "/東京/😀", "\\x22"]),
        cycle(["", ' \\"b\\"', " \\xe9", " Привет " * 9]),
    )
]
CLICKS = click_lines(next(iter(generate(300)))).to_pylist()
CLICKED = {"key": "anonymousId", "time": "timestamp"}
CLICK_FIELDS = (
    Field("revenue", pa.decimal128(30, 2), "properties.revenue"),
    *(Field(x, pa.string(), x) for x in ("event", "userId", "properties.sku", "context.page.url")),
    Field("price", pa.string(), "properties.price"),
)


def docker(line):
    """As Go writes it."""
    record = {"log": line + "\n", "stream": "stdout", "time": "2030-01-01T00:00:00.1234Z"}
    text = json.dumps(record, separators=(",", ":"), ensure_ascii=False)
    return text.replace("&", "\\u0026").replace("<", "\\u003c")


def with_members(text, **members):
    return json.dumps(members | json.loads(text))


def shuffled(text):
    return json.dumps(dict(random.Random(text).sample([*json.loads(text).items()], 3)))


WRAPS = {"go": docker} | {
    name: ENVELOPES[name] for name in ("cri", "fluent bit", "filebeat", "cri in json", "otlp")
}
FLAT = [json.dumps({"time": e["time"], "ip": e["key"], "path": e["path"]}) for e in ODD]
INSIDE = {"combined": lines("combined", ODD), "common": lines("common", EVENTS), "json": FLAT}
FROM_THE_ENVELOPE = (*WEB, Field("stream", pa.string(), "stream"))
CASES = {
    **{
        f"{name} in {envelope}": (list(map(wrap, texts)), {}, WEB)
        for envelope, wrap in WRAPS.items()
        for name, texts in INSIDE.items()
    },
    "a field of the envelope": (list(map(docker, FLAT)), {}, FROM_THE_ENVELOPE),
    "the envelope's time": ([docker(json.dumps({"ip": e["key"]})) for e in ODD], {}, WEB),
    "named fields in an envelope": (list(map(docker, FLAT)), {"key": "ip", "time": "time"}, WEB),
    "tabs in an envelope": (
        list(map(docker, written('{key} - {t:%s}\t{path}\t"{user_agent}"', EVENTS))),
        {"format": '$remote_addr - $msec\t$uri\t"$http_user_agent"'},
        WEB,
    ),
    "odd text": (lines("combined", ODD), {}, WEB),
    "odd json": (
        [as_json(e, ensure_ascii=n % 2).replace("/", "\\/") for n, e in enumerate(ODD)],
        {},
        WEB,
    ),
    "odd keys": (FLAT, {"key": "path"}, WEB[1:]),
    "clicks": (CLICKS, CLICKED, CLICK_FIELDS),
    "members in any order": (list(map(shuffled, FLAT)), {}, WEB),
    "a fixed message": ([with_members(x, msg="handled request") for x in FLAT], {}, WEB),
    "any message": (
        [with_members(x, msg=combined()) for x in FLAT],
        {"key": "ip", "time": "time"},
        WEB,
    ),
    "one value for two columns": (lines("combined", ODD), {"where": "status < 400"}, WEB),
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


def as_lists(arrays, *notes):
    for array in filter(None, arrays):
        array.validate(full=True)
    columns = [[None] * len(notes[-1]) if x is None else x.to_pylist() for x in arrays]
    return columns, [note.tolist() for note in notes]


def scanned(decoder, records, views=False, shortcut=None):
    return as_lists(
        *decoder.scanner.read(records.data, records.starts, records.ends, views, shortcut)
    )


def learnt(name):
    texts, settings, fields = CASES[name]
    seeds = [text.encode().strip() for text in texts]
    decoder = decoder_for(None, InputSettings(**settings), fields)
    return decoder, seeds, Shapes(decoder.program).learn(seeds)


@pytest.mark.parametrize("name", CASES)
def test_a_shape_changes_no_value_and_no_outcome(name):
    (decoder, seeds, shape), rng = learnt(name), random.Random(name)
    assert shape.parts
    for views in (False, True) * ROUNDS:
        # The scanner drops a shape that most records lack, but not before the fifth bundle.
        values = [mutated(rng, seeds) if n % 3 else rng.choice(seeds) for n in range(320)]
        records = as_records(values)

        assert scanned(decoder, records, views, Shortcut(shape)) == scanned(decoder, records, views)


@pytest.mark.parametrize(
    "name",
    [
        *("combined", "common", "compact json", "spaced json", "odd text", "odd json", "odd keys"),
        *("clicks", "a fixed message", "any message", "one value for two columns"),
        *(f"{name} in {envelope}" for envelope in WRAPS for name in ("common",)),
        *("combined in cri", "json in cri", "the envelope's time"),
    ],
)
def test_ordinary_records_take_the_short_cut(name):
    decoder, seeds, shape = learnt(name)
    shortcut = Shortcut(shape)

    _, (outcomes, *_) = scanned(decoder, as_records(seeds), True, shortcut)

    # A quarter of the addresses must be spelled anew.
    assert not any(outcomes) and shortcut.misses <= len(seeds) // 4 + 1


def test_text_in_dockers_escapes_takes_the_short_cut():
    decoder, _, shape = learnt("combined in go")
    shortcut, text = Shortcut(shape), docker(combined(path="/é?a&b=<c>", agent="Mozilla/5.0"))
    columns, _ = scanned(decoder, as_records([text] * 9), True, shortcut)
    assert (columns[2], shortcut.misses) == (["/é?a&b=<c>"] * 9, 1)


def test_a_shape_is_learnt_again_from_the_events_that_missed_it():
    decoder, seeds, _ = learnt("clicks")
    shapes, records, misses = Shapes(decoder.program), as_records(seeds * 16), []
    for _ in range(4):
        shortcut = shapes.shortcut(lambda: seeds[:1])
        before = shortcut.misses
        scanned(decoder, records, True, shortcut)
        misses.append(shortcut.misses - before)
    assert misses[0] > len(records) / 4 > 5 * misses[-1]


@pytest.mark.parametrize("name", ["odd text", "clicks", "combined in go"])
def test_splitting_and_scanning_at_once_gives_what_each_does_alone(name):
    (decoder, seeds, shape), rng = learnt(name), random.Random(name)
    # Long lines first and short ones later, so that the number of lines is first guessed too low.
    odd = [b"", b"\r", b"#", b"x" * 70_000]
    for count, end in [(0, b""), (1, b""), (64, b"\n"), (65, b""), (900, b"\r\n")]:
        texts = [
            rng.choice(seeds if n < 300 or n % 2 else odd[: 3 + (n == 800)]) for n in range(count)
        ]
        data = pa.py_buffer(b"\n".join(texts + odd[:1] * 9 * (count == 900) * 999) + end)
        records = Framing().split(data, 0, final=True).records
        found = [bytes(data[a:b]) for a, b in zip(records.starts, records.ends, strict=True)]
        assert found == bytes(data).removesuffix(b"\n").split(b"\n") * bool(count)

        starts, ends, result = decoder.scanner.read_lines(data, 10, Shortcut(shape), False)

        assert (starts.tolist(), ends.tolist()) == (records.starts.tolist(), records.ends.tolist())
        assert as_lists(*result) == scanned(decoder, records)


def test_text_is_spelled_as_python_spells_it():
    rng, good = random.Random(0), [x.encode() for x in "aé€東😀\u0800\ud7ff\U0010ffff"]
    bad = [b"\x80", b"\xc3", b"\xc0\x80", b"\xe0\x80\x80", b"\xed\xa0\x80", b"\xe2\x82", b"\xf5"]
    texts = [
        b"M" + b"".join(rng.choices(good + bad, [40] * 8 + [1] * 7, k=rng.randrange(60)))
        for _ in range(2000)
    ]
    result = from_topic(*(combined(agent="@").encode().replace(b"@", text) for text in texts))
    assert result.column("user_agent") == [x.decode(errors="backslashreplace") for x in texts]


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
