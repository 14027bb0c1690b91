"""`[job]` with `kind = "statements"`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from streamgom.config.balances import CURRENCY_SEPARATOR, read_balances
from streamgom.config.base import Names, Settings, find_zone

#: Digits of an amount, decimal places included. A balance has 38, so 10^8 of the largest fit.
AMOUNT_DIGITS = 30
MOST_FACTOR_DECIMALS = 8
LINE_COLUMNS = ("time", "amount", "balance")
#: The key of an input that names no account.
ONE_ACCOUNT = "account"
_NO_CURRENCY = "none"

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)", re.ASCII)


def _read_balances(given: object, by_currency: bool) -> object:
    """A path stands for the balances in that CSV file, and a number for the one account's."""
    if isinstance(given, Mapping):
        return {str(account): balance for account, balance in given.items()}
    if isinstance(given, int | float | Decimal):
        return {ONE_ACCOUNT: given}
    if not isinstance(given, str | Path):
        return given
    if re.fullmatch(r"[\d\W]+", str(given)) and not Path(given).exists():
        if not _NUMBER.fullmatch(str(given)):
            raise ValueError(f"{given!r} is neither a file nor a number like -1234.50")
        return {ONE_ACCOUNT: str(given)}
    try:
        return read_balances(Path(given), by_currency)
    except ValueError as error:
        raise ValueError(f"{given}: {error}") from None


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
    side: str | None = Field(
        None,
        description="With `amount`: the field that says whether a line is a debit or a credit, "
        "such as `DR` and `CR`, or `S` and `H`. A line with another word is rejected.",
    )
    debit_sign: Literal["positive", "negative"] | None = Field(
        None,
        description="How an ordinary debit is written; the other sign reverses one. Without it, a "
        "debit is negative in `amount` and positive in `debit`, and a file that seems to differ "
        "is refused.",
    )
    currency: str | None = Field(
        None,
        description="The field with each line's currency, for a statement in each. The amount's "
        "own field stands for the signs in it. Without it, an account with several currencies is "
        "refused; `none` says that they do not matter.",
    )
    newest_first: bool | None = Field(
        None,
        description="Whether lines of equal time are listed latest first. The default is to follow "
        "the order of each file's dates.",
    )
    empty_periods: bool = Field(
        False,
        description="Also give a statement for a period in which an account has no line, and for "
        "an account that has only an opening balance.",
    )
    mark_rejected: bool = Field(
        False,
        description="Add the column `rejected`: how many of the account's lines, up to the end of "
        "the period, are missing from its balance.",
    )
    period: Literal["day", "week", "month"] = Field(
        "month", description="What one statement covers. Weeks start on Monday."
    )
    timezone: str = Field(
        "UTC",
        description="The zone in whose midnight periods begin, such as `Europe/London`. Times that "
        "name no zone are in it too, unless `input.timezone` is set.",
    )
    opening: dict[str, Decimal] = Field(
        default_factory=dict,
        description="Balances before the first line: a table of accounts, or the path of a CSV "
        "file with an account and a balance on each row. Other accounts open at 0. With "
        "`currency`, an account is written `A-1|USD`. With no key, give just the number.",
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

    @property
    def ignores_currency(self) -> bool:
        return self.currency == _NO_CURRENCY

    @property
    def by_currency(self) -> bool:
        return self.currency not in (None, _NO_CURRENCY)

    @field_validator("opening", mode="before")
    @classmethod
    def _read_opening(cls, given: object, info: ValidationInfo) -> object:
        return _read_balances(given, info.data.get("currency") not in (None, _NO_CURRENCY))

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
        if self.side and self.amount is None:
            raise ValueError("`side` goes with `amount`; two columns show the side by themselves")
        if len(self.factors) > 2 or "" in self.factors:
            raise ValueError(f"amount {self.amount!r} is neither a field nor a product of two")
        if len(self.factors) == 2 and self.decimals > MOST_FACTOR_DECIMALS:
            raise ValueError(f"for a product, `decimals` is at most {MOST_FACTOR_DECIMALS}")
        for account, balance in self.opening.items():
            if self.by_currency and not account.rpartition(CURRENCY_SEPARATOR)[0]:
                raise ValueError(
                    f"with `currency`, the opening balance of {account!r} needs one: write "
                    f"'{account}{CURRENCY_SEPARATOR}USD', or give a file with a currency column"
                )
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
