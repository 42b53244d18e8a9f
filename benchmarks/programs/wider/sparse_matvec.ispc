#define PARAMETERS const uniform int starts[], const uniform int columns[], const uniform float values[], \
                   const uniform float x[], uniform float out[], uniform int n
#define EXPORT(name) export void name(PARAMETERS) { launch[PARTS(n, PART)] name##_part(starts, columns, values, x, out, n); }

task void row_a_lane_part(PARAMETERS) {
    uniform int first = taskIndex * PART;
    foreach (row = first ... min(n, first + PART)) {
        float total = 0;
        int end = starts[row + 1];
        for (int k = starts[row]; k < end; k++) total += values[k] * x[columns[k]];
        out[row] = total;
    }
}
task void row_a_gang_part(PARAMETERS) {
    for (uniform int row = taskIndex * PART; row < min(n, (taskIndex + 1) * PART); row++) {
        float total = 0;
        foreach (k = starts[row] ... starts[row + 1]) total += values[k] * x[columns[k]];
        out[row] = reduce_add(total);
    }
}
task void scalar_part(PARAMETERS) {
    for (uniform int row = taskIndex * PART; row < min(n, (taskIndex + 1) * PART); row++) {
        uniform float total = 0;
        for (uniform int k = starts[row], end = starts[row + 1]; k < end; k++) total += values[k] * x[columns[k]];
        out[row] = total;
    }
}
EXPORT(row_a_lane)
EXPORT(row_a_gang)
EXPORT(scalar)
