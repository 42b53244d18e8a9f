#define FAR 1e30f
typedef float<3> Vec;
static const uniform float centres[3][3] = {CENTRES};
static inline float inner(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline void meet_sphere(uniform int k, Vec origin, Vec direction, float &reach, Vec &normal) {
    Vec offset = {origin.x - centres[k][0], origin.y - centres[k][1], origin.z - centres[k][2]};
    float along = -inner(offset, direction);
    float gap = along * along - inner(offset, offset) + RADIUS * RADIUS;
    if (any(gap > 0)) {
        float distance = along - sqrt(gap);
        if (and(0 < distance, distance < reach)) { reach = distance; normal = (offset + direction * distance) * (1 / RADIUS); }
    }
}
static inline float nearest_hit(Vec origin, Vec direction, Vec &normal) {
    float reach = select(direction.y < 0, (-RADIUS - origin.y) / direction.y, (varying float)FAR);
    normal.x = 0; normal.y = 1; normal.z = 0;
    meet_sphere(0, origin, direction, reach, normal);
    meet_sphere(1, origin, direction, reach, normal);
    meet_sphere(2, origin, direction, reach, normal);
    return reach;
}
static inline float draw(uint32 &state) {
    state = state * 1664525u + 1013904223u;
    return (int)(state >> 8) * (1.f / 16777216);
}
static inline uint32 scramble(uint32 h) {
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return h ^ h >> 16;
}
task void occlusion_row(uniform float image[], uniform int n) {
    uniform int y = taskIndex;
    uniform float pitch = 1.6f / n;
    foreach (x = 0 ... n) {
        Vec eye = {0, 0.4f, 0}, aim = {x * pitch - 0.8f, 0.4001f - y * pitch, 1.f}, normal, unused;
        Vec direction = aim * INV_SQRT(inner(aim, aim));
        float reach = nearest_hit(eye, direction, normal);
        int clear = 0;
        if (any(reach < 100)) {  // Lanes that see the sky come along, which spares the masks.
            Vec point = eye + direction * reach + normal * 0.001f;
            float sign = floatbits(signbits(normal.z) | 0x3F800000);
            float a = -1 / (sign + normal.z);
            float b = normal.x * normal.y * a;
            Vec across = {1 + sign * normal.x * normal.x * a, sign * b, -sign * normal.x};
            Vec up = {b, sign + normal.y * normal.y * a, -normal.y};
            uint32 state = scramble(y * n + x);
            for (uniform int k = 0; k < SAMPLES; k++) {
                float u = draw(state);
                float spread = sqrt(u), sine, cosine;
                sincos(2 * PI * draw(state), &sine, &cosine);
                Vec ray = across * (spread * cosine) + up * (spread * sine) + normal * sqrt(1 - u);
                if (nearest_hit(point, ray, unused) == FAR) clear++;
            }
        }
        image[y * n + x] = select(reach < 100, clear * (1.f / SAMPLES), (varying float)0);
    }
}
export void occlusion(uniform float image[], uniform int n) { launch[n] occlusion_row(image, n); }
