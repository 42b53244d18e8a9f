// An entry holds two neighbours of the permutation, which halves the gathers.
constant int ints[511] = {PAIRS};
constant ushort shorts[511] = {PAIRS};
#define PAIR(i) (narrow ? shorts[i] : ints[i])

static inline float fade(float t) { float t3 = t * t * t, t4 = t3 * t; return 6.f * t4 * t - 15.f * t4 + 10.f * t3; }
static inline float blend(float t, float a, float b) { return (1.f - t) * a + t * b; }
static inline float corner(int h, float x, float y, float z) {
    h &= 15;
    int extra = (h == 12) | (h == 13);
    float u = ((h < 8) | extra) ? x : y, v = ((h < 4) | extra) ? y : z;
    return ((h & 1) ? -u : u) + ((h & 2) ? -v : v);
}
static inline float perlin(bool narrow, float x, float y, float z) {
    float fx = floor(x), fy = floor(y), fz = floor(z);
    int i = (int)fx & 255, j = (int)fy & 255, k = (int)fz & 255;
    x -= fx; y -= fy; z -= fz;
    float u = fade(x), v = fade(y);
    int across = PAIR(i), left = PAIR((across & 255) + j), right = PAIR((across >> 8) + j);
    int h00 = PAIR((left & 255) + k), h10 = PAIR((right & 255) + k), h01 = PAIR((left >> 8) + k), h11 = PAIR((right >> 8) + k);
    float front = blend(v, blend(u, corner(h00, x, y, z), corner(h10, x - 1, y, z)),
        blend(u, corner(h01, x, y - 1, z), corner(h11, x - 1, y - 1, z)));
    float back = blend(v, blend(u, corner(h00 >> 8, x, y, z - 1), corner(h10 >> 8, x - 1, y, z - 1)),
        blend(u, corner(h01 >> 8, x, y - 1, z - 1), corner(h11 >> 8, x - 1, y - 1, z - 1)));
    return blend(fade(z), front, back);
}
static inline void turbulence(bool narrow, global float *restrict out, int n) {
    int i = get_global_id(0), j = get_global_id(1);
    float pitch = 20.f / n, x = -10.f + i * pitch, y = -10.f + j * pitch, total = 0, l = 1, o = 1;
    for (int octave = 0; octave < OCTAVES; octave++) {
        total += fabs(o * perlin(narrow, l * x, l * y, l * 0.6f));
        l *= 1.99f; o *= 0.6f;
    }
    out[(Index)j * n + get_global_id(0)] = total * 0.5f;
}
kernel void noise_ints(global float *restrict out, int n) { turbulence(false, out, n); }
kernel void noise_shorts(global float *restrict out, int n) { turbulence(true, out, n); }
