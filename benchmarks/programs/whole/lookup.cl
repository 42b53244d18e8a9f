#define ADD(c) totals.c += density * (low.c + fraction * (high.c - low.c));
#define CROSS_SECTIONS(name, hint) \
kernel hint void name(global const float *restrict energies, global const float4 *restrict tables, \
                      global const float *restrict densities, global float4 *restrict out, int nuclides, int rows) { \
    Index i = get_global_id(0); \
    float position = energies[i] * (rows - 1); \
    int row = position; \
    float fraction = position - row; \
    float4 totals = {0, 0, 0, 0}; \
    for (int nuclide = 0; nuclide < nuclides; nuclide++, row += rows) { \
        float4 low = tables[row], high = tables[row + 1]; \
        float density = densities[nuclide]; \
        ADD(x) ADD(y) ADD(z) ADD(w) \
    } \
    out[i] = totals; \
}
CROSS_SECTIONS(cross_sections, )
CROSS_SECTIONS(scalar, ONE_LANE)
