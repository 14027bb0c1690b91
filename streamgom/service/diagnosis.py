"""What holds a pipeline back and what is wrong with it, judged from one snapshot of Kafka."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from streamgom.config import Config
from streamgom.config.base import format_duration, micros
from streamgom.consumers.progress import Progress
from streamgom.kafka.topics import MIN_INSYNC, Topics
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.events import EARLIEST
from streamgom.model.times import SECOND, show_time
from streamgom.problems import Kind, Problem
from streamgom.service.clock_problems import jump_message
from streamgom.service.repair_counts import RepairCounts

#: Between two of its commits, a reducer that keeps up is sent a few records a partition.
_USUAL_SEGMENTS = 16
#: And a consumer is sent this many records, unless traffic is heavy.
_USUAL_RECORDS = 1000
_LATEST_STAMPS = 8
#: Kafka's default limit.
_MESSAGE_BYTES = 1_048_588
_MOMENT, _USUAL_PAUSE, _MINUTE = 10 * SECOND, 30 * SECOND, 60 * SECOND


@dataclass(frozen=True)
class Holdback:
    #: `None` where the cause is not one partition.
    partition: int | None
    reason: str
    #: Some partition always has the earliest clock. That is no news while it keeps up.
    usual: bool = False


@dataclass(frozen=True)
class Snapshot:
    """The groups' commits at one moment."""

    config: Config
    #: Processes in the group of each role.
    workers: dict[str, int]
    partitions: list[Progress]
    input_lags: list[int]
    #: Of the reducers that have committed.
    reducers: dict[int, ReducerProgress]
    shuffle_lags: list[int]
    repair: RepairCounts | None
    #: The wall clock, in microseconds.
    now: int | None

    @property
    def last_reducer(self) -> ReducerProgress | None:
        """The one with the earliest watermark."""
        return min(self.reducers.values(), key=lambda each: each.watermark, default=None)

    @property
    def slowest(self) -> int | None:
        """The input partition that the watermark waits for."""
        number = last.slowest if (last := self.last_reducer) else None
        return number if number is not None and number < len(self.partitions) else None


def holdback(snapshot: Snapshot) -> Holdback | None:
    last, number = snapshot.last_reducer, snapshot.slowest
    if not snapshot.workers["reducer"] or last is None:
        return Holdback(None, "no reducer is running")
    if (lag := max(snapshot.shuffle_lags)) > _USUAL_SEGMENTS * len(snapshot.partitions):
        reducer = snapshot.shuffle_lags.index(lag)
        reason = f"reducer {reducer} is {lag:,} segments behind: it or a sink is slow"
        return Holdback(None, reason)
    if not snapshot.workers["consumer"]:
        return Holdback(number, "no consumer is running")
    if number is None:
        return None
    progress, lag = snapshot.partitions[number], snapshot.input_lags[number]
    idle = format_duration(snapshot.config.input.idle)
    if still := _clock_stands_still(progress):
        reason = f"its producer's clock has stood still for {still} s"
    elif lag and not _keeps_up(progress, lag, snapshot.now):
        reason = f"it has {lag:,} records that are not read yet, or an open transaction"
    elif last.activity == "replay":
        reason = "a replay has more to write to it; if that replay was stopped, run it again"
    elif last.activity == "waking":
        reason = f"traffic is back after all were idle, and it has {idle} to bring its own"
    elif progress.clock.time < EARLIEST:
        reason = f"it has fewer than 8 events, and so no clock; it is idle after {idle} of silence"
    else:
        reason = f"it has the earliest clock; it is caught up, and is idle after {idle} of silence"
        return Holdback(number, reason, usual=_had_event(progress, snapshot.now, _USUAL_PAUSE))
    return Holdback(number, reason)


def _keeps_up(progress: Progress, lag: int, now: int | None) -> bool:
    """Under steady traffic, a few records are always newer than the commit."""
    if now is None or not (progress.eventless or _had_event(progress, now, _MOMENT)):
        return False
    return lag <= _USUAL_RECORDS or now - progress.time <= _MOMENT


def _had_event(progress: Progress, now: int | None, within: int) -> bool:
    return now is not None and progress.event_at is not None and now - progress.event_at <= within


def _clock_stands_still(progress: Progress) -> int:
    """For how many seconds events have come that did not move the clock, if that is too long."""
    if progress.eventless or progress.event_at is None or progress.clock_moved_at is None:
        return 0
    # In a thin partition the clock trails, but the stamps differ.
    newest = progress.clock.recent[-_LATEST_STAMPS:]
    if len(newest) < _LATEST_STAMPS or max(newest) > progress.clock.time:
        return 0
    still = progress.event_at - progress.clock_moved_at
    to_the_minute = progress.clock.time % _MINUTE == 0
    return still // SECOND if still > _USUAL_PAUSE + _MINUTE * to_the_minute else 0


def diagnose(snapshot: Snapshot) -> Iterator[Problem]:
    config, needed = snapshot.config, ["consumer", "reducer"]
    needed += ["repairer"] if snapshot.repair and snapshot.repair.waiting else []
    if missing := [role for role in needed if not snapshot.workers[role]]:
        roles = "" if len(missing) > 1 else f" --role {missing[0]}"
        yield Problem(
            Kind.NO_WORKERS,
            f"no {' and no '.join(missing)} is running. Start `streamgom serve{roles}`; if it has "
            "exited or is still starting, the end of its log says why",
        )
    for partition, progress in enumerate(snapshot.partitions):
        if message := jump_message(config, partition, progress, micros(config.input.lateness)):
            yield Problem(Kind.CLOCK_JUMPED, message)
    number = snapshot.slowest
    if number is not None and (still := _clock_stands_still(snapshot.partitions[number])):
        yield Problem(
            Kind.CLOCK_STOPPED,
            f"{Topics.of(config).input} partition {number}: events keep coming, but for {still} s "
            f"none has been stamped after {show_time(snapshot.partitions[number].clock.time)}, so "
            "no result can close. Set their producer's clock going, or check `input.time`",
        )


def judge_topic(name: str, configs: Mapping[str, str], replication: int) -> Problem | None:
    """For a topic that holds state. `configs` are the settings in force, if they are known."""
    faults = {}
    for key in ("retention.ms", "retention.bytes"):
        if configs.get(key, "-1") != "-1":
            faults[key] = "-1", "Kafka will delete what the pipeline still needs"
    if configs.get("cleanup.policy", "delete") != "delete":
        faults["cleanup.policy"] = "delete", "compaction refuses or drops its records"
    if MIN_INSYNC in configs and int(configs[MIN_INSYNC]) < 2 < replication:
        faults[MIN_INSYNC] = "2", "the loss of one broker can lose acknowledged writes"
    if int(configs.get("max.message.bytes", _MESSAGE_BYTES)) < 1_000_000:
        faults["max.message.bytes"] = str(_MESSAGE_BYTES), "a large batch will stop the pipeline"
    if not faults:
        return None
    found = ", ".join(f"{key}={configs[key]}" for key in faults)
    wanted = ",".join(f"{key}={value}" for key, (value, _) in faults.items())
    risks = " and ".join(dict.fromkeys(risk for _, risk in faults.values()))
    return Problem(
        Kind.TOPIC_SETTINGS,
        f"the topic {name} has {found}, so {risks}. Run `kafka-configs.sh --bootstrap-server "
        f"BROKER --alter --topic {name} --add-config {wanted}`",
    )
