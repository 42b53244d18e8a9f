"""Gives the items whose window is whole a branch of their own, in which `a[max(i - 2, 0) : i + 3]` has 5 elements.

Only the few whose window is cut short by a border then pay for lengths that differ between lanes.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from lanewise.analysis.access import defined_in
from lanewise.analysis.lengths import behind_lengths
from lanewise.analysis.probes import probe
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Const, Function, Op, Value, const
from lanewise.ir.operations import ACCESSES, MARKS
from lanewise.transforms.rewriter import mark_seldom, on_buffer
from lanewise.transforms.scalar.layout import is_large
from lanewise.transforms.scalar.simplify import Simplifier

from .scratch import sampled_lengths, sum_of_slots

_LONGEST, _LARGEST_COPY = 256, 1500
_DEEPEST = 12
_USUAL_SHARE = 0.7


class _Whole:
    """What an integer is where its `clamps` do as usual: a constant, and multiples of slots and of other values."""

    def __init__(self, value: Value, usual: Callable[[Op], Value | None]) -> None:
        self._usual = usual
        self.constant, self.slots, self.others = 0, Counter[int](), Counter[Value]()
        self.clamps: dict[Op, Value] = {}
        """With the argument that each then gives."""
        self.is_exact = True
        """No part is worked out in a narrower type, where it could wrap."""
        self.is_most = True
        """A clamp that does otherwise makes it smaller, or else zero."""
        self._add(value, 1, _DEEPEST)

    def _add(self, value: Value, factor: int, depth: int) -> None:
        op = value.op
        code, args = (op.code, op.args) if op and depth else ("", [])
        if isinstance(value, Const):
            self.constant += factor * value.value
        elif op and code == "slot" and value.type.is_integer:
            self.slots[op.slot] += factor
        elif code in ("add", "sub"):
            self._add(args[0], factor, depth - 1)
            self._add(args[1], factor if code == "add" else -factor, depth - 1)
        elif code == "mul" and isinstance(args[1], Const):
            self._add(args[0], factor * args[1].value, depth - 1)
        elif code == "cast" and args[0].type.is_integer:
            self.is_exact = False
            self._add(args[0], factor, depth - 1)
        elif op and code in ("min", "max") and (given := self._usual(op)):
            is_outermost = factor == 1 and depth + len(self.clamps) == _DEEPEST
            self.is_most &= (code == "min") == (factor > 0) or (is_outermost and const(I64, 0) in args)
            self.clamps[op] = given
            self._add(given, factor, depth - 1)
        else:
            self.others[value] += factor

    @property
    def is_fixed(self) -> bool:
        return not any(self.others.values()) and all(abs(k) < 1 << 31 for k in (self.constant, *self.slots.values()))


def split_whole_windows(function: Function, assumptions: Assumptions) -> Function:
    ops = [*function.body.walk()]
    # A derivative groups its sums by the kernel's structure, which must be the same on every device.
    if function.group_size or len(ops) > _LARGEST_COPY or any(op.has(MARKS) for op in ops):
        return function
    sampled = functools.cache(lambda: sampled_lengths(function, assumptions))

    usual = functools.cache(functools.partial(_usual, assumptions))

    def is_window(length: Value, whole: _Whole) -> bool:
        total = sum_of_slots(function, assumptions, whole.slots) if whole.clamps and whole.is_fixed else None
        lengths = [] if total is None else assumptions.values(total + whole.constant)
        most = sampled().most(length) if lengths else 0
        return bool(lengths) and all(1 < each <= min(most, _LONGEST) for each in lengths)

    clamped = (op.result for op in behind_lengths(function) if op.code in ("min", "max") and op.result.type is I64)
    windows = {length: whole for length in clamped if is_window(length, whole := _Whole(length, usual))}
    is_worthwhile = windows and assumptions.worthwhile(is_large(function, assumptions))
    return _Splitter(function, windows).run() if is_worthwhile else function


def _usual(assumptions: Assumptions, extreme: Op) -> Value | None:
    """The argument that a clamp gives for most items: the moving one in `max(i - 2, 0)`, but not in `min(5, n - i)`."""
    moving = [arg for arg in extreme.args if not _is_fixed(arg)]
    clamped = probe(assumptions, extreme.result) if moving else None
    for arg in moving:
        if clamped and (own := probe(assumptions, arg)) and (own.values != clamped.values).mean() > _USUAL_SHARE:
            return extreme.args[extreme.args[0] is arg]
    return moving[0] if len(moving) == 1 else None


def _is_fixed(value: Value, depth: int = _DEEPEST) -> bool:
    """For the whole launch."""
    op = value.op
    if op is None or op.code == "slot":
        return op is not None or isinstance(value, Const)
    return op.is_pure and bool(op.args) and depth > 0 and all(_is_fixed(arg, depth - 1) for arg in op.args)


class _Splitter(Simplifier):
    def __init__(self, function: Function, windows: dict[Value, _Whole]) -> None:
        super().__init__(function)
        self.windows = windows
        self.uses = Counter(op.buffer for op in function.body.walk() if op.has(ACCESSES))
        self.lengths: dict[Value, Value] = {}
        self.copies: dict[Buffer, Buffer] = {}
        """Both are for the branch at hand."""
        self.may_split = True

    def inline(self, block: Block) -> list[Value]:
        starts = (k for k, op in enumerate(block.ops) if op.is_pure and op.result in self.windows)
        start = next(starts, None) if self.may_split else None
        if start is None:
            return super().inline(block)
        ops = [*itertools.takewhile(lambda op: op.code != "break_if", block.ops[start:])]
        super().inline(Block(ops=block.ops[:start]))
        self.may_split = False
        self._split(Block(ops=ops, yields=[result for op in ops for result in op.results]))
        self.may_split = True
        return super().inline(Block(ops=block.ops[start + len(ops) :], yields=block.yields))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.is_pure and op.result in self.lengths:
            return [self.lengths[op.result]]
        if op.has(ACCESSES) and op.buffer in self.copies:
            op = on_buffer(op, self.copies[op.buffer])
        return super().rewrite(op)

    def _split(self, region: Block) -> None:
        builder, uses = self.builder, Counter(op.buffer for op in region.walk() if op.has(ACCESSES))
        made = {op.buffer for op in region.walk() if op.code == "map"}
        if any(uses[buffer] < self.uses[buffer] for buffer in made):
            self.inline(region)
            return
        late, early = defined_in(region), []
        for op in region.ops:
            if op.is_pure and op.result.type is I64 and late.isdisjoint(op.args):
                late.remove(op.result)
                early.append(op)
        self.inline(Block(ops=early))
        windows = {op.result: self.windows[op.result] for op in early if op.result in self.windows}
        tests = [test for length, whole in windows.items() for test in self._tests(length, whole)]
        is_whole = functools.reduce(functools.partial(builder.pure, "and"), tests)
        # The ranges cannot see by themselves that a window which is cut short is no longer than a whole one.
        bounded = {
            length: builder.pure("min", self.new(length), builder.pure("max", self._spelled(whole), const(I64, 0)))
            for length, whole in windows.items()
            if whole.is_exact and whole.is_most
        }
        self.lengths = {length: self._spelled(whole) for length, whole in windows.items()}
        self.copies = {buffer: dataclasses.replace(buffer) for buffer in made}
        whole = self.nested(region)
        self.lengths, self.copies = bounded, {}
        mark_seldom(cut := self.nested(region))
        self.lengths = {}
        self.bind(region.yields, builder.branch(is_whole, whole, cut))

    def _tests(self, length: Value, whole: _Whole) -> list[Value]:
        """Those of the clamps are better, as the interior of a launch settles them."""
        if whole.is_exact:
            return [self._gives(clamp, whole.clamps) for clamp in whole.clamps]
        return [self.builder.pure("eq", self.new(length), self._spelled(whole))]

    def _gives(self, clamp: Op, tested: dict[Op, Value]) -> Value:
        """Whether it gives its usual argument, if the other `tested` clamps do."""
        given = tested[clamp]
        whole, other = _Whole(given, tested.get), clamp.args[clamp.args[0] is given]
        pair = self._spelled(whole) if whole.is_fixed else self.new(given), self.new(other)
        test = self.builder.pure("le", *(pair if clamp.code == "min" else pair[::-1]))
        return self.builder.pure("likely", test) if whole.is_fixed and _is_fixed(other) else test

    def _spelled(self, whole: _Whole) -> Value:
        pure = self.builder.pure
        slots = {self.builder.cast(self.builder.slot(slot), I64): factor for slot, factor in whole.slots.items()}
        terms = (pure("mul", slot, const(I64, factor)) for slot, factor in slots.items())
        return functools.reduce(functools.partial(pure, "add"), [const(I64, whole.constant), *terms])
