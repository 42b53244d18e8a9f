static inline float edge(const uniform float ground[], int row, int left, float u) {
    int start = (row & (SIDE - 1)) * SIDE;
    float a = ground[start + (left & (SIDE - 1))], b = ground[start + ((left + 1) & (SIDE - 1))];
    return a + u * (b - a);
}
static inline float clearance(const uniform float ground[], float across, float down, float t) {
    float x = across * t;
    float left = floor(x), near = floor(t);
    float a = edge(ground, (int)near, (int)left, x - left), b = edge(ground, (int)near + 1, (int)left, x - left);
    return 60 + down * t - (a + (t - near) * (b - a));
}
task void fly_rows(const uniform float ground[], uniform float depth[], uniform int n) {
    uniform int first = taskIndex * 4;
    uniform float pitch = 1.f / n;
    foreach_tiled (y = first ... min(n, first + 4), x = 0 ... n) {
        float across = x * pitch - 0.5f, down = 0.1f - 0.6f * (y * pitch), t = 1, step = 1;
        while (t < 600) {
            float gap = clearance(ground, across, down, t);
            if (gap <= 0) break;
            step = max(0.5f * gap, 1.f);
            t += step;
        }
        cif (t < 600)
            for (uniform int k = 0; k < 6; k++) {
                step *= 0.5f;
                if (clearance(ground, across, down, t - step) <= 0) t -= step;
            }
        depth[y * n + x] = min(t, 600.f);
    }
}
export void fly(const uniform float ground[], uniform float depth[], uniform int n) {
    launch[PARTS(n, 4)] fly_rows(ground, depth, n);
}
