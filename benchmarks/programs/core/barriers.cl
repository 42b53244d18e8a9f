#define TREE_REDUCE(name, unroll) \
kernel void GROUP(TREE, 1) name(global const int *restrict a, global int *restrict partial) { \
    local int scratch[TREE]; \
    Index me = get_local_id(0); \
    scratch[me] = a[get_global_id(0)]; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    _Pragma(unroll) for (int stride = TREE / 2; stride > 0; stride >>= 1) { \
        if (me < stride) scratch[me] += scratch[me + stride]; \
        barrier(CLK_LOCAL_MEM_FENCE); \
    } \
    if (me == 0) partial[get_group_id(0)] = scratch[0]; \
}
TREE_REDUCE(tree_reduce, "unroll 1")
TREE_REDUCE(tree_reduce_unrolled, "unroll")

kernel void GROUP(TILE, TILE) tiled_matmul(global const float *restrict a, global const float *restrict b, global float *restrict c, int n) {
    local float ta[TILE][TILE], tb[TILE][TILE];
    Index x = get_local_id(0), y = get_local_id(1), col = get_global_id(0), row = get_global_id(1);
    float acc = 0;
    for (int base = 0; base < n; base += TILE) {
        ta[y][x] = a[row * n + base + x];
        tb[y][x] = b[(base + y) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int k = 0; k < TILE; k++) acc += ta[y][k] * tb[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = acc;
}
