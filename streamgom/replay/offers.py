"""The tasks topic, whose lag is the number of tasks that replayers have still to run.

A partition's tasks go to the partition of the same number, so the replayers' group gives each to
one worker, in order. An offer only points into the ledger, and a stale one is passed over.
"""

from dataclasses import dataclass

from streamgom.errors import StateError
from streamgom.kafka.groups import Commit, read_commits
from streamgom.kafka.topics import FOR_EVER, end_offsets, ensure_topic, grow_topic
from streamgom.kafka.types import TopicPartition
from streamgom.kafka.writer import Message
from streamgom.model.stored import Fields, Format
from streamgom.replay.dispatch import Dispatch
from streamgom.replay.epochs import Task
from streamgom.replay.ledger import FOREIGN, Ledger

TASK_OFFER = Format(1)


@dataclass(frozen=True)
class Offer:
    epoch: int
    partition: int
    number: int
    #: The partition's failures so far. One more ends the offer, and those queued behind it.
    failures: int

    def task_in(self, ledger: Ledger) -> Task | None:
        """The task, if it is the next of its partition and no failure has ended this offer."""
        if ledger.epoch is None or ledger.epoch.id != self.epoch:
            return None
        now = ledger.done[self.partition], ledger.failures[self.partition]
        is_next = now == (self.number, self.failures)
        return ledger.epoch.tasks[self.partition][self.number] if is_next else None

    def encode(self) -> bytes:
        return TASK_OFFER.to_json(_STORED.encode(self))

    @classmethod
    def decode(cls, stored: bytes, place: str) -> "Offer":
        try:
            return _STORED.decode(TASK_OFFER.from_json(stored, place, FOREIGN))
        except TypeError:
            raise StateError(f"{place} {FOREIGN}") from None


_STORED = Fields(Offer, epoch="wave", partition="partition", number="number", failures="failures")


async def ensure_tasks_topic(dispatch: Dispatch) -> list[TopicPartition]:
    """It has to keep up with the input topic, which may be given more partitions."""
    admin, settings, topic = dispatch.admin, dispatch.config.kafka, dispatch.topics.tasks
    wanted = len(await dispatch.partitions())
    # Offers are tiny, and one that retention deleted would show as lag for ever.
    while await ensure_topic(admin, settings, topic, wanted, FOR_EVER) < wanted:
        await grow_topic(admin, settings, topic, wanted)
    return [TopicPartition(topic, number) for number in range(wanted)]


async def offer_missing(dispatch: Dispatch, is_new: bool) -> None:
    """Offer all tasks of a new epoch, or the unfinished ones of partitions with no offers left."""
    admin, settings, topics = dispatch.admin, dispatch.config.kafka, dispatch.topics
    partitions = await ensure_tasks_topic(dispatch)
    ends = await end_offsets(admin, settings, partitions)
    commits = await read_commits(admin, settings, topics.replayer_group, partitions)
    drained = {p.partition for p in partitions if commits.get(p, Commit(0)).offset >= ends[p]}
    # Read last, since a replayer notes an outcome before it commits the offer.
    ledger = await dispatch.ledger.read()
    if ledger.epoch is None:
        return
    offers = [
        Offer(ledger.epoch.id, task.partition, task.number, ledger.failures[task.partition])
        for tasks in ledger.unfinished()
        for task in tasks
        if task.partition in drained or is_new
    ]
    await dispatch.writer.write(topics.tasks, [Message(o.partition, o.encode()) for o in offers])
