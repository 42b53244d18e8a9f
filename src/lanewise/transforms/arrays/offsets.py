"""Reads an offset into a new array back as an index: its `map` gave the strides, and each multiplies one axis."""

from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir import I64, Builder, Const, Op, Value, const

_LINEAR = ("add", "sub", "neg", "mul", "select")


class _Term(NamedTuple):
    stride: Value | None
    """A result of a `map`."""
    scale: int = 1
    factors: tuple[Value, ...] = ()
    conditions: tuple[tuple[Value, bool], ...] = ()
    """Unless each is as given, the term is zero."""


class Element(NamedTuple):
    source: Op
    axes: tuple[tuple[_Term, ...], ...]
    cell: int

    def spelled(self, builder: Builder, new: Callable[[Value], Value]) -> list[Value]:
        zero = const(I64, 0)
        index: list[Value] = [zero] * len(self.axes)
        for axis, terms in enumerate(self.axes):
            for term in terms:
                value: Value = const(I64, term.scale)
                for factor in term.factors:
                    value = builder.pure("mul", new(factor), value)
                for condition, truth in term.conditions:
                    value = builder.pure("select", new(condition), *((value, zero) if truth else (zero, value)))
                index[axis] = builder.pure("add", index[axis], value)
        return index

    def is_at(self, index: list[Value]) -> bool:
        return [[term[1:] for term in terms] for terms in self.axes] == [[(1, (place,), ())] for place in index]


class Offsets:
    def __init__(self) -> None:
        self._has_strides: dict[Value, bool] = {}

    def element(self, offset: Value) -> Element | None:
        terms = self._terms(offset)
        source = next((term.stride.op for term in terms if term.stride is not None), None)
        if source is None or any(term.stride not in (None, *source.results) for term in terms):
            return None
        origin, *axes = (tuple(term for term in terms if term.stride is result) for result in source.results)
        rest = [term for term in terms if term.stride is None]
        cell = sum(term.scale for term in rest)
        is_plain = origin == (_Term(source.result),) and not any(term.factors or term.conditions for term in rest)
        return Element(source, tuple(axes), cell) if is_plain and 0 <= cell < source.buffer.cells else None

    def _mentions(self, value: Value) -> bool:
        if value not in self._has_strides:
            op = value.op
            is_linear = op is not None and op.code in _LINEAR and any(map(self._mentions, op.args))
            self._has_strides[value] = is_linear or (op is not None and op.code == "map")
        return self._has_strides[value]

    def _terms(self, value: Value) -> list[_Term]:
        op = value.op
        if isinstance(value, Const):
            return [_Term(None, value.value)] * bool(value.value)
        if op is None or not self._mentions(value) or (op.code == "mul" and all(map(self._mentions, op.args))):
            return [_Term(None, 1, (value,))]
        if op.code == "map":
            return [_Term(value)]
        if op.code == "select":
            sides = zip((True, False), op.args[1:], strict=True)
            return [
                term._replace(conditions=(*term.conditions, (op.args[0], truth)))
                for truth, side in sides
                for term in self._terms(side)
            ]
        if op.code == "mul":
            linear, factor = op.args if self._mentions(op.args[0]) else op.args[::-1]
            return [term._replace(factors=(*term.factors, factor)) for term in self._terms(linear)]
        last = [term._replace(scale=term.scale * (1 if op.code == "add" else -1)) for term in self._terms(op.args[-1])]
        return last if op.code == "neg" else self._terms(op.args[0]) + last
