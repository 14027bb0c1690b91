"""The storage part of a plan: every candidate's cost, the winner, and the break-even points."""

import time
from dataclasses import dataclass, replace

from streamgom.config import Config
from streamgom.cost.calibration import calibrate
from streamgom.cost.candidates import candidates, journal_home
from streamgom.cost.choice import Choice, Estimate, Knowledge, break_even, choose, estimates
from streamgom.cost.journal import Holding, open_journal
from streamgom.cost.layouts import Horizontal, Vertical
from streamgom.cost.reads import declared_reads
from streamgom.cost.statistics import Statistics
from streamgom.cost.work import Read
from streamgom.errors import UnavailableError


@dataclass(frozen=True)
class BreakEven:
    """`store` costs less than the winner above, or else below, `count` such reads in a period."""

    store: str
    read: Read
    count: float
    above: bool


@dataclass(frozen=True)
class Storage:
    stores: dict[str, str]
    knowledge: Knowledge
    #: `None` with `to`, where every store is written.
    choice: Choice | None
    estimates: list[Estimate]
    #: Stores that the config does not list and layouts that are never written, for comparison.
    others: list[Estimate]
    break_evens: list[BreakEven]
    holdings: list[Holding]
    warnings: list[str]


def plan_storage(config: Config, sampled: Statistics | None, calibrating: bool) -> Storage:
    """Statistics from a sample go before those that are recorded."""
    stores = candidates(config)
    knowledge, holdings, warnings = Knowledge(declared_reads(config.workload)), [], []
    prices = {name: calibrate(stores[name], config.sink) for name in stores if calibrating}
    if journal_home(config):
        try:
            with open_journal(config) as journal:
                for name, measured in prices.items():
                    journal.record_prices(name, measured)
                knowledge, holdings = journal.knowledge(time.time()), journal.holdings()
        except UnavailableError as error:
            warnings.append(f"the recorded reads, statistics and prices are left out: {error}")
    knowledge = Knowledge(
        knowledge.reads, sampled or knowledge.statistics, {**knowledge.calibrated, **prices}
    )
    current = max(holdings, key=lambda holding: holding.until).store if holdings else None
    choice = choose(config, stores, knowledge, current) if config.sink.choose else None

    if not any(read.kind == "lookup" for read in knowledge.reads):
        # Even with none, users want to know how many look-ups would be worth another store.
        knowledge = replace(knowledge, reads=[*knowledge.reads, Read("lookup", 0)])
    listed = estimates(config, stores, knowledge)
    kinds = {name.removesuffix("-s3") for name in stores}
    unlisted = [name for name in ("parquet", "avro", "cassandra") if name not in kinds]
    others = estimates(config, unlisted, knowledge)
    points = _break_evens(choice, listed, others)
    others += _never_written(config, knowledge)
    return Storage(stores, knowledge, choice, listed, others, points, holdings, warnings)


def _break_evens(
    choice: Choice | None, listed: list[Estimate], unlisted: list[Estimate]
) -> list[BreakEven]:
    """For each read, the nearest counts above and below at which the cheapest store changes."""
    # With `to`, the user may want to hear of a better store. Avro competes only when listed.
    extra = [each for each in unlisted if choice is None and each.store != "avro"]
    rivals = sorted(listed + extra, key=lambda each: each.total)
    points = []
    for read in rivals[0].reads if rivals else ():
        best, *others = rivals
        found = [
            BreakEven(other.store, read, count, other.reads[read] < best.reads[read])
            for other in others
            if (count := break_even(best, other, read))
        ]
        found.sort(key=lambda point: abs(point.count - read.count))
        points += [next(p for p in found if p.above == way) for way in {p.above for p in found}]
    return points


def _never_written(config: Config, knowledge: Knowledge) -> list[Estimate]:
    """Each at the prices of the format nearest to it."""
    if knowledge.statistics is None or (demand := knowledge.demand(config)) is None:
        return []
    shape = knowledge.statistics.shape
    rows = Horizontal.sequence_file(len(shape.widths), shape.avro.row_bytes, shape.avro.ratio)
    columns = Vertical(shape.encodings[0].model.widths)
    return [
        Estimate.of("vertical", columns, demand, knowledge.prices("parquet")),
        Estimate.of("sequencefile", rows, demand, knowledge.prices("avro")),
    ]
