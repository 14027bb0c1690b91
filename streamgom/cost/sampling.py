"""Widths, compression ratios and codec rates, found by encoding a sample as each store would."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from streamgom.config.sink import Compression, SinkSettings
from streamgom.cost.layouts import Horizontal, Hybrid
from streamgom.cost.partitions import BLOCK
from streamgom.sink import payload
from streamgom.sink.files import parquet
from streamgom.sink.layout import FileLayout

SAMPLE_ROWS = 4096
SAMPLE_BYTES = 4 << 20
#: No file is left uncompressed unless the user says so, as the model puts no price on space.
CODECS: tuple[Compression, ...] = ("snappy", "zstd", "lz4")


@dataclass(frozen=True)
class Encoding:
    """One codec, with or without dictionaries, and what Parquet makes of the rows with it."""

    codec: Compression
    dictionary: bool
    model: Hybrid


@dataclass(frozen=True)
class RowShape:
    """What is known of the rows, whatever their number."""

    widths: dict[str, float]
    encodings: list[Encoding]
    avro: Horizontal
    json_bytes: float
    json_ratio: float

    @classmethod
    def of(cls, rows: pa.Table, settings: SinkSettings) -> "RowShape":
        from streamgom.sink.files import avro

        rows = sample_of(rows)
        plain, packed = (
            len(avro.encode(rows, layout)) - len(avro.encode(rows[:0], layout))
            for layout in (FileLayout(codec="none"), FileLayout().under(settings))
        )
        text = "".join(payload.encode(rows).to_pylist()).encode()
        blocks = (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))
        return cls(
            widths_of(rows),
            encodings_of(rows, settings),
            Horizontal.avro(rows.num_columns, plain / len(rows), packed / plain),
            len(text) / len(rows),
            sum(len(pa.compress(block, "lz4_raw")) for block in blocks) / len(text),
        )


def sample_of(rows: pa.Table) -> pa.Table:
    """A copy of the first rows, which does not keep the others in memory."""
    fitting = math.ceil(len(rows) * SAMPLE_BYTES / max(rows.nbytes, 1))
    return rows.take(pa.arange(0, min(len(rows), SAMPLE_ROWS, fitting)))


def widths_of(rows: pa.Table) -> dict[str, float]:
    return {name: rows[name].nbytes / len(rows) for name in rows.column_names}


def encodings_of(sample: pa.Table, settings: SinkSettings) -> list[Encoding]:
    """Each encoding that the user's settings leave open."""
    encodings = []
    for dictionary in (True, False) if settings.dictionary is None else (settings.dictionary,):
        layout = FileLayout(len(sample), dictionary=dictionary)
        plain = parquet.encode(sample, replace(layout, codec="none"))
        for codec in (settings.compression,) if settings.compression else CODECS:
            model = _sizes(sample, replace(layout, codec=codec))
            encodings.append(Encoding(codec, dictionary, _with_rates(model, codec, plain)))
    return encodings


def _sizes(sample: pa.Table, layout: FileLayout) -> Hybrid:
    """Groups of two sizes tell the bytes of a row from those that a group takes once."""
    few = max(1, len(sample) // 4)
    large, small = (_column_bytes(rows, layout) for rows in (sample, sample[:few]))
    widths, overheads = {}, {}
    for name, size in large.items():
        slope = (size - small[name]) / (len(sample) - few) if len(sample) > few else size
        widths[name] = min(max(slope, 0), size / len(sample))
        overheads[name] = size - widths[name] * len(sample)
    return Hybrid(widths, layout.row_group_rows, overheads)


def _column_bytes(rows: pa.Table, layout: FileLayout) -> dict[str, float]:
    group = pq.read_metadata(pa.BufferReader(parquet.encode(rows, layout))).row_group(0)
    sizes = dict.fromkeys(rows.column_names, 0.0)
    for chunk in map(group.column, range(group.num_columns)):
        # A nested column has a chunk for each leaf, and a column's own name may hold a dot.
        path = f"{chunk.path_in_schema}."
        owner = max((name for name in sizes if path.startswith(f"{name}.")), key=len)
        sizes[owner] += chunk.total_compressed_size
    return sizes


def _with_rates(model: Hybrid, name: Compression, plain: pa.Buffer) -> Hybrid:
    if name == "none":
        return model
    codec = pa.Codec("lz4_raw" if name == "lz4" else name)
    packed = codec.compress(plain)
    return replace(
        model,
        compress=_cpu_seconds(partial(codec.compress, plain)) / len(packed),
        decompress=_cpu_seconds(partial(codec.decompress, packed, len(plain))) / len(packed),
    )


def _cpu_seconds(action: Callable[[], object]) -> float:
    began = time.thread_time()
    action()
    return time.thread_time() - began
