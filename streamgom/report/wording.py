"""Numbers, sizes and times as a reader wants them."""

from datetime import datetime
from decimal import Decimal

from streamgom.model.events import EARLIEST
from streamgom.model.text import visible
from streamgom.model.times import DAY, HOUR, MINUTE, SECOND, as_datetime

LONGEST_SHOWN = 240


def compact(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.4g}{suffix}"
    return f"{number:g}"


def number(value: Decimal) -> str:
    """With two decimal places unless it is whole, or three digits if it is small."""
    if value == value.to_integral_value():
        return f"{value:,.0f}"
    return f"{value:,.2f}" if abs(value) >= Decimal("0.1") else f"{float(value):.3g}"


def size(count: float) -> str:
    for unit, name in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= unit:
            return f"{count / unit:,.1f} {name}"
    return f"{count:.0f} B"


def length(micros: float) -> str:
    """`45s`, `4m`, `2.3h`."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")):
        if micros >= unit:
            return f"{round(micros / unit, 1 if micros < 10 * unit else 0):g}{name}"
    return f"{micros / 1000:.3g}ms" if micros else "0s"


def moment(micros: int) -> datetime:
    return as_datetime(max(micros, EARLIEST))


def span(bounds: tuple[int, int]) -> str:
    first, last = (moment(time).strftime("%Y-%m-%d %H:%M") for time in bounds)
    return f"{first} to {last} UTC"


def shown(text: object) -> str:
    """Text from a log, short enough for a list, with control characters spelt out."""
    whole = str(text)
    return visible(whole[:LONGEST_SHOWN]) + "…" * (len(whole) > LONGEST_SHOWN)
