// The kernels of with_cupy.py, which defines the constants. An atom is one aligned load, and its list a column.

__device__ float4 apart(float4 a, float4 b, float side, float over) {
    float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
    x -= side * rintf(x * over), y -= side * rintf(y * over), z -= side * rintf(z * over);
    return make_float4(x, y, z, x * x + y * y + z * z);
}

__device__ int wrapped(float coordinate, float side, int cells) {
    int cell = (int)floorf(coordinate * (cells / side)) % cells;
    return cell < 0 ? cell + cells : cell;
}

__device__ int beside(int cell, int shift, int cells) {
    return cell + shift < 0 ? cells - 1 : cell + shift == cells ? 0 : cell + shift;
}

// The last component is the potential energy.
__device__ float4 force_on(int i, int n, float side, const float4* position, const int* neighbours, int count) {
    float4 here = position[i], force = make_float4(0, 0, 0, 0);
    float over = 1 / side;
#pragma unroll 4
    for (int k = 0; k < count; k++) {
        float4 d = apart(here, position[neighbours[k * n + i]], side, over);
        if (d.w < CUTOFF * CUTOFF) {
            float inverse = 1 / d.w, sixth = inverse * inverse * inverse, push = sixth * (48 * sixth - 24) * inverse;
            force.x += push * d.x, force.y += push * d.y, force.z += push * d.z;
            force.w += 4 * sixth * (sixth - 1) - SHIFT;
        }
    }
    return force;
}

#define EACH_ATOM int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return

extern "C" __global__ void count_cells(int n, float side, int cells, const float4* position, int* cell, int* crowd) {
    EACH_ATOM;
    float4 p = position[i];
    int own = (wrapped(p.x, side, cells) * cells + wrapped(p.y, side, cells)) * cells + wrapped(p.z, side, cells);
    cell[i] = own;
    atomicAdd(crowd + own + 1, 1);
}

extern "C" __global__ void list_neighbours(int n, float side, int cells, const float4* __restrict__ position,
                                           const int* __restrict__ starts, int* __restrict__ neighbours, int* count) {
    EACH_ATOM;
    float4 here = position[i];
    float over = 1 / side;
    int x = wrapped(here.x, side, cells), y = wrapped(here.y, side, cells), z = wrapped(here.z, side, cells), found = 0;
    for (int a = -1; a < 2; a++)
        for (int b = -1; b < 2; b++)
            for (int c = -1; c < 2; c++) {
                int cell = (beside(x, a, cells) * cells + beside(y, b, cells)) * cells + beside(z, c, cells);
                for (int j = starts[cell], end = starts[cell + 1]; j < end; j++)
                    if (apart(here, position[j], side, over).w < REACH * REACH && j != i)
                        neighbours[found++ * n + i] = j;
            }
    count[i] = found;
}

extern "C" __global__ void kick(int n, float side, const float4* __restrict__ position, float4* __restrict__ velocity,
                                const int* __restrict__ neighbours, const int* __restrict__ count) {
    EACH_ATOM;
    float4 f = force_on(i, n, side, position, neighbours, count[i]), v = velocity[i];
    velocity[i] = make_float4(v.x + f.x * TIME_STEP, v.y + f.y * TIME_STEP, v.z + f.z * TIME_STEP, 0);
}

extern "C" __global__ void drift(int n, float4* __restrict__ position, const float4* __restrict__ velocity) {
    EACH_ATOM;
    float4 p = position[i], v = velocity[i];
    position[i] = make_float4(p.x + v.x * TIME_STEP, p.y + v.y * TIME_STEP, p.z + v.z * TIME_STEP, 0);
}

extern "C" __global__ void energies(int n, float side, const float4* __restrict__ position, const float4* velocity,
                                    const int* __restrict__ neighbours, const int* count, float* __restrict__ out) {
    EACH_ATOM;
    float4 f = force_on(i, n, side, position, neighbours, count[i]), v = velocity[i];
    float x = v.x + f.x * (TIME_STEP / 2), y = v.y + f.y * (TIME_STEP / 2), z = v.z + f.z * (TIME_STEP / 2);
    out[i] = f.w / (2 * n), out[n + i] = (x * x + y * y + z * z) / (2 * n);
}
