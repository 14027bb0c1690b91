"""The kernel's fast path, which reads many records at once and looks past each value's end."""

import ctypes
import json
import mmap
import random

import numpy as np
import pyarrow as pa
import pytest

from fuzz import avro, protobuf
from streamgom.formats.records._read import Storage, read_records
from streamgom.formats.records.avro import avro_schema
from streamgom.formats.records.program import compile_program
from tests.records.writing import bare, record_of

_ROOM = 64 * mmap.PAGESIZE


@pytest.fixture(scope="module")
def read():
    """Reads records that end just before a forbidden page, so that to overrun them is to crash."""
    memory = mmap.mmap(-1, _ROOM + mmap.PAGESIZE)
    whole = pa.py_buffer(memory)
    page = ctypes.c_void_p(whole.address + _ROOM), ctypes.c_size_t(mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(*page, 0) == 0

    def read(program, values, storages):
        bounds = np.cumsum([0, *map(len, values)])
        memory[_ROOM - bounds[-1] : _ROOM] = b"".join(values)
        spans = whole[_ROOM - bounds[-1] : _ROOM], bounds[:-1], bounds[1:]
        columns, faults = read_records(*spans, [program], bounds[:0], storages)
        for column in columns:
            column.validate(full=True)
        return columns, faults.tolist()

    return read


def rows_of(columns):
    return list(zip(*(column.cast(pa.binary()).to_pylist() for column in columns), strict=True))


def damaged(rng, record):
    at = rng.randrange(len(record) + 1)
    return record[:at] + rng.choice([b"", b"\x80" * 9, rng.randbytes(1) + record[at + 1 :]])


def program_of(**fields):
    [(_, shape)] = avro_schema(json.dumps(record_of(**fields))).roots.values()
    return compile_program(shape(), list(fields), False)


def avro_samples(rng):
    for case in map(avro.case, range(avro.SCHEMAS)):
        yield case.program, case.paths, [case.written(rng) for _ in range(8)]


def protobuf_samples(rng):
    sound = [seed[1:] for seed in protobuf.seeds(rng)]
    for paths, program in map(protobuf.choice, range(protobuf.CHOICES)):
        yield program, paths, sound


@pytest.mark.parametrize("storage", [Storage.AS_BYTES, Storage.AS_TEXT])
@pytest.mark.parametrize("samples", [avro_samples, protobuf_samples])
def test_full_bundles_read_as_their_records_do_alone(read, samples, storage):
    rng = random.Random(3)
    for program, paths, sound in samples(rng):
        storages = [storage] * len(paths)
        distinct = [*sound, *(damaged(rng, record) for record in sound)]
        alone = {}
        for record in distinct:
            columns, [fault] = read(program, [record], storages)
            alone[record] = rows_of(columns), fault
        values = rng.choices(sound, k=64) + rng.choices(distinct, k=90)
        columns, faults = read(program, values, storages)
        assert faults == [alone[record][1] for record in values]
        assert rows_of(columns) == [row for record in values for row in alone[record][0]]


def test_numbers_of_every_length_reach_their_rows(read):
    numbers = [sign * (1 << bits) for bits in range(63) for sign in (1, -1)] + [0] * 80
    values = [bare(record_of(n="long"), {"n": number}) for number in numbers]
    [column], _ = read(program_of(n="long"), values, [Storage.AS_INTEGER])
    assert column.to_pylist() == numbers


def test_one_bad_byte_anywhere_in_a_text_keeps_its_column_from_passing_for_utf8(read):
    program, schema = program_of(text="bytes"), record_of(text="bytes")
    padding = bare(schema, {"text": b"a" * 70})
    for size in (1, 4, 5, 12, 13, 16, 17, 63, 64, 65, 128, 129):
        for at in range(size + 1):
            text = (b"a" * at + b"\xff").ljust(size, b"b")[:size]
            [column], _ = read(program, [bare(schema, {"text": text}), padding], [Storage.AS_TEXT])
            assert column.type == (pa.binary() if at < size else pa.string_view())
            assert rows_of([column])[0] == (text,)
