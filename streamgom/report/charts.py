"""Bar charts as inline SVG. They hold only labels made here, never text from a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pygal
from markupsafe import Markup

from streamgom.model.times import DAY
from streamgom.report import wording
from streamgom.report.tallies import MINUTE, Histogram, Timeline

WIDE, HALF = 1080, 520
#: About how many labels fit under a chart of full width.
WIDE_LABELS = 9


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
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
    return Chart(title, bars(labels, names, [counts], WIDE), note, wide=True)


def lengths_chart(title: str, histogram: Histogram, note: str) -> Chart:
    labels, names = length_buckets(histogram.edges)
    return Chart(title, bars(labels, names, [histogram.counts.tolist()], HALF), note)


def length_buckets(edges: Sequence[int]) -> tuple[list[str], list[str]]:
    """A short label and a full name for each bucket of a histogram of durations."""
    words = [wording.length(edge) for edge in edges]
    between = [f"{low} to {high}" for low, high in pairwise(words)]
    names = [f"under {words[0]}", *between, f"{words[-1]} or more"]
    return [f"<{words[0]}", *words[:-1], f"{words[-1]}+"], names


def bars(
    labels: Sequence[str], names: Sequence[str], series: Sequence[Sequence[int]], width: int
) -> Markup:
    """Stacked bars. The page's style sheet colours them; pointing at one shows its name."""
    highest = max(1, *map(sum, zip(*series, strict=True)))
    chart = pygal.StackedBar(
        width=width,
        height=230,
        margin=6,
        margin_right=24,
        css=[],
        js=[],
        no_prefix=True,
        show_legend=False,
        disable_xml_declaration=True,
        truncate_label=-1,
        range=(0, highest),
        min_scale=2,
        max_scale=5,
        order_min=0,
        rounded_bars=1.5,
        value_formatter=wording.compact,
        x_labels=labels,
    )
    for counts in series:
        tips = zip(names, counts, strict=True)
        chart.add("", [{"value": n or None, "tooltip": f"{name}: {n:,}"} for name, n in tips])
    chart.add_xml_filter(_only_drawing)
    return Markup(chart.render())


def _only_drawing(root: Any) -> Any:
    """Drop pygal's script and style, which are under the LGPL, and what only they would read."""
    root.attrib.pop("id")
    root.attrib["role"] = "img"
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("defs", "desc") or (
                child.tag == "title" and parent.get("class") != "bar"
            ):
                parent.remove(child)
    return root
