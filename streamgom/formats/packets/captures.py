"""Capture files as input. Rotated files are opened together, as a datagram may span two."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from streamgom.config.input import InputSettings
from streamgom.formats.packets.decoder import PacketBlock, PacketDecoder
from streamgom.formats.packets.fragments import TIMEOUT, Fragment, Reassembly
from streamgom.formats.packets.framing import CaptureFraming
from streamgom.formats.packets.packet import PACKET, as_first_version
from streamgom.formats.packets.selection import PacketSelection
from streamgom.formats.ranks import fine_rank_of
from streamgom.model.events import BEFORE_ALL, Field
from streamgom.model.records import InputFile
from streamgom.sources.stored import Stored

_LOOK_BACK_BLOCK = 4 << 20


def open_captures(
    stored: Sequence[Stored], settings: InputSettings, fields: Sequence[Field] = ()
) -> list[InputFile]:
    selection = PacketSelection.of(settings, fields)
    captures = sorted(
        (Capture(file, selection) for file in stored), key=lambda c: (c.first_time, c.rank)
    )
    for earlier, later in pairwise(captures):
        later.previous = earlier
    return sorted(captures, key=lambda capture: capture.rank)


class Capture:
    def __init__(self, stored: Stored, selection: PacketSelection) -> None:
        self.name, self.size = stored.name, stored.size
        self.previous: Capture | None = None
        self._stored, self._decoder = stored, PacketDecoder(selection)
        self._selection = selection
        self._warnings: list[str] = []
        #: Once it has been read: its last time, and the fragments that were then still waiting.
        self._ending: tuple[int, list[Fragment]] | None = None

        with stored.open() as stream:
            framing = CaptureFraming(stream, self.name, self._selection)
            first = next(framing.runs(1), None)
        head = first.packets[0] if first and len(first.packets) else np.zeros(1, PACKET)[0]
        self.first_time = int(head["time"])
        self.rank = fine_rank_of(self.first_time, as_first_version(head))
        container = "pcapng" if framing.pcapng else "pcap"
        self.description = f"{container}, keyed by {selection.description}"

    @property
    def warnings(self) -> Sequence[str]:
        return [*self._stored.warnings, *self._warnings]

    def blocks(
        self, block_bytes: int, start: int = 0, growing: bool = False
    ) -> Iterator[PacketBlock]:
        """What lies before `start` is scanned too, for its interfaces and fragments."""
        joined: Reassembly | None = None
        # What later files inherit must not depend on whether this one has been read.
        alone = Reassembly(self._selection)
        last_time, consumed = BEFORE_ALL, 0
        with self._stored.open() as stream:
            framing = CaptureFraming(stream, self.name, self._selection)
            for run in framing.runs(block_bytes):
                last_time = int(run.packets["time"][-1]) if len(run.packets) else last_time
                for row, fragment in alone.take(run.packets):
                    joined = joined or self._inherit(fragment.time)
                    if datagram := joined.add(fragment):
                        datagram.become(run.packets[row])
                share, consumed = stream.raw.consumed - consumed, stream.raw.consumed
                if run.stop > start:
                    first = np.searchsorted(run.positions, start)
                    packets, positions = run.packets[first:], run.positions[first:]
                    yield PacketBlock(packets, positions, run.stop, share, self._decoder, self.rank)
        self._ending = last_time, alone.unfinished(last_time)
        self._warnings = self._warn(framing, growing)

    def _inherit(self, first_fragment_time: int) -> Reassembly:
        """A reassembly that holds what the files before this one left unfinished."""
        since = first_fragment_time - TIMEOUT
        left: list[Fragment] = []
        earlier = self.previous if self.first_time >= since else None
        while earlier is not None:
            last_time, fragments = earlier._look_back()
            if last_time < since:
                break
            left += [f for f in fragments if since <= f.time <= first_fragment_time]
            earlier = earlier.previous
        reassembly = Reassembly(self._selection)
        for fragment in sorted(left, key=lambda fragment: fragment.time):
            reassembly.add(fragment)
        return reassembly

    def _look_back(self) -> tuple[int, list[Fragment]]:
        if self._ending is None and self.size is not None:  # a pipe cannot be read twice
            alone, last_time = Reassembly(self._selection), BEFORE_ALL
            with self._stored.open() as stream:
                for run in CaptureFraming(stream, self.name, self._selection).runs(
                    _LOOK_BACK_BLOCK
                ):
                    last_time = int(run.packets["time"][-1]) if len(run.packets) else last_time
                    alone.take(run.packets)
            self._ending = last_time, alone.unfinished(last_time)
        return self._ending or (self.first_time, [])

    def _warn(self, framing: CaptureFraming, growing: bool) -> list[str]:
        warnings = [
            f"{self.name}: link type {link} is not supported; its packets count as filtered"
            for link in sorted(framing.unknown_links)
        ]
        if framing.unfinished_bytes and not growing:
            warnings.append(
                f"{self.name}: the capture is cut off; its whole packets were read, "
                f"and the last {framing.unfinished_bytes:,} bytes were not"
            )
        return warnings
