from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from streamgom.consumers.group import group
from streamgom.consumers.order import cut, order
from streamgom.merge.merge import join_lists, merge
from streamgom.merge.reducer.waiting import Waiting
from streamgom.model.events import EARLIEST, LATEST, NEVER
from streamgom.shuffle._bodies import read_runs, write_runs
from streamgom.shuffle.bodies import BodySummary, Window, pack_bodies, unpack_bodies


def segment_of(times, source=3, **columns):
    count = len(times)
    base = {"key": [f"k{n % 5}" for n in range(count)], "time": times, "source": [source] * count}
    return order(group(pa.record_batch({**base, "position": range(count), **columns})))


def body_of(segment):
    [body], _ = pack_bodies(segment, [len(segment)])
    return body


def assert_comes_back(segment, reducers=3):
    shares = cut(segment, reducers)
    bodies, _ = pack_bodies(segment, list(map(len, shares)))
    for body, share in zip(bodies, shares, strict=True):
        assert bool(body) == bool(len(share))
        if body:
            [back], [count] = unpack_bodies([Window(body)])
            assert back.to_arrow() == share.to_arrow()
            assert count == BodySummary.of(body).events == share.event_count


@pytest.mark.parametrize("times", [[5] * 4, [-(10**6), 0, 0, 10**12], [EARLIEST, 0, 1, LATEST]])
@pytest.mark.parametrize(
    "values",
    [
        [7] * 4,
        [None, 7, 7, None],
        [0, 255, 256, -1],
        [-(2**63), None, 2**63 - 1, 0],
        pa.nulls(4, pa.int64()),
        [1.5, None, -0.0, float("inf")],
        ["a", None, "", "é"],
        pa.array(["cut off", "a", None, "", "é" * 20], pa.string_view())[1:],
        pa.nulls(4, pa.string()),
        [b"\xff", b"", None, b"\xff"],
        pa.array([bytes([n] * 16) for n in range(5)], pa.binary(16))[1:],
        [Decimal("1.5"), None, Decimal("-2.0"), Decimal("0.0")],
    ],
)
def test_a_segment_comes_back_the_same(times, values):
    assert_comes_back(segment_of(times, field=values))


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_more_texts_than_the_table_holds_come_back_the_same(kind):
    texts = [f"{'x' * (n % 40)}{n % 40_000}" if n % 7 else None for n in range(80_000)]
    assert_comes_back(segment_of(list(range(80_000)), path=pa.array(texts, kind)))


def test_repeated_text_is_sent_once_and_numbers_only_as_wide_as_their_range():
    rng = np.random.default_rng(0)
    times = 1_767_225_600 * 10**6 + np.sort(rng.integers(2**32, size=50_000))
    agents = rng.choice([rng.bytes(60).hex() for _ in range(100)], len(times))
    [body], unpacked_bytes = pack_bodies(segment_of(times, agent=agents), [5])
    assert len(body) < (4 + 2 + 1 + 0.5) * len(times)
    assert unpack_bodies([Window(body)])[0][0].compact().nbytes == pytest.approx(
        unpacked_bytes, rel=0.05
    )


def test_windows_of_several_bodies_come_back_merged_and_other_columns_apart():
    first, second = (
        segment_of(list(range(n, 60, 2)), n, path=[f"/{n}/{m % 4}" for m in range(30)])
        for n in (0, 1)
    )
    bare = segment_of([1, 2, 99])
    windows = [Window(body_of(first), 10, 20), Window(body_of(bare), until=50)]
    windows += [Window(body_of(second), until=7), Window(body_of(second), since=500)]
    (joined, apart), counts = unpack_bodies(windows)
    wanted = merge([first.split(20)[0].split(10)[1], second.split(7)[0]])
    assert (join_lists(joined).to_arrow(), counts) == (wanted.to_arrow(), [5, 2, 3, 0])
    assert apart.to_arrow() == bare.split(50)[0].to_arrow()


def test_a_run_that_is_cut_short_is_refused():
    [run] = write_runs(np.arange(300), None, np.array([0, 300]))
    for size in range(len(run)):
        with pytest.raises(ValueError, match="its body"):
            read_runs(bytes(run[:size]) + bytes(8), np.zeros(1, np.int64), None)


def times_in(segments):
    return sorted(time for segment in segments for time in segment.numbers("time").tolist())


def test_waiting_events_come_out_once_also_across_a_checkpoint():
    waiting, restored = Waiting(), Waiting()
    waiting.add(body_of(segment_of([1, 2, 3, 4])))
    waiting.add(body_of(segment_of([3, 9])))
    assert (times_in(waiting.take(3)), waiting.events) == ([1, 2], 4)
    restored.restore(*waiting.snapshot(0))
    assert times_in(restored.take(5)) == [3, 3, 4]
    assert (times_in(restored.take(NEVER)), restored.events, restored.nbytes) == ([9], 0, 0)


def test_a_stamp_far_ahead_does_not_keep_its_body():
    waiting = Waiting()
    waiting.add(body_of(segment_of([1, 2, LATEST])))
    taken = [segment for watermark in range(10, 20) for segment in waiting.take(watermark)]
    assert (times_in(taken), waiting.nbytes) == ([1, 2, LATEST], 0)
