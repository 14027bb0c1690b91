/* Byte searches, 16 bytes at a time with SSE2 and one at a time without it.
 * Each may read up to 64 bytes past the end of its input, and copies may write as far. */
#pragma once
#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define SELDOM(condition) __builtin_expect((condition) != 0, 0)

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

/* The first `size` bytes, or the first eight, as a number whose low byte is the first. */
static inline uint64_t first_bytes(const uint8_t *at, int64_t size) {
    static const uint8_t masks[16] = {255, 255, 255, 255, 255, 255, 255, 255};
    return load_word(at) & load_word(masks + 8 - (size < 8 ? size : 8));
}

static inline void copy_text(uint8_t *to, const uint8_t *from, int64_t size) {
    for (int64_t done = 0; done < size; done += 64) memcpy(to + done, from + done, 64);
}

/* Ask for a record's worth of the bytes a page further on. The processor stops at a page's end. */
static inline void prefetch_ahead(const uint8_t *at) {
    for (int line = 0; line < 5; line++) __builtin_prefetch(at + 4096 + 64 * line);
}

/* Into the second cache, so that it does not push out of the first what is being read. */
static inline void prefetch_for_later(const uint8_t *at) {
    __builtin_prefetch(at, 0, 2);
}

#if defined(__x86_64__) && !defined(STREAMGOM_PORTABLE)
#include <immintrin.h>

#define HAS_SSE2
#define LOAD(at) _mm_loadu_si128((const __m128i *)(at))
#define EQUAL(bytes, byte) _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)(byte)))
#define BITS(bytes) ((uint32_t)_mm_movemask_epi8(bytes))

/* A wide function may be called only where the machine `has_wide`. */
#define WIDE __attribute__((target("avx2,bmi,bmi2")))
#define WIDE_LOAD(at) _mm256_loadu_si256((const __m256i *)(at))
#define WIDE_BITS(bytes) ((uint32_t)_mm256_movemask_epi8(bytes))

static inline int has_wide(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

/* Copy up to the first backslash, and return it. */
static inline const uint8_t *copy_to_backslash(uint8_t *to, const uint8_t *at, const uint8_t *end) {
    for (; at < end; at += 32, to += 32) {
        __m128i first = LOAD(at), second = LOAD(at + 16);
        uint32_t hits = BITS(EQUAL(first, '\\')) | BITS(EQUAL(second, '\\')) << 16;
        _mm_storeu_si128((__m128i *)to, first);
        _mm_storeu_si128((__m128i *)(to + 16), second);
        if (hits) return at + __builtin_ctz(hits) < end ? at + __builtin_ctz(hits) : end;
    }
    return end;
}

static inline const uint8_t *find_either(const uint8_t *at, const uint8_t *end, uint8_t a, uint8_t b) {
    for (; at < end; at += 16) {
        __m128i bytes = LOAD(at);
        uint32_t hits = BITS(EQUAL(bytes, a) | EQUAL(bytes, b));
        if (hits) return at + __builtin_ctz(hits) < end ? at + __builtin_ctz(hits) : end;
    }
    return end;
}

static inline uint32_t quote_stops(const uint8_t *at) {
    __m128i bytes = LOAD(at);
    return BITS(EQUAL(bytes, '"') | EQUAL(bytes, '\\'));
}

/* The first quote or backslash. Quoted fields are long, so a wide step saves mispredicted exits. */
static inline const uint8_t *find_quote_stop(const uint8_t *at, const uint8_t *end) {
    for (; at < end; at += 64) {
        uint64_t hits = quote_stops(at) | quote_stops(at + 16) << 16
                        | (uint64_t)(quote_stops(at + 32) | quote_stops(at + 48) << 16) << 32;
        if (hits) return at + __builtin_ctzll(hits) < end ? at + __builtin_ctzll(hits) : end;
    }
    return end;
}

static inline uint32_t string_stops(const uint8_t *at) {
    __m128i bytes = LOAD(at);
    __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
    return BITS(EQUAL(bytes, '"') | EQUAL(bytes, '\\') | control);
}

/* The first quote, backslash or control character. */
static inline const uint8_t *find_string_stop(const uint8_t *at, const uint8_t *end) {
    for (; at < end; at += 32) {
        uint32_t hits = string_stops(at) | string_stops(at + 16) << 16;
        if (hits) return at + __builtin_ctz(hits) < end ? at + __builtin_ctz(hits) : end;
    }
    return end;
}

static inline int is_ascii(const uint8_t *at, int64_t size) {
    __m128i seen = _mm_setzero_si128();
    for (; size > 64; at += 64, size -= 64)
        seen |= LOAD(at) | LOAD(at + 16) | LOAD(at + 32) | LOAD(at + 48);
    uint64_t last = BITS(LOAD(at)) | BITS(LOAD(at + 16)) << 16
                    | (uint64_t)(BITS(LOAD(at + 32)) | BITS(LOAD(at + 48)) << 16) << 32;
    return !BITS(seen) && (!last || __builtin_ctzll(last) >= size);
}

/* Copy, and say whether all was ASCII other than a backslash, colon or comma. */
static inline int copy_plain_key(uint8_t *to, const uint8_t *from, int64_t size) {
    for (int64_t done = 0; done < size; done += 16) {
        __m128i bytes = LOAD(from + done);
        _mm_storeu_si128((__m128i *)(to + done), bytes);
        uint32_t hits = BITS(bytes | EQUAL(bytes, '\\') | EQUAL(bytes, ':') | EQUAL(bytes, ','));
        if (hits) return done + __builtin_ctz(hits) >= size;
    }
    return 1;
}

static inline __m128i between(__m128i bytes, uint8_t low, uint8_t high) {
    __m128i above = _mm_sub_epi8(bytes, _mm_set1_epi8(low));
    return _mm_cmpeq_epi8(_mm_min_epu8(above, _mm_set1_epi8(high - low)), above);
}

/* Copy, and say whether all was letters, digits, dots and dashes. */
static inline int copy_plain_name(uint8_t *to, const uint8_t *from, int64_t size) {
    for (int64_t done = 0; done < size; done += 16) {
        __m128i bytes = LOAD(from + done);
        _mm_storeu_si128((__m128i *)(to + done), bytes);
        __m128i plain = between(bytes | _mm_set1_epi8(32), 'a', 'z') | between(bytes, '-', '9');
        uint32_t hits = BITS(~plain | EQUAL(bytes, '/'));
        if (hits) return done + __builtin_ctz(hits) >= size;
    }
    return 1;
}

/* A bit for each of 16 bytes that lies between `low` and `high`. */
static inline uint64_t between_16(const uint8_t *at, uint8_t low, uint8_t high) {
    if (__builtin_constant_p(high - low) && low == high) return BITS(EQUAL(LOAD(at), low));
    return BITS(between(LOAD(at), low, high));
}

/* A bit for each of 16 bytes. */
static inline uint32_t differing_16(const uint8_t *a, const uint8_t *b) {
    return BITS(_mm_cmpeq_epi8(LOAD(a), LOAD(b))) ^ 0xFFFF;
}

#else

static inline const uint8_t *copy_to_backslash(uint8_t *to, const uint8_t *at, const uint8_t *end) {
    while (at < end && *at != '\\') *to++ = *at++;
    return at < end ? at : end;
}

static inline const uint8_t *find_either(const uint8_t *at, const uint8_t *end, uint8_t a, uint8_t b) {
    while (at < end && *at != a && *at != b) at++;
    return at < end ? at : end;
}

static inline const uint8_t *find_quote_stop(const uint8_t *at, const uint8_t *end) {
    return find_either(at, end, '"', '\\');
}

static inline const uint8_t *find_string_stop(const uint8_t *at, const uint8_t *end) {
    while (at < end && *at != '"' && *at != '\\' && *at >= 0x20) at++;
    return at < end ? at : end;
}

static inline int is_ascii(const uint8_t *at, int64_t size) {
    uint8_t seen = 0;
    for (int64_t i = 0; i < size; i++) seen |= at[i];
    return seen < 0x80;
}

static inline int copy_plain_key(uint8_t *to, const uint8_t *from, int64_t size) {
    for (int64_t i = 0; i < size; i++) {
        uint8_t byte = to[i] = from[i];
        if (byte >= 0x80 || byte == '\\' || byte == ':' || byte == ',') return 0;
    }
    return 1;
}

static inline int copy_plain_name(uint8_t *to, const uint8_t *from, int64_t size) {
    for (int64_t i = 0; i < size; i++) {
        uint8_t byte = to[i] = from[i];
        if ((uint8_t)((byte | 32) - 'a') >= 26 && (byte < '-' || byte > '9' || byte == '/')) return 0;
    }
    return 1;
}

static inline uint64_t between_16(const uint8_t *at, uint8_t low, uint8_t high) {
    uint64_t bits = 0;
    for (int i = 0; i < 16; i++) bits |= (uint64_t)(low <= at[i] && at[i] <= high) << i;
    return bits;
}

static inline uint32_t differing_16(const uint8_t *a, const uint8_t *b) {
    uint32_t bits = 0;
    for (int i = 0; i < 16; i++) bits |= (uint32_t)(a[i] != b[i]) << i;
    return bits;
}

#endif

static inline uint64_t between_48(const uint8_t *at, uint8_t low, uint8_t high) {
    return between_16(at, low, high) | between_16(at + 16, low, high) << 16 | between_16(at + 32, low, high) << 32;
}

static inline uint64_t between_64(const uint8_t *at, uint8_t low, uint8_t high) {
    return between_48(at, low, high) | between_16(at + 48, low, high) << 48;
}
