"""A pipeline's topics: how they are made, and what becomes of it when one is deleted."""

from collections.abc import Mapping
from contextlib import suppress

from streamgom.config import Config
from streamgom.errors import ConfigError, StateError
from streamgom.kafka.groups import read_commits
from streamgom.kafka.topics import (
    FOR_EVER,
    Topic,
    TopicLostError,
    Topics,
    describe_topic,
    ensure_topic,
    kept_for,
    partitions_of,
)
from streamgom.kafka.types import Admin
from streamgom.merge.reducer.progress import ReducerProgress
from streamgom.model.advice import start_afresh
from streamgom.problems import PROBLEMS, Kind
from streamgom.retries import Backoff

#: Reducers delete what their checkpoints no longer need. Disk is freed a log segment at a time.
_TRIMMED = FOR_EVER | {"segment.bytes": str(128 << 20)}
#: One broker may learn of a new topic after another, so a loss must be seen several times.
_CONFIRMING = Backoff(0.1, 0.5, retries=5, on=TopicLostError)


async def ensure_internal_topics(admin: Admin, config: Config) -> None:
    topics, reducers = Topics.of(config), config.service.reducers
    for name, wanted in ((topics.shuffle, reducers), (topics.checkpoints, 2 * reducers)):
        if (found := await ensure_topic(admin, config.kafka, name, wanted, _TRIMMED)) != wanted:
            cure = start_afresh(config, await rebuild_since(admin, config))
            raise StateError(
                f"the topic {name} has {found} partitions, and {reducers} reducers need {wanted}. "
                f"Keys cannot move between reducers: {cure}"
            )
    await ensure_topic(admin, config.kafka, topics.dead_letters, 1, kept_for(days=30))


async def vital_topic_ids(admin: Admin, config: Config) -> dict[str, str]:
    """The ids of the topics that offsets point into, and that nothing else could replace."""
    topics = Topics.of(config)
    return {
        name: (await require_topic(admin, config, name)).id
        for name in (topics.input, topics.shuffle)
    }


async def require_topic(admin: Admin, config: Config, name: str, topic_id: str = "") -> Topic:
    """Raises `TopicLostError` if the topic is gone, or is not the one with that id."""
    try:
        return await _find(admin, config, name, topic_id)
    except TopicLostError as loss:
        cost = (
            "the pipeline's offsets in it mean nothing"
            if name == Topics.of(config).input
            else "the events that reducers had yet to save are gone"
        )
        cure = start_afresh(config, await rebuild_since(admin, config))
        raise TopicLostError(f"{loss}, so {cost}. To go on, {cure}") from None


async def keep_topics(admin: Admin, config: Config, topic_ids: Mapping[str, str]) -> None:
    """Under a running pipeline: stop for a lost topic that is vital, and make the others again."""
    for name, topic_id in topic_ids.items():
        await require_topic(admin, config, name, topic_id)
    topics = Topics.of(config)
    for name, cost in [
        (topics.checkpoints, "each reducer stores its whole state again"),
        (topics.dead_letters, "the dead letters that it held are gone"),
    ]:
        try:
            await _find(admin, config, name)
        except TopicLostError as loss:
            await ensure_internal_topics(admin, config)
            message = f"{loss}, and has been made again: {cost}. Find out what deleted it"
            PROBLEMS.report(Kind.STORAGE_REMADE, message, name)


async def rebuild_since(admin: Admin, config: Config) -> int | None:
    """The latest `--since` from which a rebuild leaves no gap, if the reducers' commits tell."""
    topics = Topics.of(config)
    # This role may have no right to see the commits, or another tool may have made them.
    with suppress(ConfigError, StateError):
        partitions = await partitions_of(admin, config.kafka, topics.shuffle)
        commits = await read_commits(admin, config.kafka, topics.reducer_group, partitions)
        if commits and len(commits) == len(partitions):
            return min(ReducerProgress.from_metadata(c.metadata).settled for c in commits.values())
    return None


async def _find(admin: Admin, config: Config, name: str, topic_id: str = "") -> Topic:
    async def attempt() -> Topic:
        if (topic := await describe_topic(admin, config.kafka, name)) is None:
            raise TopicLostError(f"the topic {name} was deleted")
        if topic_id and topic.id and topic.id != topic_id:
            raise TopicLostError(f"the topic {name} was deleted and made again")
        return topic

    return await _CONFIRMING.acall(attempt)
