"""What the statements job asks of its input, and the columns that it gets beside its fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamgom.config.statements import StatementSettings
from streamgom.model.events import Field

#: Each of these `int64` columns is absent, or null, where it says nothing.
#: The currency that is written with the amount, as `money.packed` gives it.
WRITTEN_CURRENCY = "written_currency"
#: 1 in a file whose latest line comes first.
NEWEST_FIRST = "newest_first"

#: Values of `MARKER`: the row stands for a rejected line, or opens a period that may stay empty.
REJECTED, OPENS = 1, 2

#: The job's field, where currencies are kept apart.
CURRENCY = "currency"


@dataclass(frozen=True)
class Rules:
    """The fields mean what the settings of the same names do."""

    side: str | None
    debit_sign: str | None
    newest_first: bool | None
    #: `None` unless it was given.
    timezone: str | None
    ignores_currency: bool

    @classmethod
    def of(cls, settings: StatementSettings) -> "Rules":
        zone = settings.timezone if "timezone" in settings.model_fields_set else None
        signs = settings.side, settings.debit_sign
        return cls(*signs, settings.newest_first, zone, settings.ignores_currency)


@dataclass(frozen=True, kw_only=True)
class Amount(Field):
    """One of `amount`, `factor`, `credit` and `debit`."""

    rules: Rules


def rules_of(fields: Sequence[Field]) -> Rules | None:
    return next((field.rules for field in fields if isinstance(field, Amount)), None)
