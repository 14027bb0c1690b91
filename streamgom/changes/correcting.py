"""One correction: compare what was recomputed with each store, and replace what differs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from streamgom.changes.diff import CorrectionScope, Outcome, compare
from streamgom.changes.owed import ResultsTopics
from streamgom.changes.recomputed import Recomputed, key_shares
from streamgom.changes.shares import RowShares, turns
from streamgom.changes.stretches import pause_of
from streamgom.model.arrays import null_batch
from streamgom.model.events import BEFORE_ALL, NEVER
from streamgom.model.times import DAY, HOUR
from streamgom.sink.corrector import Corrector
from streamgom.sink.selection import Selection

#: Repair may have been off for a while, so a row can begin earlier than its history shows.
_MARGIN = DAY
#: While changes are applied, little else is in memory.
_BUDGETS_IN_A_PIECE = 4

Filter = Callable[[pa.RecordBatch], pa.RecordBatch]


def correct(
    correctors: Sequence[Corrector],
    made: Recomputed,
    scope: CorrectionScope,
    *,
    dry_run: bool = False,
    considered: Filter = lambda rows: rows,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Outcome:
    """The counts are those of the store that was furthest from right.

    Stores are compared one by one, as a crash may have left them unlike each other. Stored rows
    that `considered` leaves out stay as they are.
    """
    topics = ResultsTopics(correctors, made.job.schema)
    if not dry_run:
        topics.catch_up()
    outcomes, of_events = list[Outcome](), list[Outcome]()
    for corrector in correctors:
        if corrector.readable or corrector is topics.leader:
            replace = topics.replace if corrector is topics.leader else corrector.replace
            outcome = Outcome()
            for part, share in _correct(
                corrector, made, scope, considered, None if dry_run else replace
            ):
                outcome += part
                on_progress(share / len(correctors))
            (of_events if corrector.holds_events else outcomes).append(outcome)
    furthest = max(outcomes or [Outcome()], key=lambda outcome: outcome.touched)
    others = [each for each in outcomes + of_events if each is not furthest]
    return sum((each.only_left() for each in others), furthest)


@contextmanager
def stored_rows(
    corrector: Corrector, made: Recomputed, selection: Selection, considered: Filter | None = None
) -> Iterator[RowShares]:
    with closing(made.new_shares()) as stored:
        for found in corrector.read(selection) if corrector.readable else ():
            rows = considered(found) if considered else found
            stored.add(rows, key_shares(rows))
        yield stored


def _correct(
    corrector: Corrector,
    made: Recomputed,
    scope: CorrectionScope,
    considered: Filter,
    replace: Callable[[pa.Table, pa.Table], None] | None,
) -> Iterator[tuple[Outcome, float]]:
    """Each step's outcome, and its share of the work."""
    job = made.job
    if (selection := _near(made, scope)) is None:
        return
    schema = job.event_schema if corrector.holds_events else job.schema
    rows, nothing = made.events if corrector.holds_events else made.results, null_batch(schema)
    with closing(made.new_shares()) as removed, closing(made.new_shares()) as added:
        with stored_rows(corrector, made, selection, considered) as stored:
            parts = list(turns(made.budget, stored.sizes, rows.sizes, made.spans.sizes))
            for keys in parts:
                old, new = stored.take(keys) or nothing, rows.take(keys) or nothing
                diff = compare(old, new, made.spans_in(keys), scope, pause_of(job))
                yield diff.outcome, 0.5 / len(parts)
                if replace:  # in order of time, so that a file is rewritten about once
                    removed.add(diff.removed, diff.removed_stretches // HOUR)
                    added.add(diff.added, diff.added_stretches // HOUR)
        pieces = list(turns(_BUDGETS_IN_A_PIECE * made.budget, removed.sizes, added.sizes))
        for hours in pieces:
            assert replace
            batches = (part.take(hours) or nothing for part in (removed, added))
            replace(*(pa.Table.from_batches([rows]) for rows in batches))
            yield Outcome(), 0.5 / len(pieces)


def _near(made: Recomputed, scope: CorrectionScope) -> Selection | None:
    """The stored rows that the input could bear on, and those that it should have."""
    (first, last), pause = made.reach, pause_of(made.job)
    since, until = max(BEFORE_ALL, first - pause), min(NEVER, last + pause + 1)
    if scope.keys is None:
        since, until = min(since, scope.since), max(until, scope.until)
    elif first > last:
        return None
    return Selection(
        keys=None if scope.keys is None else frozenset(scope.keys.to_pylist()),
        since=since - _MARGIN if since >= scope.whole_since else BEFORE_ALL,
        until=until,
        ends_from=since,
        final_only=not scope.open_too,
    )
