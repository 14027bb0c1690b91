"""Times a store's real writer and reader on made-up rows in scratch space, and fits its prices."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config.sink import SinkSettings
from streamgom.cost.layouts import DAY_SECONDS, Model
from streamgom.cost.partitions import Partitioned
from streamgom.cost.prices import BUILT_IN, Prices, fit
from streamgom.cost.sampling import RowShape
from streamgom.cost.work import Dataset, Read, Work
from streamgom.model.job import RESULT_COLUMNS, TIMESTAMP
from streamgom.sink.base import Description, Store
from streamgom.sink.destinations import name_of, open_store
from streamgom.sink.layout import FileLayout
from streamgom.sink.selection import Selection

Timings = list[tuple[Work, float]]

KEY_ROWS = 4
#: A read is repeated up to this often, and for no longer than this. The median counts.
REPEATS, REPEAT_SECONDS = 15, 0.15


@dataclass(frozen=True)
class Probe:
    """Made-up results, a day of them in each put. Probes differ in what dominates their cost."""

    puts: int
    put_rows: int
    numbers: int
    texts: int
    text_words: int = 4
    group_rows: int = 1 << 16


PROBES = {
    "parquet": [
        Probe(2, 30_000, numbers=10, texts=1),
        Probe(2, 10_000, numbers=1, texts=4, text_words=12),
        Probe(3, 8_000, numbers=5, texts=3, group_rows=256),
        Probe(12, 100, numbers=5, texts=3),
    ],
    "avro": [
        Probe(2, 2_000, numbers=10, texts=1),
        Probe(2, 2_000, numbers=1, texts=4, text_words=12),
        Probe(12, 10, numbers=5, texts=3),
    ],
    "cassandra": [
        Probe(4, 1_500, numbers=10, texts=1),
        Probe(4, 1_000, numbers=1, texts=4, text_words=12),
    ],
}
PROBES["iceberg"] = PROBES["parquet"]


def calibrate(destination: str, settings: SinkSettings) -> Prices:
    """It takes a few seconds, and removes what it wrote."""
    name = name_of(destination)
    # The probes set their own layout, and have no columns for look-up tables.
    cassandra = settings.cassandra.model_copy(update={"lookups": ()})
    settings = settings.model_copy(
        update={"cassandra": cassandra, "row_group_rows": None, "dictionary": None}
    )
    writes: Timings = []
    reads: Timings = []
    with open_store(destination, settings) as store:
        for probe in PROBES[name.removesuffix("-s3")]:
            with store.scratch() as scratch:
                written, read = _run(probe, scratch, settings)
            writes += written
            reads += read

    def connect() -> None:
        with open_store(destination, settings, "probe") as store:
            store.describe()

    guess = BUILT_IN[name]
    return Prices(fit(writes, guess.write), fit(reads, guess.read), _usual_seconds(connect), True)


def _usual_seconds(action: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or (len(times) < REPEATS and sum(times) < REPEAT_SECONDS):
        times.append(_seconds(action))
    return median_low(times)


def read_all(store: Store, description: Description, selection: Selection) -> int:
    """What `query` does once it is connected. Gives the number of rows."""
    found = store.read(description, selection)
    return sum(len(selection.filter(each.rows, description)) for each in found)


def _run(probe: Probe, store: Store, settings: SinkSettings) -> tuple[Timings, Timings]:
    rows = _made_up(probe)
    description = Description("probe", rows.schema, {}, {})
    layout = FileLayout(probe.group_rows).under(settings)
    shape = RowShape.of(rows[:1024], settings.model_copy(update={"compression": layout.codec}))
    models: dict[str, Model] = {
        "parquet": replace(shape.encodings[0].model, group_rows=probe.group_rows),
        "avro": shape.avro,
        "cassandra": Partitioned(shape.json_bytes, shape.json_ratio, settings.cassandra),
    }
    models["iceberg"] = models["parquet"]
    model, sink = models[store.address.kind], store.sink(description, lambda _: layout)
    puts = [rows.slice(day * probe.put_rows, probe.put_rows) for day in range(probe.puts)]
    taken = median_low(_seconds(partial(sink.put, f"probe-{n}", put)) for n, put in enumerate(puts))
    writes = [(model.write(Dataset(probe.put_rows, shape.widths, key_rows=KEY_ROWS)), taken)]

    data = Dataset(len(rows), shape.widths, probe.puts, KEY_ROWS, probe.puts * DAY_SECONDS)
    key, columns = puts[0]["key"].sort()[probe.put_rows // 2].as_py(), ("start", "number_0")
    selections = {
        Read("scan"): Selection(),
        Read("lookup"): Selection(key=key),
        Read("lookup", seconds=DAY_SECONDS): Selection(key=key, since=0, until=DAY_SECONDS * 10**6),
    }
    if store.address.kind != "avro":
        selections[Read("projection", columns=columns)] = Selection(columns=columns)
    return writes, [
        (model.read(data, read), _usual_seconds(partial(read_all, store, description, selection)))
        for read, selection in selections.items()
    ]


def _made_up(probe: Probe) -> pa.Table:
    random, count = np.random.default_rng(0), probe.puts * probe.put_rows

    def words(number: int, rows: int) -> pa.Array:
        parts = [
            pa.array(random.integers(10**7, 10**8, rows)).cast("string") for _ in range(number)
        ]
        return pc.binary_join_element_wise(*parts, "/")

    starts = pa.array(np.arange(count) * (DAY_SECONDS * 10**6 // probe.put_rows), TIMESTAMP)
    distinct = count // KEY_ROWS
    keys = words(1, distinct).take(np.arange(count) % distinct)
    rows = pa.table([words(3, count), keys, starts, starts], schema=pa.schema(RESULT_COLUMNS))
    for number in range(probe.numbers):
        rows = rows.append_column(f"number_{number}", pa.array(random.geometric(0.01, count)))
    for number in range(probe.texts):
        texts = words(probe.text_words, 500).take(random.zipf(1.5, count) % 500)
        rows = rows.append_column(f"text_{number}", texts)
    return rows


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
