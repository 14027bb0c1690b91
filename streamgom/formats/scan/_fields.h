/* Reads the same value of many records. They do not wait for each other as one record's values do,
 * so the processor works on several at once. A set of records is a word with a bit for each. */
#include "_bytes.h"

enum { BUNDLE = 64 };

typedef struct {
    const uint8_t *cursors[BUNDLE], *ends[BUNDLE];
    /* With each value, so many more bytes of the next bundle are fetched from memory. */
    const uint8_t *ahead;
    int64_t pace;
} Places;

typedef struct {
    const uint8_t *starts[BUNDLE];
    int32_t sizes[BUNDLE];
    /* The byte at each start, so that all of them can be tested at once. */
    uint8_t firsts[BUNDLE];
} Values;

/* Literal text that may follow a value, and the most bytes of the record that may follow that. */
typedef struct {
    const uint8_t *text;
    int64_t size;
    uint64_t most_left;
    int to, may_lead;
} Exit;

/* A value ends at a backslash, and at a byte that is less than `limit` once it is `flip`ped. Bytes
 * are signed here, so that includes all above ASCII. A word also ends at `other`. */
typedef struct { int8_t flip, limit, other; } Stops;

/* Long text is searched in wider steps, which saves mispredicted exits. */
typedef enum { NO_SEARCH, IN_WORD, IN_SHORT_TEXT, IN_LONG_TEXT } Stride;

#define ENDS_TEXT(bytes) ((stops.limit > (bytes ^ stops.flip)) | (bytes == '\\'))
#define ENDS_VALUE(bytes) (is_word ? ENDS_TEXT(bytes) | (bytes == stops.other) : ENDS_TEXT(bytes))

/* A bit for each of 32 bytes that would end a value, or that is the same in two places. */
typedef uint32_t Search(const uint8_t *at, int is_word, Stops stops);
typedef uint32_t Compare(const uint8_t *a, const uint8_t *b);

static inline uint32_t same_narrow(const uint8_t *a, const uint8_t *b) {
    return ~(differing_16(a, b) | differing_16(a + 16, b + 16) << 16);
}

#ifdef HAS_SSE2

static inline uint32_t search_16(const uint8_t *at, int is_word, Stops stops) {
    __v16qs bytes = (__v16qs)LOAD(at);
    return BITS((__m128i)ENDS_VALUE(bytes));
}

static inline uint32_t search_narrow(const uint8_t *at, int is_word, Stops stops) {
    return search_16(at, is_word, stops) | search_16(at + 16, is_word, stops) << 16;
}

WIDE static inline uint32_t search_wide(const uint8_t *at, int is_word, Stops stops) {
    __v32qs bytes = (__v32qs)WIDE_LOAD(at);
    return WIDE_BITS((__m256i)ENDS_VALUE(bytes));
}

WIDE static inline uint32_t same_wide(const uint8_t *a, const uint8_t *b) {
    return WIDE_BITS(_mm256_cmpeq_epi8(WIDE_LOAD(a), WIDE_LOAD(b)));
}

#else

static inline uint32_t search_narrow(const uint8_t *at, int is_word, Stops stops) {
    for (int i = 0; i < 32; i++)
        if (ENDS_VALUE((int8_t)at[i])) return 1u << i;
    return 0;
}

#endif

/* The values whose size lies between `low` and `high`. Any size above 255 counts as that. */
static inline uint64_t sized_between(const Values *values, uint8_t low, uint8_t high) {
    uint8_t sizes[BUNDLE];
#ifdef HAS_SSE2
    for (const int32_t *at = values->sizes; at < values->sizes + BUNDLE; at += 16) {
        __m128i first = _mm_packs_epi32(LOAD(at), LOAD(at + 4));
        __m128i second = _mm_packs_epi32(LOAD(at + 8), LOAD(at + 12));
        _mm_storeu_si128((__m128i *)(sizes + (at - values->sizes)), _mm_packus_epi16(first, second));
    }
#else
    for (int i = 0; i < BUNDLE; i++) sizes[i] = values->sizes[i] < 255 ? values->sizes[i] : 255;
#endif
    return between_64(sizes, low, high);
}

/* The records whose value the exit follows. Every cursor moves past it, even where it is not there. */
static uint64_t take_exit(const Exit *given, Places *places, const Values *values, uint64_t records) {
    const Exit exit = *given;
    uint32_t compared = exit.size < 16 ? (1u << exit.size) - 1 : 0xFFFF;
    uint64_t taken = 0;
    for (uint64_t rest = records; rest; rest &= rest - 1) {
        int64_t i = __builtin_ctzll(rest);
        const uint8_t *stop = values->starts[i] + values->sizes[i];
        int has_room = (uint64_t)(places->ends[i] - (places->cursors[i] = stop + exit.size)) <= exit.most_left;
        taken |= (uint64_t)(has_room & !(differing_16(stop, exit.text) & compared)) << i;
    }
    return taken;
}

/* Of records that have the exit's bytes before `from`, those that have the others too. */
static uint64_t with_rest(const Exit *exit, int64_t from, const Values *values, uint64_t records) {
    for (; from < exit->size; from += 16) {
        uint32_t compared = exit->size - from < 16 ? (1u << (exit->size - from)) - 1 : 0xFFFF;
        for (uint64_t rest = records; rest; rest &= rest - 1) {
            int64_t i = __builtin_ctzll(rest);
            const uint8_t *at = values->starts[i] + values->sizes[i] + from;
            if (differing_16(at, exit->text + from) & compared) records ^= 1ULL << i;
        }
    }
    return records;
}

static inline uint64_t follow_exit(const Exit *exit, Places *places, const Values *values, uint64_t records) {
    return with_rest(exit, 16, values, take_exit(exit, places, values, records));
}

ALWAYS_INLINE uint64_t read_each(
    Stride stride, const Stops stops, const Exit exit, Places *places, Values *values, uint64_t records,
    Search search, Compare same
) {
    uint32_t compared = exit.size < 32 ? (1u << exit.size) - 1 : 0xFFFFFFFF;
    const uint8_t *ahead = places->ahead;
    int64_t pace = places->pace;
    uint8_t literal[32];
    memcpy(literal, exit.text, 32);
    for (uint64_t rest = records; rest; rest &= rest - 1, ahead += pace) {
        int64_t i = __builtin_ctzll(rest);
        const uint8_t *start = places->cursors[i], *stop = start, *end = places->ends[i];
        prefetch_for_later(ahead);
        while (stride != NO_SEARCH) {
            uint64_t hits = search(stop, stride == IN_WORD, stops);
            if (stride == IN_LONG_TEXT) hits |= (uint64_t)search(stop + 32, 0, stops) << 32;
            if (hits) {
                stop += __builtin_ctzll(hits);
                break;
            }
            if ((stop += stride == IN_LONG_TEXT ? 64 : 32) >= end) break;
        }
        if (SELDOM((uint64_t)(end - stop - exit.size) > exit.most_left || ~same(stop, literal) & compared)) {
            records ^= 1ULL << i;
            stop = stop < end ? stop : end;
        }
        places->cursors[i] = stop + exit.size;
        values->starts[i] = start, values->sizes[i] = stop - start, values->firsts[i] = *start;
    }
    places->ahead = ahead;
    return records;
}

#define READ_AS(stride, search, same) read_each(stride, stops, *exit, places, values, records, search, same)
#define READ_EACH(search, same)                                           \
    (stride == IN_WORD         ? READ_AS(IN_WORD, search, same)           \
     : stride == IN_SHORT_TEXT ? READ_AS(IN_SHORT_TEXT, search, same)     \
     : stride == IN_LONG_TEXT  ? READ_AS(IN_LONG_TEXT, search, same)      \
                               : READ_AS(NO_SEARCH, search, same))

#ifdef HAS_SSE2
WIDE static uint64_t read_wide(
    Stride stride, Stops stops, const Exit *exit, Places *places, Values *values, uint64_t records
) {
    return READ_EACH(search_wide, same_wide);
}
#endif

/* Find the value at each record's cursor, and then do as `follow_exit` does. */
static uint64_t read_values(
    Stride stride, Stops stops, const Exit *exit, Places *places, Values *values, uint64_t records
) {
#ifdef HAS_SSE2
    if (has_wide()) return with_rest(exit, 32, values, read_wide(stride, stops, exit, places, values, records));
#endif
    return with_rest(exit, 32, values, READ_EACH(search_narrow, same_narrow));
}
