// A warp shares each group's sums and its median, which is Torben's; the first lane slides the window.
constexpr long long DAY = 86400, WEEK = 7 * DAY, MONDAY = 4 * DAY;
constexpr double HUGE = 1.7e308;

template <class T, class Combine> __device__ T over_warp(T value, Combine combine) {
#pragma unroll
    for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
    return value;
}
template <class T> __device__ T warp_sum(T x) { return over_warp(x, [](T a, T b) { return a + b; }); }
template <class T> __device__ T warp_min(T x) { return over_warp(x, [](T a, T b) { return a < b ? a : b; }); }
template <class T> __device__ T warp_max(T x) { return over_warp(x, [](T a, T b) { return a > b ? a : b; }); }

__device__ double median(const double* values, int count, int lane, double low, double high) {
    while (low < high) {
        double middle = (low + high) / 2, pivot = middle < high ? middle : low, below = low, above = high;
        int under = 0;
        for (int k = lane; k < count; k += 32) {
            double x = values[k];
            if (x <= pivot) under++, below = fmax(below, x);
            else above = fmin(above, x);
        }
        under = warp_sum(under);
        if (2 * under >= count) high = warp_max(below);
        if (2 * under <= count) low = warp_min(above);
    }
    return (low + high) / 2;
}

extern "C" __global__ void summarise(
    const long long* __restrict__ starts, const long long* __restrict__ times, const double* __restrict__ amounts,
    double* __restrict__ numbers, long long* __restrict__ gaps, int groups) {
    int group = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (group >= groups) return;
    int count = starts[group + 1] - starts[group];
    times += starts[group], amounts += starts[group];
    double total = 0, weekend = 0, squares = 0, low = HUGE, high = -HUGE;
    long long gap = 0;
    for (int k = lane; k < count; k += 32) {
        double amount = amounts[k];
        long long phase = (times[k] - MONDAY) % WEEK;
        total += amount, low = fmin(low, amount), high = fmax(high, amount);
        if (phase + (phase < 0 ? WEEK : 0) >= 5 * DAY) weekend += amount;
        if (k) gap = max(gap, times[k] - times[k - 1]);
    }
    total = warp_sum(total), weekend = warp_sum(weekend), gap = warp_max(gap);
    double mean = total / count, middle = median(amounts, count, lane, warp_min(low), warp_max(high));
    for (int k = lane; k < count; k += 32) squares += (amounts[k] - mean) * (amounts[k] - mean);
    squares = warp_sum(squares);
    if (lane) return;
    double window = 0, best = 0;
    for (int k = 0, oldest = 0; k < count; k++) {
        window += amounts[k];
        while (times[oldest] <= times[k] - WEEK) window -= amounts[oldest++];
        best = fmax(best, window);
    }
    double results[] = {mean, sqrt(squares / count), middle, weekend / total, best};
    for (int k = 0; k < 5; k++) numbers[k * groups + group] = results[k];
    gaps[group] = gap;
}
