# The key hash. It chooses a key's reducer and makes result ids, so it is part of every stored
# format and must never change.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    """
    static inline uint64_t fold_product(uint64_t a, uint64_t b) {
        __uint128_t product = (__uint128_t)a * b;
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t fold_product(uint64_t a, uint64_t b) noexcept nogil


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    return fold_product(state ^ word, 0x9E3779B97F4A7C15ULL) + state


cdef inline uint64_t hash_bytes(const uint8_t* data, int64_t length, uint64_t seed) noexcept nogil:
    cdef uint64_t state = mix(seed + 0x243F6A8885A308D3ULL, length), word = 0
    cdef uint32_t low, high
    cdef int64_t at = 0
    # The last word may overlap the one before it, which avoids a loop over single bytes.
    if length >= 8:
        while at + 8 < length:
            memcpy(&word, data + at, 8)
            state = mix(state, word)
            at += 8
        memcpy(&word, data + length - 8, 8)
    elif length >= 4:
        memcpy(&low, data, 4)
        memcpy(&high, data + length - 4, 4)
        word = low | <uint64_t>high << 32
    elif length:
        word = data[0] | <uint64_t>data[length // 2] << 8 | <uint64_t>data[length - 1] << 16
    return mix(mix(state, word), 0x13198A2E03707344ULL)
