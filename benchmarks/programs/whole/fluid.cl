#define FROM_LEFT(k, row) (x > 0 ? old[k * plane + row + x - 1] : old[k * plane + row + w - 1])
#define FROM_RIGHT(k, row) (x < w - 1 ? old[k * plane + row + x + 1] : old[k * plane + row])
#define RELAX(k, opposite, weight, along) next[k * plane + here + x] = wall ? f##opposite \
    : f##k + rate * (weight * density * (rest + 3 * (along) + 4.5f * (along) * (along)) - f##k);
kernel void flow(global const float *restrict old, global const uchar *restrict solid, global float *restrict next,
                 float rate, int h, int w) {
    Index x = get_global_id(0), y = get_global_id(1), plane = (Index)w * h;
    Index here = y * w, before = (y > 0 ? y - 1 : h - 1) * w, after = (y < h - 1 ? y + 1 : 0) * w;
    float f0 = old[here + x], f2 = old[2 * plane + before + x], f4 = old[4 * plane + after + x];
    float f1 = FROM_LEFT(1, here), f5 = FROM_LEFT(5, before), f8 = FROM_LEFT(8, after);
    float f3 = FROM_RIGHT(3, here), f6 = FROM_RIGHT(6, before), f7 = FROM_RIGHT(7, after);
    float density = f0 + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8;
    float ux = (f1 + f5 + f8 - f3 - f6 - f7) / density, uy = (f2 + f5 + f6 - f4 - f7 - f8) / density;
    float rest = 1 - 1.5f * (ux * ux + uy * uy);
    bool wall = solid[here + x];
    RELAX(0, 0, 4.f / 9, 0.f)
    RELAX(1, 3, 1.f / 9, ux) RELAX(2, 4, 1.f / 9, uy) RELAX(3, 1, 1.f / 9, -ux) RELAX(4, 2, 1.f / 9, -uy)
    RELAX(5, 7, 1.f / 36, ux + uy) RELAX(6, 8, 1.f / 36, uy - ux) RELAX(7, 5, 1.f / 36, -ux - uy) RELAX(8, 6, 1.f / 36, ux - uy)
}
