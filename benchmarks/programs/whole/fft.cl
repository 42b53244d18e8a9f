static inline float2 pair(float x, float y) { float2 z; z.x = x; z.y = y; return z; }
#define STAGE(name, hint) \
kernel hint void name(global const float2 *restrict x, global const float2 *restrict twiddles, int span, \
                      global float2 *restrict y, int middle) { \
    Index j = get_global_id(0), k = j & (span - 1); \
    float2 a = x[j], c = x[j + middle], w = twiddles[span + k]; \
    float2 b = pair(c.x * w.x - c.y * w.y, c.x * w.y + c.y * w.x); \
    y[2 * j - k] = pair(a.x + b.x, a.y + b.y); \
    y[2 * j - k + span] = pair(a.x - b.x, a.y - b.y); \
}
STAGE(stage, )
STAGE(scalar, ONE_LANE)
