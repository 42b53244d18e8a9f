task void smooth_rows(const uniform float image[], uniform float out[], uniform int n) {
    uniform int pitch = n + 2 * REACH;
    for (uniform int y = taskIndex * ROWS; y < min(n, (taskIndex + 1) * ROWS); y++)
        foreach (x = 0 ... n) {
            const uniform float *uniform row = image + (y + REACH) * pitch + REACH;
            float centre = row[x], total = 0, weights = 0;
            for (uniform int j = -REACH; j <= REACH; j++)
#pragma unroll
                for (uniform int i = -REACH; i <= REACH; i++) {
                    float value = (row + j * pitch + i)[x];
                    float difference = value - centre;
                    float weight = exp(-0.1f * (i * i + j * j) - 20 * difference * difference);
                    total += weight * value;
                    weights += weight;
                }
            out[y * n + x] = total / weights;
        }
}
export void smooth(const uniform float image[], uniform float out[], uniform int n) {
    launch[PARTS(n, ROWS)] smooth_rows(image, out, n);
}
