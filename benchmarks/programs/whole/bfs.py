"""Breadth-first search of a random graph, with an item for each node, in the frontier or not."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, integers

LEVELS = 12


@lw.kernel
def start(frontier, reached, levels):
    i = lw.global_id(0)
    frontier[i], reached[i], levels[i] = i == 0, False, 0 if i == 0 else -1


@lw.kernel
def expand(starts, edges, frontier, levels, reached):
    i = lw.global_id(0)
    if frontier[i]:
        for k in range(starts[i], starts[i + 1]):
            if levels[edges[k]] < 0:
                reached[edges[k]] = True


@lw.kernel
def settle(frontier, reached, levels, level):
    i = lw.global_id(0)
    frontier[i] = reached[i]
    if reached[i]:
        reached[i], levels[i] = False, level


def case(n: int) -> Case:
    starts = np.concatenate([[0], (integers(0, n, 9) + 2).cumsum()]).astype(np.int32)
    edges, frontier, reached, levels = (
        integers(1, starts[-1], n),
        np.zeros(n, bool),
        np.zeros(n, bool),
        np.zeros(n, np.int32),
    )

    def launches(start: object, expand: object, settle: object) -> list[Launch]:
        steps = [Launch(start, (n,), (frontier, reached, levels))]
        for level in range(1, LEVELS + 1):
            steps.append(Launch(expand, (n,), (starts, edges, frontier, levels, reached)))
            steps.append(Launch(settle, (n,), (frontier, reached, levels, level)))
        return steps

    twins = [launches("start", name, "settle") for name in ("expand", "scalar")]
    return Case(launches(start, expand, settle), levels, __file__, opencl=twins)
