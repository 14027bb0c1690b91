"""The generator of web traffic."""

import ipaddress
import json
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

import streamgom
from examples import website
from examples.traffic import write
from examples.visits import generate


def traffic(events, **options):
    return pa.Table.from_batches(generate(events, **options))


def test_a_seed_fixes_the_events_and_a_shorter_run_begins_a_longer_one():
    longer = traffic(9000, per_day=2000)
    assert len(longer) == 9000
    assert traffic(5000, per_day=2000) == longer[:5000]
    assert traffic(5000, per_day=2000, seed=1) != longer[:5000]


def test_times_rise_strictly_at_the_highest_rate_and_across_batches():
    events = traffic(120_000, per_day=40_000_000)
    times = events["time"].cast(pa.int64()).to_numpy()
    assert events["time"].num_chunks > 1
    assert (times[1:] > times[:-1]).all()


def test_visitors_have_distinct_addresses_from_reserved_ranges():
    addresses = [website.address(visitor) for visitor in range(website.MOST_VISITORS)]
    assert len(set(addresses)) == len(addresses)
    reserved = [ipaddress.ip_network(text) for text in ("198.18.0.0/15", "2001:db8::/32")]
    for address in map(ipaddress.ip_address, addresses[::100]):
        assert any(address in network for network in reserved)


def test_a_hot_key_gets_its_share():
    [(_, count)] = Counter(traffic(10_000, hot_share=0.5)["client"].to_pylist()).most_common(1)
    assert 4800 < count < 6000


def test_the_three_formats_hold_the_same_events(tmp_path):
    log, lines, parquet = (
        write(tmp_path / f"traffic{suffix}", generate(3000))
        for suffix in (".log", ".jsonl", ".parquet")
    )
    events = pq.read_table(parquet).to_pylist()
    for event, line in zip(events, lines.read_text().splitlines(), strict=True):
        time = event["time"].isoformat(timespec="milliseconds").replace("+00:00", "Z")
        assert json.loads(line) == event | {"time": time}

    whole_seconds = [event | {"time": event["time"].replace(microsecond=0)} for event in events]
    expected = streamgom.sessions(pa.Table.from_pylist(whole_seconds), key="client", time="time")
    assert streamgom.sessions(log).drop_columns("id") == expected.drop_columns("id")
