kernel void nbody(global const float *restrict x, global const float *restrict y, global const float *restrict z,
                  global const float *restrict m, global float *restrict acc, float soften2, int n) {
    Index i = get_global_id(0);
    float px = x[i], py = y[i], pz = z[i], ax = 0, ay = 0, az = 0;
#pragma unroll 4
    for (int j = 0; j < n; j++) {
        float dx = x[j] - px, dy = y[j] - py, dz = z[j] - pz;
        float inv = 1.f / sqrt(dx * dx + dy * dy + dz * dz + soften2), s = m[j] * inv * inv * inv;
        ax += s * dx; ay += s * dy; az += s * dz;
    }
    acc[i] = ax; acc[n + i] = ay; acc[2 * n + i] = az;
}
