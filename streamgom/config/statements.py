"""`[job]` with `kind = "statements"`."""

import csv
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from streamgom.config.base import Names, Settings, find_zone

#: Digits of an amount, decimal places included. A balance has 38, so 10^8 of the largest fit.
AMOUNT_DIGITS = 30
MOST_FACTOR_DECIMALS = 8
LINE_COLUMNS = ("time", "amount", "balance")

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)", re.ASCII)


def _read_balances(given: object) -> object:
    """A path stands for the accounts and balances in that CSV file."""
    if isinstance(given, Mapping):
        return {str(account): balance for account, balance in given.items()}
    if not isinstance(given, str | Path):
        return given
    try:
        lines = Path(given).expanduser().read_text(encoding="utf-8-sig").splitlines(True)
    except OSError as error:
        raise ValueError(f"{given}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{given}: not UTF-8 text; save it as CSV in UTF-8") from None
    try:
        return _parse_balances(lines)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{given}: {error}") from None


def _parse_balances(lines: list[str]) -> dict[str, Decimal]:
    delimiter = max("\t;,", key=next(filter(str.strip, lines), "").count)
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [(table.line_num, [cell.strip() for cell in row]) for row in table if any(row)]
    if not rows:
        raise ValueError("the file is empty")
    header = [name.lower() for name in rows[0][1]]
    if len(header) > 1 and header[1][:1].isalpha():
        del rows[0]
    else:
        header = ["account", "balance"]
    named = [place for place, name in enumerate(header) if "balance" in name]
    if len(named) != 1 and sum(map(bool, header)) > 2:
        raise ValueError("exactly one of its columns must have `balance` in its name")
    place = named[0] if len(named) == 1 else 1

    balances: dict[str, Decimal] = {}
    for line, cells in rows:
        cells += [""] * (len(header) - len(cells))
        account, balance = cells[place == 0], cells[place]
        if not (account and _NUMBER.fullmatch(balance)) or any(cells[len(header) :]):
            raise ValueError(
                f"line {line}: expected an account and a balance like -1234.50, "
                f"found {lines[line - 1].rstrip()[:80]!r}"
            )
        if account in balances:
            raise ValueError(f"line {line}: account {account!r} is listed twice")
        balances[account] = Decimal(balance)
    return balances


class StatementSettings(Settings):
    kind: Literal["statements"] = Field("statements", description="Selects this job.")
    amount: str | None = Field(
        None,
        description="The field with each line's amount, or a product of two: `Quantity*UnitPrice`. "
        "Positive is a credit, and negative a debit.",
    )
    debit: str | None = Field(
        None, description="Instead of `amount`: the field that is taken from the balance."
    )
    credit: str | None = Field(
        None, description="Instead of `amount`: the field that is added to the balance."
    )
    period: Literal["day", "week", "month"] = Field(
        "month", description="What one statement covers. Weeks start on Monday."
    )
    timezone: str = Field(
        "UTC", description="The zone in whose midnight periods begin, such as `Europe/London`."
    )
    opening: Annotated[dict[str, Decimal], BeforeValidator(_read_balances)] = Field(
        default_factory=dict,
        description="Balances before the first line: a table of accounts, or the path of a CSV "
        "file with an account and a balance on each row. Other accounts open at 0.",
    )
    decimals: int = Field(
        4,
        ge=0,
        le=18,
        description="Decimal places of the input's numbers. A record with more is rejected, never "
        "rounded. Results have as many, or twice as many for a product.",
    )
    collect: Names = Field((), description="Fields to show on each line, such as a description.")

    @property
    def factors(self) -> list[str]:
        """The fields whose product is the amount."""
        return [] if self.amount is None else [name.strip() for name in self.amount.split("*")]

    @property
    def scale(self) -> int:
        """Decimal places of the results."""
        return self.decimals * max(len(self.factors), 1)

    @field_validator("timezone")
    @classmethod
    def _know_zone(cls, name: str) -> str:
        return find_zone(name)

    @field_validator("collect")
    @classmethod
    def _keep_line_columns_apart(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if clashes := [name for name in names if name in LINE_COLUMNS]:
            raise ValueError(f"every line already has a column {clashes[0]!r}; leave it out")
        return tuple(dict.fromkeys(names))

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if (self.amount is None) == (self.debit is None and self.credit is None):
            raise ValueError("give either `amount`, or `debit` and `credit`")
        if len(self.factors) > 2 or "" in self.factors:
            raise ValueError(f"amount {self.amount!r} is neither a field nor a product of two")
        if len(self.factors) == 2 and self.decimals > MOST_FACTOR_DECIMALS:
            raise ValueError(f"for a product, `decimals` is at most {MOST_FACTOR_DECIMALS}")
        for account, balance in self.opening.items():
            if balance and balance.adjusted() >= AMOUNT_DIGITS - self.scale:
                raise ValueError(f"the opening balance of {account!r} is too large")
            if balance and (
                balance.adjusted() < -self.scale or 10**self.scale % balance.as_integer_ratio()[1]
            ):
                raise ValueError(
                    f"the opening balance of {account!r} has more than {self.scale} decimal "
                    "places; raise `decimals`"
                )
        return self
