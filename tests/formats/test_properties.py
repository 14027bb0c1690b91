"""Seeded random input: no crash, no dependence on neighbours, and JSON as orjson reads it."""

import json
import random

import orjson
import pyarrow as pa
import pytest

from fuzz.targets import TARGETS
from streamgom.model.events import Field
from tests.formats.reading import from_topic

ROUNDS = {
    "records": 2500,
    "json": 2000,
    "files": 150,
    "tables": 300,
    "captures": 300,
    "kafka": 3000,
    "frames": 3000,
    "amounts": 3000,
}
PIECES = [*(bytes([byte]) for byte in b'"\\{}[],:; \t\r\n\0-.%9\xff\xc3'), b"\\u", b"9" * 30]
PIECES += [b'\\"', b"\\n", b"\\u0020", b"\\u0022", b"\\/", b"\x1b[0m", b"null", "é".encode()]


def mutated(rng, seeds):
    data = bytearray(rng.choice(seeds))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        new = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), rng.choice(seeds)[at:][:20]])
        data[at : at + rng.choice([0, 1, 1, len(new), len(new), 1000])] = new
        data = data or bytearray(b"x")
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_a_decoder_keeps_its_promises_on_mutated_bytes(name):
    rng, target = random.Random(name), TARGETS[name]
    seeds = target.seeds()
    for data in [*seeds, *(mutated(rng, seeds) for _ in range(ROUNDS.get(name, 150)))]:
        try:
            target.run(data)
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise


def random_text(rng):
    return "".join(rng.choices('ab "\\/{}[]:,\n\t\x01é€😀', k=rng.choice([0, 3, 15, 16, 17, 70])))


def random_value(rng, depth=3):
    kind, size = rng.randrange(5 if depth else 3), range(rng.randrange(4))
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in size]
    if kind == 4:
        return {rng.choice(["k", "t", "b", "é"]): random_value(rng, depth - 1) for _ in size}
    return [random_text(rng), rng.uniform(-1e9, 1e9), rng.choice([None, True, 7])][kind]


def test_the_json_scanner_finds_what_orjson_finds():
    rng, records = random.Random(1), []
    for _ in range(2000):
        members = [(f"x{random_text(rng)}", random_value(rng)) for _ in range(rng.randrange(4))]
        members += [("k", f"k{random_text(rng)}k"), ("t", rng.randrange(10**9, 2 * 10**9))]
        members += [
            ("a", {"c": random_value(rng), "b": rng.uniform(-1, 1) * 10 ** rng.randint(-9, 30)})
        ]
        rng.shuffle(members)
        style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, None, 1, "\t"])}
        records.append(json.dumps(dict(members), **style))

    result = from_topic(*records, key="k", time="t", fields=[Field("b", pa.float64(), "a.b")])

    parsed = map(orjson.loads, records)
    assert result.rows == [
        {"key": p["k"], "time": p["t"] * 10**6, "b": p["a"]["b"]} for p in parsed
    ]
