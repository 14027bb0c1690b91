"""Functions of text and of URLs. Patterns are RE2's, whose time is linear in the text."""

import re
from collections.abc import Callable, Iterable
from itertools import count
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.expressions._urls import Part, url_parts
from streamgom.expressions.operators import coalesce, kernel
from streamgom.expressions.terms import InputBatch, Term, Wrong, as_text, constant
from streamgom.expressions.types import Type
from streamgom.model.arrays import as_arrow, as_numpy, strings, take, valid_mask

_EMPTY = constant("", Type.TEXT)
#: An escape, a class, or the opening of a group that captures.
_PATTERN_PARTS = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(\((?:\?P?<\w+>|(?!\?)))", re.DOTALL
)


def concat(*terms: Term) -> Term:
    """A null counts as empty."""
    return join(*(coalesce(as_text(term), _EMPTY) for term in terms))


def join(*terms: Term) -> Term:
    """`||`, which is null if any part is."""
    return kernel("binary_join_element_wise", Type.TEXT, *map(as_text, terms), _EMPTY)


def lower(term: Term) -> Term:
    return kernel("utf8_lower", Type.TEXT, as_text(term))


def upper(term: Term) -> Term:
    return kernel("utf8_upper", Type.TEXT, as_text(term))


def trim(term: Term) -> Term:
    return kernel("utf8_trim_whitespace", Type.TEXT, as_text(term))


def length(term: Term) -> Term:
    return _function(
        "length", term, lambda texts: pc.utf8_length(texts).cast(pa.int64()), type=Type.INTEGER
    )


def replace_all(term: Term, old: str, new: str) -> Term:
    if not old:
        return as_text(term)
    return kernel("replace_substring", Type.TEXT, as_text(term), pattern=old, replacement=new)


def like(term: Term, pattern: str, escape: str = "", any_case: bool = False) -> Term:
    parts = re.findall(rf"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    regex = "".join({"%": ".*", "_": "."}.get(part) or _literal(part[-1]) for part in parts)
    return regexp_matches(term, f"^{regex}$", "is" if any_case else "s")


def regexp_matches(term: Term, pattern: str, flags: str = "") -> Term:
    pattern = _checked(pattern, flags)
    return kernel("match_substring_regex", Type.BOOLEAN, as_text(term), pattern=pattern)


def regexp_extract(term: Term, pattern: str, group: int = 0, flags: str = "") -> Term:
    """Empty where the pattern does not match."""
    numbers = count(1)
    # Arrow gives only groups that have names.
    named = _PATTERN_PARTS.sub(
        lambda part: f"(?P<g{next(numbers)}>" if part[1] else part[0], _checked(pattern, flags)
    )
    if not 0 <= group < next(numbers):
        raise Wrong(f"the pattern has no group {group}")
    whole = _checked(f"(?P<g0>{named})")

    def extract(texts: pa.Array) -> pa.Array:
        # Groups are slow to capture, and most fields have few values.
        encoded = texts.dictionary_encode()
        found = pc.struct_field(pc.extract_regex(encoded.dictionary, whole), f"g{group}")
        return take(found.fill_null(_EMPTY.constant), encoded.indices)

    return _function("regexp_extract", term, extract, pattern, group, flags)


def split_part(term: Term, separator: str, number: int) -> Term:
    """Counted from 1, or back from -1. Empty where there is no such part."""
    if not (separator and number):
        raise Wrong("split_part needs a separator, and the number of a part from 1")

    def split(texts: pa.Array) -> pa.Array:
        parts = pc.split_pattern(texts, separator)
        offsets = as_numpy(parts.offsets).astype(np.int64)
        places = offsets[:-1] + (number - 1) if number > 0 else offsets[1:] + number
        inside = (offsets[:-1] <= places) & (places < offsets[1:])
        values = pa.concat_arrays([parts.values, strings([""])])
        return take(values, as_arrow(np.where(inside, places, len(values) - 1), valid_mask(texts)))

    return _function("split_part", term, split, separator, number)


def url_host(term: Term) -> Term:
    return _function("url_host", term, lambda urls: pc.utf8_lower(url_parts(urls, Part.HOST)))


def url_path(term: Term) -> Term:
    def extract(urls: pa.Array) -> pa.Array:
        paths = url_parts(urls, Part.PATH)
        if paths.null_count == urls.null_count:
            return paths
        return pc.if_else(urls.is_valid(), paths.fill_null(strings(["/"])[0]), urls)

    return _function("url_path", term, extract)


def url_parameter(term: Term, name: str) -> Term:
    """The first of that name, decoded. An empty one is null."""

    def extract(urls: pa.Array) -> pa.Array:
        values = url_parts(urls, Part.PARAMETER, f"{name}=".encode())
        is_escaped = pc.match_substring_regex(values, "[%+]")
        if not is_escaped.true_count:
            return values
        escaped = pc.if_else(is_escaped, values, pa.nulls(1, pa.string())[0])
        return pc.coalesce(for_each_distinct(escaped, unquote_plus), values)

    return _function("url_parameter", term, extract, name)


def for_each_distinct(texts: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    encoded = texts.dictionary_encode()
    answers = optional_strings(list(map(function, encoded.dictionary.to_pylist())))
    return take(answers, encoded.indices)


def optional_strings(texts: list[str | None]) -> pa.Array:
    known = np.array([text is not None for text in texts], bool)
    return take(strings([text or "" for text in texts]), as_arrow(np.arange(len(known)), known))


def _function(
    name: str,
    term: Term,
    function: Callable[[pa.Array], pa.Array],
    *constants: object,
    type: Type = Type.TEXT,
) -> Term:
    text = as_text(term)

    def compute(batch: InputBatch) -> pa.Array:
        return function(batch.array(text))

    return Term.of(f"{name}({', '.join([text.sql, *map(repr, constants)])})", type, compute, text)


def _literal(characters: Iterable[str]) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in characters)


def _checked(pattern: str, flags: str = "") -> str:
    if set(flags) - set("is"):
        raise Wrong("the options of a pattern are i, for any case, and s, for a dot that takes all")
    pattern = f"(?{flags}){pattern}" if flags else pattern
    try:
        pc.match_substring_regex(strings([""]), pattern)
    except pa.ArrowInvalid as error:
        raise Wrong(
            str(error).replace("Invalid regular expression", "not a pattern of RE2")
        ) from None
    return pattern
