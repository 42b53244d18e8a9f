"""Runs a group on fewer threads, each of which takes several of its items, evenly spaced along its first axis.

A thread then has several loads in flight, reads what its items share once, and meets each barrier once for them all.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from lanewise.analysis.shapes import ID_CODES, Neighbours, Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Function, Op, Space, Value, const
from lanewise.ir.operations import SYNCHRONISES
from lanewise.transforms.groups.converge import converge, holding
from lanewise.transforms.items.coarsen import Jam
from lanewise.transforms.scalar.checks import remove_checks
from lanewise.transforms.scalar.layout import is_large

_FACTORS = (4, 2)
_FEWEST_THREADS = 64
_LARGEST_BODY = 400
_MOST_LOCAL_BYTES = 200
"""For each thread. With more, local memory would leave room for too few threads on a compute unit."""


def stack_items(function: Function, assumptions: Assumptions, threads: int) -> Function:
    """The result's `group_size` is that of a block, and its `tile` what each thread takes. `threads` must remain."""
    group, ops = function.group_size or (), list(function.body.walk())
    barriers = {op for op in ops if op.code == "barrier" and op.scope is None}
    has_collectives = any(op.has(SYNCHRONISES) and op not in barriers for op in ops)
    if not barriers or has_collectives or len(ops) > _LARGEST_BODY or function.buffers(Space.PRIVATE):
        return function
    local_bytes = sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.LOCAL))
    fewest = max(_FEWEST_THREADS, local_bytes // _MOST_LOCAL_BYTES)
    for factor in _FACTORS:
        fits = group[0] % factor == 0 and math.prod(group) // factor >= fewest
        if fits and assumptions.worthwhile(is_large(function, assumptions, factor * threads)):
            stack = _Stack(function, factor)
            around = holding(function.body, barriers) - barriers
            if all(map(stack.is_shared, around)) and converge(function) is function:
                # Each item now has a narrower range of ids, which settles many tests such as `me < stride`.
                return remove_checks(stack.run(), assumptions)
    return function


class _Stack(Jam):
    def __init__(self, function: Function, factor: int) -> None:
        super().__init__(function, 0, factor, whole_axis=True)
        first, *rest = function.group_size or ()
        self.block_size = (first // factor, *rest)
        self.shapes = Shapes(function, Neighbours(self._step))

    def _step(self, op: Op) -> int:
        """How an id grows from one of a thread's items to the next."""
        return math.prod(self.block_size) if op.code == "local_index" else self.block_size[0] * (op.axis == 0)

    def run(self) -> Function:
        return dataclasses.replace(super().run(), group_size=self.block_size)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in ID_CODES:
            return [self.builder.pure("add", *self.copy(op), const(op.result.type, self.item * self._step(op)))]
        return super().rewrite(op)

    def jam(self, ops: list[Op]) -> None:
        for are_barriers, stretch in itertools.groupby(ops, lambda op: op.code == "barrier"):
            if are_barriers:
                self.inline(Block(ops=list(stretch)))
            else:
                super().jam(list(stretch))
