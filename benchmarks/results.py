"""Results on disk: a JSON file and a Markdown table for each benchmark."""

import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

Row = Mapping[str, Any]

FOLDER = Path(__file__).parent / "results"
_MIB = 1 << 20


def save(name: str, title: str, rows: Sequence[Row]) -> None:
    """Rows from `compare` get its usual table. Any others are shown as they are, a column a key."""
    FOLDER.mkdir(exist_ok=True)
    report = {"title": title, "machine": _machine(), "rows": rows}
    (FOLDER / f"{name}.json").write_text(json.dumps(report, indent=1) + "\n")
    (FOLDER / f"{name}.md").write_text(markdown(name))


def load(name: str) -> dict[str, Any] | None:
    path = FOLDER / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def earlier_rows(name: str, title: str) -> list[Row]:
    """Rows for the same work on this machine, so that engines can be run one at a time."""
    report = load(name)
    fits = report and (report["title"], report["machine"]) == (title, _machine())
    return report["rows"] if fits else []


def markdown(name: str) -> str:
    report = load(name)
    rows = report["rows"]
    cells = [_cells(row, rows[0]) for row in rows] if "wall_seconds" in rows[0] else rows
    lines = [list(cells[0]), ["---"] * len(cells[0]), *(row.values() for row in cells)]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    return f"\n{report['title']}\n\n{table}\n\n{report['machine']}\n"


def describe(figures: Mapping[str, float]) -> str:
    return (
        f"{figures['wall_seconds']:.2f} s, {figures['cpu_seconds']:.2f} s of CPU, "
        f"{figures['resident_bytes'] / _MIB:,.0f} MiB"
    )


def _cells(row: Row, first: Row) -> dict[str, str]:
    def with_ratio(figure: str) -> str:
        if row is first or not (row["events"] and first["events"]):
            return f"{row[figure]:.2f}"
        ratio = row[figure] / row["events"] / (first[figure] / first["events"])
        return f"{row[figure]:.2f} ({ratio:.2f}x)"

    cells = {
        "Engine": f"{row['engine']} {row['version']}".strip(),
        "Events": f"{row['events']:,}",
        "Wall s (ratio per event)": with_ratio("wall_seconds"),
        "CPU s (ratio per event)": with_ratio("cpu_seconds"),
        "Peak MiB": f"{row['resident_bytes'] / _MIB:,.0f}",
        "Without mapped files": f"{row['private_bytes'] / _MIB:,.0f}",
    }
    if "server_cpu_seconds" in row:
        cells["Server's CPU s"] = f"{row['server_cpu_seconds']:.2f}"
    return {**cells, "Runs": str(len(row["runs"]))}


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )
