"""Both readers against Apache's and Google's libraries, on seeded records and on damaged ones."""

import random

import pytest

from fuzz import avro, protobuf
from fuzz.targets import WITH_SCHEMAS
from tests.formats.test_properties import mutated


@pytest.mark.parametrize(
    ("target", "rounds"), [(avro, 12), (protobuf, 30)], ids=["avro", "protobuf"]
)
def test_whatever_the_library_writes_is_read_as_the_library_reads_it(target, rounds):
    rng = random.Random(1)
    for _ in range(rounds):
        for data in target.seeds(rng):
            assert target.record(data), data


@pytest.mark.parametrize("target", [avro, protobuf], ids=["avro", "protobuf"])
def test_a_record_with_a_changed_byte_is_refused_or_read_as_the_library_reads_it(target):
    rng, outcomes = random.Random(2), []
    seeds = [seed for _ in range(3) for seed in target.seeds(rng) if len(seed) > 1]
    for _ in range(2500):
        data = bytearray(rng.choice(seeds))
        at = rng.randrange(1, len(data))
        data[at] = rng.choice([0, 1, 2, 0x80, 0xFF, data[at] ^ 1 << rng.randrange(8)])
        outcomes.append(target.record(bytes(data)))
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9


def test_an_avro_record_that_is_cut_anywhere_is_refused():
    for seed in avro.seeds()[:16]:
        assert not any(avro.record(seed[:cut]) for cut in range(1, len(seed)))


@pytest.mark.parametrize("name", ["framed", "containers"])
def test_damage_leaves_a_records_neighbours_and_a_files_blocks_alike(name):
    rng, target = random.Random(name), WITH_SCHEMAS[name]
    seeds = target.seeds()
    for data in [*seeds, *(mutated(rng, seeds) for _ in range(150))]:
        target.run(data)
