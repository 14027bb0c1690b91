from typing import Any

import numpy.typing as npt

from streamgom.model.events import Int64s

def run_clock(
    times: Int64s, window: Int64s, clock: int, lateness: int, late: npt.NDArray[Any]
) -> tuple[int, int]:
    """Fill `late`; return the clock and how far behind it the latest of the late events was.

    `window` holds the last 15 stamps, oldest first, and is written round as a ring.
    """
