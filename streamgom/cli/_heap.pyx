"""How the program gets its memory. The Python API leaves that to its caller."""

import os


cdef extern from "_heap.h":
    bint HAS_GLIBC
    void keep_freed_memory(int arenas)
    void put_heap_on_huge_pages()
    void put_objects_on_huge_pages()

cdef enum:
    CORES_PER_ARENA = 4


def share_one_heap(bint huge_pages):
    """Put Arrow's and NumPy's buffers on glibc's heap. Call it once, before Arrow is imported.

    Left alone, each library and each thread keeps a heap of its own, and gives back the pages of
    one block just before it needs them for the next. `huge_pages` are never given back.
    """
    if not HAS_GLIBC or "ARROW_DEFAULT_MEMORY_POOL" in os.environ:
        return
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    keep_freed_memory(1 + len(os.sched_getaffinity(0)) // CORES_PER_ARENA)
    if huge_pages:
        put_heap_on_huge_pages()
        put_objects_on_huge_pages()
