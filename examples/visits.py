"""Simulated visits to the example site, as Arrow batches of requests in time order."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from examples import website

Numbers = npt.NDArray[np.int64]

START_MS = 1_767_571_200_000  # 2026-01-05T00:00:00Z
DAY_MS = 86_400_000
#: Every request has a millisecond to itself, which a higher rate would not allow at the daily peak.
MOST_PER_DAY = 40_000_000

_BATCH_EVENTS = 200_000
_MOST_PAGES = 80
_BOUNCE_SHARE = 0.38
_MEAN_PAGES_IF_STAYING = 7
_MEAN_ASSETS = 3
_EVENTS_PER_VISIT = (1 + (1 - _BOUNCE_SHARE) * _MEAN_PAGES_IF_STAYING) * (1 + _MEAN_ASSETS)

_SECTIONS = list(website.SECTIONS.values())
_PAGES = [(path, section) for section in _SECTIONS for path in section.paths]
_PATHS = [path for path, _ in _PAGES] + website.ASSETS
_METHODS = [section.method for _, section in _PAGES] + ["GET"] * len(website.ASSETS)
_STATUSES = np.array([section.status for _, section in _PAGES] + [200] * len(website.ASSETS))
#: A page's number is also the number of its address as a referrer.
_REFERRERS = [website.ORIGIN + path for path, _ in _PAGES] + list(website.REFERRERS)
_SECTION_SIZES = np.array([len(section.paths) for section in _SECTIONS])
_SECTION_STARTS = np.cumsum(_SECTION_SIZES) - _SECTION_SIZES
_LINKS = np.array([[one.links.get(name, 0) for name in website.SECTIONS] for one in _SECTIONS])
_LINK_ODDS = np.cumsum(_LINKS, axis=1) / _LINKS.sum(axis=1, keepdims=True)

#: While they are simulated, requests are the columns of a matrix with these rows.
_TIME, _VISITOR, _PATH, _REFERRER = range(4)


def generate(
    events: int, *, per_day: int | None = None, seed: int = 0, hot_share: float = 0
) -> Iterator[pa.RecordBatch]:
    """`events` requests, no two at the same time. `hot_share` of them come from one client.

    By default they cover about a week. With the same `per_day` and `seed`, a shorter run is the
    beginning of a longer one.
    """
    per_day = per_day or min(max(events // 7, 1000), MOST_PER_DAY)
    if not 0 < per_day <= MOST_PER_DAY:
        raise ValueError(f"the rate must be from 1 to {MOST_PER_DAY:,} events a day")
    random = np.random.default_rng(seed)
    visitors = min(max(per_day // 8, 50), website.MOST_VISITORS)
    clients = pa.array([website.address(visitor) for visitor in range(visitors)])
    agents = _choose(random, website.AGENTS.values(), visitors)
    sizes = random.lognormal(9.3, 0.9, len(_PATHS)).astype(np.int64)
    for requests in _requests(random, per_day, visitors):
        count = requests.shape[1]
        time, visitor, path, referrer = requests
        visitor[random.random(count) < hot_share] = 0
        status = _statuses(random, path)
        size = np.where(status == 304, 0, sizes[path] + random.integers(0, 200, count))
        columns = {
            "time": pa.array(time, pa.timestamp("ms", tz="UTC")),
            "client": clients.take(visitor),
            "method": pa.array(_METHODS).take(path),
            "path": pa.array(_PATHS).take(path),
            "status": status,
            "bytes": size,
            "referrer": pa.array(_REFERRERS).take(referrer),
            "user_agent": pa.array(website.AGENTS).take(agents[visitor]),
        }
        yield pa.record_batch(columns).slice(0, events)
        events -= count
        if events <= 0:
            return


def _requests(random: np.random.Generator, per_day: int, visitors: int) -> Iterator[Numbers]:
    """Endless requests, a window of time after another. Visits run on into later windows."""
    window_ms = DAY_MS * _BATCH_EVENTS // max(per_day, _BATCH_EVENTS)
    waiting = np.empty((4, 0), np.int64)
    latest_ms = 0
    for start_ms in itertools.count(START_MS, window_ms):
        starts = _arrivals(random, start_ms, window_ms, per_day)
        views = _page_views(random, starts, _skewed(random, visitors, len(starts)))
        waiting = np.hstack([waiting, views, _assets(random, views)])
        order = np.argsort(waiting[_TIME], kind="stable")
        due = np.count_nonzero(waiting[_TIME] < start_ms + window_ms)
        requests, waiting = waiting.take(order[:due], axis=1), waiting.take(order[due:], axis=1)
        if due:
            steps = np.arange(due)
            earliest = np.maximum(requests[_TIME] - steps, latest_ms + 1)
            requests[_TIME] = np.maximum.accumulate(earliest) + steps
            latest_ms = int(requests[_TIME, -1])
            yield requests


def _arrivals(random: np.random.Generator, start_ms: int, window_ms: int, per_day: int) -> Numbers:
    """When visits begin: four times as often at 16:00 as at 04:00."""
    swing = 0.6
    at_peak = (1 + swing) * per_day / _EVENTS_PER_VISIT * window_ms / DAY_MS
    times = start_ms + random.integers(0, window_ms, random.poisson(at_peak))
    busyness = 1 + swing * np.cos(2 * np.pi * (times % DAY_MS / DAY_MS - 16 / 24))
    return times[random.random(len(times)) * (1 + swing) < busyness]


def _page_views(random: np.random.Generator, time: Numbers, visitor: Numbers) -> Numbers:
    """Walk all visits along the site's links together, one click at a time."""
    section = _choose(random, [one.entries for one in _SECTIONS], len(time))
    referrer = len(_PAGES) + _choose(random, website.REFERRERS.values(), len(time))
    leaving = _BOUNCE_SHARE
    views = []
    for _ in range(_MOST_PAGES):
        page = _SECTION_STARTS[section] + _skewed(random, _SECTION_SIZES[section], len(time))
        views.append(np.stack([time, visitor, page, referrer]))
        staying = random.random(len(time)) >= leaving
        count = np.count_nonzero(staying)
        # Half of the pauses are under 25 seconds, and about one in 500 is over half an hour.
        time = time[staying] + random.lognormal(np.log(25_000), 1.5, count).astype(np.int64)
        section = np.argmax(random.random((count, 1)) < _LINK_ODDS[section[staying]], axis=1)
        visitor, referrer, leaving = visitor[staying], page[staying], 1 / _MEAN_PAGES_IF_STAYING
    return np.hstack(views)


def _assets(random: np.random.Generator, views: Numbers) -> Numbers:
    """The styles, scripts and images that follow page views."""
    counts = random.geometric(1 / (1 + _MEAN_ASSETS), views.shape[1]) - 1
    time, visitor, page, _ = np.repeat(views, counts, axis=1)
    delay = 20 + random.exponential(250, len(time)).astype(np.int64)
    asset = len(_PAGES) + _skewed(random, len(website.ASSETS), len(time))
    return np.stack([time + delay, visitor, asset, page])


def _statuses(random: np.random.Generator, path: Numbers) -> Numbers:
    luck = random.random(len(path))
    is_asset = path >= len(_PAGES)
    outcomes = [luck < 0.003, is_asset & (luck < 0.012), is_asset & (luck > 0.8)]
    return np.select(outcomes, [503, 404, 304], _STATUSES[path])


def _skewed(random: np.random.Generator, limit: int | Numbers, count: int) -> Numbers:
    """Numbers below `limit`, by a power law: the lowest hundredth gets a sixth of the draws."""
    return (limit * random.random(count) ** 2.5).astype(np.int64)


def _choose(random: np.random.Generator, weights: Iterable[int], count: int) -> Numbers:
    odds = np.array(list(weights), float)
    return random.choice(len(odds), count, p=odds / odds.sum())
