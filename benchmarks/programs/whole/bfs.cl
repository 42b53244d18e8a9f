kernel void start(global uchar *restrict frontier, global uchar *restrict reached, global int *restrict levels) {
    Index i = get_global_id(0);
    frontier[i] = i == 0; reached[i] = 0; levels[i] = i == 0 ? 0 : -1;
}
#define EXPAND(name, hint) \
kernel hint void name(global const int *restrict starts, global const int *restrict edges, global const uchar *restrict frontier, \
                      global const int *restrict levels, global uchar *restrict reached) { \
    Index i = get_global_id(0); \
    if (frontier[i]) \
        for (int k = starts[i], end = starts[i + 1]; k < end; k++) \
            if (levels[edges[k]] < 0) reached[edges[k]] = 1; \
}
EXPAND(expand, )
EXPAND(scalar, ONE_LANE)
kernel void settle(global uchar *restrict frontier, global uchar *restrict reached, global int *restrict levels, int level) {
    Index i = get_global_id(0);
    uchar now = reached[i];
    frontier[i] = now;
    if (now) { reached[i] = 0; levels[i] = level; }
}
