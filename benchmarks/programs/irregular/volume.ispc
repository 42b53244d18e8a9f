typedef float<3> Vec;
static inline Vec unit(Vec v) { return v * INV_SQRT(v.x * v.x + v.y * v.y + v.z * v.z); }
static inline void span(Vec origin, Vec direction, float &near, float &far) {
    Vec inverse = 1.f / direction;
    Vec a = (0.f - origin) * inverse, b = (1.f - origin) * inverse;
    near = max(max(0.f, min(a.x, b.x)), max(min(a.y, b.y), min(a.z, b.z)));
    far = min(max(a.x, b.x), min(max(a.y, b.y), max(a.z, b.z)));
}
static inline float blend(float t, float a, float b) { return a + t * (b - a); }
static inline float plane(const uniform float *uniform density, uniform int side, int at, float u, float v) {
    return blend(v, blend(u, density[at], (density + 1)[at]), blend(u, (density + side)[at], (density + side + 1)[at]));
}
static inline float sample(const uniform float density[], uniform int side, Vec point) {
    Vec scaled = point * (float)(side - 1);
    int i = clamp((int)scaled.x, 0, side - 2), j = clamp((int)scaled.y, 0, side - 2), k = clamp((int)scaled.z, 0, side - 2);
    int at = (k * side + j) * side + i;
    float u = scaled.x - i, v = scaled.y - j;
    return blend(scaled.z - k, plane(density, side, at, u, v), plane(density + side * side, side, at, u, v));
}
static inline float lit(const uniform float density[], uniform int side, Vec point) {
    Vec lamp = {-0.6f, 1.7f, 0.2f};
    Vec direction = unit(lamp - point);
    float near, far, depth = 0;
    span(point, direction, near, far);
    for (float t = SHADOW_STEP / 2; t < far; t += SHADOW_STEP) depth += sample(density, side, point + direction * t);
    return exp(-EXTINCTION * SHADOW_STEP * depth);
}
task void march_rows(const uniform float density[], uniform int side, uniform float image[], uniform int n) {
    uniform int first = taskIndex * 4;
    uniform float pitch = 0.8f / n;
    foreach_tiled (y = first ... min(n, first + 4), x = 0 ... n) {
        Vec eye = {0.5f, 0.6f, -1.3f}, aim = {x * pitch - 0.4001f, 0.3501f - y * pitch, 1.f};
        Vec direction = unit(aim);
        float t, far, light = 0, clear = 1;
        span(eye, direction, t, far);
        while (and(t < far, clear > 0.005f)) {
            Vec point = eye + direction * t;
            float thickness = EXTINCTION * STEP * sample(density, side, point);
            light += clear * thickness * lit(density, side, point);
            clear *= exp(-thickness);
            t += STEP;
        }
        image[y * n + x] = light;
    }
}
export void march(const uniform float density[], uniform int side, uniform float image[], uniform int n) {
    launch[PARTS(n, 4)] march_rows(density, side, image, n);
}
