"""Exact sums of decimals, a column at a time.

A 128-bit decimal is split into four 32-bit limbs, each held in 64 bits. NumPy can then add,
subtract and accumulate them limb by limb, and the carries wait until the end.
"""

import numpy as np
import pyarrow as pa

from streamgom.errors import InputError
from streamgom.model.arrays import valid_mask
from streamgom.model.events import Int64s

#: Four rows, the least significant first, and a column for each number.
Limbs = Int64s

DIGITS = 38
_LARGEST_TOP_LIMB = 10**DIGITS >> 96


def to_limbs(decimals: pa.Array) -> Limbs:
    """A null counts as 0."""
    data = decimals.buffers()[1] or b""
    words = np.frombuffer(data, "<u4", 4 * len(decimals), 16 * decimals.offset).reshape(-1, 4)
    limbs = words.T.astype(np.int64, order="C")
    limbs[3] = words[:, 3].view("<i4")
    if decimals.null_count:
        limbs *= valid_mask(decimals)
    return limbs


def to_decimals(limbs: Limbs, decimal: pa.DataType) -> pa.Array:
    words = np.empty((limbs.shape[1], 4), "<u4")
    total = np.zeros(limbs.shape[1], np.int64)
    for place in range(4):
        total = limbs[place] + (total >> 32)
        words[:, place] = total
    if np.abs(total).max(initial=0) >= _LARGEST_TOP_LIMB:
        raise InputError(f"a balance has outgrown {DIGITS} digits; lower `decimals`")
    return pa.Array.from_buffers(decimal, len(words), [None, pa.py_buffer(words)])


def positive_part(limbs: Limbs) -> Limbs:
    """For limbs straight from `to_limbs`, where the top one has the number's sign."""
    part: Limbs = limbs * (limbs[3] >= 0)
    return part


def totals_before(limbs: Limbs) -> Limbs:
    """Column `i` is the sum of the first `i` numbers, so there is one column more."""
    totals = np.zeros((4, limbs.shape[1] + 1), np.int64)
    np.cumsum(limbs, axis=1, out=totals[:, 1:])
    return totals
