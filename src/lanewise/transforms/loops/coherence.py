"""Runs a loop once for each set of lanes that walk the same list, where a gang has only a few such sets.

Neighbouring particles mostly visit the same cell, and neighbouring rays the same leaf. With one set at a time, the
loop's counter is uniform and its gathers are single loads. A gang that agrees less runs the loop as it was.
"""

import functools
from collections.abc import Sequence

from lanewise.analysis.access import defined_in
from lanewise.analysis.counted import counted
from lanewise.analysis.shapes import Shapes
from lanewise.ir import BOOL, Block, Function, Op, Space, Value, undefined
from lanewise.ir.bounds import Passes
from lanewise.transforms.rewriter import mark_seldom
from lanewise.transforms.scalar.simplify import Simplifier

_LARGEST_BODY = 250
_MOST_KEYS = 4


def share_lists(shapes: Shapes, most_sets: int) -> Function:
    loops = (op for op in shapes.function.body.walk() if op in shapes.divergent_loops and not op.site.is_seldom)
    keys = {op: found for op in loops if (found := list_keys(op, shapes))}
    return _Sharer(shapes.function, keys, most_sets).run() if keys else shapes.function


def list_keys(loop: Op, shapes: Shapes) -> list[Value]:
    """The values that settle the passes of an innermost loop, and the offsets of some of its gathers."""
    body, count = loop.blocks[0], counted(loop)
    ops = list(body.walk())
    if count is None or len(ops) > _LARGEST_BODY or any(op.code == "loop" for op in ops):
        return []
    inside = defined_in(body)

    def inputs(value: Value) -> list[Value] | None:
        """The varying ones from outside the loop, if it needs nothing else but the counter."""
        pending, found = [value], []
        for each in pending:
            if each is count.counter or shapes[each] == 0:
                continue
            if each not in inside and shapes[each] is None:
                found.append(each)
            elif each in inside and each.op is not None and (each.op.is_pure or _is_shared_load(each.op)):
                pending += (arg for arg in each.op.args if arg not in pending)
            else:
                return None
        return found

    gathers = (op for op in ops if _is_shared_load(op) and shapes[op.args[0]] is None)
    served = [found for op in gathers if (found := inputs(op.args[0])) is not None]
    ends = [end for end in (loop.args[count.place], count.stop) if shapes[end] != 0]
    keys = list(dict.fromkeys([*ends, *min(served, key=len, default=())]))
    is_worthwhile = served and _is_gathered(count.stop, shapes) and len(keys) <= _MOST_KEYS
    return keys if is_worthwhile and all(key.type.is_integer for key in keys) else []


def _is_shared_load(op: Op) -> bool:
    return op.code == "load" and op.buffer.space is not Space.PRIVATE


def _is_gathered(value: Value, shapes: Shapes, depth: int = 5) -> bool:
    """The ends of an item's own row, which no neighbour shares, come from a contiguous load."""
    op = value.op
    if op is None or shapes[value] is not None or not depth:
        return False
    if op.code == "load":
        return shapes[op.args[0]] is None
    return op.is_pure and any(_is_gathered(arg, shapes, depth - 1) for arg in op.args)


class _Sharer(Simplifier):
    def __init__(self, function: Function, keys: dict[Op, list[Value]], most_sets: int) -> None:
        super().__init__(function)
        self.keys, self.most_sets = keys, most_sets

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.keys:
            return super().rewrite(op)
        builder, keys, types = self.builder, self.news(self.keys[op]), [result.type for result in op.results]
        is_coherent = builder.emit("few_runs", keys, [BOOL], self.most_sets).result
        by_sets, alone, one_set, own = Block(), Block(), Block(), Block()
        with builder.inside(alone):
            alone.yields = list(super().rewrite(op))
        mark_seldom(alone)
        with builder.inside(by_sets):
            self._forget(op.walk())
            with builder.inside(one_set):
                leaders = [builder.emit("leader", [key], [key.type]).result for key in keys]
                tests = (builder.pure("eq", *pair) for pair in zip(keys, leaders, strict=True))
                belongs = functools.reduce(functools.partial(builder.pure, "and"), tests)
                with builder.inside(own):
                    self.mapping.update(zip(self.keys[op], leaders, strict=True))
                    own.yields = list(super().rewrite(op))
                    self.mapping.update(zip(self.keys[op], keys, strict=True))
                results = builder.branch(belongs, own, Block(yields=list(map(undefined, types))))
                builder.emit("break_if", [belongs, *results])
            by_sets.yields = builder.emit("loop", [], types, Passes(self.most_sets), [one_set]).results
        return builder.branch(is_coherent, by_sets, alone)
