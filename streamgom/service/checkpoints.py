"""One reducer's checkpoints in the checkpoint topic.

It has two partitions there: one for its state and one for rows that wait for a file. Each is cut
from the front once a commit no longer needs it, which also clears what stale owners left.
"""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from functools import partial

from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.topics import Topics
from streamgom.kafka.writer import Message
from streamgom.merge.reducer.checkpoint import Blob, Checkpoint, Place, fill, neighbours, span
from streamgom.merge.reducer.reducer import Reducer
from streamgom.problems import PROBLEMS, Kind
from streamgom.service.group_client import GroupClient
from streamgom.service.worker import Context
from streamgom.shuffle import wire

#: A blob keeps all that follows it in the topic. It is stored again once that is so many times the
#: state, which adds a third to what is written.
_MOST_STATES_KEPT = 4


class Checkpoints:
    def __init__(self, context: Context, client: GroupClient, reducer: int) -> None:
        self._context, self._client = context, client
        self._topic = Topics.of(context.config).checkpoints
        self._state, self._rows = reducer, context.config.service.reducers + reducer
        #: For each partition, the first offset that the latest checkpoint needs.
        self.needed: dict[int, int] = {}
        self.latest_bytes = 0
        self._rows_end = 0
        #: The bytes sent to the partition for state, and those of the latest checkpoint there.
        self._sent = self._state_bytes = 0
        #: The id of the topic that the latest checkpoint is in.
        self._topic_id: str | None = None

    async def store(self, reducer: Reducer) -> Place:
        """Store the blobs that are new, and then the head. Gives the head's place."""
        self._topic_id = self._topic_id or await self._current_id()
        oldest = self._sent - _MOST_STATES_KEPT * self._state_bytes
        while True:
            checkpoint = await self._context.compute(reducer.checkpoint, oldest)
            await self._write({self._rows: checkpoint.rows, self._state: checkpoint.state})
            [head] = await self._write({self._state: [checkpoint.head()]})
            if (topic_id := await self._current_id()) == self._topic_id:
                break
            PROBLEMS.report(
                Kind.STORAGE_REMADE,
                f"the topic {self._topic} was deleted. It was made again, and the running reducers "
                "are storing their whole state in it; find what deleted it",
                self._topic,
            )
            self._topic_id, self._rows_end, oldest = topic_id, 0, self._sent
            reducer.forget_stored_rows()
        self._note(checkpoint, head)
        checkpoint.drop_state()
        return head

    async def load(self, place: Place) -> Checkpoint:
        self._topic_id, head = await self._current_id(), Blob(b"", place)
        await self._read(self._state, [head])
        checkpoint = Checkpoint.from_head(head, self._topic)
        runs = [(self._state, run) for run in neighbours(checkpoint.state)]
        await asyncio.gather(*(self._read(*run) for run in [*runs, (self._rows, checkpoint.rows)]))
        self._sent = place.sent + place.size
        self._note(checkpoint, place)
        return checkpoint

    def is_lost(self, topic_id: str) -> bool:
        """Whether the latest checkpoint was in a topic that has been deleted since."""
        return self._topic_id not in (None, topic_id)

    async def _current_id(self) -> str:
        return await self._context.retry(partial(self._client.topic_id, self._topic))

    def _note(self, checkpoint: Checkpoint, head: Place) -> None:
        state, rows = checkpoint.state, span(checkpoint.rows)
        self._rows_end = max(self._rows_end, rows.stop)
        self.needed = {
            self._state: span(state).start,
            self._rows: rows.start if rows else self._rows_end,
        }
        self._state_bytes = head.size + _size(state)
        self.latest_bytes = self._state_bytes + _size(checkpoint.rows)

    async def _write(self, partitions: Mapping[int, Sequence[Blob]]) -> list[Place]:
        """Small ones in one request: results wait for a checkpoint, and a process may be busy."""
        new, messages = [], list[Message]()
        for partition, blobs in partitions.items():
            for blob in blobs:
                if blob.place is None:
                    blob_id, first = secrets.token_hex(8), len(messages)
                    messages += [
                        Message(partition, c) for c in blob.chunks(blob_id, wire.BODY_BYTES)
                    ]
                    new.append((blob, blob_id, slice(first, len(messages)), self._sent))
                    self._sent += len(blob.data) if partition == self._state else 0
        offsets = await self._context.send(self._client, self._topic, messages)
        return [blob.stored_at(name, offsets[chunks], sent) for blob, name, chunks, sent in new]

    async def _read(self, partition: int, blobs: Sequence[Blob]) -> None:
        if offsets := span(blobs):
            try:
                records = await self._context.retry(
                    partial(self._client.records, self._topic, partition, offsets)
                )
            except DeletedError:
                records = {}  # `fill` explains what that means
            where = f"{self._topic} partition {partition}"
            await self._context.compute(fill, blobs, records.values(), where)


def _size(blobs: Sequence[Blob]) -> int:
    return sum(blob.place.size for blob in blobs if blob.place)
