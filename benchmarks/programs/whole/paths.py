"""The cheapest path down a grid, by dynamic programming, with a launch for each row."""

import lanewise as lw
from benchmarks.cases import Case, Launch, integers, relay

ROWS = 32


@lw.kernel
def descend(above, costs, row, below):
    x = lw.global_id(0)
    best = above[x]
    if x > 0:
        best = min(best, above[x - 1])
    if x < len(above) - 1:
        best = min(best, above[x + 1])
    below[x] = best + costs[row, x]


def case(n: int) -> Case:
    costs, totals = integers(0, (ROWS, n), 10), relay(integers(1, n, 10), ROWS)
    steps = [(above, costs, row, below) for row, (above, below) in enumerate(totals)]
    twin = [Launch("descend", (n,), (*ours, n)) for ours in steps]
    return Case([Launch(descend, (n,), ours) for ours in steps], totals[-1][1], __file__, opencl=[twin])
