"""What must hold once a storm has passed."""

from collections import Counter

from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.times import as_time
from streamgom.service.repair_counts import RepairCounts
from streamgom.shuffle import wire
from tests.simulation import oracle
from tests.simulation.sinks import by_id


def check_account(storm, expected):
    """Gives the places of the events that came from behind the watermark."""
    world, dead_letters = storm.world, storm.world.dead_letters()
    overtaken = {place for place, each in dead_letters.items() if "watermark" in each["reason"]}
    may_overtake = storm.impatient and not storm.is_replay
    assert not overtaken or may_overtake, "an active partition's event was late"
    for (partition, offset), dead_letter in dead_letters.items():
        record, _ = world.input[partition].records[offset]
        assert dead_letter["record"] == record.decode(), "a dead letter lacks its record"
    if storm.rebuilt:  # a rebuild takes late events in, and its dead letters are not simulated
        return overtaken

    outcomes = expected.dead_letters | dict.fromkeys(overtaken, "late")
    assert {place: each["outcome"] for place, each in dead_letters.items()} == outcomes
    late, account = list(outcomes.values()).count("late"), world.status().account
    events = len(expected.events.keys() - overtaken)
    assert [account["late"], account["rejected"]] == [late, len(outcomes) - late]
    assert account["read"] == events + expected.filtered + len(outcomes)
    assert storm.workload.dedupes or account["events"] == events
    return overtaken


def repair_counts(world):
    commits = world.groups["consumer"].commits
    progress = [world.pipeline.progress(n, commits.get(n)) for n in range(len(world.input))]
    commits = world.groups["reducer"].commits.values()
    reducers = [ReducerProgress.from_metadata(commit.metadata) for commit in commits]
    return RepairCounts.of(progress, reducers, world.groups["repairer"].commits.get(0))


def stored_rows(storm):
    world = storm.world
    rows = by_id(world.table.rows() + world.folder.rows()) if world.period else world.table.rows()
    assert world.period or world.folder.rows() == rows, "the sinks differ"
    assert len({row["id"] for row in rows}) == len(rows), "a row is doubled"
    if not storm.repairs:
        assert world.table.open.keys() <= world.table.final.keys(), "an open row was left behind"
        assert world.status().results == len(rows), "a row is lost"
    return rows


def check_rows(storm, expected, overtaken):
    """Without repair, late events are missing, and a result that closed as idle stays so."""
    world, rows = storm.world, stored_rows(storm)
    events = [event for place, event in expected.events.items() if place not in overtaken]
    parts = oracle.between_ends(events, expected.ends)
    wanted = oracle.rows_in_one_pass(world.job, expected, parts)
    messages = (wire.decode(record, "") for record in world.shuffle[0].values())
    news = (each for message in messages for each in getattr(message, "news", ()))
    if rows != wanted.results and any(getattr(each, "expired", False) for each in news):
        assert storm.impatient, "a result closed as idle too soon"
        if world.events:
            labelled = Counter(row["session_id"] for row in world.events.rows())
            assert labelled == {row["id"]: row["events"] for row in rows}, "a label is wrong"
        assert storm.workload.dedupes or _events_by_key(rows) == _events_by_key(wanted.results), (
            "an event is lost or doubled"
        )
        return
    _check_exact(storm, rows, wanted, parts)


def check_repaired_rows(storm, expected):
    """With repair, nothing that happened shows: not lateness, an idle close, an end or a crash."""
    world, rows = storm.world, stored_rows(storm)
    taken = [*expected.events.values(), *expected.repairable.values()]
    events = [e for e in taken if e["time"] > storm.erased.get(e["key"], e["time"] - 1)]
    if world.job.books_late:
        _check_booked(rows, events)
    else:
        _check_exact(storm, rows, oracle.rows_in_one_pass(world.job, expected, [events]), [events])
    if not storm.rebuilt:
        counts, too_old = repair_counts(world), len(expected.late) - len(expected.repairable)
        assert (counts.waiting, counts.too_old) == (0, too_old)
        assert counts.repaired + too_old == world.status().account["late"]


def _check_exact(storm, rows, wanted, parts):
    world = storm.world
    assert rows == wanted.results, "the rows are not those of one pass"
    plain = storm.workload.reference(world.config, parts)
    assert not _unmatched(map(_plain, rows), plain), "the rows are not the reference's"
    if world.events:
        assert world.events.rows() == wanted.events, "the labelled events are not those of one pass"
        sessions = {row["id"]: _plain(row) for row in rows}
        labelled = [
            {name: row[name] for name in ("key", "sku", "position")}
            | {"time": as_time(row["time"]), "session": sessions[row["session_id"]]}
            for row in wanted.events
        ]
        plain = storm.workload.labelled(world.config, parts)
        assert not _unmatched(labelled, plain), "the labelled events are not the reference's"


def _check_booked(rows, events):
    """Each line is in one statement, with its own time, and the balances follow one another."""
    lines = [(r["key"], as_time(x["time"]), x["amount"]) for r in rows for x in r["lines"]]
    assert sorted(lines) == sorted((e["key"], e["time"], e["amount"]) for e in events)
    totals, steps = Counter(), Counter()
    for key, _, amount in lines:
        totals[key] += amount
    for row in rows:
        steps[row["key"], row["opening"]] -= 1
        steps[row["key"], row["closing"]] += 1
    for key, total in totals.items():
        steps[key, 0] += 1
        steps[key, total] -= 1
    assert not any(steps.values()), "a balance does not go on from the one before"


def _plain(row):
    times = {name: as_time(row[name]) for name in ("start", "end")}
    return {name: value for name, value in row.items() if name != "id"} | times


def _unmatched(rows, others):
    """The rows of either that the other lacks. No order can be fixed, as any column may tie."""
    left, extra = list(others), []
    for row in rows:
        left.remove(row) if row in left else extra.append(row)
    return extra + left


def _events_by_key(rows):
    counts = Counter()
    for row in rows:
        counts[row["key"]] += row["events"]
    return counts
