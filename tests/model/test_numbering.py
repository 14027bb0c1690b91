import random

import pyarrow as pa
import pytest

from streamgom.model._keys import hash_keys
from streamgom.model._numbering import number_keys


def near_misses():
    """Of every length, texts that differ in one byte, and zero bytes that only add length."""
    for length in range(50):
        yield b"\0" * length
        for at in range(length):
            yield b"\0" * at + b"x" + b"\0" * (length - at - 1)


@pytest.mark.parametrize(
    "distinct", [[], [b"a"], [*near_misses()], [b"%d" % number for number in range(20_000)]]
)
def test_equal_keys_and_no_others_share_a_code(distinct):
    keys = distinct * 2
    random.Random(0).shuffle(keys)
    codes, firsts, hashes = number_keys(pa.array([b"cut off", *keys], pa.binary())[1:])
    in_order = list(dict.fromkeys(keys))
    assert [keys[row] for row in firsts] == in_order
    assert [in_order[code] for code in codes] == keys
    assert hashes.tolist() == hash_keys(pa.array(in_order, pa.binary())).tolist()
