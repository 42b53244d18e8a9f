#define PARAMETERS const uniform float now[], const uniform float speed[], const uniform float weights[], \
                   uniform float other[], uniform int n
#define RING(r) (at[x - r] + at[x + r] + (at - r * n)[x] + (at + r * n)[x] + (at - r * n * n)[x] + (at + r * n * n)[x])
task void step_planes(PARAMETERS) {
    uniform int inner = n - 2 * RADIUS, part = taskIndex, parts = taskCount;
    uniform float w0 = weights[0], w1 = weights[1], w2 = weights[2], w3 = weights[3];
    for (uniform int z = RADIUS + inner * part / parts; z < RADIUS + inner * (part + 1) / parts; z++)
        for (uniform int y = RADIUS; y < n - RADIUS; y++) {
            uniform int row = (z * n + y) * n;
            const uniform float *uniform at = now + row;
            foreach (x = RADIUS ... n - RADIUS) {
                float total = w0 * at[x] + w1 * RING(1) + w2 * RING(2) + w3 * RING(3);
                other[row + x] = 2 * at[x] - other[row + x] + speed[row + x] * total;
            }
        }
}
export void plane_a_task(PARAMETERS) { launch[n - 2 * RADIUS] step_planes(now, speed, weights, other, n); }
export void slab_a_thread(PARAMETERS) { launch[omp_get_max_threads()] step_planes(now, speed, weights, other, n); }
