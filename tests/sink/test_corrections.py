"""The part of the contract suite that changes stored results. `StoreContract` includes it."""

import itertools
import random
import time
from contextlib import closing, contextmanager

import pyarrow as pa
import pytest

from streamgom.config.sink import SinkSettings
from streamgom.errors import UnavailableError
from streamgom.model.times import as_time
from streamgom.queries.correcting import open_correctors
from streamgom.queries.exporting import export
from streamgom.queries.querying import query
from streamgom.sink import lease
from streamgom.sink.corrections import Mentions
from streamgom.sink.destinations import open_sink, open_store
from streamgom.sink.output import open_output
from streamgom.sink.selection import Selection
from tests.sink.results import (
    DAY,
    MIDNIGHT,
    SESSIONS,
    Killed,
    at,
    batch,
    by_id,
    dying,
    many,
    put,
    result,
    table,
)

SETTINGS = SinkSettings()
#: Seconds after `MIDNIGHT`.
NEXT_YEAR = int(time.time() - MIDNIGHT.timestamp()) + 365 * DAY


@contextmanager
def correcting(destination):
    with open_correctors(destination) as (corrector,):
        yield corrector


def replace(destination, removed, added, description=SESSIONS):
    with correcting(destination) as corrector:
        identities = table(removed, description).select(["id", "key", "start"])
        corrector.replace(identities, table(added, description))


def holds(destination, results):
    return by_id(query(destination)) == by_id(table(results))


class CorrectionContract:
    def test_a_correction_adds_changes_and_removes_and_may_be_repeated(self, destination):
        old = [result("a", 0, 9), result("a", 4000), result("b", DAY), result("c", 2 * DAY)]
        put(destination, "r0-1", old[::2])
        put(destination, "r0-2", old[1::2])
        new = [result("a", 0, 2), result("d", 5 * DAY)]
        for _ in range(2):
            replace(destination, [old[1], old[3], result("never stored")], new)
            assert holds(destination, [*new, old[2]])

    @pytest.mark.parametrize("start", [0, NEXT_YEAR], ids=["past", "future"])
    def test_a_stale_reducer_loses_and_a_removed_row_can_come_back(self, destination, start):
        first = [result("a", start, 5000), result("b", start, 5000)]
        with closing(open_sink(destination, SESSIONS, SETTINGS)) as stale:
            stale.put("r0-1", table(first))
            for left in ([result("a", start, 3)], [], [result("b", start, 1)]):
                replace(destination, first, left)
                stale.put("r0-1", table(first))
                stale.put_open(table(first))
                assert holds(destination, left)
            put(destination, "r0-1", first)  # and one that was restarted
            stale.put("r0-2", table([result("b", start + 9000)]))
        assert holds(destination, [*left, result("b", start + 9000)])

    @pytest.mark.parametrize("start", [0, NEXT_YEAR], ids=["past", "future"])
    def test_after_a_restart_a_new_pipeline_writes_what_was_removed(self, destination, start):
        with closing(open_sink(destination, SESSIONS, SETTINGS)) as stale:
            stale.put("old-1", table([result("a", start, 90)]))
            with correcting(destination) as corrector:
                corrector.replace(table([result("a", start)]), table([]))
                corrector.restart()
            put(destination, "new-1", [result("a", start, 2)])
            stale.put("old-1", table([result("a", start, 90)]))
        assert holds(destination, [result("a", start, 2)])
        replace(destination, [], [result("a", start, 1)])
        put(destination, "new-1", [result("a", start, 2)])
        assert holds(destination, [result("a", start, 1)])

    def test_many_keys_are_read_in_one_pass(self, destination):
        results = [{**row, "end": at(n * 1000 + 5000)} for n, row in enumerate(many(400, 1000))]
        put(destination, "a", results)
        keys = frozenset(["", "absent", *(f"k{n}" for n in range(0, 97, 3))])
        wanted = Selection(keys=keys, ends_from=as_time(at(50_000)), until=as_time(at(300_000)))
        with correcting(destination) as corrector:
            found = pa.Table.from_batches(corrector.read(wanted))
            assert list(corrector.read(Selection(keys=frozenset()))) == []
        assert by_id(found) == by_id(table(row for row in results[45:300] if row["key"] in keys))

    def test_an_erased_key_stays_gone_and_its_later_results_count(self, destination):
        theirs = [result("erased", 0), result("erased", 3 * DAY), result("erased", NEXT_YEAR)]
        others = [result("erased too?", 0), result("kept", 3 * DAY)]
        with closing(open_sink(destination, SESSIONS, SETTINGS)) as live:
            live.put("r0-1", table(theirs + others))
            with correcting(destination) as corrector:
                foreseen = corrector.erase(["erased", "absent"], dry_run=True)
                assert holds(destination, theirs + others)
                erased = corrector.erase(["erased", "absent"])
                assert len(corrector.erase(["erased"]).results) == 0
            identities = by_id(table(theirs).select(["id", "key", "start"]))
            assert by_id(foreseen.results) == by_id(erased.results) == identities
            later = result("erased", time.time() - MIDNIGHT.timestamp() + 1)
            live.put("r0-1", table(theirs + others))
            live.put("r0-2", table([later]))
        assert holds(destination, [*others, later])

    def test_a_correction_that_is_cut_short_is_all_or_nothing(self, destination):
        """It dies at each write of a record in turn."""
        with open_store(destination, SETTINGS) as store:
            records = type(store.metadata)
        old, outcomes = [result("a", 0, 9), result("a", DAY)], set()
        put(destination, "r0-1", old)
        for kill_at in itertools.count():
            new = [result("a", 0, kill_at + 1), result("a", DAY + kill_at + 1)]
            try:
                with dying(records, ["save", "delete"], kill_at):
                    replace(destination, old, new)
                break
            except Killed:
                with correcting(destination):
                    outcomes.add(done := holds(destination, new))
                    assert done or holds(destination, old)
                old = new if done else old
        assert holds(destination, new)
        assert outcomes == {False, True}

    def test_two_corrections_never_run_at_once(self, destination, monkeypatch):
        monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
        put(destination, "a", many(1))
        with correcting(destination), pytest.raises(lease.LockedError), correcting(destination):
            pass

    def test_an_export_never_mixes_rows_from_before_and_after(
        self, destination, tmp_path, monkeypatch
    ):
        monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
        put(destination, "a", [result("a")])

        def correct(_):
            replace(destination, [result("a")], [result("a", -DAY)])

        with pytest.raises(UnavailableError, match="corrected while it was being read"):
            export(destination, tmp_path / "copy", progress=correct)
        assert not (tmp_path / "copy").exists()
        # A store that is known to take corrections makes the next one wait.
        with pytest.raises(lease.LockedError):
            export(destination, tmp_path / "copy", progress=correct)
        export(destination, tmp_path / "copy")
        assert holds(tmp_path / "copy", [result("a", -DAY)])

    def test_an_incremental_run_reopens_and_withdraws_earlier_results(self, destination):
        def night(final=(), still_open=(), replaced=(), withdrawn=()):
            with open_output(
                [destination], SESSIONS, SETTINGS, input_id=None, mode="append"
            ) as out:
                for removed, added in replaced:
                    out.replace(table(removed), table(added))
                out.withdraw(table(withdrawn))
                out.write(batch(final))
                out.keep(b"", batch(still_open))

        a, b, c, d = result("a", 0, 9), result("b", 0, 9), result("c", 50), result("d", DAY)
        night([a, b], [c])
        reopened, moved = result("a", 0, 4), result("c", 40)
        night([], [reopened, moved], [([a], [d, result("b", 0, 2)]), ([d], [])], [c])
        assert holds(destination, [reopened, moved, result("b", 0, 2)])
        night([result("a", 0, 5)], [c], withdrawn=[moved])
        assert holds(destination, [result("a", 0, 5), c, result("b", 0, 2)])


@pytest.mark.parametrize(
    ("key", "record", "found"),
    [
        ("203.0.113.7", '"Mozil203.0.113.7 - - [', True),
        ("203.0.113.7", "203a0b113c7", False),
        ("7", '{"user": 7, "ts": }', True),
        ("7", '{"user": 17, "ts": 170}', False),
        ('zoë "z"', '{"user": "zo\\u00eb \\"z\\""', True),
        ("a|b(\\\0", "xa|b(\\\0", False),
        ("a|b(\\\0", "a|b(\\\0", True),
    ],
)
def test_a_key_is_found_in_a_record_that_could_not_be_read(key, record, found):
    others = [random.Random(n).randbytes(16).hex() for n in range(600)]
    assert Mentions([*others, key, ""]).among(pa.array([record, ""])).tolist() == [found, False]
