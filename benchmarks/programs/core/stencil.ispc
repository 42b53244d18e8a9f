#define TAP3(q, at) acc += c[q] * a[(at) - 1]; acc += c[q + 1] * a[at]; acc += c[q + 2] * a[(at) + 1];
#define TAP9(q, at) TAP3(q, at - m) TAP3(q + 3, at) TAP3(q + 6, at + m)
task void stencil27_slab(const uniform float a[], const uniform float weights[], uniform float out[], uniform int n) {
    uniform int m = n + 2 * GHOST, part = taskIndex, parts = taskCount;
    uniform float c[27];  // A copy, which no store can change.
    for (uniform int q = 0; q < 27; q++) c[q] = weights[q];
    for (uniform int z = GHOST + n * part / parts; z < GHOST + n * (part + 1) / parts; z++)
        for (uniform int y = GHOST; y < GHOST + n; y++)
            foreach (x = GHOST ... GHOST + n) {
                int at = (z * m + y) * m + x;
                float acc = 0;
                TAP9(0, at - m * m) TAP9(9, at) TAP9(18, at + m * m)
                out[at] = acc;
            }
}
export void stencil27(const uniform float a[], const uniform float weights[], uniform float out[], uniform int n) {
    launch[omp_get_max_threads()] stencil27_slab(a, weights, out, n);
}
