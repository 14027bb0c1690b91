import random
from itertools import pairwise

import numpy as np
import pytest

from streamgom.config.sessions import SessionSettings
from streamgom.consumers.group import group
from streamgom.consumers.order import cut, order
from streamgom.jobs.sessions import Sessions
from streamgom.merge.merger import Merger
from streamgom.model.lists import Lists
from tests import reference
from tests.reference import SECOND, event_batch, rows_of


def segment(*events):
    rows = [
        {"key": key, "time": seconds * SECOND, "source": 0, "position": number}
        for number, (key, seconds) in enumerate(events)
    ]
    return order(group(event_batch(rows)))


def sessions_job(**settings):
    return Sessions(SessionSettings(**settings))


def outline(*batches):
    return [
        (row["key"], row["start"] // SECOND, row["events"], row["closed_by"])
        for row in rows_of(batches)
    ]


def random_events(rng, ordered_by_field):
    keys = [f"k{number}" * rng.randint(1, 7) for number in range(rng.choice([1, 5, 60]))]
    disorder, clock, events = rng.choice([0, 3, 500]), 0, []
    for position in range(rng.randint(1, 400)):
        clock += rng.choice([0, 0, 1, 2, 10])
        event = {
            "key": rng.choice(keys),
            "time": (clock - rng.randint(0, disorder)) * SECOND,
            "source": rng.randrange(3),
            "position": position,
        }
        if ordered_by_field:
            event["order"] = rng.choice([b"", b"a", b"ab", b"b"])
        if rng.random() < 0.8:
            event |= {
                "path": f"/{position}",
                "status": rng.choice([200, 399, 400, None]),
                "bytes": rng.choice([None, position]),
                "referrer": rng.choice([None, f"r{position}"]),
                "user_agent": f"agent {position}",
            }
        events.append(event | {"collected_0": event.get("path")})
    return events


def pause_counts(events):
    counts = [0] * 16
    for earlier, later in pairwise(events):
        counts[min(15, ((later["time"] - earlier["time"]) // SECOND).bit_length())] += 1
    return counts


@pytest.mark.parametrize("seed", range(150))
def test_any_chunks_reducers_and_restarts_give_the_reference(seed):
    rng = random.Random(seed)
    plain = rng.random() < 0.5
    events = random_events(rng, ordered_by_field=not plain and rng.random() < 0.5)
    gap, longest = rng.choice([0, 5, 40]), None if plain else rng.choice([None, 7, 100])
    extras = {} if plain else {"collect": ["path"], "collect_limit": 3, "pauses": True}
    job = sessions_job(gap=gap, max_duration=longest, **extras)
    prepare = job.fold if rng.random() < 0.5 else lambda lists: lists
    # Few distinct hashes make every key collide with others.
    hash_mask = np.uint64(rng.choice([2**64 - 1, 3 << 62]))

    mergers, results, rest = [Merger(job) for _ in range(rng.randint(1, 3))], [], events
    while rest:
        size = rng.choice([1, 20, 150])
        chunk, rest = rest[:size], rest[size:]
        lists = prepare(group(event_batch(chunk)))
        lists = Lists(
            lists.keys, lists.hashes & hash_mask, lists.offsets, lists.indices, lists.rows
        )
        for number, share in enumerate(cut(order(lists), len(mergers))):
            merger = mergers[number]
            merger.add(share)
            if rest and rng.random() < 0.7:
                results.append(merger.advance(min(event["time"] for event in rest)))
            if rng.random() < 0.2:
                mergers[number] = Merger.restore(job, merger.snapshot(), merger.watermark)
    results += [merger.close("end") for merger in mergers]

    expected = [
        reference.describe(session, reason)
        | ({} if plain else {"pauses": pause_counts(session)})
        | ({} if plain else {"path": [event.get("path") for event in session[:3]]})
        for session, reason in reference.split_sessions(
            events, gap * SECOND, longest and longest * SECOND
        )
    ]
    assert rows_of(results) == expected

    at_once = Merger(job)
    at_once.add(order(group(event_batch(events))))
    assert rows_of(results, ids=True) == rows_of([at_once.close("end")], ids=True)


def test_t1_a_pause_of_exactly_the_gap_stays_in_the_session():
    merger = Merger(sessions_job())
    merger.add(segment(("A", 0), ("A", 1800), ("A", 3601)))
    assert outline(merger.close("end")) == [("A", 0, 2, "gap"), ("A", 3601, 1, "gap")]


def test_a_session_closes_only_once_the_watermark_is_past_its_gap():
    merger = Merger(sessions_job())
    merger.add(segment(("A", 0)))
    assert outline(merger.advance(1800 * SECOND)) == []
    assert outline(merger.advance(1800 * SECOND + 1)) == [("A", 0, 1, "gap")]


def test_closed_sessions_leave_no_state():
    merger = Merger(sessions_job())
    merger.add(segment(*[(f"key {number}", number % 100) for number in range(5000)]))
    merger.advance(100 * SECOND)
    assert merger.open_keys == 5000
    assert len(merger.advance(2000 * SECOND)) == 5000
    assert (merger.open_keys, merger.nbytes, merger.snapshot()) == (0, 0, {})


def test_the_same_start_after_an_idle_close_gets_another_id_even_across_a_restart():
    job, ids = sessions_job(), []
    merger = Merger(job)
    for _ in range(2):
        merger.add(segment(("A", 100)))
        ids += merger.close("idle")["id"].to_pylist()
        merger = Merger.restore(job, merger.snapshot(), merger.watermark)
    merger.add(segment(("A", 100)))
    merger.advance(200 * SECOND)
    ids += merger.advance(5000 * SECOND)["id"].to_pylist()
    assert len(set(ids)) == 3
    assert merger.snapshot() == {}


def test_an_open_result_has_the_id_of_the_final_one():
    merger = Merger(sessions_job())
    merger.add(segment(("A", 0), ("B", 10), ("B", 20)))
    merger.advance(30 * SECOND)
    so_far = merger.open_results()
    assert outline(so_far) == [("A", 0, 1, "open"), ("B", 10, 2, "open")]
    assert outline(merger.open_results(since=15 * SECOND)) == [("B", 10, 2, "open")]
    assert set(so_far["id"].to_pylist()) == set(merger.close("end")["id"].to_pylist())


def test_ids_follow_the_settings_not_their_spelling():
    def id_with(**settings):
        merger = Merger(sessions_job(**settings))
        merger.add(segment(("A", 0)))
        return merger.close("end")["id"][0].as_py()

    assert id_with() == id_with(gap="1800s") != id_with(gap="5m")


def test_the_key_hash_and_the_ids_never_change():
    """Checkpoints hold the hashes, and stored rows are overwritten by id."""
    keys = ["a", "abcd", "192.0.2.1", "2001:db8:dd19:14e1:c8ff:ded4:bc6b:d27f"]
    merger = Merger(sessions_job())
    merger.add(lists := segment(*[(key, 100) for key in keys]))
    assert (lists.hashes >> np.uint64(32)).tolist() == [
        248734913,
        1451284410,
        4085125067,
        4164495211,
    ]
    assert rows_of([merger.close("end")], ids=True)[0]["id"] == "8589f0fe3665274690d342ae1fc71223"
