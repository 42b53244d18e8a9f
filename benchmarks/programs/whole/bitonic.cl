kernel void copy(global const int *restrict source, global int *restrict target) {
    target[get_global_id(0)] = source[get_global_id(0)];
}
kernel void exchange(global int *keys, int run, int stride) {
    Index i = get_global_id(0);
    int partner = (int)i ^ stride;
    if (partner > (int)i) {
        int a = keys[i], b = keys[partner];
        if ((a > b) == (((int)i & run) == 0)) { keys[i] = b; keys[partner] = a; }
    }
}
