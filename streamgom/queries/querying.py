"""A user's query: as a table in Python, or printed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

import pyarrow as pa

from streamgom.model.arrays import as_numpy, concat
from streamgom.model.times import show_time
from streamgom.queries import printing
from streamgom.queries.reading import Source, config_of, read
from streamgom.sink.selection import Selection, Time

TABLE_ROWS = 50
#: For a table that goes to a pipe, where nothing should be cut or folded.
_ANY_WIDTH = 1 << 30


def query(
    source: Source,
    *,
    key: str | None = None,
    since: Time | None = None,
    until: Time | None = None,
    host: str | None = None,
    port: int | None = None,
    columns: Sequence[str] | None = None,
    limit: int | None = None,
    after: str | None = None,
) -> pa.Table:
    """The stored results that start from `since` up to, but not at, `until`.

    `source` is a folder, an address such as `s3://bucket/prefix`, or a config.
    With `key`, `host`, `limit` or `after`, rows are in the order of `start` and `id`. For the next
    page, pass `after=f"{start},{id}"` from the last row of this one.
    """
    selection = Selection.of(
        key=key,
        since=since,
        until=until,
        host=host,
        port=port,
        columns=columns,
        limit=limit,
        after=after,
    )
    rows = pa.Table.from_batches(read(source, selection))
    _count(source, selection)
    return rows


def print_results(source: Source, selection: Selection, form: str, file: TextIO) -> list[str]:
    """`form` is `table`, `json` or `csv`. Returns remarks on what was left out."""
    most = selection.limit or (TABLE_ROWS if form == "table" else None)
    page = _Page(source, selection, most)
    remarks = []
    if form == "table":
        remarks += _print_table(concat(list(page)), file, selection.columns is not None)
    elif form == "json":
        printing.write_json(page, file.buffer)
    else:
        printing.write_csv(page, file.buffer)
    _count(source, selection)
    if page.more and selection.ordered:
        remarks.append(f"For the next rows, add --after {page.cursor}")
    elif page.more:
        remarks.append("There are more: pass --limit to page through them, or --json or --csv.")
    return remarks


class _Page:
    """At most so many rows. It reads one more, to learn whether any follow."""

    def __init__(self, source: Source, selection: Selection, most: int | None) -> None:
        self._shown, self._most = selection.columns, most
        if most and selection.ordered:
            columns = selection.columns and (*{*selection.columns, "start", "id"},)
            selection = replace(selection, columns=columns, limit=most + 1)
        self._source, self._selection = source, selection
        self.more = False
        #: The value of `after` that gives the next page.
        self.cursor: str | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        room = self._most
        for found in read(self._source, self._selection):
            rows = found[:room]
            if len(rows) and self._selection.limit:
                start = show_time(int(as_numpy(rows["start"])[-1]), "microseconds")
                self.cursor = f"{start},{rows['id'][-1].as_py()}"
            yield rows.select(self._shown) if self._shown else rows
            if len(rows) < len(found):
                self.more = True
                return
            room = None if room is None else room - len(rows)


def _print_table(rows: pa.RecordBatch, file: TextIO, chosen: bool) -> list[str]:
    from rich.console import Console

    if not len(rows):
        return ["No results match."]
    console = Console(file=file, width=None if file.isatty() else _ANY_WIDTH)
    hidden = printing.print_table(rows, console, chosen or not file.isatty(), chosen)
    return [f"Not shown: {', '.join(hidden)}. Pick with --columns."] if hidden else []


def _count(source: Source, selection: Selection) -> None:
    """The cost model plans for the reads that users make."""
    if (config := config_of(source)) and config.sink.choose:
        from streamgom.cost.journal import record_read

        record_read(config, selection)
