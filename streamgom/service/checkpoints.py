"""One reducer's checkpoints in the checkpoint topic.

It has two partitions there: one for its state and one for rows that wait for a file. Each is cut
from the front once a commit no longer needs it, which also clears what stale owners left.
"""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial

from streamgom.kafka.fetch import DeletedError
from streamgom.kafka.topics import Topics
from streamgom.kafka.writer import Message
from streamgom.merge.reducer.checkpoint import Blob, Checkpoint, Place, fill, span
from streamgom.merge.reducer.reducer import Reducer
from streamgom.problems import PROBLEMS, Kind
from streamgom.service.group_client import GroupClient
from streamgom.service.worker import Context
from streamgom.shuffle import wire


class Checkpoints:
    def __init__(self, context: Context, client: GroupClient, reducer: int) -> None:
        self._context, self._client = context, client
        self._topic = Topics.of(context.config).checkpoints
        self._state, self._rows = reducer, context.config.service.reducers + reducer
        #: For each partition, the first offset that the latest checkpoint needs.
        self.needed: dict[int, int] = {}
        self.latest_bytes = 0
        self._rows_end = 0
        #: The id of the topic that the latest checkpoint is in.
        self._topic_id: str | None = None

    async def store(self, reducer: Reducer) -> Place:
        """Store the blobs that are new, and then the head. Gives the head's place."""
        self._topic_id = self._topic_id or await self._current_id()
        while True:
            checkpoint = await self._context.compute(reducer.checkpoint)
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
            self._topic_id, self._rows_end = topic_id, 0
            reducer.forget_checkpoints()
        self._note(checkpoint, head)
        # The merger has the same state in a better form.
        checkpoint.merger.data = b""
        return head

    async def load(self, place: Place) -> Checkpoint:
        self._topic_id, head = await self._current_id(), Blob(b"", place)
        await self._read(self._state, [head])
        checkpoint = Checkpoint.from_head(head, self._topic)
        await self._read(self._state, checkpoint.state)
        await self._read(self._rows, checkpoint.rows)
        self._note(checkpoint, place)
        return checkpoint

    async def _current_id(self) -> str:
        return await self._context.retry(partial(self._client.topic_id, self._topic))

    def _note(self, checkpoint: Checkpoint, head: Place) -> None:
        state, rows = checkpoint.state, span(checkpoint.rows)
        self._rows_end = max(self._rows_end, rows.stop)
        self.needed = {
            self._state: span(state).start,
            self._rows: rows.start if rows else self._rows_end,
        }
        self.latest_bytes = head.size + sum(
            b.place.size for b in state + checkpoint.rows if b.place
        )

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
                    new.append((blob, blob_id, slice(first, len(messages))))
        offsets = await self._context.send(self._client, self._topic, messages)
        return [blob.stored_at(blob_id, offsets[chunks]) for blob, blob_id, chunks in new]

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
