"""Turns segments that come at least once, in any cut and in parts, into each offset once."""

from collections import defaultdict, deque
from dataclasses import replace

from streamgom.merge.reducer.checkpoint import CHECKPOINT
from streamgom.merge.reducer.watermarks import Watermarks
from streamgom.shuffle import wire
from streamgom.shuffle.frames import frame_several, unframe_several
from streamgom.shuffle.wire import Range, Segment


class Inbox:
    """The segments that it gives out have only new offsets in their ranges, and whole bodies."""

    def __init__(self, watermarks: Watermarks) -> None:
        self._watermarks = watermarks
        # By sending: a stale owner's parts may lie between those of the new one.
        self._parts: dict[tuple[tuple[Range, ...], int, int], dict[int, Segment]] = {}
        #: What has followed a partition's end mark.
        self._held: dict[int, deque[Segment]] = defaultdict(deque)

    def receive(self, segment: Segment) -> Segment | None:
        """Accept the offsets that come next, and give those that need not wait at an end mark.

        What lies past a gap will be sent again.
        """
        states = [self._watermarks.state_of(each, segment.partitions) for each in segment.ranges]
        pairs = zip(segment.ranges, states, strict=True)
        due = [(each, state) for each, state in pairs if each.start <= state.next < each.stop]
        if not due or not (whole := self._join(segment)):
            return None
        free = []
        for each, state in due:
            new = each if each.start == state.next else each._replace(start=state.next)
            if state.at_end:
                self._held[each.partition].append(whole.narrowed_to((new,)))
            else:
                free.append(new)
            state.next = each.stop
            if not each.eventless:
                self._watermarks.activate(state)
        self._drop_overtaken_parts()
        return whole.narrowed_to(tuple(free)) if free else None

    def take(self) -> Segment | None:
        """A segment that waited at an end mark which has now been passed."""
        for partition in sorted(self._held):
            if not self._watermarks.partitions[partition].at_end:
                segment = self._held[partition].popleft()
                if not self._held[partition]:
                    del self._held[partition]
                return segment
        return None

    def holds(self, partition: int) -> bool:
        return partition in self._held

    def snapshot(self) -> bytes:
        """The records of all that it holds, end to end."""
        parts = [part for sending in self._parts.values() for part in sending.values()]
        held = [segment for queue in self._held.values() for segment in queue]
        records = [wire.encode(segment) for segment in parts + held]
        return frame_several(CHECKPOINT, {"kind": "inbox"}, records)

    def restore(self, snapshot: bytes) -> None:
        for record in unframe_several(CHECKPOINT, snapshot, "a checkpoint")[1]:
            segment = wire.decode(record, "a checkpoint")
            assert isinstance(segment, Segment)
            if segment.parts > 1:
                self._join(segment)
            else:
                self._held[segment.ranges[0].partition].append(segment)

    def _join(self, segment: Segment) -> Segment | None:
        if segment.parts == 1:
            return segment
        parts = self._parts.setdefault((segment.ranges, segment.parts, segment.checksum), {})
        parts[segment.part] = segment
        if len(parts) < segment.parts:
            return None
        del self._parts[segment.ranges, segment.parts, segment.checksum]
        body = b"".join(parts[part].body for part in range(segment.parts))
        return replace(segment, part=0, parts=1, body=body)

    def _drop_overtaken_parts(self) -> None:
        states = self._watermarks.partitions
        for sending in list(self._parts):
            if all(each.stop <= states[each.partition].next for each in sending[0]):
                del self._parts[sending]
