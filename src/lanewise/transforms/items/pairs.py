"""Gathers neighbouring cells together although a clamp or a wrap-around may part them, as in a bilinear sample.

`a[min(k + 1, n - 1)]` is the cell after `a[k]` for all but the items at the border, which get a branch of their own.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lanewise.analysis.shapes import Shapes
from lanewise.ir import Block, Const, Function, Op, Space, Value, const
from lanewise.ir.algebra import operands
from lanewise.transforms.rewriter import mark_seldom
from lanewise.transforms.scalar.simplify import Simplifier

_LONGEST_STEP = 4
"""In cells, between the two."""
_DEEPEST = 8


@dataclass
class _Pairs:
    """Loads whose offsets differ only in having `high` for `low`, which it usually follows."""

    low: Value
    high: Value
    partners: dict[Op, tuple[Op, int]] = field(default_factory=dict)
    """For each load with `high`, the one with `low` and the cells between them."""


def pair_gathers(shapes: Shapes, is_gather: Callable[[Op], bool]) -> Function:
    function, found = shapes.function, {}
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        loads: list[Op] = []
        for op in (*block.ops, None):
            if op is not None and op.code == "load" and op.buffer.space is not Space.PRIVATE:
                loads += [op] * is_gather(op)
            elif op is None or not op.is_pure:
                if len(loads) > 1 and (pairs := _best_pairs(loads, shapes)) and (plan := _plan(block, loads, pairs)):
                    found[plan[0]] = pairs, plan
                loads = []
    return _Pairer(function, found).run() if found else function


def _terms(value: Value, factor: int = 1, depth: int = _DEEPEST) -> Counter[Value | None]:
    """The value as a sum of multiples. None stands for 1."""
    if isinstance(value, Const):
        return Counter({None: value.value * factor})
    if depth and (args := operands(value, "add")):
        terms = _terms(args[0], factor, depth - 1)
        terms.update(_terms(args[1], factor, depth - 1))
        return terms
    if depth and (args := operands(value, "mul")) and isinstance(args[1], Const):
        return _terms(args[0], factor * args[1].value, depth - 1)
    return Counter({value: factor})


def _usually(value: Value, shapes: Shapes) -> tuple[Value, int]:
    """What it is away from the borders, as another value plus a constant."""
    op = value.op
    if op is None or not op.is_pure or not op.args or not op.args[-1].type.is_integer:
        return value, 0
    if op.code == "add" and isinstance(op.args[1], Const):
        root, constant = _usually(op.args[0], shapes)
        return root, constant + op.args[1].value
    moving = [arg for arg in op.args[op.code == "select" :] if shapes[arg] != 0]
    is_border = op.code in ("min", "max", "and", "select", "cast") or (op.code == "mod" and moving == op.args[:1])
    return _usually(moving[0], shapes) if is_border and len(moving) == 1 else (value, 0)


def _best_pairs(loads: list[Op], shapes: Shapes) -> _Pairs | None:
    """Those of the two indexes that serve most loads."""
    alike: dict[tuple[object, int], list[tuple[Op, Value, int]]] = {}
    for load in loads:
        terms = _terms(load.args[0])
        for index, step in terms.items():
            if index is not None and 0 < step <= _LONGEST_STEP and shapes[index] is None:
                root, constant = _usually(index, shapes)
                others = frozenset(term for term in terms.items() if term[0] is not index and term[1])
                alike.setdefault(((load.buffer, others, root), step), []).append((load, index, constant))
    found: dict[tuple[Value, Value], _Pairs] = {}
    for (_, step), members in alike.items():
        for first, low, place in members:
            for second, high, other in members:
                if other == place + 1 and low.type is high.type is first.args[0].type:
                    found.setdefault((low, high), _Pairs(low, high)).partners[second] = first, step
    return max(found.values(), key=lambda pairs: len(pairs.partners), default=None)


def _plan(block: Block, loads: list[Op], pairs: _Pairs) -> list[Op]:
    """The first of the paired loads, the later operations that their offsets need, and the others; or nothing."""
    paired = {*pairs.partners, *(first for first, _ in pairs.partners.values())}
    members = [op for op in loads if op in paired]
    needed, early = {op.args[0] for op in members}, []
    for op in reversed(block.ops[block.ops.index(members[0]) : block.ops.index(members[-1])]):
        if not needed.isdisjoint(op.results):
            if not op.is_pure:
                return []
            needed.update(op.args)
            early.append(op)
    return [members[0], *early[::-1], *members[1:]]


class _Pairer(Simplifier):
    def __init__(self, function: Function, found: dict[Op, tuple[_Pairs, list[Op]]]) -> None:
        super().__init__(function)
        self.found = found
        self.done: set[Op] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.found:
            self._load_all(*self.found[op])
        return self.news(op.results) if op in self.done else super().rewrite(op)

    def _load_all(self, pairs: _Pairs, plan: list[Op]) -> None:
        builder, loads = self.builder, [op for op in plan if not op.is_pure]
        self.inline(Block(ops=[op for op in plan if op.is_pure]))
        low, high = self.news((pairs.low, pairs.high))
        together, apart = Block(), Block()
        with builder.inside(apart):
            apart.yields = [builder.load(op.buffer, self.new(op.args[0])) for op in loads]
        mark_seldom(apart)
        with builder.inside(together):
            for op in loads:
                first, cells = pairs.partners.get(op, (op, 0))
                offset = self.new(first.args[0])
                builder.site = op.site
                together.yields.append(builder.load(op.buffer, builder.pure("add", offset, const(offset.type, cells))))
        follows = builder.pure("eq", high, builder.pure("add", low, const(low.type, 1)))
        self.bind([op.result for op in loads], builder.branch(follows, together, apart))
        self.done.update(loads)
