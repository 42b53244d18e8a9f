// With RATE varying, each lane of a task has a strip. With uniform, the task has one, in scalar code.
#define PASS const uniform uint32 keys[], uniform int shift, uniform int counts[], uniform uint32 out[], uniform int n, uniform int strips
#define EACH_KEY(RATE) for (RATE int i = strip * PARTS(n, strips); i < end; i++)
#define MY_STRIP(RATE, id) \
    RATE int strip = id, cells[256]; \
    RATE int end = min(n, (strip + 1) * PARTS(n, strips));
#define SORT(name, RATE, id, tasks) \
task void name##_count(PASS) { \
    MY_STRIP(RATE, id) \
    for (uniform int digit = 0; digit < 256; digit++) cells[digit] = 0; \
    EACH_KEY(RATE) cells[(RATE int)(keys[i] >> shift & 255)]++; \
    for (uniform int digit = 0; digit < 256; digit++) counts[digit * strips + strip] = cells[digit]; \
} \
task void name##_scatter(PASS) { \
    MY_STRIP(RATE, id) \
    for (uniform int digit = 0; digit < 256; digit++) cells[digit] = counts[digit * strips + strip]; \
    EACH_KEY(RATE) { \
        RATE uint32 key = keys[i]; \
        RATE int place = cells[(RATE int)(key >> shift & 255)]++; \
        out[place] = key; \
    } \
} \
export void name(uniform uint32 keys[], uniform uint32 spare[], uniform uint32 out[], uniform int counts[], uniform int n, uniform int strips) { \
    for (uniform int shift = 0; shift < 32; shift += 8) { \
        uniform uint32 *uniform target = shift & 8 ? out : spare; \
        launch[tasks] name##_count(keys, shift, counts, target, n, strips); \
        sync; \
        scan(counts, strips); \
        launch[tasks] name##_scatter(keys, shift, counts, target, n, strips); \
        sync; \
        keys = target; \
    } \
}
static void scan(uniform int counts[], uniform int strips) {
    uniform int total = 0;
    for (uniform int k = 0; k < 256 * strips; k++) {
        uniform int count = counts[k];
        counts[k] = total;
        total += count;
    }
}
SORT(strip_a_lane, varying, (uniform int)taskIndex * programCount + programIndex, strips / programCount)
SORT(strip_a_task, uniform, taskIndex, strips)
