"""Fused loops, with no temporary array but the one in which `np.median` selects."""

import numba
import numpy as np

from .tables import DAY, MONDAY, WEEK, put_together, taken_apart


@numba.njit(parallel=True, fastmath=True, error_model="numpy", cache=True)
def summarise(starts, all_times, all_amounts, numbers, gaps):
    for group in numba.prange(len(gaps)):
        times, amounts = all_times[starts[group] : starts[group + 1]], all_amounts[starts[group] : starts[group + 1]]
        total = weekend = window = best = squares = 0.0
        oldest = gap = 0
        previous = times[0]
        for k in range(len(times)):
            time, amount = times[k], amounts[k]
            total += amount
            weekend += amount * ((time - MONDAY) % WEEK >= 5 * DAY)
            gap, previous = max(gap, time - previous), time
            window += amount
            while times[oldest] <= time - WEEK:
                window -= amounts[oldest]
                oldest += 1
            best = max(best, window)
        mean = total / len(times)
        for k in range(len(times)):
            squares += (amounts[k] - mean) ** 2
        numbers[0, group], numbers[1, group] = mean, np.sqrt(squares / len(times))
        numbers[2, group], numbers[3, group], numbers[4, group] = np.median(amounts), weekend / total, best
        gaps[group] = gap


def run(table, device):
    starts, times, amounts = taken_apart(table)
    numbers, gaps = np.empty((5, len(starts) - 1)), np.empty(len(starts) - 1, np.int64)
    summarise(starts, times, amounts, numbers, gaps)
    return put_together(table, starts, numbers, gaps)
