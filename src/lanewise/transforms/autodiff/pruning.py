"""Removes all that a derivative turns out not to need: most of what was run again, or kept, and of a launch's own work.

Unlike `dead_code.py`, it may drop loops that are not known to end, checks, and stores to arguments.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from lanewise.ir import Buffer, Const, Function, Op, Space, Value
from lanewise.ir.operations import READS
from lanewise.transforms.scalar.dead_code import Liveness

from .levels import Order, is_write


def prune(function: Function, optional: Collection[Op], guards: Mapping[Op, list[Buffer]]) -> Function:
    """`optional` operations matter only for what they give, or let a later read see. It works in place."""
    _Needs(function, optional, guards).sweep(function.body)
    return function


def is_bounds_check(op: Op) -> bool:
    """It cannot fail a second time, but it tells later passes how large an index can be."""
    return op.code == "check" and op.fault.kind is IndexError and not op.fault.explicit


class _Needs(Liveness):
    def __init__(self, function: Function, optional: Collection[Op], guards: Mapping[Op, list[Buffer]]) -> None:
        self.optional, self.guards, self.memory_of = optional, guards, function.memory_of
        self.waiting: dict[Buffer | int, list[Op]] = defaultdict(list)
        """The writes and checks that nothing needs so far, by their memory."""
        self._free: dict[Value, bool] = {}
        super().__init__(function)
        order, reads = Order(function, function.body.ops), [op for op in function.body.walk() if op.has(READS)]
        while fresh := [op for op in reads if op in self.needed]:
            reads = [op for op in reads if op not in self.needed]
            for read in fresh:
                for op in self.waiting[self.memory_of(read.buffer)]:
                    if read.buffer.space is not Space.ARGUMENT or op in guards or order.may_follow(read, op):
                        self.need(op)
            self.spread()
        for check in filter(is_bounds_check, optional):
            if (self.owners[check] is None or self.owners[check] in self.needed) and all(
                map(self._is_free, check.args)
            ):
                self.need(check)
        self.spread()

    def _is_free(self, value: Value) -> bool:
        """Whether it follows from what is needed anyway."""
        if value not in self._free:
            op = value.op
            is_derived = op is not None and op.is_pure and all(map(self._is_free, op.args))
            self._free[value] = value in self.live or isinstance(value, Const) or is_derived
        return self._free[value]

    def _has_effect(self, op: Op) -> bool:
        if op in self.guards:
            buffers = self.guards[op]
        elif is_write(op) and (op in self.optional or op.buffer.space is Space.PRIVATE):
            buffers = [op.buffer]
        else:
            return op not in self.optional and super()._has_effect(op)
        for buffer in buffers:
            self.waiting[self.memory_of(buffer)].append(op)
        return False
