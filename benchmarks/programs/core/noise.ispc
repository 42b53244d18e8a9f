// An entry holds two neighbours of the permutation, which halves the gathers.
static const uniform int pairs[511] = {PAIRS};
#define PAIR(i) pairs[i]

#define FADE(T) static inline T fade(T t) { T t3 = t * t * t; T t4 = t3 * t; return 6.f * t4 * t - 15.f * t4 + 10.f * t3; }
FADE(varying float)
FADE(uniform float)
static inline float blend(float t, float a, float b) { return (1.f - t) * a + t * b; }
static inline float corner(int h, float x, uniform float y, uniform float z) {
    h &= 15;
    bool extra = or(h == 12, h == 13);
    float u = select(or(h < 8, extra), x, (varying float)y), v = select(or(h < 4, extra), (varying float)y, (varying float)z);
    return select((h & 1) != 0, -u, u) + select((h & 2) != 0, -v, v);
}
static inline float perlin(float x, uniform float y, uniform float z) {
    float fx = floor(x);
    uniform float fy = floor(y), fz = floor(z);
    int i = (int)fx & 255;
    uniform int j = (int)fy & 255, k = (int)fz & 255;
    x -= fx; y -= fy; z -= fz;
    float u = fade(x), v = fade(y);
    int across = PAIR(i);
    int left = PAIR((across & 255) + j), right = PAIR((across >> 8) + j);
    int h00 = PAIR((left & 255) + k), h10 = PAIR((right & 255) + k), h01 = PAIR((left >> 8) + k), h11 = PAIR((right >> 8) + k);
    float front = blend(v, blend(u, corner(h00, x, y, z), corner(h10, x - 1, y, z)),
        blend(u, corner(h01, x, y - 1, z), corner(h11, x - 1, y - 1, z)));
    float back = blend(v, blend(u, corner(h00 >> 8, x, y, z - 1), corner(h10 >> 8, x - 1, y, z - 1)),
        blend(u, corner(h01 >> 8, x, y - 1, z - 1), corner(h11 >> 8, x - 1, y - 1, z - 1)));
    return blend(fade(z), front, back);
}
task void noise_rows(uniform float out[], uniform int n) {
    uniform float step = 20.f / n;
    uniform int first = taskIndex * ROWS;
    for (uniform int j = first; j < min(n, first + ROWS); j++)
        foreach (i = 0 ... n) {
            float x = -10.f + i * step, total = 0;
            uniform float y = -10.f + j * step, l = 1, o = 1;
            for (uniform int octave = 0; octave < OCTAVES; octave++) {
                total += abs(o * perlin(l * x, l * y, l * 0.6f));
                l *= 1.99f; o *= 0.6f;
            }
            out[j * n + i] = total * 0.5f;
        }
}
export void noise(uniform float out[], uniform int n) {
    launch[PARTS(n, ROWS)] noise_rows(out, n);
}
