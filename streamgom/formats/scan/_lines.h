/* Finds every line end of a text in one pass, with no branch for each line. */
#include "_bytes.h"

/* A bit for each of 64 bytes that is `byte`. */
typedef uint64_t Marks(const uint8_t *at, uint8_t byte);

static inline uint64_t marks_narrow(const uint8_t *at, uint8_t byte) {
    return between_64(at, byte, byte);
}

ALWAYS_INLINE int64_t find_each(
    const uint8_t *text, int64_t *from, int64_t size, uint8_t byte, int64_t *found, int64_t least,
    Marks marks
) {
    int64_t at = *from, count = 0;
    for (; count < least && at <= size - 64; at += 64) {
        uint64_t hits = marks(text + at, byte);
        prefetch_for_later(text + at + 4096);
        found[count] = at + __builtin_ctzll(hits | 1ULL << 63);
        count += hits != 0;
        while (SELDOM(hits &= hits - 1)) found[count++] = at + __builtin_ctzll(hits);
    }
    for (; count < least && at < size; at++)
        if (text[at] == byte) found[count++] = at;
    *from = at;
    return count;
}

#ifdef HAS_SSE2
WIDE static inline uint64_t marks_wide(const uint8_t *at, uint8_t byte) {
    __m256i sought = _mm256_set1_epi8(byte);
    return WIDE_BITS(_mm256_cmpeq_epi8(WIDE_LOAD(at), sought))
           | (uint64_t)WIDE_BITS(_mm256_cmpeq_epi8(WIDE_LOAD(at + 32), sought)) << 32;
}

WIDE static int64_t find_wide(
    const uint8_t *text, int64_t *from, int64_t size, uint8_t byte, int64_t *found, int64_t least
) {
    return find_each(text, from, size, byte, found, least, marks_wide);
}
#endif

/* Write the places of `byte` to `found`, and move `from` on, until there are `least` of them or the
 * text ends. It may write 64 more. It reads nothing past the text. */
static int64_t find_all(
    const uint8_t *text, int64_t *from, int64_t size, uint8_t byte, int64_t *found, int64_t least
) {
#ifdef HAS_SSE2
    if (has_wide()) return find_wide(text, from, size, byte, found, least);
#endif
    return find_each(text, from, size, byte, found, least, marks_narrow);
}
