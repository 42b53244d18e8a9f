"""Makes the functions of a launch's derivatives: the kernel itself, with shadows for arguments and marks around it."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

from lanewise.ir import BOOL, I64, Buffer, Builder, Function, Op, Signature, Space, Value, const
from lanewise.ir.nodes import Shadowing
from lanewise.transforms.arrays.control import Control
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

from .cells import indexes_of
from .plan import Plan
from .stencils import Window, unclamped, unwrapped


def with_signature(function: Function, signature: Signature, role: str) -> Function:
    """The same body, for a signature that starts with the same leaves."""
    flat = Builder.start(f"{function.name}{role}", function.site, signature).function
    kept = [[(slot.role, slot.type) for slot in own.slots[: len(function.slots)]] for own in (function, flat)]
    assert kept[0] == kept[1], "the leaves are not those of the launch"
    extra = flat.arguments[len(function.arguments) :]
    return dataclasses.replace(
        function, name=flat.name, signature=signature, slots=flat.slots, arguments=function.arguments + extra
    )


def without_prints(function: Function) -> Function:
    class Muter(FoldingRewriter):
        def rewrite(self, op: Op) -> Sequence[Value]:
            return [] if op.code == "print" else self.copy(op)

    return Muter(function).run()


class Marker(FoldingRewriter):
    role: str
    token: Value

    def __init__(self, plan: Plan, signature: Signature) -> None:
        super().__init__(with_signature(plan.function, signature, self.role))
        self.plan, self.control, function = plan, Control(self.builder), self.builder.function
        self.extras = iter(function.arguments[len(plan.buffers) :])
        self.shadows: dict[int, Buffer] = {}
        """By leaf."""
        for place in sorted([*plan.shadowed, *self.scalars_with_shadows()]):
            self.shadows[place] = next(self.extras)
        self.shadow_of = {buffer: self.shadows[place] for place, buffer in plan.shadowed.items()}
        classes = {shadow: len(plan.leaves) + place for place, shadow in self.shadows.items()}
        classes |= {shadow: len(plan.leaves) + function.memory_of(b) for b, shadow in self.shadow_of.items()}  # type: ignore[operator]
        function.alias_classes = {**function.alias_classes, **classes}

    def scalars_with_shadows(self) -> Collection[int]:
        return self.plan.scalars

    def run(self) -> Function:
        self.emit()
        return remove_dead_code(self.builder.function)

    def emit(self) -> None:
        raise NotImplementedError

    def watch(self, followed: Collection[Buffer], spared: Collection[Buffer] = (), is_forward: bool = False) -> None:
        plan, place = self.plan, self.builder.function.arguments.index
        pairs = tuple((place(buffer), place(shadow)) for buffer, shadow in self.shadow_of.items() if buffer in followed)
        unread = () if is_forward else [buffer for buffer in plan.buffers.values() if buffer not in plan.reads]
        lists = (tuple(sorted(map(place, buffers))) for buffers in (spared, plan.spoils, unread))
        self.token = self.builder.emit("watch", [], [BOOL], Shadowing(pairs, *lists)).result

    def sweep_back(self) -> None:
        self.inline(self.source.body)
        self.builder.site = self.source.site
        self.builder.emit("unwatch", [self.token])
        self.builder.emit("pull", [self.token])

    def source_of(self, shadow: Buffer, offset: Value, value: Value) -> Value:
        return self.builder.emit("source", [self.token, offset, value], [value.type], shadow).result

    def stopped(self, load: Op) -> Value:
        return self.builder.pure("graft", *self.copy(load), const(load.result.type, 0))

    def aim(self, load: Op, window: Window, axis: int, id: Value, size: Value) -> tuple[Value, Value]:
        """How far from the `id` the load would be with no clamp or wrap-around, and whether those are as expected.

        That is, whether it wraps at the launch's `size`, or the `id` itself would not be clamped.
        """
        index, pure = (indexes_of(load) or [])[window.axes[axis]], self.control.pure
        if window.wraps[axis] and (parts := unwrapped(index)):
            dividend, constant, period = parts
            distance = pure("sub", pure("add", self.new(dividend), constant), id)
            return distance, pure("likely", pure("eq", self.new(period), size))
        index, floors, ceilings = unclamped(index)
        pairs = [*((self.new(floor), id) for floor in floors), *((id, self.new(ceiling)) for ceiling in ceilings)]
        return pure("sub", self.new(index), id), self.all_of([pure("likely", pure("le", *pair)) for pair in pairs])

    def is_among(self, value: Value, low: Value | int, high: Value | int) -> Value:
        return self.all_of([self.control.pure("le", low, value), self.control.pure("le", value, high)])

    def all_of(self, conditions: Sequence[Value]) -> Value:
        return functools.reduce(functools.partial(self.builder.pure, "and"), [const(BOOL, True), *conditions])


class _WithScalars(Marker):
    scalars: dict[int, Value]
    """What stands for each tracked slot."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [self.scalars[op.slot]] if op.code == "slot" and op.slot in self.scalars else self.copy(op)


class Forward(_WithScalars):
    role = " forward"

    def scalars_with_shadows(self) -> Collection[int]:
        return ()

    def emit(self) -> None:
        b, zero, slots = self.builder, const(I64, 0), self.builder.function.slots
        given = [
            index
            for index, slot in enumerate(slots)
            if slot.role == "scalar" and index >= len(self.plan.function.slots)
        ]
        cells = [Buffer("tangent", slots[index].type, Space.PRIVATE, 1, ndim=1) for index in given]
        for cell, index in zip(cells, given, strict=True):
            b.store(cell, zero, b.slot(index))
        self.watch(self.shadow_of, is_forward=True)
        pairs = zip(self.plan.scalars.values(), cells, strict=True)
        self.scalars = {slot: self.source_of(cell, zero, b.slot(slot)) for slot, cell in pairs}
        self.inline(self.source.body)
        b.emit("push", [self.token])


class Backward(_WithScalars):
    role = " backward"

    def __init__(self, plan: Plan, signature: Signature, blank: Sequence[int]) -> None:
        super().__init__(plan, signature)
        self.blank = blank

    def emit(self) -> None:
        b, self.scalars = self.builder, {}
        for place in self.blank:
            self._zero_own(place, [])
        self.watch(self.shadow_of, self.plan.spared)
        for place, slot in self.plan.scalars.items():
            own = b.pure("element", *map(b.global_id, range(b.function.ndim)), attr=self.shadows[place])
            self.scalars[slot] = self.source_of(self.shadows[place], own, b.slot(slot))
        self.sweep_back()

    def _zero_own(self, place: int, indexes: list[Value]) -> list[Value]:
        """The item's elements of a shadow, whose first indexes are these."""
        b, buffer, axes, axis = self.builder, self.plan.buffers[place], self.plan.owners[place], len(indexes)
        if axis in axes:
            return self._zero_own(place, [*indexes, b.global_id(axes.index(axis))])
        if axis < buffer.ndim:
            return self.control.repeat(
                0, b.slot(buffer.slot + 1 + axis), lambda k, _: self._zero_own(place, [*indexes, k])
            )
        b.store(self.shadows[place], b.pure("element", *indexes, attr=buffer), const(buffer.type, 0))
        return []

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (window := self.plan.stencils.get(op)) is None:
            return super().rewrite(op)
        pure, value, offset = self.control.pure, self.stopped(op), self.new(op.args[0])
        tests = []
        for axis, span in enumerate(window.spans):
            distance, is_regular = self.aim(op, window, axis, self.builder.visible_id(axis), self.builder.slot(axis))
            tests += [is_regular, pure("likely", self.is_among(distance, span.low, span.high))]
        is_gathered = self.all_of(tests)
        return self.control.when(
            pure("not", is_gathered),
            lambda: [self.source_of(self.shadow_of[op.buffer], offset, value)],
            lambda: [value],
        )
