"""Has the program reuse the memory it frees, as a page fresh from the system costs a fault."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_CORES_PER_ARENA = 4


def share_one_heap() -> None:
    """Put Arrow's and NumPy's buffers on glibc's heap. Call it before Arrow is imported.

    Left alone, each library and each thread keeps a heap of its own, and gives back the pages of
    one block just before it needs them for the next.
    """
    if platform.libc_ver()[0] != "glibc" or "ARROW_DEFAULT_MEMORY_POOL" in os.environ:
        return
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, 128 << 20)
    mallopt(_MMAP_THRESHOLD, 32 << 20)
    mallopt(_ARENA_MAX, 1 + len(os.sched_getaffinity(0)) // _CORES_PER_ARENA)
