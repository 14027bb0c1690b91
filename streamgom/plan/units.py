"""Figures as a plan prints them: no more digits than an estimate has."""

MIB = 1 << 20


def figure(number: float) -> str:
    """`0.002`, `3.5`, `1,200`."""
    if 0 < number < 0.001:
        return "under 0.001"
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"


def binary(size: float) -> str:
    """As the config spells sizes."""
    for unit, name in ((1 << 40, "TiB"), (1 << 30, "GiB"), (MIB, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1 if size < 10 * unit else 0):g}{name}"
    return f"{size:.0f}B"


def seconds(time: float) -> str:
    return f"{time:,.0f} s" if time >= 100 else f"{time:.3g} s" if time >= 1 else _millis(time)


def _millis(time: float) -> str:
    return f"{round(time * 1000, 2):.3g} ms" if time < 0.9995 else "1 s"
