"""Says which format, key and time a sample was read with, or which wanted field it lacks."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamgom.errors import InputError
from streamgom.formats.layout import PADDED_GAPS, Layout
from streamgom.formats.names import PAIR_LISTS
from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.scan.program import Pattern
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.grammar import message_names, slots_by_name, slots_of
from streamgom.formats.wanted import Wanted
from streamgom.formats.warnings import values_in, warnings_of
from streamgom.model.records import Records

_DELIMITER_NAMES = {",": "CSV", "\t": "TSV"}
_MOST_OBJECTS = 300
_PAIR = re.compile(r'(?:^|\s)([\w.@#/-]+)=(?:"(?:[^"\\]|\\.)*+"|\S*)')
_LIKE_COMBINED = re.compile(r'(\S+) \S+ \S+ \[[^]]+\] "')
_DESCRIBE = "describe them with a --format such as '$time_iso8601 $remote_addr $rest'"


def describe(decoder: TextDecoder, wanted: Wanted, sample: Records | None) -> tuple[str, list[str]]:
    """The description, and warnings."""
    layout = decoder.layout
    if sample is None:
        return _describe_table(layout, wanted) if layout.is_table else "an empty file", []
    outcomes = decoder.scanner.read(sample.data, sample.starts, sample.ends)[1]
    has_events = bool((outcomes == Outcome.EVENT).any())
    values = values_in(sample, decoder.program, wanted)
    pattern = None if layout.is_table else _usual_pattern(decoder, sample)
    notes = list(warnings_of(decoder, wanted, sample, pattern, values)) if has_events else []
    if layout.is_table:
        return _describe_table(layout, wanted), notes

    found = _in_pattern(pattern, wanted) if pattern else {}
    if (
        layout.format == "w3c"
        and "time" in layout.columns
        and "date" not in layout.columns
        and not has_events
    ):
        raise InputError("its #Fields line has a time but no date; have the server log both")
    lines = _first_lines(sample)
    members: list[str] = []
    if not pattern or wanted.lacking(list(found)) or not has_events:
        with_pairs = not pattern and bool((outcomes > Outcome.UNKNOWN_FORMAT).any() or has_events)
        members = list(dict.fromkeys(_members(lines, wanted, with_pairs)))
        for source in wanted.slots:
            exact = next((name for name in wanted.spellings(source) if name in members), None)
            found |= {source: exact} if exact and source not in found else {}
    if not pattern and not members:
        return _describe_unknown(layout.format, lines), []
    # An envelope has fields too, such as the time of a line that has none.
    found |= {source: source for source in wanted.lacking(list(found)) if len(values(source))}

    if lacking := wanted.lacking(list(found)):
        known = [name for step in (pattern.steps if pattern else ()) for name in step.names]
        error = wanted.missing_error(lacking[0], [*dict.fromkeys(known), *members], "field")
        # JSON objects differ, and a rare member may come after the sample.
        if not (members and has_events):
            is_foreign = (outcomes == Outcome.FOREIGN_MESSAGE).all() and not pattern
            hint = f". If its messages are log lines of another format, {_DESCRIBE}"
            raise InputError(f"{error}{hint * bool(is_foreign)}")
        notes.append(f"in its first records {error}")
    return _in_words(_title(pattern, lines), found, wanted), notes


def _title(pattern: Pattern | None, lines: list[str]) -> str:
    if not pattern:
        objects = sum('{"' in line or line.startswith("{") for line in lines)
        pairs = sum('{"' not in line and len(_PAIR.findall(line)) > 1 for line in lines)
        return "JSON" if objects >= pairs else "logfmt"
    wrapped = lines[0].startswith("{") and not pattern.steps[0].literal.startswith(b"{")
    return f"{pattern.title} in JSON envelopes" if wrapped else pattern.title


def _describe_unknown(form: str, lines: list[str]) -> str:
    odd = next(filter(None, map(_LIKE_COMBINED.match, lines)), None)
    if form not in ("auto", "combined", "common") or not (odd or form == "auto"):
        return form
    seen = f"{odd[1][:60]!r} is no address or host name; " if odd else ""
    return f"lines of no known format ({seen}{_DESCRIBE})"


def _describe_table(layout: Layout, wanted: Wanted) -> str:
    kind = _DELIMITER_NAMES.get(layout.delimiter or ",", f"table split at {layout.delimiter!r}")
    kind = "table padded with spaces" if layout.format in PADDED_GAPS else kind
    return describe_columns(kind, layout.columns, wanted)


def describe_columns(kind: str, columns: Sequence[str], wanted: Wanted) -> str:
    found = {source: columns[number] for source, number in wanted.find_columns(columns).items()}
    return _in_words(kind, found, wanted)


def _in_words(kind: str, found: Mapping[str, str], wanted: Wanted) -> str:
    key = "key " + ",".join(found.get(source, source) for source in wanted.key)
    if wanted.default_key is not None and wanted.key[0] not in found:
        key = "one account"
    time = "+".join(found[source] for source in wanted.time if source in found)
    return f"{kind}, {key}, time {time or '+'.join(wanted.time)}"


def _in_pattern(pattern: Pattern, wanted: Wanted) -> dict[str, str]:
    by_name = slots_by_name(wanted)
    return {
        source: step.names[0]
        for source, slot in wanted.slots.items()
        for step in pattern.steps
        if slots_of(step, by_name) >> slot & 1
    }


def _usual_pattern(decoder: TextDecoder, sample: Records) -> Pattern | None:
    """The pattern that most lines fit, whether or not they have the wanted fields."""
    shapes_only = Scanner(replace(decoder.program, outputs=()))
    _, outcomes, details, _ = shapes_only.read(sample.data, sample.starts, sample.ends)
    numbers = details[outcomes == Outcome.EVENT]
    number = int(np.bincount(numbers, minlength=1).argmax())
    return decoder.program.patterns[number - 1] if number else None


def _first_lines(sample: Records) -> list[str]:
    spans = zip(sample.starts[:_MOST_OBJECTS], sample.ends, strict=False)
    texts = (sample.data[start:end].to_pybytes() for start, end in spans)
    return [line for text in texts if (line := text.decode("utf-8-sig", "replace").strip())]


def _members(lines: list[str], wanted: Wanted, with_pairs: bool) -> Iterator[str]:
    """The dotted names in the lines' JSON or logfmt, and in what that carries as text."""

    def walk(value: object, prefix: str) -> Iterator[str]:
        for name, inner in value.items() if isinstance(value, dict) else ():
            if isinstance(inner, list) and prefix + name in PAIR_LISTS:
                yield from (str(x["key"]) for x in inner if isinstance(x, dict) and "key" in x)
            elif isinstance(inner, dict):
                yield from walk(inner, f"{prefix}{name}.")
            else:
                yield prefix + name
            if isinstance(inner, str) and prefix + name in envelopes:
                yield from parse(inner)

    def parse(text: str) -> Iterator[str]:
        try:
            yield from walk(json.loads(text[max(text.find("{"), 0) :]), "")
        except (ValueError, RecursionError):
            pairs = _PAIR.findall(text) if with_pairs and not text.startswith("{") else []
            yield from pairs if len(pairs) > 1 else ()

    envelopes = message_names(wanted)
    for line in lines:
        yield from parse(line)
