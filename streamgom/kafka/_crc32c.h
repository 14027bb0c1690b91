/* CRC-32C, with the processor's instruction where there is one. Call crc32c_prepare once. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static uint32_t crc32c_table[256];

static void crc32c_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
        crc32c_table[byte] = crc;
    }
}

#if defined(__x86_64__) && !defined(STREAMGOM_PORTABLE)
#include <nmmintrin.h>
#define CRC32C_TARGET __attribute__((target("sse4.2")))
#define CRC32C_AVAILABLE __builtin_cpu_supports("sse4.2")
#define CRC32C_WORD _mm_crc32_u64
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define CRC32C_TARGET
#define CRC32C_AVAILABLE 1
#define CRC32C_WORD __crc32cd
#endif

#ifdef CRC32C_WORD
CRC32C_TARGET static uint32_t crc32c_words(uint64_t crc, const uint8_t *data, size_t words) {
    for (uint64_t word; words; words--, data += 8) {
        memcpy(&word, data, 8);
        crc = CRC32C_WORD(crc, word);
    }
    return (uint32_t)crc;
}
#endif

static uint32_t crc32c_of(const uint8_t *data, size_t length) {
    uint32_t crc = 0xFFFFFFFFu;
    size_t done = 0;
#ifdef CRC32C_WORD
    if (CRC32C_AVAILABLE) {
        crc = crc32c_words(crc, data, length / 8);
        done = length / 8 * 8;
    }
#endif
    for (; done < length; done++) crc = crc32c_table[(crc ^ data[done]) & 0xFF] ^ (crc >> 8);
    return ~crc;
}
