"""Joins the lines that Docker or a CRI runtime split. Another stream's lines may lie between."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgom.formats.limits import LONGEST_RECORD
from streamgom.formats.scan._scan import find_parts
from streamgom.model.records import Records

_START = rb"(?:\xef\xbb\xbf)?"
_CRI = _START + rb"\d{4}-\S+ (?P<stream>stdout|stderr) (?P<tag>[FP]\S*) ?(?P<text>.*?)\r?"
#: Docker's own members and no others. Shippers add theirs, and drop the line end.
_DOCKER = _START + (
    rb'\{"log": ?"(?P<text>(?:[^"\\]++|\\.)*+)", ?"stream": ?"(?P<stream>stdout|stderr)", ?'
    rb'(?:"attrs": ?\{[^{}]*\}, ?)?"time": ?"[^"]*"\}\s*'
)
_LINES = re.compile(_CRI), re.compile(_DOCKER)
_SAMPLED_LINES = 50


@dataclass
class _SplitLine:
    #: The numbers of its parts, and their matches.
    rows: list[int] = field(default_factory=list)
    parts: list[re.Match[bytes]] = field(default_factory=list)

    def joined(self) -> bytes:
        """As the runtime would have written it whole, with the first part's time in CRI's form."""
        first, last = self.parts[0], self.parts[-1]
        text = b"".join(part["text"] for part in self.parts)
        if first.re is _LINES[0]:
            return first.string[: first.start("tag")] + b"F " + text
        return first.string[: first.start("text")] + text + last.string[last.end("text") :]


def may_split_lines(sample: bytes) -> bool:
    """Whether a container runtime wrote this."""
    matches = filter(None, map(_match, sample.splitlines()[:_SAMPLED_LINES]))
    return any(each.re is _LINES[0] or each["text"].endswith(b"\\n") for each in matches)


def join_lines(records: Records, final: bool) -> tuple[Records, int]:
    """The whole lines, and how many of the records they use. A line has its first part's position.

    Parts whose end never comes, or not within the longest record, are left as they are.
    """
    is_part = find_parts(records.data, records.starts, records.ends)
    done: list[_SplitLine] = []
    waiting: dict[bytes, _SplitLine] = {}
    row = used = 0
    for start in np.flatnonzero(is_part).tolist():
        if start < row:
            continue
        row = used = start
        while row < len(records) and (waiting or row == start):
            _follow(records, row, bool(is_part[row]), waiting, done)
            row += 1
    if final or not waiting:
        used = len(records)
    return _with_joined(records, [line for line in done if line.rows[0] < used], used), used


def _follow(
    records: Records,
    row: int,
    is_part: bool,
    waiting: dict[bytes, _SplitLine],
    done: list[_SplitLine],
) -> None:
    for stream, line in list(waiting.items()):
        if records.ends[row] - records.starts[line.rows[0]] > LONGEST_RECORD:
            del waiting[stream]
    match = _match(records.data[records.starts[row] : records.ends[row]].to_pybytes())
    if not match:
        return
    if match.re is _LINES[1]:
        is_part = not match["text"].replace(b"\\\\", b"").endswith(b"\\n")
    if is_part or match["stream"] in waiting:
        line = waiting.setdefault(match["stream"], _SplitLine())
        line.rows.append(row)
        line.parts.append(match)
        if not is_part:
            done.append(waiting.pop(match["stream"]))


def _match(line: bytes) -> re.Match[bytes] | None:
    return _LINES[0].fullmatch(line) or _LINES[1].fullmatch(line)


def _with_joined(records: Records, lines: list[_SplitLine], used: int) -> Records:
    data, starts, ends = records.data, records.starts[:used], records.ends[:used]
    if not lines:
        return Records(data, starts, ends, records.positions[:used])
    texts = [line.joined() for line in lines]
    bounds = data.size + np.cumsum([0, *map(len, texts)])
    heads, kept = [line.rows[0] for line in lines], np.ones(used, bool)
    kept[[row for line in lines for row in line.rows[1:]]] = False
    starts, ends = starts.copy(), ends.copy()
    starts[heads], ends[heads] = bounds[:-1], bounds[1:]
    data = pa.py_buffer(b"".join([data, *texts]))
    return Records(data, starts[kept], ends[kept], records.positions[:used][kept])
