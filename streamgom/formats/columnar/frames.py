"""Data frames of pandas and Polars. Neither library is imported unless the caller has done so."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from streamgom.errors import InputError


def table_reader(table: Any) -> pa.RecordBatchReader:
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"cannot read a {type(table).__name__}; pass paths, or a table of pyarrow, Polars, "
            "pandas or DuckDB"
        )
    try:
        return pa.RecordBatchReader.from_stream(table)
    except pa.ArrowException as error:
        raise InputError(f"the table cannot be read as Arrow: {error}") from None


def library_of(frame: object) -> str | None:
    """`pandas` or `polars`, if this is a data frame of theirs, or of a class derived from one."""
    frames = (kind for kind in type(frame).__mro__ if kind.__name__ in ("DataFrame", "LazyFrame"))
    libraries = (kind.__module__.partition(".")[0] for kind in frames)
    return next((name for name in libraries if name in ("pandas", "polars")), None)


def column_names(frame: Any) -> list[str]:
    if isinstance(frame, pa.Table):
        return list(frame.column_names)
    if library_of(frame) == "polars":
        return list(frame.collect_schema().names())
    return [str(name) for name in (*frame.columns, *frame.index.names) if name is not None]


def narrowed(frame: Any, used: Collection[str] | None) -> Any:
    """A frame in memory with only these columns, or else with all that Arrow can take."""
    if library_of(frame) == "polars":
        names = [name for name in column_names(frame) if used is None or name in used]
        return frame.lazy().select(names).collect()
    kept = [_fits_arrow(c) if used is None else str(name) in used for name, c in frame.items()]
    return frame.loc[:, kept]


def _fits_arrow(series: Any) -> bool:
    try:
        pa.Array.from_pandas(series)
    except pa.ArrowException:
        return False
    return True


def in_memory(frame: Any) -> Any:
    """Something that can be read twice with the same rows in the same order."""
    library = library_of(frame)
    if library == "polars":
        return frame.lazy().collect()
    return frame if library or isinstance(frame, pa.Table) else table_reader(frame).read_all()


def with_columns(frame: Any, columns: Mapping[str, pa.Array], like: Any) -> Any:
    """What `in_memory` made of the frame `like`, with more columns."""
    library = library_of(frame)
    if library == "polars":
        import polars as pl

        frame = frame.with_columns(pl.Series(name, values) for name, values in columns.items())
        return frame.lazy() if isinstance(like, pl.LazyFrame) else frame
    if library == "pandas":
        import pandas as pd  # type: ignore[import-untyped]

        kinds = {pa.int64(): pd.Int64Dtype()}.get
        return frame.assign(
            **{n: v.to_pandas(types_mapper=kinds).array for n, v in columns.items()}
        )
    for name, values in columns.items():
        frame = frame.append_column(name, values)
    return frame
