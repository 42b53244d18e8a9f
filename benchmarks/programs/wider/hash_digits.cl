static inline uint scramble(uint h) {
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return h ^ h >> 16;
}
// The expert multiplies by a reciprocal from the host, which leaves the quotient at most 1 short.
static inline uint digits(bool naive, uint h, uint buckets, uint reciprocal) {
    uint total = 0;
    for (int probe = 0; probe < 4; probe++) {
        h = scramble(h);
        uint rest = h - mul_hi(h, reciprocal) * buckets;
        for (uint bucket = naive ? h % buckets : min(rest, rest - buckets); bucket > 0; bucket /= 10) total += bucket % 10;
    }
    return total;
}
#define HASH_DIGITS(name, naive) \
kernel void name(global const uint *restrict keys, uint buckets, global uint *restrict out, uint reciprocal, int n) { \
    out[get_global_id(0)] = digits(naive, keys[get_global_id(0)], buckets, reciprocal); \
}
HASH_DIGITS(hash_digits, false)
HASH_DIGITS(hash_digits_naive, true)
