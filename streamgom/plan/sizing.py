"""From the traffic to partitions, batches, memory and replicas, each with its reason."""

import math
from dataclasses import dataclass
from typing import Any

from streamgom.config import Config
from streamgom.config.base import format_duration
from streamgom.plan import rates
from streamgom.plan.traffic import Traffic
from streamgom.plan.units import MIB, binary, figure
from streamgom.sink.address import parse_address

#: Twice the peak rate, so that the backlog of an outage clears in as long as the outage lasted.
HEADROOM = 2
MOST_PARTITIONS = 4096
#: A reducer's state is saved whole at each checkpoint, and loaded whole at each hand-over.
STATE_FOR_A_REDUCER = 256 * MIB
#: Below these, the fixed cost of a batch and of each of its segments shows.
BATCH_RECORDS, SEGMENT_EVENTS = 20_000, 1000
#: The interpreter and the libraries.
BASE_MEMORY = 256 * MIB
#: More replicas stay up rather than let one reducer pod hold more than this.
MOST_HELD = 4096 * MIB
#: A batch is held as fetched, as events and as segments. A state is copied to change or save it.
BATCH_COPIES, STATE_COPIES = 4, 3


@dataclass(frozen=True)
class Setting:
    """A config key. `value` is the user's own if there is one, and else `proposed`."""

    key: str
    value: int
    proposed: int
    reason: str
    own: bool
    is_bytes: bool = False


@dataclass(frozen=True)
class Role:
    name: str
    #: Cores that are busy at the peak.
    cores: float
    min_replicas: int
    max_replicas: int
    memory: int
    #: KEDA's lag for each replica.
    lag: int
    reason: str


@dataclass(frozen=True)
class Sizing:
    settings: list[Setting]
    roles: list[Role]
    warnings: list[str]


def size(config: Config, traffic: Traffic) -> Sizing:
    consumer_cores = traffic.peak_events * traffic.records / rates.CONSUMER_RECORDS
    reducer_cores = traffic.peak_events * _reducer_seconds(config, traffic)
    state = traffic.open_keys * traffic.state_bytes

    partitions = _setting(
        config,
        "kafka.partitions",
        _power_of_two(2 * HEADROOM * consumer_cores, 4, MOST_PARTITIONS),
        f"the peak's records take {figure(consumer_cores)} cores; this leaves room to catch up "
        "and to double. An existing topic keeps its own",
    )
    reducers = _setting(
        config,
        "service.reducers",
        _power_of_two(
            max(2 * HEADROOM * reducer_cores, state / STATE_FOR_A_REDUCER), 2, MOST_PARTITIONS
        ),
        f"the peak's events take {figure(reducer_cores)} cores, and {figure(traffic.open_keys)} "
        f"open keys take {binary(state)}. A pipeline that has started must keep its own",
    )
    records = max(BATCH_RECORDS, SEGMENT_EVENTS * reducers.value * traffic.records)
    batch = _setting(
        config,
        "service.batch_size",
        _power_of_two(records * traffic.record_bytes, MIB, 64 * MIB),
        f"{figure(records)} records of {traffic.record_bytes:.0f} bytes, so that each reducer's "
        "segment is worth its fixed cost",
    )
    waiting = traffic.peak_events * config.input.lateness.total_seconds() * traffic.event_bytes
    memory = _setting(
        config,
        "service.memory",
        _power_of_two(HEADROOM * waiting + partitions.value * batch.value, 64 * MIB, 1 << 50),
        f"{binary(waiting)} of events wait out a lateness of "
        f"{format_duration(config.input.lateness)}; twice that, and a batch a partition",
    )
    fixed = rates.fixed_cores(partitions.value)
    consumer_cores += fixed * rates.CONSUMER_SHARE
    reducer_cores += fixed * (1 - rates.CONSUMER_SHARE)
    roles = [
        _consumers(traffic, consumer_cores, partitions.value, batch.value),
        _reducers(config, traffic, reducer_cores, partitions.value, reducers.value, memory.value),
        *([_replayers(config, partitions.value)] if config.ingest.files else []),
    ]
    return Sizing([partitions, reducers, batch, memory], roles, _warnings(config, traffic, roles))


def _setting(config: Config, key: str, proposed: int, reason: str) -> Setting:
    section_name, name = key.split(".")
    section: Any = getattr(config, section_name)
    own = name in section.model_fields_set
    value = int(getattr(section, name)) if own else proposed
    return Setting(key, value, proposed, reason, own, name in ("batch_size", "memory"))


def _reducer_seconds(config: Config, traffic: Traffic) -> float:
    """For one event, with its share of writing results."""
    merging = 1 / rates.reducer_events(config.job.kind)
    destinations = config.sink.to or config.sink.choose
    writing = [1 / rates.sink_results(parse_address(each).kind) for each in destinations]
    return merging + traffic.results * (max(writing) if config.sink.choose else sum(writing))


def _consumers(traffic: Traffic, cores: float, partitions: int, batch: int) -> Role:
    least = _least_replicas(traffic, cores, partitions)
    each = math.ceil(partitions / least)
    reason = f"enough for the mean rate; a pod then holds a batch from up to {each} partitions"
    memory = _pod_memory(each * batch * BATCH_COPIES)
    return Role("consumer", cores, least, partitions, memory, 10 * rates.CONSUMER_RECORDS, reason)


def _reducers(
    config: Config, traffic: Traffic, cores: float, partitions: int, reducers: int, waiting: int
) -> Role:
    kinds = [parse_address(each).kind for each in config.sink.to or config.sink.choose]
    aged = traffic.peak_events * traffic.results * config.sink.file_age.total_seconds()
    rows = min(aged * traffic.result_bytes, reducers * config.sink.file_size)
    files = rows * sum(kind in ("parquet", "avro", "iceberg") for kind in kinds)
    held = STATE_COPIES * traffic.open_keys * traffic.state_bytes + waiting + files
    fitting = min(reducers, math.ceil(held / MOST_HELD))
    least = max(fitting, _least_replicas(traffic, cores, reducers))
    each = math.ceil(reducers / least)
    reason = (
        f"enough for the mean rate, and for {binary(held)} of state, waiting events and unwritten "
        f"rows; a pod then has up to {each} of the {reducers} reducers"
    )
    # One that keeps up still lags by the segments that were sent since its last checkpoint.
    batches = config.service.checkpoint.total_seconds() / max(
        config.service.batch_wait.total_seconds(), 0.05
    )
    lag = max(1000, math.ceil(2 * batches * partitions * each))
    memory = _pod_memory(held * each / reducers)
    return Role("reducer", cores, least, reducers, memory, lag, reason)


def _replayers(config: Config, partitions: int) -> Role:
    tasks = config.ingest.tasks_per_worker
    reason = "none while no file waits; one task at a time writes each partition"
    most, memory = math.ceil(partitions / tasks), _pod_memory(config.run.memory)
    return Role("replayer", 0, 0, most, memory, tasks, reason)


def _warnings(config: Config, traffic: Traffic, roles: list[Role]) -> list[str]:
    limits = {"consumer": "kafka.partitions", "reducer": "service.reducers"}
    warnings = [
        f"{limits[role.name]} allows {role.max_replicas} {role.name}s, and the peak needs "
        f"{figure(role.cores)} cores: they will fall behind"
        for role in roles
        if role.cores > role.max_replicas
    ]
    one_core = rates.reducer_events(config.job.kind)
    warnings += [
        f"the key {key} brings {figure(share * traffic.peak_events)} events a second, more than "
        "the one reducer that gets them all can take: filter it out, or use a finer key"
        for key, share in traffic.hot_keys
        if share * traffic.peak_events > one_core
    ]
    return warnings


def _least_replicas(traffic: Traffic, peak_cores: float, most: int) -> int:
    return min(most, max(1, math.ceil(peak_cores * traffic.mean_events / traffic.peak_events)))


def _pod_memory(data: float) -> int:
    return BASE_MEMORY + math.ceil(data / (128 * MIB)) * 128 * MIB


def _power_of_two(needed: float, least: int, most: int) -> int:
    return min(most, 1 << (math.ceil(max(needed, least)) - 1).bit_length())
