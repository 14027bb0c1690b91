"""How a pattern's lines can begin, so that the scanner need not try most patterns on a line."""

from collections.abc import Sequence
from functools import cache

from streamgom.formats.scan._scan import Check, Reach
from streamgom.formats.scan.program import Step

#: A word is known by its first byte, or by this if it starts with a date such as 2026-01-15.
_DATE = 0
_ANY = frozenset(range(256))
_DIGITS = frozenset([_DATE, *b"0123456789"])
_STARTS = {
    **dict.fromkeys((Check.NUMERAL, Check.STAMP), _DIGITS),
    **dict.fromkeys((Check.HOSTS, Check.DOTTED_HOSTS, Check.SOCKET), _ANY - {_DATE}),
    Check.WHOLE_OR_DASH: _DIGITS - {_DATE} | {ord("-")},
    Check.ISO_DATE: frozenset([_DATE]),
    Check.STREAM_NAME: frozenset(b"s"),
}


def openings_of(steps: Sequence[Step], has_lead: bool) -> bytes:
    """For each byte: 1 if the first word can start with it, plus 2 if the second can.

    With `has_lead`, the first step is only the literal text that a line starts with.
    """
    step, second = steps[0], _ANY
    if has_lead:
        return _table(frozenset(step.literal[:1]), _ANY)
    if step.reach != Reach.PHRASE and step.literal.startswith(b" ") and not step.blanks:
        second = frozenset(step.literal[1:2]) or _starts(steps[1])
    return _table(_starts(step), second)


@cache
def _table(first: frozenset[int], second: frozenset[int]) -> bytes:
    return bytes((byte in first) + 2 * (byte in second) for byte in range(256))


def _starts(step: Step) -> frozenset[int]:
    """Any field may stand in quotes."""
    if step.padded:
        return _STARTS.get(step.check, frozenset(step.literal[:1])) | frozenset(b' "')
    return _STARTS.get(step.check, _ANY) | frozenset(b'"')
