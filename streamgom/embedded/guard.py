"""What a destination asks of every run on files: no erased event, and no service's row doubled."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike, fspath

from streamgom.changes.erased import load_erasures
from streamgom.config import Config
from streamgom.embedded.destinations import open_configured_output
from streamgom.embedded.summary import Summary, moved_to_filtered
from streamgom.model.events import MARKER
from streamgom.model.job import Job
from streamgom.model.lists import Lists
from streamgom.sink.base import Description
from streamgom.sink.output import Output
from streamgom.sink.runs import Mode
from streamgom.sources.stored import Stored


class Guard:
    def __init__(self, job: Job, output: Output) -> None:
        self._job, self.output = job, output
        stores = filter(None, [*output.stores, output.events_store])
        self.erasures = load_erasures(store.metadata for store in stores)
        self.warnings: list[str] = []
        self._erased: list[int] = []

    def admit(self, segment: Lists) -> Lists:
        """The events that were not erased. Thread-safe."""
        kept = self.erasures.drop_events(self._job, segment)
        if kept.event_count < segment.event_count:
            self._erased.append(_records(segment) - _records(kept))
        return kept

    def completed(self, summary: Summary) -> Summary:
        """Once the output is published."""
        return replace(
            moved_to_filtered(summary, sum(self._erased), "erased keys"),
            warnings=(*summary.warnings, *self.warnings),
            rejected_at=tuple(self.output.rejected_at),
        )


@contextmanager
def guarded_output(
    config: Config, job: Job, sources: Sequence[object], *, input_id: str | None, mode: Mode
) -> Iterator[Guard]:
    description = Description.of(job, config.input)
    events = Description.of_events(job, config.input) if job.event_schema else None
    with ExitStack() as stack:
        output = stack.enter_context(
            open_configured_output(config, description, input_id=input_id, mode=mode, events=events)
        )
        guard = Guard(job, output)
        if any(store.holds_a_service() for store in output.stores):
            from streamgom.changes.overlap import guarding_the_service

            names = [fspath(each) for each in sources if isinstance(each, str | PathLike)]
            names += [each.name for each in sources if isinstance(each, Stored)]
            guard.warnings = stack.enter_context(guarding_the_service(config, job, output, names))
        yield guard


def _records(events: Lists) -> int:
    """Markers stand for none."""
    if MARKER in events.rows.schema.names:
        return int(events.column(MARKER).null_count)
    return events.event_count
