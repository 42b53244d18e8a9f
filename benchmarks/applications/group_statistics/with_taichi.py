"""Fused loops, and Hoare's selection in a copy of the amounts."""

import numpy as np
import taichi as ti

from .tables import DAY, MONDAY, WEEK, put_together, taken_apart

ti.init(ti.cpu, default_fp=ti.f64, log_level=ti.ERROR)
Array = ti.types.ndarray()


@ti.func
def median(values: ti.template(), first, end):
    low, high, middle = first, end - 1, (first + end) // 2
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j
    below = values[middle]
    if (end - first) % 2 == 0:
        below = values[first]
        for k in range(first + 1, middle):
            below = ti.max(below, values[k])
    return (below + values[middle]) / 2


@ti.kernel
def summarise(starts: Array, times: Array, amounts: Array, spare: Array, numbers: Array, gaps: Array):
    ti.loop_config(block_dim=256)
    for group in gaps:
        first, end = int(starts[group]), int(starts[group + 1])
        total = weekend = window = best = squares = 0.0
        oldest, gap, previous = first, ti.i64(0), times[first]
        for k in range(first, end):
            time, amount = times[k], amounts[k]
            spare[k] = amount
            total += amount
            weekend += ti.select((time - MONDAY) % WEEK >= 5 * DAY, amount, 0)
            gap, previous = ti.max(gap, time - previous), time
            window += amount
            while times[oldest] <= time - WEEK:
                window -= amounts[oldest]
                oldest += 1
            best = ti.max(best, window)
        mean = total / (end - first)
        for k in range(first, end):
            squares += (amounts[k] - mean) ** 2
        numbers[0, group], numbers[1, group] = mean, ti.sqrt(squares / (end - first))
        numbers[2, group], numbers[3, group], numbers[4, group] = median(spare, first, end), weekend / total, best
        gaps[group] = gap


def run(table, device):
    starts, times, amounts = taken_apart(table)
    numbers, gaps = np.empty((5, len(starts) - 1)), np.empty(len(starts) - 1, np.int64)
    summarise(starts, times, amounts, np.empty_like(amounts), numbers, gaps)
    return put_together(table, starts, numbers, gaps)
