"""Says which format, key and time a sample was read with, or which wanted field it lacks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import orjson

from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.scan.program import Pattern
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.grammar import message_names, reads
from streamgom.formats.text.patterns import IIS_TITLE
from streamgom.formats.wanted import Wanted
from streamgom.model.records import Records

_DELIMITER_NAMES = {",": "CSV", "\t": "TSV"}
_MOST_OBJECTS = 300
_NO_HEADER = "it has no #Fields line, so IIS's default order is assumed; --columns names others"


def describe(decoder: TextDecoder, wanted: Wanted, sample: Records | None) -> tuple[str, list[str]]:
    """The description, and warnings."""
    layout = decoder.layout
    if layout.is_table:
        kind = _DELIMITER_NAMES.get(layout.delimiter or ",", f"table split at {layout.delimiter!r}")
        return describe_columns(kind, layout.columns, wanted), []
    if sample is None:
        return "an empty file", []

    is_event = decoder.scanner.read(sample.data, sample.starts, sample.ends)[1] == Outcome.EVENT
    pattern = _usual_pattern(decoder, sample)
    found = _in_pattern(pattern, wanted) if pattern else {}

    members: list[str] = []
    if not pattern or wanted.lacking(list(found)) or not is_event.any():
        members = list(dict.fromkeys(_members(sample, wanted)))
        for source in wanted.slots:
            exact = next((name for name in wanted.spellings(source) if name in members), None)
            found |= {source: exact} if exact and source not in found else {}
    if not pattern and not members:
        return "no known format at its start" if layout.format == "auto" else layout.format, []

    notes = [_NO_HEADER] if pattern and pattern.title == IIS_TITLE else []
    if lacking := wanted.lacking(list(found)):
        known = [name for step in (pattern.steps if pattern else ()) for name in step.names]
        error = wanted.missing_error(lacking[0], [*dict.fromkeys(known), *members], "field")
        # JSON objects differ, and a rare member may come after the sample.
        if not (members and is_event.any()):
            raise error
        notes.append(f"in its first records {error}")
    title = pattern.title if pattern else "JSON"
    first = sample.data[sample.starts[0] : sample.ends[0]].to_pybytes().lstrip()
    wrapped = pattern and first.startswith(b"{") and not pattern.steps[0].literal.startswith(b"{")
    return _in_words(f"{title} in JSON envelopes" if wrapped else title, found, wanted), notes


def describe_columns(kind: str, columns: Sequence[str], wanted: Wanted) -> str:
    found = {source: columns[number] for source, number in wanted.find_columns(columns).items()}
    return _in_words(kind, found, wanted)


def _in_words(kind: str, found: Mapping[str, str], wanted: Wanted) -> str:
    key = ",".join(found.get(source, source) for source in wanted.key)
    time = "+".join(found[source] for source in wanted.time if source in found)
    return f"{kind}, key {key}, time {time or '+'.join(wanted.time)}"


def _in_pattern(pattern: Pattern, wanted: Wanted) -> dict[str, str]:
    return {
        source: step.names[0]
        for source in wanted.slots
        for step in pattern.steps
        if reads(step, source)
    }


def _usual_pattern(decoder: TextDecoder, sample: Records) -> Pattern | None:
    """The pattern that most lines fit, whether or not they have the wanted fields."""
    shapes_only = Scanner(replace(decoder.program, outputs=()))
    _, outcomes, details, _ = shapes_only.read(sample.data, sample.starts, sample.ends)
    numbers = details[outcomes == Outcome.EVENT]
    number = int(np.bincount(numbers, minlength=1).argmax())
    return decoder.program.patterns[number - 1] if number else None


def _members(sample: Records, wanted: Wanted) -> Iterator[str]:
    """The dotted names in the sample's JSON objects, and in those that they carry as text."""

    def walk(value: object, prefix: str) -> Iterator[str]:
        for name, inner in value.items() if isinstance(value, dict) else ():
            yield from (
                walk(inner, f"{prefix}{name}.") if isinstance(inner, dict) else [prefix + name]
            )
            if isinstance(inner, str) and prefix + name in envelopes:
                yield from parse(inner)

    def parse(text: str) -> Iterator[str]:
        with suppress(orjson.JSONDecodeError, RecursionError):
            yield from walk(orjson.loads(text[max(text.find("{"), 0) :]), "")

    envelopes = message_names(wanted)
    for start, end in zip(sample.starts[:_MOST_OBJECTS], sample.ends[:_MOST_OBJECTS], strict=True):
        yield from parse(sample.data[start:end].to_pybytes().decode(errors="replace"))
