typedef float<3> Vec;
struct Sphere { float x, y, z, radius, albedo; };
static inline float inner(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline Vec unit(Vec a) { return a * INV_SQRT(inner(a, a)); }
static inline int first_hit(const uniform Sphere spheres[], uniform int count, Vec origin, Vec direction, float &reach) {
    int index = -1;
    float closest = INFINITY;
    for (uniform int k = 0; k < count; k++) {
        Vec offset = {spheres[k].x - origin.x, spheres[k].y - origin.y, spheres[k].z - origin.z};
        float along = inner(offset, direction);
        float gap = along * along - inner(offset, offset) + spheres[k].radius * spheres[k].radius;
        cif (gap > 0) {
            float t = along - sqrt(gap);
            if (and(0.01f < t, t < closest)) { closest = t; index = k; }
        }
    }
    reach = closest;
    return index;
}
task void ray_trace_rows(const uniform Sphere spheres[], uniform float out[], uniform int count, uniform int w, uniform int h) {
    uniform int first = taskIndex * ROWS;
    uniform float pitch = 1.f / h;
    for (uniform int j = first; j < min(h, first + ROWS); j++)
        foreach (i = 0 ... w) {
            float light = 0, weight = 1, reach;
            Vec sun = {0.48f, 0.8f, -0.36f}, origin = {0, 0, 0}, aim = {(i - w / 2) * pitch, (h / 2 - j) * pitch, 1.f};
            Vec direction = unit(aim);
            for (uniform int bounce = 0; bounce < 3; bounce++) {
                int index = first_hit(spheres, count, origin, direction, reach);
                if (index < 0) { light += weight * (0.5f + 0.3f * direction.y); break; }
                Vec centre = {spheres[index].x, spheres[index].y, spheres[index].z};
                origin = origin + direction * reach;
                Vec normal = unit(origin - centre);
                float facing = inner(normal, sun);
                if (facing > 0)
                    if (first_hit(spheres, count, origin, sun, reach) < 0) light += weight * spheres[index].albedo * facing;
                weight *= 0.4f;
                direction = direction - normal * (2.f * inner(direction, normal));
            }
            out[j * w + i] = light;
        }
}
export void ray_trace(const uniform Sphere spheres[], uniform float out[], uniform int count, uniform int w, uniform int h) {
    launch[PARTS(h, ROWS)] ray_trace_rows(spheres, out, count, w, h);
}
