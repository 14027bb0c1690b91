"""What an operator is told about clocks that are wrong."""

from streamgom.config import Config
from streamgom.config.base import micros
from streamgom.consumers.clock import Jump
from streamgom.consumers.horizon import future_from
from streamgom.consumers.progress import Progress
from streamgom.kafka.topics import Topics
from streamgom.model.advice import start_afresh
from streamgom.model.times import show_time
from streamgom.problems import PROBLEMS, Kind

#: Fewer late events after a jump are stragglers.
_LEAST_LOST = 8


def report_clock(
    config: Config, partition: int, before: Progress, after: Progress, lateness: int
) -> None:
    """After each chunk."""
    topics = Topics.of(config)
    place = f"{topics.input} partition {partition}"
    if after.future > before.future:
        PROBLEMS.report(
            Kind.FUTURE_STAMPS,
            f"{place}: records from offset {before.offset} on are stamped in the future, so they "
            f"move no clock and are kept in {topics.dead_letters}. Set their producer's clock "
            "or `input.timezone` right, and check this machine's clock too",
            partition,
        )
    if not after.horizon.guarded and after.clock.time > after.horizon.limit(lateness):
        PROBLEMS.report(
            Kind.INPUT_AHEAD,
            f"the whole input is stamped in the future ({place} is at "
            f"{show_time(after.clock.time)}), so its times are taken as they are and a wrong "
            "clock cannot be told. Unless it is test data, check `input.timezone`",
        )
    # A backlog may have passed the jump again by now, so it is the losses that count.
    if (jump := after.jump) and jump != before.jump and jump.lost >= _LEAST_LOST:
        PROBLEMS.report(Kind.CLOCK_JUMPED, _describe(config, partition, jump, lateness), partition)


def jump_message(config: Config, partition: int, progress: Progress, lateness: int) -> str | None:
    """`None` unless a jump of its clock is making the partition's events late."""
    if progress.jump and progress.jump.lost and progress.stranded(lateness):
        return _describe(config, partition, progress.jump, lateness)
    return None


def _describe(config: Config, partition: int, jump: Jump, lateness: int) -> str:
    return (
        f"{Topics.of(config).input} partition {partition}: at offset {jump.offset} its clock "
        f"jumped from {show_time(jump.before)} to {show_time(jump.after)}, and events that "
        "follow are late. If a producer's clock is wrong, set it right. To take them in, "
        f"{start_afresh(config, jump.before - lateness)}"
    )


def report_overtaken(config: Config, watermark: int, wall_clock: float) -> None:
    """After a reducer has found events behind its watermark."""
    if watermark >= future_from(int(wall_clock * 1e6), micros(config.input.lateness)):
        PROBLEMS.report(
            Kind.CLOCK_JUMPED,
            f"events are late because stamps from the future have moved the watermark to "
            f"{show_time(watermark)}. Set their producer's clock right; then "
            f"{start_afresh(config)}",
        )
