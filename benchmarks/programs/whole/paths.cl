kernel void descend(global const int *restrict above, global const int *restrict costs, int row, global int *restrict below, int n) {
    Index x = get_global_id(0);
    int best = above[x];
    if (x > 0) best = min(best, above[x - 1]);
    if (x < n - 1) best = min(best, above[x + 1]);
    below[x] = best + costs[(Index)row * n + x];
}
