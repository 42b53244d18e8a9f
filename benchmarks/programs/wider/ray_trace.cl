// A struct vectorises across work-items better than float3 does.
typedef struct { float x, y, z; } Vec;
typedef struct { Vec centre; float radius, albedo; } Sphere;
static inline Vec add(Vec a, Vec b) { return (Vec){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline Vec sub(Vec a, Vec b) { return (Vec){a.x - b.x, a.y - b.y, a.z - b.z}; }
static inline Vec scale(Vec a, float s) { return (Vec){a.x * s, a.y * s, a.z * s}; }
static inline float inner(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline Vec unit(Vec a) { return scale(a, 1.f / sqrt(inner(a, a))); }
static inline Sphere sphere_at(global const float *restrict spheres, int k) {
    global const float *row = spheres + 5 * k;
    return (Sphere){{row[0], row[1], row[2]}, row[3], row[4]};
}
static inline int first_hit(global const float *restrict spheres, int count, Vec origin, Vec direction, float *reach) {
    int index = -1;
    float closest = INFINITY;
    for (int k = 0; k < count; k++) {
        Sphere sphere = sphere_at(spheres, k);
        Vec offset = sub(sphere.centre, origin);
        float along = inner(offset, direction);
        float gap = along * along - inner(offset, offset) + sphere.radius * sphere.radius;
        if (gap > 0) {
            float t = along - sqrt(gap);
            if (0.01f < t && t < closest) { closest = t; index = k; }
        }
    }
    *reach = closest;
    return index;
}
kernel void ray_trace(global const float *restrict spheres, global float *restrict out, int count, int w, int h) {
    int i = get_global_id(0), j = get_global_id(1);
    float pitch = 1.f / h, light = 0, weight = 1, reach;
    Vec sun = {0.48f, 0.8f, -0.36f}, origin = {0, 0, 0};
    Vec direction = unit((Vec){(i - w / 2) * pitch, (h / 2 - j) * pitch, 1.f});
    for (int bounce = 0; bounce < 3; bounce++) {
        int index = first_hit(spheres, count, origin, direction, &reach);
        if (index < 0) { light += weight * (0.5f + 0.3f * direction.y); break; }
        Sphere sphere = sphere_at(spheres, index);
        origin = add(origin, scale(direction, reach));
        Vec normal = unit(sub(origin, sphere.centre));
        float facing = inner(normal, sun);
        if (facing > 0 && first_hit(spheres, count, origin, sun, &reach) < 0) light += weight * sphere.albedo * facing;
        weight *= 0.4f;
        direction = sub(direction, scale(normal, 2.f * inner(direction, normal)));
    }
    out[j * w + i] = light;
}
