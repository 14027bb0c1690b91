"""The ledger's log: a topic of one partition, which is trimmed behind each whole proposal."""

import asyncio
import secrets
import struct

from streamgom.config.kafka import KafkaSettings
from streamgom.errors import StateError
from streamgom.kafka.fetch import DeletedError, read_until
from streamgom.kafka.topics import delete_below, end_offsets, start_offsets
from streamgom.kafka.types import Admin, Consumer, ConsumerRecord, TopicPartition
from streamgom.kafka.writer import MAX_VALUE_BYTES, Message, Writer
from streamgom.model.advice import rebuild_command
from streamgom.model.parts import cut_into_parts
from streamgom.replay.catalog import Known
from streamgom.replay.epochs import Epoch
from streamgom.replay.ledger import FOREIGN, Entry, Ledger, Proposal, decode, encode
from streamgom.retries import Backoff

#: The log is not trimmed before it has grown by this much.
LEAST_TRIM_BYTES = 1 << 20
#: A read that a trim has cut short begins again at once.
_AFTER_A_TRIM = Backoff(0, 0, on=DeletedError)
#: An entry goes in parts, which may lie between another writer's. A part's key is a random id
#: for the entry, the part's number, and how many there are.
_KEY = struct.Struct(">8sII")


class LedgerTopic:
    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        admin: Admin,
        consumer: Consumer,
        writer: Writer,
    ) -> None:
        self._settings, self._partition = settings, TopicPartition(topic, 0)
        self._admin, self._consumer, self._writer = admin, consumer, writer
        self._reading = asyncio.Lock()
        consumer.assign([self._partition])
        self._rewind(0)

    def _rewind(self, start: int) -> None:
        self._ledger = Ledger()
        self._consumer.seek(self._partition, start)
        self._start = start
        #: For each entry that is still coming in: its first offset and its parts.
        self._parts: dict[bytes, tuple[int, list[bytes]]] = {}
        self._whole_bytes = self._bytes_since = 0
        #: The offsets of the proposals that won.
        self._accepted: set[int] = set()

    @property
    def files(self) -> dict[int, Known]:
        """The catalog as of the last read."""
        return self._ledger.files

    async def read(self) -> Ledger:
        """The ledger with every entry so far. Later reads change it in place."""
        async with self._reading:
            return await _AFTER_A_TRIM.acall(self._catch_up)

    async def add(self, entry: Entry) -> int:
        """Gives the entry's first offset."""
        parts, entry_id = cut_into_parts(encode(entry), MAX_VALUE_BYTES), secrets.token_bytes(8)
        messages = [
            Message(0, bytes(part), _KEY.pack(entry_id, number, len(parts)))
            for number, part in enumerate(parts)
        ]
        return (await self._writer.write(self._partition.topic, messages))[0]

    async def propose(self, follows: int | None, epoch: Epoch, changes: dict[int, Known]) -> bool:
        """False if another epoch came first."""
        whole = self._bytes_since > max(LEAST_TRIM_BYTES, self._whole_bytes)
        files = self._ledger.files | changes if whole else changes
        self._accepted.clear()
        offset = await self.add(Proposal(follows, epoch, files, whole))
        await self.read()
        if offset in self._accepted and whole:
            await delete_below(self._admin, self._settings, self._partition.topic, {0: offset})
        return offset in self._accepted

    async def _catch_up(self) -> Ledger:
        partition, settings = self._partition, self._settings
        start = (await start_offsets(self._admin, settings, [partition]))[partition]
        end = (await end_offsets(self._admin, settings, [partition]))[partition]
        if not start <= await self._consumer.position(partition) <= end:
            self._rewind(start)
        async for record in read_until(self._consumer, settings, partition, end):
            self._take(record)
        if self._start and self._ledger.epoch is None:
            raise StateError(
                f"the beginning of {partition.topic} was deleted, so it is not known which files "
                "were replayed. Stop the service, delete that topic and the tasks topic, and run "
                f"{rebuild_command(files=['FILES'])} with the watched files. Then move those "
                "files away, and keep the new ledger's retention unlimited"
            )
        return self._ledger

    def _take(self, record: ConsumerRecord) -> None:
        place = f"{self._partition.topic} at offset {record.offset}"
        if len(record.key or b"") != _KEY.size or not record.value:
            raise StateError(f"{place} {FOREIGN}")
        entry_id, number, count = _KEY.unpack(record.key)
        if number == 0:
            self._parts[entry_id] = record.offset, []
        first, parts = self._parts.get(entry_id, (-1, []))
        if first < 0 or number != len(parts):  # its beginning was trimmed, or a part was lost
            return
        parts.append(record.value)
        if len(parts) == count:
            del self._parts[entry_id]
            text = b"".join(parts)
            self._apply(decode(text, place), first, len(text))

    def _apply(self, entry: Entry, offset: int, nbytes: int) -> None:
        self._bytes_since += nbytes
        if self._start and self._ledger.epoch is None:
            # Only the proposal that the log was trimmed to is known to have won.
            if not (offset == self._start and isinstance(entry, Proposal) and entry.whole):
                return
            self._ledger.start_from(entry)
        elif not self._ledger.apply(entry):
            return
        if isinstance(entry, Proposal):
            self._accepted.add(offset)
            if entry.whole:
                self._whole_bytes, self._bytes_since = nbytes, 0
