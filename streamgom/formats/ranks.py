"""A file's rank orders its events among equal times from other files."""

import zlib

_HASH_BITS = 27
_MILLISECOND_BITS = 10
_MILLISECOND_MASK = (1 << _MILLISECOND_BITS) - 1
_LAST_SECOND = 2 ** (62 - _HASH_BITS) - 1


def rank_of(time: int, record: bytes) -> int:
    """From a file's first event, so it survives renaming, compressing and appending."""
    second = max(-_LAST_SECOND, min(time // 1_000_000, _LAST_SECOND))
    return second << _HASH_BITS | zlib.crc32(record) % (1 << _HASH_BITS)


def fine_rank_of(time: int, record: bytes) -> int:
    """With the millisecond in place of some of the hash, as captures can rotate that fast."""
    shift = _HASH_BITS - _MILLISECOND_BITS
    cleared = rank_of(time, record) & ~(_MILLISECOND_MASK << shift)
    return cleared | (time // 1000 % 1000) << shift
