"""Numbers in the small files that a config names, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

#: A number with each decimal mark. Its digits may be in groups, as in India too.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=.?\d)(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?",
        re.ASCII,
    )
    for mark, group in ((".", "[,' ]"), (",", "[.' ]"))
}
_PLAIN = str.maketrans("\u2212\u00a0\u202f\u2019", "-  '")


def signed(text: str) -> str:
    """`(5)` and `5-` as `-5`."""
    return re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text.translate(_PLAIN))


def marks_of(number: str) -> str:
    """The decimal marks with which it is a number."""
    return "".join(mark for mark, form in _NUMBERS.items() if form.fullmatch(number))


def decimal_mark(numbers: Sequence[tuple[int, str]], delimiter: str) -> str:
    """The mark of a column, whose numbers come with their lines. Raises `ValueError` in doubt."""
    lines = {marks_of(number): line for line, number in reversed(numbers)}
    if "." in lines and "," in lines:
        raise ValueError(
            f"line {lines['.']} has a decimal point and line {lines[',']} a decimal comma; "
            "write all numbers in one way"
        )
    if "." in lines or "," in lines:
        return "." if "." in lines else ","
    for line, number in numbers:
        # Spreadsheets part cells by semicolons where the point marks thousands.
        if "," in number or ("." in number and delimiter == ";"):
            raise ValueError(
                f"line {line}: the mark in {number!r} may stand for decimals or for thousands; "
                "leave out a mark of thousands, or add a 0 to the decimals"
            )
    return "."
