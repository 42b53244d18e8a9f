static inline int bin(float sample) { return clamp((int)(sample * BINS), 0, BINS - 1); }

// For a CPU: an item counts a strip in private memory.
kernel void tally_an_item(global const float *restrict samples, global int *restrict counts, int n) {
    int tally[BINS] = {0};
    for (int i = get_global_id(0) * STRIP, end = min(n, i + STRIP); i < end; i++) tally[bin(samples[i])]++;
    for (int k = 0; k < BINS; k++)
        if (tally[k]) atomic_add(counts + k, tally[k]);
}
// For a GPU: a group counts a strip in shared memory.
kernel void GROUP(BINS, 1) tally_a_group(global const float *restrict samples, global int *restrict counts, int n) {
    local int tally[BINS];
    int me = get_local_id(0), first = get_group_id(0) * STRIP, end = min(n, first + STRIP);
    tally[me] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 8
    for (int i = first + me; i < end; i += BINS) atomic_add(tally + bin(samples[i]), 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tally[me]) atomic_add(counts + me, tally[me]);
}
kernel void histogram_naive(global const float *restrict samples, global int *restrict counts, int n) {
    atomic_add(counts + bin(samples[get_global_id(0)]), 1);
}
