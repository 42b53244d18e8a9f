static inline uint32 scramble(uint32 h) {
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return h ^ h >> 16;
}
// The expert multiplies by a reciprocal from the host, which leaves the quotient at most 1 short.
static inline uint32 digits(uniform bool naive, uint32 h, uniform uint32 buckets, uniform uint32 reciprocal) {
    uint32 total = 0;
    for (uniform int probe = 0; probe < 4; probe++) {
        h = scramble(h);
        uint32 bucket = h - (uint32)((uint64)h * reciprocal >> 32) * buckets;
        bucket = naive ? h % buckets : min(bucket, bucket - buckets);
        while (any(bucket > 0)) {  // A lane that has finished adds zeros.
            uint32 rest = (uint64)bucket * 0xCCCCCCCDu >> 35;
            total += bucket - 10 * rest;
            bucket = rest;
        }
    }
    return total;
}
#define PARAMETERS const uniform uint32 keys[], uniform uint32 buckets, uniform uint32 out[], uniform uint32 reciprocal, uniform int n
#define HASH_DIGITS(name, naive) \
task void name##_part(PARAMETERS) { \
    uniform int first = taskIndex * PART; \
    foreach (i = first ... min(n, first + PART)) out[i] = digits(naive, keys[i], buckets, reciprocal); \
} \
export void name(PARAMETERS) { launch[PARTS(n, PART)] name##_part(keys, buckets, out, reciprocal, n); }
HASH_DIGITS(hash_digits, false)
HASH_DIGITS(hash_digits_naive, true)
