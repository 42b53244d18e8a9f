struct Box { float low[3], high[3]; };
struct Link { int first, count, axis; };
struct Triangle { float corner[3], edge1[3], edge2[3]; };
#define DOT(a, b) (a[0] * b[0] + a[1] * b[1] + a[2] * b[2])
#define CROSS(a, b) {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}
#define SLAB(k) { \
    float a = (box.low[k] - eye[k]) * inverse[k], b = (box.high[k] - eye[k]) * inverse[k]; \
    near = max(near, min(a, b)); far = min(far, max(a, b)); }

static inline bool meets_box(const uniform Box &box, const uniform float eye[3], const float inverse[3], float reach) {
    float near = 0, far = reach;
    SLAB(0) SLAB(1) SLAB(2)
    return near <= far;
}
static inline float nearer_hit(const uniform Triangle &t, const uniform float eye[3], const float direction[3], float reach) {
    uniform float offset[3] = {eye[0] - t.corner[0], eye[1] - t.corner[1], eye[2] - t.corner[2]};
    uniform float q[3] = CROSS(offset, t.edge1);
    float p[3] = CROSS(direction, t.edge2);
    float scale = 1.f / DOT(p, t.edge1);
    float u = DOT(offset, p) * scale, v = DOT(direction, q) * scale, distance = DOT(t.edge2, q) * scale;
    return select(and(and(and(u >= 0, v >= 0), u + v <= 1), and(0 < distance, distance < reach)), distance, reach);
}
#define PARAMETERS const uniform Box boxes[], const uniform Link links[], const uniform Triangle triangles[], \
                   uniform float eye_x, uniform float eye_y, uniform float eye_z, uniform float depth[], uniform int n
task void trace_rows(PARAMETERS) {
    uniform float eye[3] = {eye_x, eye_y, eye_z}, pitch = 1.5f / n;
    uniform int first = taskIndex * ROWS, stack[STACK];
    foreach_tiled (y = first ... min(n, first + ROWS), x = 0 ... n) {
        float direction[3] = {x * pitch - 0.9001f, 0.7501f - y * pitch, 1.f}, reach = 1e30f;
        float inverse[3] = {1.f / direction[0], 1.f / direction[1], 1.f};
        uniform int backwards[3] = {any(direction[0] < 0) ? 1 : 0, any(direction[1] < 0) ? 1 : 0, 0}, top = 1;
        stack[0] = 0;
        while (top > 0) {
            uniform int node = stack[--top];
            if (any(meets_box(boxes[node], eye, inverse, reach))) {
                uniform Link link = links[node];
                if (link.count > 0) {
                    for (uniform int k = link.first; k < link.first + link.count; k++)
                        reach = nearer_hit(triangles[k], eye, direction, reach);
                } else {
                    stack[top++] = link.first + 1 - backwards[link.axis];
                    stack[top++] = link.first + backwards[link.axis];
                }
            }
        }
        depth[y * n + x] = reach;
    }
}
export void trace(PARAMETERS) { launch[PARTS(n, ROWS)] trace_rows(boxes, links, triangles, eye_x, eye_y, eye_z, depth, n); }
