// The path tracer, with a thread for each pixel.
enum { MATTE, METAL, LAMP, BOUNCES = 6, LEAF = 4 };
constexpr float EPSILON = 1e-3f, FAR = 1e30f;
struct Vec { float x, y, z; };
struct Box { Vec low, high; };
struct alignas(16) Children { Box left, right; };
struct Triangle { Vec corner, edge1, edge2; };
struct alignas(16) Leaf { Triangle triangles[LEAF]; };

__device__ Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ Vec operator*(Vec a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ Vec cross(Vec a, Vec b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
__device__ Vec unit(Vec a) { return a * rsqrtf(dot(a, a)); }

// Philox4x32-10.
__device__ float uniform(unsigned seed, unsigned index, unsigned draw) {
    uint4 s = {index, 0, draw, 0};
#pragma unroll
    for (unsigned round = 0; round < 10; round++)
        s = {__umulhi(s.z, 0xCD9E8D57) ^ s.y ^ (seed + round * 0x9E3779B9), s.z * 0xCD9E8D57,
             __umulhi(s.x, 0xD2511F53) ^ s.w ^ (round * 0xBB67AE85), s.x * 0xD2511F53};
    return (s.x >> 8) * (1.0f / (1 << 24));
}

__device__ float distance_to(Box box, Vec origin, Vec inverse) {
    Vec a = (box.low - origin) * inverse, b = (box.high - origin) * inverse;
    float enters = fmaxf(fmaxf(fminf(a.x, b.x), fminf(a.y, b.y)), fmaxf(fminf(a.z, b.z), 0));
    return enters <= fminf(fminf(fmaxf(a.x, b.x), fmaxf(a.y, b.y)), fmaxf(a.z, b.z)) ? enters : FAR;
}

__device__ float distance_to(Triangle triangle, Vec origin, Vec direction) {
    Vec offset = origin - triangle.corner, p = cross(direction, triangle.edge2), q = cross(offset, triangle.edge1);
    float scale = 1 / dot(p, triangle.edge1);
    float u = dot(offset, p) * scale, v = dot(direction, q) * scale, distance = dot(triangle.edge2, q) * scale;
    return u >= 0 && v >= 0 && u + v <= 1 && distance > EPSILON ? distance : FAR;
}

__device__ int first_hit(const Children* tree, const Leaf* mesh, int leaves, Vec origin, Vec direction, float& shortest) {
    Vec inverse = {1 / direction.x, 1 / direction.y, 1 / direction.z};
    int nearest = -1, stack[32], size = 1;
    stack[0] = 1;
    while (size) {
        int node = stack[--size];
        while (0 < node && node < leaves) {
            Children children = tree[node];
            float left = distance_to(children.left, origin, inverse), right = distance_to(children.right, origin, inverse);
            int near = 2 * node + (right < left);
            if (fmaxf(left, right) < shortest) stack[size++] = near ^ 1;
            node = fminf(left, right) < shortest ? near : 0;
        }
        if (!node) continue;
        Leaf leaf = mesh[node - leaves];
#pragma unroll
        for (int k = 0; k < LEAF; k++) {
            float distance = distance_to(leaf.triangles[k], origin, direction);
            if (distance < shortest) nearest = (node - leaves) * LEAF + k, shortest = distance;
        }
    }
    return nearest;
}

extern "C" __global__ void trace(
    Vec* __restrict__ film, const Children* __restrict__ tree, const Leaf* __restrict__ mesh,
    const Vec* __restrict__ colours, const int* __restrict__ materials, const Vec* __restrict__ camera,
    int leaves, int width, int height, int samples) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    int pixel = row * width + column;
    Vec total = {0, 0, 0};
    for (int sample = 0; sample < samples; sample++) {
        float u = (column + uniform(sample, pixel, 0) - width / 2) / height;
        float v = (height / 2 - row - uniform(sample, pixel, 1)) / height;
        Vec origin = camera[0], direction = unit(camera[1] * u + camera[2] * v + camera[3]), throughput = {1, 1, 1};
        for (int bounce = 1; bounce <= BOUNCES; bounce++) {
            float distance = FAR;
            int index = first_hit(tree, mesh, leaves, origin, direction, distance);
            throughput = throughput * (index < 0 ? Vec{0.5f, 0.6f, 0.8f} : colours[index]);
            if (index < 0 || materials[index] == LAMP) {
                total = total + throughput;
                break;
            }
            Triangle triangle = ((const Triangle*)mesh)[index];
            Vec normal = unit(cross(triangle.edge1, triangle.edge2));
            if (dot(normal, direction) > 0) normal = normal * -1;
            float z = 2 * uniform(sample, pixel, 2 * bounce) - 1, ring = sqrtf(1 - z * z);
            float angle = 6.2831853f * uniform(sample, pixel, 2 * bounce + 1);
            Vec scatter = {ring * cosf(angle), ring * sinf(angle), z};
            origin = origin + direction * distance;
            direction = unit(materials[index] == MATTE ? normal * 1.001f + scatter
                                                       : direction - normal * (2 * dot(direction, normal)) + scatter * 0.1f);
        }
    }
    film[pixel] = total * (1.0f / samples);
}
