"""What a run on files tells its caller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamgom.embedded.reading import FileReport, Tally


@dataclass(frozen=True)
class Summary:
    """The account of a run: `read` is `events + filtered + late + rejected`."""

    read: int
    events: int
    filtered: int
    #: Only an incremental run with `[repair]` has any, and it has taken them in.
    late: int
    rejected: int
    results: int
    warnings: tuple[str, ...]
    #: The place, reason and text of the first rejected record, and the files that keep them all.
    first_reject: str | None
    rejected_at: tuple[str, ...] = ()
    #: How many of `filtered` were left out for each reason, where that is known.
    filtered_by: Mapping[str, int] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, reports: Sequence[FileReport], results: int) -> "Summary":
        tally = sum((report.tally for report in reports), Tally())
        total = tally.account
        warnings = [warning for report in reports for warning in report.warnings()]
        return cls(
            *(total.read, total.events, total.filtered, total.late, total.rejected),
            results,
            (*warnings, *tally.fields.warnings()),
            next(filter(None, (report.first_reject for report in reports)), None),
            filtered_by=dict(tally.filtered_by),
        )


def moved_to_filtered(summary: Summary, count: int, reason: str) -> Summary:
    """For events that were dropped after they had been read, late ones among them."""
    if count <= 0:
        return summary
    on_time = min(count, summary.events)
    return replace(
        summary,
        events=summary.events - on_time,
        late=summary.late - (count - on_time),
        filtered=summary.filtered + count,
        filtered_by={**summary.filtered_by, reason: count},
    )
