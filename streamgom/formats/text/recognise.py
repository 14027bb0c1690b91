"""Finds a text file's layout from a sample: lines, JSON objects, a log with a header, or a table.

Each line shows its own format to the scanner. What has to be found here is only what a line cannot
show: where records end, and what a header calls their columns.
"""

import codecs
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamgom.formats.decoders import text_decoder
from streamgom.formats.layout import Layout
from streamgom.formats.scan._scan import Outcome, Scanner
from streamgom.formats.text.framing import Framing
from streamgom.formats.text.split_lines import may_split_lines
from streamgom.formats.text.tables import find_table
from streamgom.formats.text.w3c import layout_from_header
from streamgom.formats.wanted import Wanted
from streamgom.model.records import Records

#: An array of objects, or an object that goes on past its first line.
_OBJECTS = re.compile(rb'(?:\[\s*\{|\{\s*?[\r\n]\s*"|\{[^\r\n]*[\[{,][ \t]*[\r\n]\s*["{])')
#: Comments, and the fence of a block that was copied from Markdown.
_REMARKS = re.compile(rb"\A(?:\s+|(?:#|//|```)[^\r\n]*)*+")
_SHAPELESS = (Outcome.UNKNOWN_FORMAT, Outcome.BROKEN_JSON, Outcome.FOREIGN_MESSAGE)


def recognise(sample: bytes, is_whole: bool, wanted: Wanted) -> tuple[Layout, Framing]:
    layout = Layout.of(wanted.settings)
    framing = Framing(ord("\r" if b"\r" in sample and b"\n" not in sample else "\n"))
    if headed := layout_from_header(sample, layout):
        return headed, replace(framing, joins=may_split_lines(sample))
    if layout.is_table:
        return find_table(sample, layout, framing, wanted, sure=False) or (layout, framing)

    decoder = text_decoder(layout, wanted)
    lines = framing.split(pa.py_buffer(sample), 0, final=True).records
    if _has_no_line_each(sample, lines, decoder.scanner):
        has_resources = b'"resourceLogs"' in sample
        return layout, replace(framing, objects=decoder.scanner, has_resources=has_resources)
    if may_split_lines(sample):
        return layout, replace(framing, joins=True)
    if layout.format != "auto":
        return layout, framing

    outcomes = decoder.scanner.read(lines.data, lines.starts, lines.ends)[1]
    outcomes = outcomes[: len(outcomes) - (not is_whole)]
    outcomes = outcomes[outcomes != Outcome.NOT_A_RECORD]
    share = float(np.mean(~np.isin(outcomes, _SHAPELESS))) if len(outcomes) else 0.0
    # A table may quote a few log lines, but then its header names the fields.
    table = None if share > 0.5 else find_table(sample, layout, framing, wanted, sure=share > 0)
    return table or (layout, framing)


def _has_no_line_each(sample: bytes, lines: Records, scanner: Scanner) -> bool:
    """A few batches among ordinary lines are left to the decoder. Where there are many, one of
    them may be longer than a line can be."""
    text = _REMARKS.sub(b"", sample.removeprefix(codecs.BOM_UTF8), 1)
    if not text.startswith((b"{", b"[")):
        return False
    if _OBJECTS.match(text):
        outcomes = scanner.read(lines.data, lines.starts, lines.ends)[1]
        # Unless it is only the first of some JSON lines that is cut short.
        if np.mean(outcomes == Outcome.EVENT) < 0.5 or not text.startswith(b'{"'):
            return True
    batches = np.unique(scanner.find_batched(lines.data, lines.starts, lines.ends)[:, 4])
    return bool(2 * (lines.ends - lines.starts)[batches].sum() > len(sample))
