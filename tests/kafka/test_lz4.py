"""The LZ4 kernel reads what the library writes, and always stays within its buffers."""

import random
from contextlib import suppress

import lz4.frame
import numpy as np
import pytest

from streamgom.kafka._lz4 import read_into

GUARD = b"guard" * 10


def read(bodies, size):
    """The bodies that fit in so many bytes."""
    bounds = np.cumsum([0, *map(len, bodies)])
    room, ends = bytearray(size) + GUARD, np.zeros(len(bodies) + 1, np.int64)
    try:
        count = read_into(
            memoryview(room)[:size], b"".join(bodies), bounds[:-1], bounds[1:], ends[1:]
        )
    finally:
        assert room[size:] == GUARD
    return [bytes(room[ends[n] : ends[n + 1]]) for n in range(count)]


def text(dice, words):
    choices = [dice.randbytes(dice.choice([1, 2, 7, 15, 16, 17, 300])) for _ in range(9)]
    return b"".join(dice.choice(choices) * dice.choice([1, 1, 3, 40]) for _ in range(words))


@pytest.mark.parametrize("seed", range(20))
def test_it_reads_every_kind_of_frame_as_far_as_there_is_room(seed):
    dice = random.Random(seed)
    texts = [text(dice, 400), b"", dice.randbytes(70_000), text(dice, 3)]
    flags = "block_linked", "block_checksum", "content_checksum", "store_size"
    options = {flag: dice.random() < 0.5 for flag in flags}
    bodies = [lz4.frame.compress(each, dice.choice([0, 9]), **options) for each in texts]
    size = sum(map(len, texts))
    assert read(bodies, size) == texts
    assert read(bodies, size - 1) == texts[:3]
    assert read(bodies, dice.randrange(1, len(texts[0]))) == []
    assert read([b"".join(bodies)], size) == [b"".join(texts)]


def test_a_frame_that_is_cut_short_is_refused():
    body = lz4.frame.compress(text(random.Random(0), 8))
    for length in range(1, len(body)):
        with pytest.raises(ValueError, match="damaged"):
            read([body[:length]], 1 << 16)


def test_a_damaged_frame_is_refused_or_gives_what_the_library_gives():
    dice = random.Random(0)
    whole, compared = text(dice, 30)[:20_000], 0
    sound = lz4.frame.compress(whole, store_size=False)
    for _ in range(3000):
        body = bytearray(sound)
        body[dice.randrange(len(body))] = dice.choice([0, 15, 240, 255, dice.randrange(256)])
        with suppress(ValueError, RuntimeError):
            if found := read([bytes(body)], dice.choice([100, len(whole) + 300])):
                assert found == [lz4.frame.decompress(body)]
                compared += 1
    assert compared > 500
