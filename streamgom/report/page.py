"""Reads the results once, and fills in the template of their job."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2
import pyarrow as pa

from streamgom.errors import ConfigError, UnavailableError
from streamgom.model.arrays import concat
from streamgom.model.text import visible
from streamgom.model.times import show_time
from streamgom.queries.reading import Source, description_of, open_source, read_stores
from streamgom.report import wording
from streamgom.report.flows import FlowsOverview
from streamgom.report.overview import CustomOverview, Overview
from streamgom.report.sessions import SessionsOverview
from streamgom.report.statements import StatementsOverview
from streamgom.sink.base import Description
from streamgom.sink.selection import Selection

BATCH_BYTES, MOST_GATHERED = 16 << 20, 1000
OVERVIEWS: dict[str, type[Overview]] = {
    "sessions": SessionsOverview,
    "flows": FlowsOverview,
    "statements": StatementsOverview,
}


def write_report(
    source: Source, selection: Selection, path: Path, advance: Callable[[int], None]
) -> None:
    """`advance` is told how many results each batch had."""
    path = path.expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ConfigError(f"{path}: a report is one file whose name ends in .html")
    page = make_report(source, selection, advance)
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(page, encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(f"cannot write {path}: {error.strerror}") from None


def make_report(source: Source, selection: Selection, advance: Callable[[int], None]) -> str:
    with open_source(source, selection) as stores:
        description = description_of(stores)
        overview = overview_for(description)
        wanted = replace(selection, columns=overview.wanted())
        for rows in _gathered(read_stores(stores, wanted)):
            overview.add(rows)
            advance(len(rows))
        place = " and ".join(str(store.address) for store in stores)
    return render(overview, description, place, selection)


def overview_for(description: Description) -> Overview:
    """A user's job may share a built-in one's name, and gets its page only with its columns."""
    overview = OVERVIEWS.get(description.job, CustomOverview)
    fits = {*overview.columns} <= {*description.schema.names}
    return (overview if fits else CustomOverview)(description.schema)


def render(overview: Overview, description: Description, place: str, selection: Selection) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("streamgom.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"span": wording.span, "shown": wording.shown, "visible": visible}
    templates.filters["compact"] = wording.compact
    is_statements = isinstance(overview, StatementsOverview)
    return templates.get_template(overview.template).render(
        title=description.job.capitalize(),
        source=wording.shown(place),
        settings=_settings_shown(description, selection, overview.settings),
        zone=ZoneInfo(description.settings.get("timezone", "UTC") if is_statements else "UTC"),
        overview=overview,
    )


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Tallying has a fixed cost for each batch, and a service leaves many small files."""
    waiting, size = [], 0
    for rows in filter(len, batches):
        waiting.append(rows)
        size += rows.nbytes
        if size >= BATCH_BYTES or len(waiting) >= MOST_GATHERED:
            yield concat(waiting)
            waiting, size = [], 0
    if waiting:
        yield concat(waiting)


def _settings_shown(
    description: Description, selection: Selection, names: tuple[str, ...]
) -> dict[str, str]:
    """Only settings that are known to be harmless: a page gets passed around."""
    shown = {name: description.settings.get(name) for name in names} | {"key": selection.key}
    for name in ("since", "until"):
        if (time := getattr(selection, name)) != getattr(Selection, name):
            shown[name] = show_time(time, "auto")
    return {name.replace("_", " "): wording.shown(value) for name, value in shown.items() if value}
