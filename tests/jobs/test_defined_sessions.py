"""Aggregates, split rules, `dedupe` and labels against a plain reference, however input is cut."""

import random

import orjson
import pyarrow as pa
import pytest

from streamgom.config import parse_config
from streamgom.consumers.group import group
from streamgom.consumers.order import order
from streamgom.formats.decoders import decoder_for
from streamgom.jobs import build_job
from streamgom.merge.merger import Merger
from tests.formats.test_packets import records_of
from tests.jobs import clickstream
from tests.jobs.driving import from_bytes, to_bytes
from tests.reference import SECOND, rows_of


def random_events(chance, count=250):
    second, events = clickstream.START, []
    for _ in range(count):
        second += chance.choice([0, 0, 0, 0, 0, 1, 1, 2] * 6 + [12, 13])
        key = chance.choice(["hot", "hot", "a", "b"])
        events.append({"key": key, "time": second * SECOND, **clickstream.fields_of(chance)})
    return events


def decode(config, job, events, source):
    """It also notes in each event where it was read."""
    lines = [orjson.dumps(e | {"user": e["key"], "ts": e["time"] // SECOND}) for e in events]
    decoded = decoder_for(None, config.input, job.fields).decode(records_of(lines), source)
    for event, position in zip(events, decoded.events["position"].to_pylist(), strict=True):
        event |= {"source": source, "position": position, "path": event["url"]}
    return order(group(decoded.events))


def run_in_chunks(chance, config, events):
    """Chunks overlap in time and fold if they can. The merger moves in steps, and is restored."""
    job, chunks = build_job(config), [[] for _ in range(12)]
    for number, event in enumerate(events):
        chunks[(number * 9 // len(events) + chance.choice([0, 0, 1, 3]))].append(event)
    merger, results, labelled = Merger(job), [], []
    for source, chunk in enumerate(filter(None, chunks)):
        segment = decode(config, job, chunk, source)
        merger.add(segment if config.input.dedupe else job.fold(segment).compact())
    for event in sorted(chance.sample(events, chance.randrange(12)), key=lambda e: e["time"]):
        results.append(merger.advance(event["time"] + chance.choice([0, 1])))
        labelled.append(merger.take_events())
        parts = {name: from_bytes(to_bytes(part)) for name, part in merger.snapshot().items()}
        merger = Merger.restore(job, parts, merger.watermark)
    results.append(merger.close("end"))
    labelled.append(merger.take_events())
    rows = rows_of(results, ids=True)
    return rows, [row for batch in labelled if batch for row in batch.to_pylist()], merger


def same_values(rows, expected):
    names = [name for name in rows[0] if name != "id"]

    def ordered(some):
        values = ([row[name] for name in names] for row in some)
        return sorted(
            values, key=lambda row: repr([f"{v:.9f}" if hasattr(v, "scaleb") else v for v in row])
        )

    return ordered(rows), ordered(expected)


@pytest.mark.parametrize("seed", range(12))
def test_folded_aggregates_equal_the_reference(seed):
    chance = random.Random(seed)
    config = parse_config(clickstream.definition(chance, ["split_daily"] * (seed % 2)))
    events = random_events(chance)
    rows, _, _ = run_in_chunks(chance, config, events)
    found, expected = same_values(rows, clickstream.sessions(config, [events])[0])
    assert found == expected


@pytest.mark.parametrize("seed", range(24))
def test_rules_dedupe_and_labels_equal_the_reference(seed):
    chance = random.Random(seed)
    sections = clickstream.definition(chance)
    sections["input"]["dedupe"] = "id" if seed % 2 else None
    config = parse_config(sections | {"sink": {"events_to": "events", "events_with": "sku"}})
    events = random_events(chance)
    rows, labelled, merger = run_in_chunks(chance, config, events)
    plain_rows, plain_labels = clickstream.sessions(config, [events])
    found, expected = same_values(rows, plain_rows)
    assert found == expected
    assert merger.duplicates == len(events) - len(plain_labels)

    by_id = {row["id"]: row for row in rows}
    assert len(by_id) == len(rows)
    assert len({event["id"] for event in labelled}) == len(labelled)

    def place(key, time, sku, row, position):
        return repr((key, time, sku, row["start"], row["events"], row["kinds"], position))

    assert sorted(
        place(e["key"], e["time"].timestamp(), e["sku"], by_id[e["session_id"]], e["position"])
        for e in labelled
    ) == sorted(
        place(e["key"], e["time"] / SECOND, e.get("sku"), row, n) for e, row, n in plain_labels
    )
    # The ids do not depend on the steps either.
    merger = Merger(job := build_job(config))
    for source in {event["source"] for event in events}:
        merger.add(decode(config, job, [e for e in events if e["source"] == source], source))
    assert rows_of([merger.close("end")], ids=True) == rows


def test_aggregates_fold_a_chunk_into_spans():
    chance = random.Random(0)
    config = parse_config(clickstream.definition(chance, ["split_daily"]))
    job = build_job(config)
    events = decode(config, job, random_events(chance), 0)
    assert job.fold(events).event_count < events.event_count / 5


def test_an_endless_session_keeps_a_state_of_bounded_size():
    chance = random.Random(0)
    sections = clickstream.definition(chance, [])
    sections["input"]["dedupe"] = "id"
    config = parse_config(sections)
    merger, sizes = Merger(job := build_job(config)), []
    for step in range(20):
        seconds = range(clickstream.START + 100 * step, clickstream.START + 100 * (step + 1))
        events = [
            clickstream.fields_of(chance) | {"key": "bot", "time": s * SECOND, "id": s, "sku": s}
            for s in seconds
        ]
        merger.add(decode(config, job, events, 0))
        assert not len(merger.advance(seconds.stop * SECOND))
        sizes.append(sum(part.nbytes for part in merger.snapshot().values()))
    assert sizes[-1] < 1.1 * sizes[0]


def test_a_session_after_an_idle_close_has_a_new_id_and_its_events_that_id():
    sections = {"input": {"key": "user", "time": "ts", "dedupe": "id"}, "sink": {"events_to": "e"}}
    config = parse_config(sections)
    merger, ids = Merger(job := build_job(config)), []
    for names in ("a", "ab"):
        events = [{"key": "k", "time": 10**15, "url": "/", "id": name} for name in names]
        merger.add(decode(config, job, events, 0))
        [row] = merger.close("idle").to_pylist()
        [event] = merger.take_events().to_pylist()
        assert (row["events"], event["session_id"], event["position"]) == (1, row["id"], 1)
        ids.append(row["id"])
    assert len(set(ids)) == 2


@pytest.mark.parametrize(
    ("change", "same_ids"),
    [
        ({"job": {"aggregates": {"n": "count(*)"}, "aggregate_limit": 5}}, True),
        ({"sink": {"events_to": "e", "events_with": "sku"}}, True),
        ({"input": {"fields": {"unused": "lower(sku)"}}}, True),
        ({"input": {"dedupe": "id"}}, False),
        ({"job": {"split_before": "false"}}, False),
    ],
)
def test_ids_depend_only_on_what_decides_the_events(change, same_ids):
    def first_id(sections):
        given = sections.get("input", {}) | {"key": "user", "time": "ts"}
        config = parse_config(sections | {"input": given})
        merger = Merger(job := build_job(config))
        merger.add(decode(config, job, [{"key": "k", "time": 10**15, "url": "/"}], 0))
        return pa.table(merger.close("end"))["id"][0]

    assert (first_id({}) == first_id(change)) == same_ids


def test_stored_state_is_held_to_the_order_of_aggregates_and_not_to_their_layout():
    def identity(**aggregates):
        return build_job(parse_config({"job": {"aggregates": aggregates}})).identity

    assert identity(a="sum(x)", b="max(y)") != identity(b="max(y)", a="sum(x)")
    assert identity(a="sum(x + 1)") == identity(a=" sum(x\n  + 1) -- in cents")
