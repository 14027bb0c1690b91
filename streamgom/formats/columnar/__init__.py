"""Parquet, Arrow, and tables handed in from Python."""

MAGICS = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff"), "avro": (b"Obj\x01",)}


def columnar_format(head: bytes) -> str | None:
    """Which of `MAGICS` a file has, by its first eight bytes or more."""
    return next((name for name, magics in MAGICS.items() if head.startswith(magics)), None)
