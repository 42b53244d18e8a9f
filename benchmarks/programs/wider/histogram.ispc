#define PARAMETERS const uniform float samples[], uniform int counts[], uniform int n
#define EXPORT(name) export void name(PARAMETERS) { launch[omp_get_max_threads()] name##_part(samples, counts, n); }
#define MY_PART uniform int each = PARTS(n, taskCount); uniform int first = taskIndex * each; uniform int end = min(n, first + each)
static inline int bin(float sample) { return clamp((int)(sample * BINS), 0, BINS - 1); }

// The lanes find a block's bins, and scalar code counts them.
task void tally_a_task_part(PARAMETERS) {
    MY_PART;
    uniform int tally[BINS], bins[256];
    foreach (k = 0 ... BINS) tally[k] = 0;
    for (; first < end; first += 256) {
        uniform int count = min(256, end - first);
        foreach (i = 0 ... count) bins[i] = bin(samples[first + i]);
        for (uniform int i = 0; i < count; i++) tally[bins[i]]++;
    }
    for (uniform int k = 0; k < BINS; k++) atomic_add_global(counts + k, tally[k]);
}
task void tally_a_lane_part(PARAMETERS) {
    MY_PART;
    int tally[BINS];
    for (uniform int k = 0; k < BINS; k++) tally[k] = 0;
    foreach (i = first ... end) tally[bin(samples[i])]++;
    for (uniform int k = 0; k < BINS; k++) atomic_add_global(counts + k, (uniform int)reduce_add(tally[k]));
}
task void histogram_naive_part(PARAMETERS) {
    MY_PART;
    foreach (i = first ... end) atomic_add_global(counts + bin(samples[i]), 1);
}
EXPORT(tally_a_task)
EXPORT(tally_a_lane)
EXPORT(histogram_naive)
