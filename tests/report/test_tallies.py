from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from streamgom.model.events import EARLIEST, LATEST
from streamgom.model.job import TIMESTAMP
from streamgom.model.times import DAY
from streamgom.report.charts import timeline_chart
from streamgom.report.key_sample import KeySample
from streamgom.report.tallies import Ranking, Timeline


def test_a_ranking_of_many_values_stays_small_and_within_its_stated_error():
    values = np.random.default_rng(0).zipf(1.2, 100_000)
    ranking = Ranking(capacity=200)
    for part in np.split(values, 100):
        ranking.add([pa.array(part)])
    true = Counter(values.tolist())
    assert len(ranking.top(10**6)) <= 400 < len(true)
    assert [value for (value,), _ in ranking.top(10)] == [v for v, _ in true.most_common(10)]
    assert ranking.total == len(values)
    for (value,), count in ranking.top(400):
        assert 0 <= true[value] - count <= ranking.error < 1000


def test_a_timeline_is_the_same_however_its_times_arrive():
    times = np.sort(np.random.default_rng(0).integers(-DAY, 900 * DAY, 5000))
    whole, pieces = Timeline(), Timeline()
    whole.add(times)
    for part in np.split(times, 1000):
        pieces.add(part)
    assert pieces.bars() == whole.bars()
    assert (whole.step, sum(count for _, count in whole.bars())) == (7 * DAY, 5000)


@pytest.mark.parametrize("times", [[5], [EARLIEST, LATEST], [0, 199 * DAY], [0, 199_000_000]])
def test_any_span_of_time_can_be_drawn(times):
    timeline = Timeline()
    timeline.add(np.array(times))
    assert len(timeline.bars()) <= Timeline.MOST_BARS
    assert sum(timeline_chart("", timeline).bars.series[0]) == len(times)


def test_a_sample_of_keys_keeps_each_keys_every_pause():
    keys, sample = pa.array([f"k{number}" for number in range(20_000)]), KeySample(capacity=8000)
    for visit in (2, 0, 3, 1):
        start, end = (pa.array([100 * visit + x] * len(keys), TIMESTAMP) for x in (0, 30))
        sample.add(pa.record_batch({"key": keys, "start": start, "end": end}))
    assert sample.scale == 16
    assert sample.distinct() == pytest.approx(20_000, rel=0.1)
    assert sample.pauses().tolist() == [70] * (3 * sample.distinct() // sample.scale)
