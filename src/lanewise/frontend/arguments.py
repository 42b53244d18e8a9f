"""Gives a kernel its arguments, from the slots and buffers in the order in which the signature lays them out."""

import dataclasses

import numpy as np

from lanewise.ir import I64, ArraySpec, Block, Builder, ConstSpec, RecordSpec, Signature, Spec, Value, const
from lanewise.ir.signature import ObjectSpec, Part

from .arrays.access import from_cell
from .arrays.indexes import ZERO
from .arrays.structured import made
from .context import Context
from .objects.captures import lift
from .objects.instances import as_callable
from .objects.parts import HeldList, OwnMethod
from .values.classes import Array, Bound, Instance, Record, Scalar, Term, list_of
from .values.kinds import DTYPES, PART_TYPE, WEAK, kind_of_dtype, part_count


class Arguments:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        # Both lists grow while an object is explored.
        slots = enumerate(cx.function.slots)
        self.slots = (index for index, slot in slots if slot.role in ("scalar", "shape", "stride"))
        self.buffers = iter(cx.function.arguments)

    def values(self) -> list[Term]:
        signature = self.cx.function.signature
        return [self._value(name, spec) for name, spec in zip(signature.names, signature.arguments, strict=True)]

    def _value(self, name: str, spec: Spec) -> Term:
        cx = self.cx
        if isinstance(spec, ConstSpec):
            return lift(cx, spec.value, name)
        if isinstance(spec, ObjectSpec):
            return as_callable(self._instance(name, spec))
        if isinstance(spec, RecordSpec):
            fields = tuple(self._value(title, inner) for title, inner in spec.titled(name))
            if spec.kind is HeldList:
                return list_of(fields)
            return fields if spec.kind is tuple else Record(spec.kind, spec.names, fields)
        if isinstance(spec, ArraySpec):
            whole, *views = self._views(spec)
            leaves = (view for view in views if view.kind is not np.void)

            def field(title: str, dtype: np.dtype[np.void], shape: tuple[Value, ...]) -> Array:
                return dataclasses.replace(next(leaves), shape=shape)

            return made(cx, whole.name, spec.dtype, whole.shape, field) if spec.fields else whole
        kind = kind_of_dtype(spec.dtype)
        if spec.weak:
            kind = next(weak for weak in WEAK if DTYPES[weak] == spec.dtype)
        return Scalar(kind, tuple(from_cell(cx, cell, PART_TYPE[kind]) for cell in self._take(part_count(kind))))

    def _views(self, spec: ArraySpec) -> list[Array]:
        """The array, then each of its fields, depth first."""
        buffer, kind = next(self.buffers), np.void if spec.fields else kind_of_dtype(spec.dtype)
        shape, strides = self._take(spec.ndim), self._take(spec.ndim)
        known = {axis: const(I64, length) for axis, length in spec.lengths}
        shape = tuple(known.get(axis, length) for axis, length in enumerate(shape))
        whole = Array(buffer.name, kind, (buffer,), self.cx.selector_of(buffer), ZERO, shape, strides)
        return [whole, *(view for field in spec.fields for view in self._views(field))]

    def _instance(self, name: str, spec: ObjectSpec) -> Instance:
        def add(part: Part, inner: Spec) -> None:
            if isinstance(inner, ConstSpec) and type(inner.value) is OwnMethod:
                instance.fields[part] = Bound(inner.value.function, (instance,))
            else:
                instance.fields[part] = self._value(part.title(name), inner)

        def read(part: Part) -> Term:
            if part not in instance.fields:
                assert spec.explore is not None, "exploring has missed a part"
                self._make_room(part.title(name), inner := spec.explore(part))
                with self.cx.inside(Block()):  # What exploring emits is never run.
                    add(part, inner)
            return instance.fields[part]

        instance = Instance(name, spec.kind, {}, read)
        for part, inner in zip(spec.parts, spec.fields, strict=True):
            add(part, inner)
        return instance

    def _make_room(self, name: str, spec: Spec) -> None:
        function = self.cx.function
        extra = Builder.start(name, function.site, Signature((name,), (spec,), ndim=0)).function
        for buffer in extra.arguments:
            buffer.slot += len(function.slots)
        function.slots += extra.slots
        function.arguments += extra.arguments

    def _take(self, count: int) -> tuple[Value, ...]:
        return tuple(self.cx.slot(next(self.slots)) for _ in range(count))
