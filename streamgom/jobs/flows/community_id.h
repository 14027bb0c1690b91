/* Community ID version 1 with seed 0: "1:" and the Base64 of a SHA-1.
 *
 * The hashed bytes always fit one SHA-1 block. A port scan has a flow for every packet, so this
 * cannot go through Python's hashlib. */

#include <stdint.h>
#include <string.h>

static inline uint32_t rotate_left(uint32_t value, int bits) {
    return value << bits | value >> (32 - bits);
}

static void sha1_of_block(const uint8_t *block, uint8_t *digest) {
    static const uint32_t start[5] = {0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0};
    uint32_t words[16], a = start[0], b = start[1], c = start[2], d = start[3], e = start[4];
    for (int i = 0; i < 16; i++, block += 4)
        words[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
#pragma GCC unroll 80
    for (int i = 0; i < 80; i++) {
        uint32_t *word = &words[i % 16];
        if (i >= 16)
            *word = rotate_left(
                words[(i - 3) % 16] ^ words[(i - 8) % 16] ^ words[(i - 14) % 16] ^ *word, 1);
        uint32_t mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5A827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ED9EBA1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8F1BBCDC
                                  : (b ^ c ^ d) + 0xCA62C1D6;
        mixed += rotate_left(a, 5) + e + *word;
        e = d, d = c, c = rotate_left(b, 30), b = a, a = mixed;
    }
    uint32_t sums[5] = {start[0] + a, start[1] + b, start[2] + c, start[3] + d, start[4] + e};
    for (int i = 0; i < 20; i++) digest[i] = sums[i / 4] >> (24 - 8 * (i % 4));
}

/* `key` holds two addresses of `width` bytes, then two ports. Writes 30 characters. */
static void write_community_id(const uint8_t *key, int width, int protocol, char *text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t block[64] = {0}, digest[21] = {0};
    int length = 2 * width + 8; /* seed, addresses, protocol, padding, ports */
    memcpy(block + 2, key, 2 * width);
    block[2 * width + 2] = protocol;
    memcpy(block + 2 * width + 4, key + 2 * width, 4);
    block[length] = 0x80;
    block[62] = 8 * length >> 8;
    block[63] = 8 * length & 0xFF;
    sha1_of_block(block, digest);

    *text++ = '1';
    *text++ = ':';
    for (int i = 0; i < 21; i += 3) {
        uint32_t bits = digest[i] << 16 | digest[i + 1] << 8 | digest[i + 2];
        for (int shift = 18; shift >= 0; shift -= 6) *text++ = digits[bits >> shift & 63];
    }
    text[-1] = '=';
}
