"""A file of opening balances."""

import re
from decimal import Decimal
from pathlib import Path

from streamgom.config.numerals import decimal_mark, marks_of, signed
from streamgom.config.sheets import HEAD_LINES, Row, read_sheet

#: Stands between an account and a currency in `opening`.
CURRENCY_SEPARATOR = "|"


def read_balances(path: Path, by_currency: bool) -> dict[str, Decimal]:
    rows, delimiter = read_sheet(path)
    header, rows = _header_and_rows(rows)
    if not rows:
        raise ValueError(
            "it has a header and no balance; add a row for each account, or leave it out if all "
            "open at 0"
        )
    first, place, currency = _columns(header, by_currency)
    written: dict[str, tuple[int, str]] = {}
    for line, cells in rows:
        padded = cells + [""] * len(header)
        account, balance = padded[first], signed(padded[place])
        if not (account and marks_of(balance)) or len(cells) > len(header):
            raise ValueError(
                f"line {line}: expected an account and a balance like -1234.50, "
                f"found {delimiter.join(cells)[:80]!r}"
            )
        if currency is not None:
            account += CURRENCY_SEPARATOR + padded[currency].upper()
        if account in written:
            raise ValueError(f"line {line}: account {account!r} is listed twice")
        written[account] = line, balance
    mark = decimal_mark(list(written.values()), delimiter)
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
        if any(marks_of(signed(cell)) for cell in cells):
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
