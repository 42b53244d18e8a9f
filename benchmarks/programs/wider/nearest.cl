// The expert unrolls the insertion, so that the list stays in registers. The naive twin has our kernel's loop.
static inline float mean_distance(bool naive, float px, float py, global const float *restrict sites, int site_count) {
    float best[NEIGHBOURS], total = 0;
#pragma unroll
    for (int k = 0; k < NEIGHBOURS; k++) best[k] = INFINITY;
    for (int j = 0; j < site_count; j++) {
        float dx = sites[2 * j] - px, dy = sites[2 * j + 1] - py, d = dx * dx + dy * dy;
        if (d < best[NEIGHBOURS - 1]) {
            if (naive) {
                int k = NEIGHBOURS - 1;
                for (; k > 0 && best[k - 1] > d; k--) best[k] = best[k - 1];
                best[k] = d;
            } else {
#pragma unroll
                for (int k = NEIGHBOURS - 1; k > 0; k--) best[k] = min(best[k], max(best[k - 1], d));
                best[0] = min(best[0], d);
            }
        }
    }
#pragma unroll
    for (int k = 0; k < NEIGHBOURS; k++) total += sqrt(best[k]);
    return total / NEIGHBOURS;
}
#define NEAREST(name, naive) \
kernel void name(global const float *restrict x, global const float *restrict y, global const float *restrict sites, \
                 global float *restrict out, int site_count, int n) { \
    Index i = get_global_id(0); \
    out[i] = mean_distance(naive, x[i], y[i], sites, site_count); \
}
NEAREST(nearest, false)
NEAREST(nearest_naive, true)
