import numpy as np
import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.errors import InputError
from streamgom.jobs import build_job
from streamgom.plan.traffic import read_sample
from streamgom.plan.trial import Trial
from tests.sink.results import MIDNIGHT

START = int(MIDNIGHT.timestamp())
CONFIG = parse_config({"input": {"key": "user", "time": "ts"}, "job": {"gap": "1m"}})


def sample(folder, users, seconds, config=CONFIG):
    lines = (f'{{"user":"{u}","ts":{START + s}}}\n' for u, s in zip(users, seconds, strict=True))
    (folder / "sample.jsonl").write_text("".join(lines))
    return read_sample(config, build_job(config), [str(folder / "sample.jsonl")])


def test_rates_results_and_open_keys_are_those_of_the_sample(tmp_path):
    # Ten events a second for an hour; each visitor has five, within a second.
    found = sample(tmp_path, np.arange(36_000) // 5, np.arange(36_000) // 10)
    traffic = found.traffic
    assert (traffic.peak_events, traffic.mean_events) == pytest.approx((10, 10), rel=0.01)
    assert traffic.results == 0.2
    assert traffic.open_keys == pytest.approx(120, rel=0.05)
    assert traffic.record_bytes == pytest.approx(31, abs=1.5)
    assert traffic.hot_keys == ()


@pytest.mark.parametrize("seconds", [100, 200_000])
def test_storage_is_planned_at_the_samples_rate_however_short_it_is(tmp_path, seconds):
    statistics = sample(tmp_path, range(1001), np.arange(1001) * seconds // 1000).statistics
    assert statistics.dataset(CONFIG, seconds).rows == pytest.approx(1001)


def test_the_peak_is_the_busiest_minute_and_a_stray_stamp_changes_no_rate(tmp_path):
    seconds = [*range(6000), *[3000] * 1140, -20 * 365 * 86_400]
    traffic = sample(tmp_path, range(len(seconds)), seconds).traffic
    assert (traffic.peak_events, traffic.mean_events) == pytest.approx((20, 1.19), rel=0.15)


def test_keys_above_5_percent_are_named_even_if_they_come_at_every_tenth_place(tmp_path):
    users = [
        "tenth" if n % 10 == 1 else "half" if n % 2 == 0 else "warm" if n % 30 == 3 else n
        for n in range(30_000)
    ]
    hot = sample(tmp_path, users, range(30_000)).traffic.hot_keys
    assert dict(hot) == pytest.approx({"half": 0.5, "tenth": 0.1}, abs=0.03)


def test_a_tiny_sample_names_no_key(tmp_path):
    assert sample(tmp_path, range(30), range(30)).traffic.hot_keys == ()


def test_a_sample_with_no_event_is_refused(tmp_path):
    config = parse_config({"input": {"key": "user", "time": "ts", "where": "user = nobody"}})
    with pytest.raises(InputError, match=r"no event .* 3 filtered"):
        sample(tmp_path, "abc", range(3), config)


@pytest.mark.parametrize("keys", [3, 5000])
def test_a_trial_past_its_capacity_scales_up_to_the_whole(keys):
    trial = Trial(capacity=8000)
    for hour in range(10):
        numbers = np.arange(5000)
        events = {
            "key": pa.array(numbers % keys).cast(pa.string()),
            "time": hour * 3_600_000_000 + numbers,
            "source": numbers * 0,
            "position": numbers,
        }
        trial.add(order(group(pa.record_batch(events))))
    outcome = trial.run(build_job(CONFIG), [10_000])
    assert (outcome.results, outcome.open_keys) == pytest.approx((10 * keys, keys), rel=0.15)
