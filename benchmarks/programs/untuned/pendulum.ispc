task void swing_rows(const uniform float magnets[], uniform int count, uniform int steps[], uniform int n) {
    uniform int first = taskIndex * 4;
    uniform float pitch = 4.f / n;
    foreach_tiled (row = first ... min(n, first + 4), column = 0 ... n) {
        float x = column * pitch - 2, y = row * pitch - 2, u = 0, v = 0;
        int last = 0;
        for (uniform int step = 0; step < 400; step++) {
            float ax = -0.5f * x - 0.9f * u, ay = -0.5f * y - 0.9f * v;
            for (uniform int m = 0; m < count; m++) {
                float dx = magnets[2 * m] - x, dy = magnets[2 * m + 1] - y;
                float squared = dx * dx + dy * dy + 0.1f;
                float pull = 1 / (squared * sqrt(squared));
                ax += pull * dx;
                ay += pull * dy;
            }
            u += 0.05f * ax;
            v += 0.05f * ay;
            x += 0.05f * u;
            y += 0.05f * v;
            last = step + 1;
            if (u * u + v * v + 0.05f * (ax * ax + ay * ay) < 0.01f) break;
        }
        steps[row * n + column] = last;
    }
}
export void swing(const uniform float magnets[], uniform int count, uniform int steps[], uniform int n) {
    launch[PARTS(n, 4)] swing_rows(magnets, count, steps, n);
}
