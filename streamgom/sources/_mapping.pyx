"""Part of a file, read where the system caches it. Copying it would take as long as scanning it."""

import os

from libc.errno cimport errno
from libc.stdint cimport int64_t, uintptr_t
from posix.mman cimport MAP_FAILED, MAP_PRIVATE, PROT_READ, mmap, munmap


cdef extern from "_mapping.h" nogil:
    enum:
        MAP_POPULATE
    ctypedef struct Watched:
        char* start
        size_t size
        bint torn
    Watched* watch(char* start, size_t size)
    void unwatch(Watched* range)

cdef int64_t PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


cdef class Mapping:
    """`length` bytes from `start`, at `address`. It is `torn` once the file could not give them."""

    cdef Watched* range
    cdef readonly uintptr_t address

    def __init__(self, int descriptor, int64_t start, int64_t length):
        cdef int64_t lead = start % PAGE_BYTES
        cdef void* pages
        with nogil:
            pages = mmap(
                NULL, lead + length, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, start - lead
            )
        if pages == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        self.range, self.address = watch(<char*>pages, lead + length), <uintptr_t>pages + lead
        if not self.range:
            munmap(pages, lead + length)
            raise MemoryError("too many blocks are being read at once")

    @property
    def torn(self):
        return self.range.torn

    def __dealloc__(self):
        cdef char* start
        if self.range:
            start, size = self.range.start, self.range.size
            unwatch(self.range)
            with nogil:
                munmap(start, size)
