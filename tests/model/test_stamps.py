import random

import pyarrow as pa
import pytest

from streamgom.errors import StateError
from streamgom.model.stamps import START_MARK, StampKind, parse_stamps, stamp


def parsed(*headers):
    return parse_stamps(pa.array([b"sliced off", *headers], pa.binary())[1:])


def test_stamps_plain_records_and_damage_are_told_apart():
    stamps = parsed(
        stamp(StampKind.HOLD, 5, 0, position=4),
        None,
        stamp(StampKind.DATA, 5, 1, -7, 100, b"csv a,b"),
        b"short",
        stamp(StampKind.DATA, 5, 2, 8, 200, b"json"),
        b"text that some other producer put under the same name",
        stamp(StampKind.DATA, 5, 3, -7, 300, b"csv a,b"),
    )
    data, bad = StampKind.DATA, StampKind.UNREADABLE
    assert stamps.kinds.tolist() == [StampKind.HOLD, StampKind.PLAIN, data, bad, data, bad, data]
    assert stamps.layouts == [b"csv a,b", b"json"]
    assert stamps.layout_codes.tolist() == [-1, -1, 0, -1, 1, -1, 0]
    assert stamps.sources[2::2].tolist() == [-7, 8, -7]
    assert stamps.positions[::2].tolist() == [4, 100, 200, 300]


def test_a_newer_version_is_refused():
    with pytest.raises(StateError, match="version 2"):
        parsed(b"\x02" + stamp(StampKind.DATA, 1, 1)[1:])


@pytest.mark.parametrize("seed", range(20))
def test_only_rising_stamps_are_fresh_however_they_are_batched(seed):
    rng = random.Random(seed)
    marks = [
        rng.choice([None, (i // 20 + rng.randint(0, 1), rng.randint(0, i))]) for i in range(80)
    ]
    expected, highest = [], START_MARK
    for mark in marks:
        expected.append(mark is None or mark > highest)
        highest = max(highest, mark or highest)
    found, mark, size = [], START_MARK, rng.randint(1, 40)
    for start in range(0, len(marks), size):
        batch = [each and stamp(StampKind.DATA, *each) for each in marks[start : start + size]]
        fresh, mark = parsed(*batch).fresh(mark)
        found += fresh.tolist()
    assert (found, mark) == (expected, highest)
