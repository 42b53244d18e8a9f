"""Copies an item's own short row before a loop whose every pass reads it in an array operation, as `m @ x[i]` does.

A CPU's gang would gather it each time. `loops/staging.py` does the same for plain inner loops.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.analysis.access import constant_buffers
from lanewise.analysis.counted import counted
from lanewise.analysis.slopes import Slopes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Function, Op, Space, Value, const
from lanewise.ir.operations import FAULTS
from lanewise.transforms.scalar.simplify import Simplifier

from .control import Control
from .scratch import guarded_lengths, sampled_lengths

_SHORTEST, _LONGEST = 9, 128


@dataclass(frozen=True)
class Reread:
    outer: Op
    inner: Op
    steps: list[Op]
    """The operations in both that give the inner one's length and the load's offset."""


def find_rereads(function: Function, assumptions: Assumptions) -> dict[Op, Reread]:
    """By their loads."""
    ids = {op.result for op in function.body.walk() if op.code == "global_id" and op.axis == function.ndim - 1}
    slopes, constant = Slopes(function, ids), constant_buffers(function)
    lengths, found = sampled_lengths(function, assumptions), {}
    for outer in function.body.walk():
        for load, reread in _within(outer) if _is_sure_to_reach_all(outer) else ():
            is_gather = load.buffer in constant and slopes[load.args[0]] not in (0, 1)
            if is_gather and _SHORTEST <= lengths.most(reread.inner.shape[0]) <= _LONGEST:
                found[load] = reread
    return found


def _is_sure_to_reach_all(outer: Op) -> bool:
    """Whether a first pass makes all of its loads, so that none owes its safety to a check or an exit."""
    loop = counted(outer) if outer.code == "loop" else None
    is_counted = outer.code in ("each", "fold") or (loop is not None and loop.is_plain and loop.step > 0)
    return is_counted and not any(op.has(FAULTS) for op in outer.walk())


def _within(outer: Op) -> Iterator[tuple[Op, Reread]]:
    changing, fixed = set(outer.blocks[0].params), list[Op]()

    def sort(op: Op, steps: list[Op]) -> None:
        if op.is_pure and changing.isdisjoint(op.args):
            steps.append(op)
        else:
            changing.update(op.results)

    for inner in outer.blocks[0].ops:
        if inner.code in ("each", "fold") and len(inner.shape) == 1 and inner.shape[0] not in changing:
            steps = fixed.copy()
            for op in inner.blocks[0].ops:
                if op.code == "load" and op.buffer.space is Space.ARGUMENT and op.args[0] not in changing:
                    yield op, Reread(outer, inner, steps.copy())
                sort(op, steps)
        sort(inner, fixed)


def copy_rereads(function: Function, assumptions: Assumptions) -> Function:
    rereads, lengths = find_rereads(function, assumptions), guarded_lengths(function, assumptions, is_tight=False)
    sizes = {load: lengths.most(reread.inner.shape[0]) for load, reread in rereads.items()}
    rows = {
        load: Buffer("row", load.buffer.type, Space.PRIVATE, int(n)) for load, n in sizes.items() if n <= 2 * _LONGEST
    }
    return _Copier(function, rereads, rows).run() if rows else function


class _Copier(Simplifier):
    def __init__(self, function: Function, rereads: dict[Op, Reread], rows: dict[Op, Buffer]) -> None:
        super().__init__(function)
        self.rereads, self.rows, self.control = rereads, rows, Control(self.builder)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.rows:
            return [self.builder.load(self.rows[op], self.new(self.rereads[op].inner.blocks[0].params[0]))]
        for load in self.rows if op.blocks else ():
            if self.rereads[load].outer is op:
                self.control.when(self._has_passes(op), functools.partial(self._copy_row, load))
        return super().rewrite(op)

    def _has_passes(self, outer: Op) -> Value:
        loop = counted(outer) if outer.code == "loop" else None
        ends = [(outer.args[loop.place], loop.stop)] if loop else [(const(I64, 0), end) for end in outer.shape]
        tests = (self.control.pure("lt", *self.news(pair)) for pair in ends)
        return functools.reduce(functools.partial(self.control.pure, "and"), tests, self.control.value(True))

    def _copy_row(self, load: Op) -> list[Value]:
        reread, builder = self.rereads[load], self.builder
        inside = set(reread.inner.blocks[0].ops)
        self.inline(Block(ops=[op for op in reread.steps if op not in inside]))
        with builder.inside(Block([Value(I64)])) as block:
            self.bind(reread.inner.blocks[0].params, block.params)
            self.inline(Block(ops=[op for op in reread.steps if op in inside]))
            builder.site = load.site
            builder.store(self.rows[load], block.params[0], builder.load(load.buffer, self.new(load.args[0])))
        builder.emit("each", self.news(reread.inner.shape), blocks=[block])
        return []
