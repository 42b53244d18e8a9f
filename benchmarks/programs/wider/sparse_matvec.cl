#define SPARSE_MATVEC(name, hint) \
kernel hint void name(global const int *restrict starts, global const int *restrict columns, \
                      global const float *restrict values, global const float *restrict x, global float *restrict out, int n) { \
    Index row = get_global_id(0); \
    float total = 0; \
    for (int k = starts[row], end = starts[row + 1]; k < end; k++) total += values[k] * x[columns[k]]; \
    out[row] = total; \
}
SPARSE_MATVEC(sparse_matvec, )
SPARSE_MATVEC(scalar, ONE_LANE)
