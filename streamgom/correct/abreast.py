"""Several partitions, read side by side as one file.

Their blocks then each cover a short time, as an ordered file's do. So a key's events fold into few
spans, and no segment has to be cut along the slices of the merge.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pyarrow.compute as pc

from streamgom.correct.topic import Partition, TopicBlock
from streamgom.model.arrays import concat, strings
from streamgom.model.field_counts import FieldCounts
from streamgom.model.records import Decoded, Records

#: Each has a client of its own while it is read.
_MOST_PARTITIONS = 16
#: A block has about so many fetches of each partition.
_FETCHES = 2


def abreast(partitions: Sequence[Partition]) -> list["Abreast"]:
    filled = [partition for partition in partitions if partition.offsets]
    firsts = range(0, len(filled), _MOST_PARTITIONS)
    return [Abreast(filled[first : first + _MOST_PARTITIONS]) for first in firsts]


class Abreast:
    """An `InputFile`, whose lines are offsets."""

    warnings: Sequence[str] = ()

    def __init__(self, partitions: Sequence[Partition]) -> None:
        self._partitions, topic = partitions, partitions[0].topic
        self.name, self.rank = topic.name, partitions[0].rank
        self.description = f"the config's [input] ({topic.config.input.format})"
        self.size = sum(partition.size for partition in partitions)

    def blocks(self, block_bytes: int, start: int = 0, growing: bool = False) -> Iterator["_Block"]:
        """The partition of which the smallest share has been read goes next."""
        part_bytes = block_bytes // (_FETCHES * len(self._partitions)) + 1
        with ExitStack() as stack:
            unread = {
                p: stack.enter_context(closing(p.blocks(part_bytes))) for p in self._partitions
            }
            shares, parts, size = dict.fromkeys(unread, 0.0), list[TopicBlock](), 0
            while unread:
                partition = min(unread, key=shares.__getitem__)
                if (part := next(unread[partition], None)) is None:
                    del unread[partition]
                else:
                    shares[partition] += part.offsets / len(partition.offsets)
                    parts.append(part)
                    size += int((part.records.ends - part.records.starts).sum())
                if parts and (size >= block_bytes or not unread):
                    yield _Block(parts)
                    parts, size = [], 0


@dataclass(frozen=True)
class _Block:
    parts: Sequence[TopicBlock]
    stop, layout = 0, b""

    @property
    def stored_bytes(self) -> int:
        return sum(part.stored_bytes for part in self.parts)

    def records(self) -> Records:
        raise NotImplementedError("only a replay asks for records, and it reads no topic")

    def decode(self) -> Decoded:
        decoded = [part.decode() for part in self.parts]
        rejects = []
        for part, rows in zip(self.parts, (each.rejects for each in decoded), strict=True):
            place, joint = strings([f"in partition {part.partition.rank}", ", "])
            reasons = pc.binary_join_element_wise(place, rows["reason"], joint)
            rejects.append(
                rows.set_column(rows.schema.get_field_index("reason"), "reason", reasons)
            )
        events = [each.events for each in decoded if len(each.events)]
        markers = [each.markers for each in decoded if each.markers]
        return Decoded(
            concat(events or [decoded[0].events]),
            concat(rejects),
            sum(each.filtered for each in decoded),
            lines=0,
            counts=sum((each.counts for each in decoded), FieldCounts()),
            markers=concat(markers) if markers else None,
            filtered_by=sum((Counter(each.filtered_by) for each in decoded), Counter()),
        )
