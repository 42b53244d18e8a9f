// The expert unrolls the insertion, so that the list stays in registers. The naive twin has our kernel's loop.
static inline float mean_distance(uniform bool naive, float px, float py, const uniform float sites[], uniform int site_count) {
    float best[NEIGHBOURS], total = 0;
    for (uniform int k = 0; k < NEIGHBOURS; k++) best[k] = INFINITY;
    for (uniform int j = 0; j < site_count; j++) {
        float dx = sites[2 * j] - px, dy = sites[2 * j + 1] - py;
        float d = dx * dx + dy * dy;
        if (!naive) {
            if (any(d < best[NEIGHBOURS - 1])) unmasked {
                for (uniform int k = NEIGHBOURS - 1; k > 0; k--) best[k] = min(best[k], max(best[k - 1], d));
                best[0] = min(best[0], d);
            }
        } else if (d < best[NEIGHBOURS - 1]) {
            int k = NEIGHBOURS - 1;
            for (; k > 0 && best[k - 1] > d; k--) best[k] = best[k - 1];
            best[k] = d;
        }
    }
    for (uniform int k = 0; k < NEIGHBOURS; k++) total += sqrt(best[k]);
    return total / NEIGHBOURS;
}
#define PARAMETERS const uniform float x[], const uniform float y[], const uniform float sites[], \
                   uniform float out[], uniform int site_count, uniform int n
#define NEAREST(name, naive) \
task void name##_part(PARAMETERS) { \
    uniform int first = taskIndex * 256; \
    foreach (i = first ... min(n, first + 256)) out[i] = mean_distance(naive, x[i], y[i], sites, site_count); \
} \
export void name(PARAMETERS) { launch[PARTS(n, 256)] name##_part(x, y, sites, out, site_count, n); }
NEAREST(nearest, false)
NEAREST(nearest_naive, true)
