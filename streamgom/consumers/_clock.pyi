import numpy as np
import numpy.typing as npt

from streamgom.model.events import Int64s

def run_clock(
    times: Int64s,
    window: Int64s,
    clock: int,
    lateness: int,
    least_jump: int,
    late: npt.NDArray[np.uint8],
) -> tuple[int, int, int, int, int]: ...
