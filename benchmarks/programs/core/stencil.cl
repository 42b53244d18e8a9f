static inline float taps(global const float *restrict at, global const float *restrict c, Index m) {
    float acc = 0;
#pragma unroll
    for (int q = 0; q < 27; q++) acc += c[q] * at[((q / 9 - 1) * m + q / 3 % 3 - 1) * m + q % 3 - 1];
    return acc;
}
static inline Index place(Index z, Index m) {
    return ((z + GHOST) * m + (Index)get_global_id(1) + GHOST) * m + (Index)get_global_id(0) + GHOST;
}
kernel void stencil27(global const float *restrict a, global const float *restrict c, global float *restrict out, int n) {
    Index m = n + 2 * GHOST, at = place(get_global_id(2), m);
    out[at] = taps(a + at, c, m);
}
// An item does a point in each of several planes, which share their loads.
kernel void stencil27_column(global const float *restrict a, global const float *restrict c, global float *restrict out, int n) {
    Index m = n + 2 * GHOST, at = place(get_global_id(2) * PLANES, m);
    float acc[PLANES] = {0};
#pragma unroll
    for (int z = -1; z <= PLANES; z++)
#pragma unroll
        for (int q = 0; q < 9; q++) {
            float v = a[at + (z * m + q / 3 - 1) * m + q % 3 - 1];
#pragma unroll
            for (int p = 0; p < PLANES; p++)
                if (p - 1 <= z && z <= p + 1) acc[p] += c[9 * (z - p + 1) + q] * v;
        }
#pragma unroll
    for (int p = 0; p < PLANES; p++) out[at + p * m * m] = acc[p];
}
