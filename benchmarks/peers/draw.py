"""`draw.py RESULTS PICTURE`: a panel of bars for each benchmark that has been run."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Each benchmark's heading, and the time by which its events are divided.
PANELS = {
    "combined": ("Access log to sessions", "wall_seconds"),
    "json": ("JSON lines to sessions", "wall_seconds"),
    "parquet": ("Parquet to sessions", "wall_seconds"),
    "flows": ("Packets to flows", "wall_seconds"),
    "kafka": ("Kafka backlog to sessions", "cpu_seconds"),
}
UNITS = {"wall_seconds": "a second", "cpu_seconds": "a CPU-second"}
OURS, THEIRS = "#1c6dd0", "#aab2bd"


def draw_panel(axes: Axes, name: str, rows: list[dict[str, Any]]) -> None:
    heading, clock = PANELS[name]
    rates = sorted((row["events"] / row[clock] / 1e6, row["engine"]) for row in rows)
    colours = [OURS if engine == "streamgom" else THEIRS for _, engine in rates]
    bars = axes.barh([engine for _, engine in rates], [rate for rate, _ in rates], color=colours)
    axes.bar_label(bars, fmt="%.3g", padding=4)
    axes.set_title(f"{heading}: million events {UNITS[clock]}", loc="left", fontweight="bold")
    axes.set_xticks([])
    axes.margins(x=0.1, y=0.02)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main(folder: Path, picture: Path) -> None:
    paths = [path for name in PANELS if (path := folder / f"{name}.json").exists()]
    if not paths:
        sys.exit(f"{folder} has no results to draw; run one of {', '.join(PANELS)}")
    reports = {path.stem: json.loads(path.read_text()) for path in paths}
    # A floor has no answer, and would dwarf the engines.
    panels = {name: [r for r in report["rows"] if r["answer"]] for name, report in reports.items()}
    heights = [len(rows) for rows in panels.values()]

    matplotlib.rcParams.update({"font.size": 9, "axes.titlesize": 10})
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed"})
    figure = Figure((7.5, 0.24 * sum(heights) + 0.42 * len(heights) + 0.3), layout="constrained")
    column = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, rows) in zip(column, panels.items(), strict=True):
        draw_panel(axes, name, rows)
    figure.supxlabel(f"Longer is better. {reports[paths[0].stem]['machine']}", fontsize=8)
    figure.savefig(picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
