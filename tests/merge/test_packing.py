from decimal import Decimal

import pyarrow as pa
import pytest

from streamgom.consumers.group import group
from streamgom.consumers.order import cut, order
from streamgom.merge.outbox import weigh
from streamgom.merge.packing import narrow, pack_segment, unpack_segment
from streamgom.model.events import EARLIEST, LATEST


def segment_of(times, **columns):
    count = len(times)
    base = {"key": [f"k{n % 5}" for n in range(count)], "time": times, "source": [3] * count}
    return order(group(pa.record_batch({**base, "position": range(count), **columns})))


@pytest.mark.parametrize(
    "times", [[5] * 4, [0, 1000, 5000, 9], [-(10**6), 0, 0, 10**12], [EARLIEST, 0, 1, LATEST]]
)
@pytest.mark.parametrize(
    "values",
    [
        [7] * 4,
        [None, 7, 7, None],
        [0, 255, 256, -1],
        [-(2**63), None, 2**63 - 1, 0],
        pa.nulls(4, pa.int64()),
        ["a", None, "", "é"],
        [Decimal("1.5"), None, Decimal("-2.0"), Decimal("0.0")],
    ],
)
def test_a_segment_comes_back_the_same(times, values):
    segment = segment_of(times, field=values)
    for sent, share in zip(cut(narrow(segment), 2), cut(segment, 2), strict=True):
        if len(share):
            assert unpack_segment(pack_segment(sent)).to_arrow() == share.to_arrow()


@pytest.mark.parametrize("texts", [["a", None, "é" * 50], [None], [f"/{n}" for n in range(300)]])
def test_repeated_text_is_sent_once_and_comes_back_as_text(texts):
    column = pa.array([texts[n % len(texts)] for n in range(6000)], pa.string())
    segment = segment_of(list(range(6000)), path=column)
    assert pa.types.is_dictionary(narrow(segment).rows["path"].type)
    for sent, share in zip(cut(narrow(segment), 2), cut(segment, 2), strict=True):
        assert unpack_segment(pack_segment(sent)).to_arrow() == share.to_arrow()


def test_whole_seconds_offsets_and_a_constant_source_take_four_bytes_an_event():
    times = [(1_767_225_600 + n) * 10**6 for n in range(50_000)]
    assert len(pack_segment(narrow(segment_of(times)))) < 4.1 * len(times)


def test_rows_weigh_the_same_however_they_are_batched():
    rows = [{"a": "x" * n, "b": n % 2 == 0} if n % 3 else None for n in range(20)]
    pairs = pa.array([[("k", n)] * n for n in range(20)], pa.map_(pa.string(), pa.int64()))
    for column in (pa.array(rows), pa.array([rows[:n] for n in range(20)]), pairs):
        assert weigh(column) == weigh(column[:7]) + weigh(column[7:]) > weigh(column[7:])
