# Raw memory, for kernels that read structs or fetch ahead. A memoryview is far slower to compile.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline void* address_of(buffer, int64_t needed_bytes) except? NULL:
    """The caller keeps `buffer` alive, and does not resize it."""
    cdef Py_buffer view
    PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE)
    cdef void* address = view.buf
    cdef int64_t size = view.len
    PyBuffer_Release(&view)
    if not 0 <= needed_bytes <= size:
        raise ValueError(f"a buffer has {size} bytes, and {needed_bytes} are needed")
    return address
