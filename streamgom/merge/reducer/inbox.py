"""Turns segments that come at least once, in any cut and in parts, into each offset once."""

from collections import defaultdict, deque
from dataclasses import replace

from streamgom.merge.reducer.checkpoint import CHECKPOINT
from streamgom.merge.reducer.watermarks import Watermarks
from streamgom.shuffle import wire
from streamgom.shuffle.frames import frame_several, unframe_several
from streamgom.shuffle.wire import Segment


class Inbox:
    def __init__(self, watermarks: Watermarks) -> None:
        self._watermarks = watermarks
        # By sending: a stale owner's parts may lie between those of the new one.
        self._parts: dict[tuple[int, ...], dict[int, Segment]] = defaultdict(dict)
        self._accepted: dict[int, deque[Segment]] = defaultdict(deque)

    def receive(self, segment: Segment) -> None:
        """Accept the offsets that come next. What lies past a gap will be sent again."""
        state = self._watermarks.state_of(segment)
        if not segment.start <= state.next < segment.stop:
            return
        if whole := self._join(segment):
            self._accepted[segment.partition].append(replace(whole, start=state.next))
            state.next = segment.stop
            if not segment.eventless:
                self._watermarks.activate(state)
            self._drop_overtaken_parts()

    def take(self) -> Segment | None:
        """An accepted segment, unless its partition waits at an end mark.

        Its `start` has moved past the offsets that came before; its body still has their rows.
        """
        for partition in sorted(self._accepted):
            if not self._watermarks.partitions[partition].at_end:
                segment = self._accepted[partition].popleft()
                if not self._accepted[partition]:
                    del self._accepted[partition]
                return segment
        return None

    def holds(self, partition: int) -> bool:
        return partition in self._accepted

    def snapshot(self) -> bytes:
        """The records of all that it holds, end to end."""
        parts = [part for sending in self._parts.values() for part in sending.values()]
        accepted = [segment for queue in self._accepted.values() for segment in queue]
        records = [wire.encode(segment) for segment in parts + accepted]
        return frame_several(CHECKPOINT, {"kind": "inbox"}, records)

    def restore(self, snapshot: bytes) -> None:
        for record in unframe_several(CHECKPOINT, snapshot, "a checkpoint")[1]:
            segment = wire.decode(record, "a checkpoint")
            assert isinstance(segment, Segment)
            if segment.parts > 1:
                self._join(segment)
            else:
                self._accepted[segment.partition].append(segment)

    def _join(self, segment: Segment) -> Segment | None:
        if segment.parts == 1:
            return segment
        sending = (segment.partition, segment.stop, segment.start, segment.parts, segment.checksum)
        parts = self._parts[sending]
        parts[segment.part] = segment
        if len(parts) < segment.parts:
            return None
        body = b"".join(parts[part].body for part in range(segment.parts))
        return replace(segment, part=0, parts=1, body=body)

    def _drop_overtaken_parts(self) -> None:
        for sending in list(self._parts):
            partition, stop = sending[:2]
            if stop <= self._watermarks.partitions[partition].next:
                del self._parts[sending]
