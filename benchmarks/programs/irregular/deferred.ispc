struct Lights { const uniform float *x, *y, *z, *radius, *r, *g, *b; int count; };
#define SLOPE(pixel, length) (((pixel) - (length) * 0.5f) / h)
static inline bool inside(float position, float z, float radius, uniform float edge) {
    return position - edge * z <= radius * sqrt(1 + edge * edge);
}
static inline uniform int cull(const uniform float depth[], const uniform Lights &lights, uniform int x0,
                               uniform int y0, uniform int w, uniform int h, uniform int list[]) {
    float nearest = INFINITY, farthest = 0;
    for (uniform int y = y0; y < y0 + TILE; y++)
        foreach (x = 0 ... TILE) {
            float z = depth[y * w + x0 + x];
            nearest = min(nearest, z); farthest = max(farthest, z);
        }
    uniform float near = reduce_min(nearest), far = reduce_max(farthest);
    uniform float left = SLOPE(x0, w), right = SLOPE(x0 + TILE, w), top = SLOPE(y0, h), bottom = SLOPE(y0 + TILE, h);
    uniform int count = 0;
    foreach (k = 0 ... lights.count) {
        float x = lights.x[k], y = lights.y[k], z = lights.z[k], radius = lights.radius[k];
        bool across = and(inside(x, z, radius, right), inside(-x, z, radius, -left));
        bool down = and(inside(y, z, radius, bottom), inside(-y, z, radius, -top));
        if (and(and(z + radius >= near, z - radius <= far), and(across, down))) count += packed_store_active(list + count, k);
    }
    return count;
}
static inline uint8 encoded(float light, uint8 albedo) {
    return (int)(255 * pow(clamp(light * (int)albedo * (1 / 255.f), 1e-30f, 1.f), 1 / 2.2f));
}
#define PARAMETERS const uniform float depth[], const uniform uint16 surface[], const uniform uint8 albedo[], \
                   const uniform float rows[], uniform uint8 image[], uniform int m, uniform int w, uniform int h
task void render_tiles(PARAMETERS) {
    uniform int y0 = taskIndex * TILE, plane = w * h, list[LIGHTS + programCount];
    uniform Lights lights = {rows, rows + m, rows + 2 * m, rows + 3 * m, rows + 4 * m, rows + 5 * m, rows + 6 * m, m};
    for (uniform int x0 = 0; x0 < w; x0 += TILE) {
        uniform int count = cull(depth, lights, x0, y0, w, h, list);
        for (uniform int y = y0; y < y0 + TILE; y++)
            foreach (x = 0 ... TILE) {
                int at = y * w + x0 + x;
                float pz = depth[at];
                float px = SLOPE(x0 + x, w) * pz, py = SLOPE(y, h) * pz;
                float nx = half_to_float(surface[at]), ny = half_to_float(surface[plane + at]);
                float shine = half_to_float(surface[2 * plane + at]), power = half_to_float(surface[3 * plane + at]);
                float nz = -sqrt(1 - nx * nx - ny * ny), view = INV_SQRT(px * px + py * py + pz * pz);
                float red = 0, green = 0, blue = 0;
                for (uniform int k = 0; k < count; k++) {
                    uniform int light = list[k];
                    uniform float radius = lights.radius[light];
                    float dx = lights.x[light] - px, dy = lights.y[light] - py, dz = lights.z[light] - pz;
                    float squared = dx * dx + dy * dy + dz * dz;
                    cif (squared < radius * radius) {
                        float distance = sqrt(squared);
                        float inverse = 1.f / distance;
                        dx *= inverse; dy *= inverse; dz *= inverse;
                        float facing = nx * dx + ny * dy + nz * dz;
                        cif (facing > 0) {
                            float hx = dx - px * view, hy = dy - py * view, hz = dz - pz * view;
                            float cosine = (nx * hx + ny * hy + nz * hz) * INV_SQRT(hx * hx + hy * hy + hz * hz);
                            float strength = facing * (1 - distance / radius) * (1 + shine * pow(max(cosine, 0.01f), power));
                            red += strength * lights.r[light]; green += strength * lights.g[light]; blue += strength * lights.b[light];
                        }
                    }
                }
                image[at] = encoded(red, albedo[at]);
                image[plane + at] = encoded(green, albedo[plane + at]);
                image[2 * plane + at] = encoded(blue, albedo[2 * plane + at]);
            }
    }
}
export void render(PARAMETERS) { launch[h / TILE] render_tiles(depth, surface, albedo, rows, image, m, w, h); }
