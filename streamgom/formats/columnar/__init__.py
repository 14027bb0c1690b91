"""Parquet, Arrow, and tables handed in from Python."""

MAGICS = {"parquet": (b"PAR1",), "arrow": (b"ARROW1", b"\xff\xff\xff\xff"), "avro": (b"Obj\x01",)}
