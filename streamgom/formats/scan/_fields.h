/* Reads the same field of many records. They do not wait for each other as one record's fields do,
 * so the processor works on several at once. It uses AVX2 where the machine has it. */
#include "_bytes.h"

typedef struct {
    /* A value ends at a quote, a backslash or a byte that is not printable ASCII. Unless it is
     * `quoted`, it also ends at the literal's first byte and, unless `spaced`, at a space. */
    int quoted, spaced;
    /* Bytes to skip before it, and the text that should follow it, of which 16 bytes are checked. */
    int64_t lead;
    const uint8_t *literal;
    int64_t size;
    /* With each record, so many more bytes of the next records are fetched from memory. */
    const uint8_t *ahead;
    int64_t pace;
} Field;

/* Taken as signed, the bytes up to a quote and those above ASCII are less than `limit`. With `flip`
 * the quote changes places with the space, which leaves that and `!` out. */
typedef struct { int8_t flip, limit, first; } Stops;

#define ENDS_TEXT(bytes) ((stops.limit > (bytes ^ stops.flip)) | (bytes == '\\'))
#define ENDS_VALUE(bytes) (quoted ? ENDS_TEXT(bytes) : ENDS_TEXT(bytes) | (bytes == stops.first))

/* A bit for each of 32 bytes that would end a value. */
typedef uint32_t Search(const uint8_t *at, int quoted, Stops stops);

#ifdef HAS_SSE2

#define WIDE __attribute__((target("avx2,bmi,bmi2")))

static inline uint32_t search_16(const uint8_t *at, int quoted, Stops stops) {
    __v16qs bytes = (__v16qs)LOAD(at);
    return BITS((__m128i)ENDS_VALUE(bytes));
}

static inline uint32_t search_narrow(const uint8_t *at, int quoted, Stops stops) {
    return search_16(at, quoted, stops) | search_16(at + 16, quoted, stops) << 16;
}

WIDE static inline uint32_t search_wide(const uint8_t *at, int quoted, Stops stops) {
    __v32qs bytes = (__v32qs)_mm256_loadu_si256((const __m256i *)at);
    return _mm256_movemask_epi8((__m256i)ENDS_VALUE(bytes));
}

#else

static inline uint32_t search_narrow(const uint8_t *at, int quoted, Stops stops) {
    for (int i = 0; i < 32; i++)
        if (ENDS_VALUE((int8_t)at[i])) return 1u << i;
    return 0;
}

#endif

__attribute__((always_inline)) static inline uint64_t read_each(
    const Field field, const uint8_t **cursors, const uint8_t **ends, const uint8_t **spans,
    int64_t count, int quoted, Search search
) {
    int spaced = quoted || field.spaced;
    Stops stops = {spaced ? '"' ^ ' ' : 0, spaced ? ' ' + 1 : '"' + 1, (int8_t)field.literal[0]};
    uint32_t compared = field.size >= 16 ? 0xFFFF : (1u << field.size) - 1;
    const uint8_t *ahead = field.ahead;
    uint8_t literal[16];
    uint64_t strays = 0;
    memcpy(literal, field.literal, 16);
    for (int64_t i = 0; i < count; i++, ahead += field.pace) {
        const uint8_t *stop = spans[2 * i] = cursors[i] + (quoted ? field.lead : 0);
        uint64_t hits;
        __builtin_prefetch(ahead);
        /* Quoted values are long, so a wider step saves mispredicted exits. */
        do {
            hits = search(stop, quoted, stops);
            if (quoted) hits |= (uint64_t)search(stop + 32, quoted, stops) << 32;
        } while (!hits && (stop += quoted ? 64 : 32) < ends[i]);
        if (hits) stop += __builtin_ctzll(hits);
        if (stop + field.size <= ends[i] && !(differing_16(stop, literal) & compared)) {
            spans[2 * i + 1] = stop;
            cursors[i] = stop + field.size;
        } else {
            spans[2 * i + 1] = stop < ends[i] ? stop : ends[i];
            cursors[i] = ends[i];
            strays |= 1ULL << i;
        }
    }
    return strays;
}

#define READ_EACH(search)                                                      \
    (field->quoted ? read_each(*field, cursors, ends, spans, count, 1, search) \
                   : read_each(*field, cursors, ends, spans, count, 0, search))

#ifdef HAS_SSE2
WIDE static uint64_t read_wide(
    const Field *field, const uint8_t **cursors, const uint8_t **ends, const uint8_t **spans, int count
) {
    return READ_EACH(search_wide);
}
#endif

/* Write each value's start and end to `spans`, and move its cursor past the literal. Returns a bit
 * for each of the at most 64 records where the literal is not there; their cursors go to the end. */
static uint64_t read_fields(
    const Field *field, const uint8_t **cursors, const uint8_t **ends, const uint8_t **spans, int count
) {
#ifdef HAS_SSE2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        return read_wide(field, cursors, ends, spans, count);
#endif
    return READ_EACH(search_narrow);
}
