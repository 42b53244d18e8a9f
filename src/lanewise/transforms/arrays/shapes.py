"""Specialises a kernel on the lengths of its array operations: short ones become constants, equal ones one value."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from lanewise.analysis.lengths import behind_lengths
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, Block, Buffer, Const, Function, Op, Undefined, Value, const
from lanewise.ir.algebra import split_constant
from lanewise.transforms.scalar.simplify import Simplifier

SHORT = 16
_SHORT_STRIDE = SHORT * SHORT * 2


def specialise_lengths(function: Function, assumptions: Assumptions) -> Function:
    known: dict[int, int] = {}
    same: dict[int, int] = {}
    lengths = sorted(_slots_in_lengths(function))
    for index in lengths:
        if not _fix(function, assumptions, index, SHORT, known):
            own = assumptions.slot(function, index)
            for other in lengths[: lengths.index(index)]:
                theirs = assumptions.slot(function, other)
                is_alike = function.slots[other].type is function.slots[index].type and other not in same | known
                if (
                    is_alike
                    and own is not None
                    and theirs is not None
                    and assumptions.suppose(own - theirs, theirs - own)
                ):
                    same[index] = other
                    break
    for buffer in function.arguments:
        shape = range(buffer.slot + 1, buffer.slot + 1 + buffer.ndim)
        short = len(list(itertools.takewhile(lambda index: _is_short(function, assumptions, index), shape[:0:-1])))
        for index in shape[-short - 1 :] if short else ():
            _fix(function, assumptions, index + buffer.ndim, _SHORT_STRIDE, known)
    return Settler(function, known, same).run()


def fix_lengths(function: Function, assumptions: Assumptions, longest: int) -> Function:
    """For loops that give each lane only a few passes."""
    known: dict[int, int] = {}
    for index in sorted(_slots_in_lengths(function)):
        _fix(function, assumptions, index, longest, known)
    return Settler(function, known).run() if known else function


def _is_short(function: Function, assumptions: Assumptions, index: int) -> bool:
    return isinstance(assumptions.slot(function, index), int)


def _fix(function: Function, assumptions: Assumptions, index: int, limit: int, known: dict[int, int]) -> bool:
    slot = assumptions.slot(function, index)
    if slot is None or not assumptions.worthwhile(limit - slot, slot + limit):
        return False
    value = assumptions.values(slot)[0]
    if assumptions.suppose(slot - value, value - slot):
        known[index] = value
        assumptions.fix_slot(index, value)
    return index in known


def _slots_in_lengths(function: Function) -> set[int]:
    return {op.slot for op in behind_lengths(function) if op.code == "slot" and op.result.type.is_integer}


class Settler(Simplifier):
    """Substitutes what has been settled, and finds the loops' variables that turn out never to change."""

    def __init__(
        self,
        function: Function,
        known: Mapping[int, int] | None = None,
        same: Mapping[int, int] | None = None,
        by_value: Mapping[Buffer, bool] | None = None,
    ) -> None:
        super().__init__(function)
        self.known, self.same, self.by_value = known or {}, same or {}, by_value or {}
        self.changing: set[Value] = set()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "slot" and op.slot in self.known:
            return [const(op.result.type, self.known[op.slot])]
        if op.code == "slot" and op.slot in self.same:
            return [self.builder.slot(self.same[op.slot])]
        if op.code == "by_value" and op.buffer in self.by_value:
            return [const(BOOL, self.by_value[op.buffer])]
        return super().rewrite(self._without_fixed_variables(op) if op.code == "loop" else op)

    def _without_fixed_variables(self, loop: Op) -> Op:
        body = loop.blocks[0]
        guesses = {
            param: self.new(first)
            for param, first, following in zip(body.params, loop.args, body.yields, strict=True)
            if param.type.is_integer and param not in self.changing
            if following is param or split_constant(following)[0] is not param
        }
        while guesses and (wrong := self._wrong_guesses(body, guesses)):
            for param, found in wrong.items():
                if isinstance(guesses[param], Undefined) and isinstance(found, Const):
                    guesses[param] = found
                else:
                    self.changing.add(param)
                    del guesses[param]
        firsts = [guesses.get(param, first) for param, first in zip(body.params, loop.args, strict=True)]
        yields = [param if param in guesses else own for param, own in zip(body.params, body.yields, strict=True)]
        types = [result.type for result in loop.results]
        return Op("loop", firsts, types, loop.attr, loop.site, [dataclasses.replace(body, yields=yields)])

    def _wrong_guesses(self, body: Block, guesses: Mapping[Value, Value]) -> dict[Value, Value]:
        self._forget(body.walk())
        with self.builder.inside(Block()):
            self.mapping.update((param, guesses.get(param) or Value(param.type)) for param in body.params)
            pairs = zip(body.params, self.inline(body), strict=True)
        wrong = {param: found for param, found in pairs if param in guesses and found is not guesses[param]}
        return {param: found for param, found in wrong.items() if not isinstance(found, Undefined)}
