"""What a sample shows to be amiss: a flag with nothing to work on, or fields that were not read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.formats.scan._scan import Kind, Scanner
from streamgom.formats.scan.program import OutputColumn, Pattern, Program
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.text.w3c import IIS_TITLE
from streamgom.formats.wanted import Wanted
from streamgom.model.arrays import as_arrow, take, valid_mask
from streamgom.model.records import Records

_PASTE = "if its lines have one, pass the server's log format as --format"
_NO_HEADER = "it has no #Fields line, so IIS's default order is assumed; --columns names others"
_LOOKED_AT = 50
_NAME = r"[\d.]*[A-Za-z][\w.-]*(?::\d+)?"
_ADDRESS = rb'(?:^|[\s"=\[])\d{1,3}(?:\.\d{1,3}){3}(?:$|[\s":,\]\\])'

#: A field's values in the sample, without the missing ones.
Values = Callable[[str], pa.Array]


def values_in(sample: Records, program: Program, wanted: Wanted) -> Values:
    @cache
    def values(source: str) -> pa.Array:
        if source not in wanted.slots:
            return pa.nulls(0, pa.string())
        output = OutputColumn(source, source, Kind.TEXT, pa.string(), (wanted.slots[source],))
        scanner = Scanner(replace(program, outputs=(output,)))
        [found] = scanner.read(sample.data, sample.starts, sample.ends)[0]
        if found is None:
            return pa.nulls(0, pa.string())
        return take(found, as_arrow(np.flatnonzero(valid_mask(found))))

    return values


def warnings_of(
    decoder: TextDecoder, wanted: Wanted, sample: Records, pattern: Pattern | None, values: Values
) -> Iterator[str]:
    """The sample has events, and most of its lines fit `pattern`."""
    settings, layout = wanted.settings, decoder.layout
    advice = _PASTE if pattern else "if they have one under another name, say so with --field"
    if pattern and pattern.title == IIS_TITLE:
        yield _NO_HEADER
    if _lacks_requests(pattern, wanted, values):
        yield (
            "its first lines give a key and a time, but no request; if they have one, pass the "
            "server's log format as --format"
        )
    if pattern and (name := _name_for_a_client(decoder, wanted, sample, values)):
        yield (
            f"its first lines have the name {name!r} for a client, and an address elsewhere; if "
            "that is the visitor's, pass the server's log format as --format"
        )
    if settings.skip_bots and not len(values("user_agent")):
        yield f"--skip-bots finds no user agent in its first records; {advice}"
    if settings.skip_assets and not len(values("path")):
        yield f"--skip-assets finds no path in its first records; {advice}"
    if settings.trusted_proxies and (cause := _why_proxies_are_unused(wanted, values, advice)):
        yield f"--trusted-proxies {cause}"
    elif settings.trusted_proxies and _trusts_no_one(decoder, sample):
        yield "--trusted-proxies changes nothing, as none of its first records is from one of them"
    if settings.decimal and pattern and not _reads_fractions(wanted):
        yield "--decimal does nothing, as no field is read as a number with a fraction"
    if settings.envelope and (layout.is_table or not _mentions(sample, settings.envelope)):
        yield f"--envelope finds no JSON field {settings.envelope!r} in its first records"
    if not (layout.is_table or layout.format in ("w3c", "zeek")):
        for flag in ("columns", "delimiter"):
            if getattr(settings, flag):
                yield f"--{flag} is for tables, and does nothing with --format {layout.format}"
    if _ignores_timezone(decoder, wanted, sample):
        yield "--timezone changes nothing in its first records, whose times name their own zone"


def _lacks_requests(pattern: Pattern | None, wanted: Wanted, values: Values) -> bool:
    if not pattern or not pattern.time_step or "path" not in wanted.slots:
        return False
    return not len(values("path")) and not len(values("status"))


def _name_for_a_client(
    decoder: TextDecoder, wanted: Wanted, sample: Records, values: Values
) -> str | None:
    """A virtual host or a proxy may stand where the client does, and its name fits there."""
    clients: list[str] = values("client")[:_LOOKED_AT].to_pylist()
    if decoder.program.is_given or wanted.key[0] != "client" or not clients:
        return None
    if not all(re.fullmatch(_NAME, client) for client in clients):
        return None
    spans = list(zip(sample.starts[:_LOOKED_AT], sample.ends, strict=False))
    others = sum(bool(re.search(_ADDRESS, bytes(sample.data[start:end]))) for start, end in spans)
    return clients[0][:60] if 2 * others > len(spans) else None


def _trusts_no_one(decoder: TextDecoder, sample: Records) -> bool:
    """Whether the clients are just those that they would be if only `::` were trusted."""
    program = replace(decoder.program, trusted=bytes(16) + b"\xff" * 16)
    given, others = (
        scanner.read(sample.data, sample.starts, sample.ends)[0]
        for scanner in (decoder.scanner, Scanner(program))
    )
    pairs = zip(program.outputs, given, others, strict=True)
    return all(one == other for output, one, other in pairs if output.addresses)


def _reads_fractions(wanted: Wanted) -> bool:
    kinds = {output.kind for output in wanted.outputs}
    return bool(wanted.derived or wanted.computed or kinds & {Kind.FLOAT, Kind.DECIMAL})


def _why_proxies_are_unused(wanted: Wanted, values: Values, advice: str) -> str | None:
    addresses = [output for output in wanted.outputs if output.addresses]
    if not addresses:
        return "does nothing, as the key is not a client's address"
    sources = [source for output in addresses for source in wanted.sources_of(output)]
    if len(values("peer")) or _any_match(values("forwarded_for"), r"\d\.\d|:"):
        return None
    if any(_any_match(values(source), ",") for source in sources):
        return None
    return f"finds no forwarded-for address in its first records; {advice}"


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _mentions(sample: Records, member: str) -> bool:
    name = re.escape(member.rpartition(".")[2].encode())
    return re.search(name + rb'\\*"\s*:|' + name + b"=", sample.data.to_pybytes()) is not None


def _ignores_timezone(decoder: TextDecoder, wanted: Wanted, sample: Records) -> bool:
    """The zone also serves a statement's periods, and a condition on the time."""
    has_amounts = any(output.kind == Kind.DECIMAL for output in wanted.outputs)
    if not wanted.settings.timezone or has_amounts or wanted.settings.where:
        return False
    program = replace(decoder.program, times=replace(decoder.program.times, zones=()))
    if not any(output.kind == Kind.INSTANT for output in program.outputs):
        return False
    with_zone, without = (
        scanner.read(sample.data, sample.starts, sample.ends)[3]
        for scanner in (decoder.scanner, Scanner(program))
    )
    return len(with_zone) == len(without) and bool(without.all())
