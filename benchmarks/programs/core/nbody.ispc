task void nbody_part(const uniform float x[], const uniform float y[], const uniform float z[],
                     const uniform float m[], uniform float acc[], uniform float soften2, uniform int n) {
    uniform int first = taskIndex * 256;
    foreach (i = first ... min(n, first + 256)) {
        float px = x[i], py = y[i], pz = z[i], ax = 0, ay = 0, az = 0;
        for (uniform int j = 0; j < n; j++) {
            float dx = x[j] - px, dy = y[j] - py, dz = z[j] - pz;
            float inv = INV_SQRT(dx * dx + dy * dy + dz * dz + soften2);
            float s = m[j] * inv * inv * inv;
            ax += s * dx; ay += s * dy; az += s * dz;
        }
        acc[i] = ax; acc[n + i] = ay; acc[2 * n + i] = az;
    }
}
export void nbody(const uniform float x[], const uniform float y[], const uniform float z[],
                  const uniform float m[], uniform float acc[], uniform float soften2, uniform int n) {
    launch[PARTS(n, 256)] nbody_part(x, y, z, m, acc, soften2, n);
}
