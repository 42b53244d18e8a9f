task void steer_part(const uniform float place[], const uniform float velocity[], uniform float out[], uniform int n) {
    foreach (i = taskIndex * 64 ... min(n, (taskIndex + 1) * 64)) {
        float x = place[2 * i], y = place[2 * i + 1], across = 0, down = 0;
        for (uniform int j = 0; j < n; j++) {
            float dx = place[2 * j] - x, dy = place[2 * j + 1] - y;
            float squared = dx * dx + dy * dy;
            if ((squared < 4) & (i != j)) {
                across += dx + velocity[2 * j];
                down += dy + velocity[2 * j + 1];
                if (squared < 0.5f) {
                    across -= dx / squared;
                    down -= dy / squared;
                }
            }
        }
        out[2 * i] = across;
        out[2 * i + 1] = down;
    }
}
export void steer(const uniform float place[], const uniform float velocity[], uniform float out[], uniform int n) {
    launch[PARTS(n, 64)] steer_part(place, velocity, out, n);
}
// The lanes share one sample's partners, since a sum of integers may be taken in any order.
task void concordance_part(const uniform float x[], const uniform float y[], uniform int out[], uniform int n) {
    for (uniform int i = taskIndex * 64; i < min(n, (taskIndex + 1) * 64); i++) {
        int total = 0;
        foreach (j = i + 1 ... n) {
            float product = (x[i] - x[j]) * (y[i] - y[j]);
            total += select(product > 0, 1, select(product < 0, -1, 0));
        }
        out[i] = reduce_add(total);
    }
}
export void concordance(const uniform float x[], const uniform float y[], uniform int out[], uniform int n) {
    launch[PARTS(n, 64)] concordance_part(x, y, out, n);
}
