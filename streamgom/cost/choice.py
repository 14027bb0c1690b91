"""Choosing a store: by rules until there are statistics, and then by the least cost."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamgom.config import Config
from streamgom.cost.file_layout import Demand, best_layout
from streamgom.cost.layouts import DAY_SECONDS, Model
from streamgom.cost.partitions import Partitioned
from streamgom.cost.prices import BUILT_IN, Prices
from streamgom.cost.statistics import Statistics
from streamgom.cost.work import Dataset, Read
from streamgom.sink.layout import FileLayout

#: The stores whose files are Parquet.
COLUMNAR = ("parquet", "iceberg")
#: In an Iceberg table: how long a small file waits on average, and how often a row is written.
_UNMERGED_SECONDS, _WRITES_A_ROW = 900, 5


@dataclass(frozen=True)
class Knowledge:
    """All that a choice goes by."""

    reads: Sequence[Read] = ()
    statistics: Statistics | None = None
    calibrated: Mapping[str, Prices] = field(default_factory=dict)

    def prices(self, store: str) -> Prices:
        return self.calibrated.get(store, BUILT_IN[store])

    def demand(self, config: Config) -> Demand | None:
        if self.statistics is None:
            return None
        period, history = config.workload.period, config.workload.covered
        written = self.statistics.dataset(config, period.total_seconds())
        return Demand(written, self.statistics.dataset(config, history.total_seconds()), self.reads)


@dataclass(frozen=True)
class Estimate:
    """One store's seconds in a period."""

    store: str
    write: float
    #: For one of each read.
    reads: Mapping[Read, float]
    total: float
    #: The bytes of a period's results.
    size: float
    layout: FileLayout | None = None

    @classmethod
    def of(
        cls,
        store: str,
        model: Model,
        demand: Demand,
        prices: Prices,
        layout: FileLayout | None = None,
    ) -> "Estimate":
        reads = {read: demand.read_seconds(model, prices, read) for read in demand.reads}
        write, total = demand.write_seconds(model, prices), demand.seconds(model, prices)
        return cls(store, write, reads, total, model.size(demand.written), layout)


@dataclass(frozen=True)
class Choice:
    store: str
    reason: str


def choose(
    config: Config, stores: Collection[str], knowledge: Knowledge, current: str | None = None
) -> Choice:
    """`current` is the store in use, which gives way only to one that is cheaper by the margin."""
    if config.workload.store:
        return Choice(config.workload.store, "workload.store names it")
    if knowledge.statistics is None or not any(read.count for read in knowledge.reads):
        return by_rules(knowledge.reads, stores)
    totals = {each.store: each.total for each in estimates(config, stores, knowledge)}
    best, margin = min(totals, key=totals.__getitem__), config.workload.margin
    if current in totals and current != best and totals[best] >= (1 - margin) * totals[current]:
        return Choice(current, f"it is in use, and {best} would save less than {margin:.0%}")
    return Choice(best, "its writes and reads cost the least")


def by_rules(reads: Sequence[Read], stores: Collection[str], columns: int | None = None) -> Choice:
    """Phase one. Where the rule's store is not a candidate, the next in its order is taken."""
    kinds = {read.kind for read in reads if read.count}
    if "lookup" in kinds:
        order, reason = ["cassandra", "iceberg", "parquet", "avro"], "there are look-ups by key"
    elif kinds == {"scan"}:
        order = ["sequencefile"] * (columns == 2) + ["avro", "iceberg", "parquet", "cassandra"]
        reason = "every read takes whole rows"
    else:
        order = ["iceberg", "parquet", "avro", "cassandra"]
        reason = "reads take only some rows or columns" if kinds else "no read is known"
    store = next(name for kind in order for name in (kind, f"{kind}-s3") if name in stores)
    return Choice(store, f"by rule, as {reason}")


def estimates(config: Config, stores: Collection[str], knowledge: Knowledge) -> list[Estimate]:
    """Phase two: each store's cost, cheapest first. Empty without statistics."""
    if knowledge.statistics is None or (demand := knowledge.demand(config)) is None:
        return []
    shape, found = knowledge.statistics.shape, []
    for store in stores:
        model: Model = shape.avro
        prices, layout = knowledge.prices(store), None
        own = _once_merged(demand, config) if store == "iceberg" else demand
        if store.startswith(COLUMNAR):
            layout, model = best_layout(own, shape.encodings, prices, config.sink)
        elif store == "cassandra":
            model = Partitioned(shape.json_bytes, shape.json_ratio, config.sink.cassandra)
        found.append(Estimate.of(store, model, own, prices, layout))
    return sorted(found, key=lambda estimate: estimate.total)


def _once_merged(demand: Demand, config: Config) -> Demand:
    """A table that merges its files is read as few, and writes its small files' rows again."""
    written, held = demand.written, demand.held

    def merged(data: Dataset) -> Dataset:
        full = data.rows * max(1 / config.sink.file_rows, data.width() / config.sink.file_size)
        return replace(data, files=min(data.files, max(full, data.seconds / DAY_SECONDS, 1)))

    if merged(written).files == written.files:
        return demand
    recent = written.files * _UNMERGED_SECONDS / written.seconds
    return Demand(
        replace(written, rows=written.rows * _WRITES_A_ROW),
        replace(held, files=min(held.files, merged(held).files + recent)),
        demand.reads,
    )


def break_even(one: Estimate, other: Estimate, read: Read) -> float | None:
    """How many of this read in a period make the two cost the same, all else being as it is."""
    saving = one.reads[read] - other.reads[read]
    count = read.count + (other.total - one.total) / saving if saving else -1
    return count if count >= 0 else None
