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
from .stencils import Window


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


def margins(plan: Plan) -> list[range]:
    """The offsets that the gather covers along each axis."""
    axes = zip(*(window.spans for window in plan.stencils.values()), strict=True)
    return [range(min(span.low for span in spans), max(span.high for span in spans) + 1) for spans in axes]


class _Marker(FoldingRewriter):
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

    def distances(self, load: Op, window: Window) -> list[Value]:
        """From the item's ids to the load's indexes."""
        indexes = self.news(indexes_of(load) or ())
        return [self.builder.pure("sub", indexes[own], self.id_along(axis)) for axis, own in enumerate(window.axes)]

    def id_along(self, axis: int) -> Value:
        return self.builder.visible_id(axis)

    def all_of(self, conditions: Sequence[Value]) -> Value:
        return functools.reduce(functools.partial(self.builder.pure, "and"), conditions)


class _WithScalars(_Marker):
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

    def emit(self) -> None:
        b, self.scalars = self.builder, {}
        self.watch(self.shadow_of, self.plan.spared)
        for place, slot in self.plan.scalars.items():
            own = b.pure("element", *map(b.global_id, range(b.function.ndim)), attr=self.shadows[place])
            self.scalars[slot] = self.source_of(self.shadows[place], own, b.slot(slot))
        self.sweep_back()

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (window := self.plan.stencils.get(op)) is None:
            return super().rewrite(op)
        pure, value, offset = self.control.pure, self.stopped(op), self.new(op.args[0])
        pairs = zip(self.distances(op, window), window.spans, strict=True)
        is_gathered = self.all_of([_is_among(self.control, distance, s.low, s.high) for distance, s in pairs])
        return self.control.when(
            pure("not", is_gathered),
            lambda: [self.source_of(self.shadow_of[op.buffer], offset, value)],
            lambda: [value],
        )


class Gather(_Marker):
    """For each offset, an item runs the backward pass of the neighbour that reads its cell so, for that load alone."""

    role = " gather"

    def emit(self) -> None:
        b, pure, spans = self.builder, self.control.pure, margins(self.plan)
        self.sizes = [pure("sub", b.slot(axis), len(span) - 1) for axis, span in enumerate(spans)]
        for offset in sorted({offset for window in self.plan.stencils.values() for offset in window.offsets()}):
            self.offset = offset
            self.shifts = [span.start - step for span, step in zip(spans, self.offset, strict=True)]
            self.places = [pure("add", b.global_id(axis), shift) for axis, shift in enumerate(self.shifts)]
            lower = [pure("le", 0, place) for place in self.places]
            upper = [pure("lt", *pair) for pair in zip(self.places, self.sizes, strict=True)]
            self.control.when(self.all_of(lower + upper), self._run_neighbour)

    def _run_neighbour(self) -> list[Value]:
        written = [buffer for buffer in self.shadow_of if buffer in self.plan.written]
        self.watch(written, written)
        self.sweep_back()
        return []

    def id_along(self, axis: int) -> Value:
        return self.control.pure("add", super().id_along(axis), self.shifts[axis])

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "global_id":
            return [self.places[op.axis]]
        if op.code == "slot" and op.slot < len(self.sizes):
            return [self.sizes[op.slot]]
        if op.code != "load" or op.buffer not in self.shadow_of:
            return self.copy(op)
        pure, value, window = self.control.pure, self.stopped(op), self.plan.stencils.get(op)
        if window is None or self.offset not in window.offsets():
            return [value]
        *indexes, cell = self.news(indexes_of(op) or ())
        for axis, own in enumerate(window.axes):
            indexes[own] = pure("add", self.id_along(axis), self.offset[axis])
        offset = pure("add", self.builder.pure("element", *indexes, attr=op.buffer), cell)
        is_own = self.all_of([pure("eq", *pair) for pair in zip(self.distances(op, window), self.offset, strict=True)])
        return self.control.when(
            is_own, lambda: [self.source_of(self.shadow_of[op.buffer], offset, value)], lambda: [value]
        )


def _is_among(control: Control, value: Value, low: int, high: int) -> Value:
    if low == high:
        return control.pure("eq", value, low)
    return control.pure("and", control.pure("le", low, value), control.pure("le", value, high))
