"""Bar charts, which `templates/bars.svg.j2` draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise

from streamgom.model.times import DAY, MINUTE
from streamgom.report import wording
from streamgom.report.tallies import Histogram, Timeline

MOST_TICKS = 5
#: About how many labels fit under a chart of full width.
WIDE_LABELS = 9


@dataclass(frozen=True)
class Bars:
    """Stacked bars. Each has a label below it, and a name that pointing at it shows."""

    labels: Sequence[str]
    names: Sequence[str]
    series: Sequence[Sequence[int]]

    def ticks(self) -> range:
        """Round numbers from zero to at least the highest bar."""
        highest = max(1, *map(sum, zip(*self.series, strict=True)))
        steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
        step = next(step for step in steps if step * MOST_TICKS >= highest)
        return range(0, highest + step, step)


@dataclass(frozen=True)
class Chart:
    title: str
    bars: Bars
    note: str = ""
    legend: tuple[str, ...] = ()
    wide: bool = False


def timeline_chart(title: str, timeline: Timeline) -> Chart:
    times, counts = zip(*timeline.bars(), strict=True)
    pattern = "%Y-%m-%d" if timeline.step >= DAY else "%b %d %H:%M"
    pattern = "%H:%M:%S" if timeline.step < MINUTE else pattern
    names = [wording.moment(time).strftime(pattern) for time in times]
    # Labels fall on round times, such as midnight.
    strides = (timeline.step * n for n in (1, 2, 3, 4, 6, 12, 24, 48))
    every = next(s for s in strides if len(times) * timeline.step <= s * WIDE_LABELS)
    labels = [
        name.removesuffix(" 00:00") if time % every == 0 else ""
        for time, name in zip(times, names, strict=True)
    ]
    note = f"By start, in steps of {wording.length(timeline.step)}. Times are UTC."
    return Chart(title, Bars(labels, names, [counts]), note, wide=True)


def lengths_chart(title: str, histogram: Histogram, note: str) -> Chart:
    labels, names = length_buckets(histogram.edges)
    return Chart(title, Bars(labels, names, [histogram.counts.tolist()]), note)


def length_buckets(edges: Sequence[int]) -> tuple[list[str], list[str]]:
    """A short label and a full name for each bucket of a histogram of durations."""
    words = [wording.length(edge) for edge in edges]
    between = [f"{low} to {high}" for low, high in pairwise(words)]
    names = [f"under {words[0]}", *between, f"{words[-1]} or more"]
    return [f"<{words[0]}", *words[:-1], f"{words[-1]}+"], names
