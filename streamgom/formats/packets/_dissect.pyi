import numpy as np
import numpy.typing as npt
import pyarrow as pa

from streamgom.formats.packets.packet import Packets
from streamgom.model.events import Int64s

def scan(
    data: memoryview,
    size: int,
    pcapng: bool,
    swapped: bool,
    longest_record: int,
    interfaces: Int64s,
    wanted: int,
    tunnel_depth: int,
    packets: Packets,
    positions: Int64s,
) -> tuple[int, int, int]:
    """Read whole records. Returns their count, their bytes, and why it stopped.

    `interfaces` has a row each: link type, ticks a second, and seconds to add. `wanted` has a bit
    for each `Content` that makes events.
    """

def fill_events(
    packets: Packets,
    positions: Int64s,
    by_vlan: bool,
    by_tunnel: bool,
    wanted: int,
    outcomes: npt.NDArray[np.uint8],
    key_offsets: pa.Buffer,
    keys: pa.Buffer,
    times: pa.Buffer,
    places: pa.Buffer,
    segments: pa.Buffer,
) -> int:
    """Write each packet's outcome and the events' columns. Returns the count of events."""
