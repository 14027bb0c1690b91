/* Work on a text with no branch on its size. Each function may read 64 bytes past the text. */
#pragma once
#include "streamgom/formats/scan/_bytes.h"

typedef uint64_t Bits __attribute__((vector_size(16)));

/* Ones for so many bytes, from 0 to 64, and then zeros. */
static inline const uint8_t *mask_of(uint64_t size) {
    static const uint64_t masks[16] = {~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    return (const uint8_t *)masks + 64 - size;
}

/* Arrow's view of a text that lies at `offset` in a buffer. Up to 12 bytes are inline. */
static inline void put_view(uint64_t *view, const uint8_t *text, uint64_t size, int buffer, uint64_t offset) {
    uint64_t is_long = -(uint64_t)(size > 12);
    const uint8_t *mask = mask_of((size | is_long) & 15);
    uint64_t head = load_word(text) & load_word(mask), tail = load_word(text + 4) & load_word(mask + 4);
    view[0] = size | head << 32;
    view[1] = tail ^ ((tail ^ (offset << 32 | buffer)) & is_long);
}

static inline Bits load_bits(const uint8_t *at) {
    Bits bits;
    memcpy(&bits, at, 16);
    return bits;
}

static inline Bits no_bits(void) {
    return (Bits){0, 0};
}

/* Gathers the bits of many texts, so that one test tells whether all are ASCII. */
static inline Bits with_bits_of(Bits seen, const uint8_t *text, uint64_t size) {
    for (; size > 64; text += 64, size -= 64)
        for (int at = 0; at < 64; at += 16) seen |= load_bits(text + at);
    for (int at = 0; at < 64; at += 16) seen |= load_bits(text + at) & load_bits(mask_of(size) + at);
    return seen;
}

static inline int has_high_bit(Bits seen) {
    return ((seen[0] | seen[1]) & 0x8080808080808080ULL) != 0;
}
