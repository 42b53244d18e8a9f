"""Rough running times, for choosing between forms of a kernel and for telling the pool how long a launch is."""

import math
from collections import defaultdict
from collections.abc import Callable

from lanewise.ir import Block, Op
from lanewise.ir.bounds import Bound

from .speculation import Assumptions

_UNKNOWN_PASSES = 32
Cost = dict[tuple[Bound, ...], float]
"""A sum: each number is multiplied by the pass counts in its key."""


def plain_cost(op: Op) -> float:
    return op.cost


def passes_of(op: Op) -> Bound:
    """How often an operation's blocks run."""
    return 1 if op.code != "loop" else _UNKNOWN_PASSES if op.passes is None else op.passes


def cost_of(block: Block, price: Callable[[Op], float] = plain_cost) -> Cost:
    total: Cost = defaultdict(float)
    for op in block.ops:
        total[()] += price(op)
        passes = passes_of(op)
        for inner in op.blocks:
            for counts, amount in cost_of(inner, price).items():
                if isinstance(passes, int):
                    total[counts] += amount * max(passes, 1)
                else:
                    total[(*counts, passes)] += amount
    return total


def sampled(cost: Cost, assumptions: Assumptions) -> float:
    """The cost for the latest launch that was sampled."""
    return sum(
        amount * math.prod(max(assumptions.values(count)[-1], 1) for count in counts) for counts, amount in cost.items()
    )


def nested_passes(block: Block, assumptions: Assumptions) -> dict[Op, Bound]:
    """How often each loop's block runs for one item, counting only the loops whose lengths are known."""
    found: dict[Op, Bound] = {}
    for op in block.ops:
        passes = op.passes if op.code == "loop" else None
        found |= {} if passes is None else {op: passes}
        for inner in op.blocks:
            for loop, own in nested_passes(inner, assumptions).items():
                found[loop] = own if passes is None else assumptions.product(passes, own) or own
    return found
