"""The problems topic, in which each process says what is wrong with it, for `status` to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamgom.config import Config
from streamgom.errors import StateError
from streamgom.kafka import small_topics
from streamgom.kafka.topics import (
    Topics,
    kept_for,
)
from streamgom.kafka.types import Admin
from streamgom.model.stored import Fields, Format, Items
from streamgom.problems import EVENT_SECONDS, Kind, Problem

NOTICE = Format(1)
#: A process repeats its notice this often while it has a problem.
REPEAT_SECONDS = 15
#: A process that has not repeated it for this long was killed, or cannot reach Kafka.
_STALE_SECONDS = 60
_LATEST_NOTICES = 500
_KINDS = {kind.value for kind in Kind}


@dataclass(frozen=True)
class Notice:
    """All that is wrong with one process. It replaces that process's earlier notices."""

    process: str
    roles: tuple[str, ...]
    #: In seconds since 1970.
    time: float
    #: Each one's kind and message. A later release may have more kinds.
    problems: tuple[tuple[str, str], ...]

    @property
    def stopped(self) -> bool:
        return any(kind == Kind.STOPPED for kind, _ in self.problems)

    def encode(self) -> bytes:
        return NOTICE.to_json(_STORED.encode(self))

    @classmethod
    def decode(cls, stored: bytes) -> "Notice | None":
        """`None` for what another program or a later release wrote: a notice only advises."""
        try:
            return _STORED.decode(NOTICE.from_json(stored, "a notice", "is not ours"))
        except (StateError, TypeError):
            return None


_STORED = Fields(
    Notice,
    process="process",
    roles=("roles", Items()),
    time="time",
    problems=("problems", Items(Items())),
)


async def post(admin: Admin, config: Config, notice: Notice) -> None:
    topic = Topics.of(config).problems
    await small_topics.append(admin, config.kafka, topic, kept_for(days=7), notice.encode())


async def read_notices(admin: Admin, config: Config) -> list[Notice]:
    topic = Topics.of(config).problems
    values = await small_topics.read_all(admin, config.kafka, topic, _LATEST_NOTICES)
    return list(filter(None, map(Notice.decode, values.values())))


def problems_in(notices: Sequence[Notice], workers: Mapping[str, int], now: float) -> list[Problem]:
    """The problems that still hold. Why a role stopped holds until that role is heard from."""
    problems: list[Problem] = []
    processes, heard_from = set[str](), set[str]()
    for notice in reversed(notices):
        if notice.process in processes:
            continue
        age = now - notice.time
        if notice.stopped:
            replaced = age > EVENT_SECONDS and all(workers.get(role) for role in notice.roles)
            holds = not replaced and not heard_from.issuperset(notice.roles)
        else:
            holds = age < _STALE_SECONDS
        processes.add(notice.process)
        heard_from.update(notice.roles)
        if holds:
            problems += [Problem(Kind(k), text) for k, text in notice.problems if k in _KINDS]
    return problems
