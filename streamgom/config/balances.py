"""A file of opening balances."""

import re
from decimal import Decimal
from pathlib import Path

from streamgom.config.sheets import HEAD_LINES, Row, read_sheet

#: Stands between an account and a currency in `opening`.
CURRENCY_SEPARATOR = "|"

#: A number with each decimal mark. Its digits may be in groups, as in India too.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=.?\d)(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})([{mark}]\d*)?",
        re.ASCII,
    )
    for mark, group in ((".", "[,' ]"), (",", "[.' ]"))
}
_PLAIN = str.maketrans("\u2212\u00a0\u202f\u2019", "-  '")


def read_balances(path: Path, by_currency: bool) -> dict[str, Decimal]:
    rows, delimiter = read_sheet(path)
    header, rows = _header_and_rows(rows)
    first, place, currency = _columns(header, by_currency)
    written: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        padded = cells + [""] * len(header)
        account, balance = padded[first], _signed(padded[place])
        if not (account and _marks(balance)) or len(cells) > len(header):
            raise ValueError(
                f"line {line}: expected an account and a balance like -1234.50, "
                f"found {delimiter.join(cells)[:80]!r}"
            )
        if currency is not None:
            account += CURRENCY_SEPARATOR + padded[currency].upper()
        if account in written:
            raise ValueError(f"line {line}: account {account!r} is listed twice")
        written[account] = line, balance
    mark = _decimal_mark(list(written.values()), delimiter)
    return {
        account: Decimal(re.sub(rf"[^\d{mark}-]", "", balance).replace(",", "."))
        for account, (_, balance) in written.items()
    }


def _header_and_rows(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Rows above a header are a title. With no header, every row has to be a balance."""
    header, start = ["account", "balance"], 0
    for number, (_, cells) in enumerate(rows[:HEAD_LINES]):
        names = [cell.lower() for cell in cells]
        if sum(map(bool, names)) < 2:
            continue
        if any(_marks(_signed(cell)) for cell in cells):
            break
        # `A-1,EUR 5` is a wrong row, and no header.
        is_first = not start and not re.search(r"\d", "".join(names[:-1]))
        if any("balance" in name for name in names) or (is_first and names[-1][0].isalpha()):
            header, start = names, number + 1
    return header, rows[start:]


def _columns(header: list[str], by_currency: bool) -> tuple[int, int, int | None]:
    """Those of the account, the balance and the currency."""
    named = [place for place, name in enumerate(header) if name]
    balances = [place for place in named if "balance" in header[place]]
    if len(balances) != 1 and len(named) > 2:
        raise ValueError("exactly one of its columns must have `balance` in its name")
    balance = balances[0] if len(balances) == 1 else named[1]
    currency = next((place for place in named if "currency" in header[place]), None)
    others = [place for place in named if place not in (balance, currency)]
    if (by_currency and currency is None) or not others:
        raise ValueError("with `currency`, it needs a header like account,currency,balance")
    account = next((place for place in others if header[place] == "account"), others[0])
    return account, balance, currency if by_currency else None


def _signed(text: str) -> str:
    """`(5)` and `5-` as `-5`."""
    return re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text.translate(_PLAIN))


def _marks(number: str) -> str:
    """The decimal marks with which it is a number."""
    return "".join(mark for mark, form in _NUMBERS.items() if form.fullmatch(number))


def _decimal_mark(numbers: list[tuple[int, str]], delimiter: str) -> str:
    lines = {_marks(number): line for line, number in reversed(numbers)}
    if "." in lines and "," in lines:
        raise ValueError(
            f"line {lines['.']} has a decimal point and line {lines[',']} a decimal comma; "
            "write all balances in one way"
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
