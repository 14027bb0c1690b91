/* Byte searches, 16 bytes at a time with SSE2 and one at a time without it.
 * Each may read up to 64 bytes past the end of its input, and copies may write as far. */
#include <stdint.h>
#include <string.h>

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
    return load_word(at) & (size >= 8 ? ~0ULL : (1ULL << 8 * size) - 1);
}

#if defined(__SSE2__) && !defined(STREAMGOM_PORTABLE)
#include <emmintrin.h>

#define LOAD(at) _mm_loadu_si128((const __m128i *)(at))
#define EQUAL(bytes, byte) _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)(byte)))
#define BITS(bytes) ((uint32_t)_mm_movemask_epi8(bytes))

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

/* Copy. True means that all was ASCII; false may be due to bytes past the end. */
static inline int copy_ascii(uint8_t *to, const uint8_t *from, int64_t size) {
    __m128i seen = _mm_setzero_si128();
    for (int64_t done = 0; done < size; done += 64) {
        for (int part = 0; part < 64; part += 16) {
            __m128i bytes = LOAD(from + done + part);
            _mm_storeu_si128((__m128i *)(to + done + part), bytes);
            seen |= bytes;
        }
    }
    return !BITS(seen);
}

/* False may be due to bytes past the end. */
static inline int is_ascii(const uint8_t *at, int64_t size) {
    __m128i seen = _mm_setzero_si128();
    for (const uint8_t *end = at + size; at < end; at += 64)
        seen |= LOAD(at) | LOAD(at + 16) | LOAD(at + 32) | LOAD(at + 48);
    return !BITS(seen);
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

/* For at most 32 bytes. */
static inline int same_short(const uint8_t *a, const uint8_t *b, int64_t size) {
    uint64_t same = BITS(_mm_cmpeq_epi8(LOAD(a), LOAD(b)))
                    | BITS(_mm_cmpeq_epi8(LOAD(a + 16), LOAD(b + 16))) << 16;
    return __builtin_ctzll(~same) >= size;
}

#else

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

static inline int copy_ascii(uint8_t *to, const uint8_t *from, int64_t size) {
    uint8_t seen = 0;
    for (int64_t i = 0; i < size; i++) seen |= to[i] = from[i];
    return seen < 0x80;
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

static inline int same_short(const uint8_t *a, const uint8_t *b, int64_t size) {
    return memcmp(a, b, size) == 0;
}

#endif
