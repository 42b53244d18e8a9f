"""Walks the floats in a number, an array, or a tuple or record of them, together with cells for their derivatives."""

from collections.abc import Callable, Iterator

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Record,
    Scalar,
    Term,
    describe,
    is_structured,
    kind_of,
    sequence_items,
)
from lanewise.frontend.values.conversions import convert, scalar
from lanewise.frontend.values.kinds import CATEGORY, Kind, typed, working_kind
from lanewise.ir import Value

from .access import cell_offsets, element_at, load
from .broadcasting import are_equal, require_shapes, shape_text
from .spaces import Index, allocated, each, tabulate
from .stores import as_operand, store_view

Float = Scalar | Array


def float_in(leaf: Term) -> Float | None:
    kind = leaf.kind if type(leaf) is Array else kind_of(leaf)
    return None if kind is None or CATEGORY[kind] not in "fc" else leaf if type(leaf) is Array else scalar(leaf)


def mapped(change: Callable[[Float], Term], value: Term, keeps_rest: bool = True) -> Term:
    """With each float or array of floats changed. Unless it `keeps_rest`, other leaves become None."""
    if type(value) is tuple:
        return tuple(mapped(change, part, keeps_rest) for part in value)
    if is_structured(value) and not keeps_rest:
        raise Refusal(f"There is no derivative with the form of {describe(value)}: pass a tuple of its fields.")
    if type(value) is Record:
        fields = tuple(mapped(change, part, keeps_rest) for part in value.declared)
        return Record(value.kind, value.names, fields + value.fields[len(fields) :])
    leaf = float_in(value)
    return change(leaf) if leaf is not None else value if keeps_rest else None


def paired(value: Term, derivative: Term) -> Iterator[tuple[Float, Term]]:
    """Each float leaf, with the same one of `derivative`, where None stands for zeros."""
    if (parts := _parts(value)) is None:
        if (leaf := float_in(value)) is not None:
            yield leaf, derivative
        return
    others = (None,) * len(parts) if derivative is None else _parts(derivative)
    if others is None or len(others) != len(parts):
        raise Refusal(
            f"The derivative of {describe(value)} is {describe(derivative)} here: give it the same structure."
        )
    for pair in zip(parts, others, strict=True):
        yield from paired(*pair)


def _parts(value: Term) -> tuple[Term, ...] | None:
    return value.declared if type(value) is Record else sequence_items(value)


def floats(value: Term) -> list[Float]:
    return [leaf for leaf, _ in paired(value, None)]


def shape_of(leaf: Term) -> Index:
    return leaf.shape if type(leaf) is Array else ()


def _number_at(cx: Context, leaf: Float, index: Index) -> Scalar:
    return load(cx, element_at(cx, leaf, index)) if isinstance(leaf, Array) else leaf


def changed(cx: Context, leaf: Float, change: Callable[[Index, int, Value], Value]) -> Float:
    """A copy. `change` takes an element's index, the number of a cell in it, and that cell."""

    def element(index: Index) -> Scalar:
        parts = enumerate(_number_at(cx, leaf, index).parts)
        return Scalar(leaf.kind, tuple(change(index, *part) for part in parts))

    return tabulate(cx, leaf.shape, element) if isinstance(leaf, Array) else element(())


class DerivativeCells:
    """Private memory for the derivative of one leaf."""

    def __init__(self, cx: Context, leaf: Float) -> None:
        self.kind: Kind = leaf.kind
        self.is_number = not isinstance(leaf, Array)
        self.array = allocated(cx, typed(working_kind(leaf.kind)), shape_of(leaf))
        self.buffer = self.array.buffers[0]

    def source(self, cx: Context, token: Value, leaf: Float) -> Float:
        def mark(index: Index, cell: int, value: Value) -> Value:
            return cx.emit("source", [token, self._offsets(cx, index)[cell], value], [value.type], self.buffer).result

        return changed(cx, leaf, mark)

    def sink(self, cx: Context, token: Value, leaf: Float) -> None:
        def mark(index: Index) -> None:
            for pair in zip(self._offsets(cx, index), _number_at(cx, leaf, index).parts, strict=True):
                cx.emit("sink", [token, *pair], attr=self.buffer)

        each(cx, self.array.shape, mark)

    def _offsets(self, cx: Context, index: Index) -> list[Value]:
        return cell_offsets(cx, element_at(cx, self.array, index))

    def put(self, cx: Context, derivative: Term) -> None:
        """None stands for zeros."""
        if derivative is not None:
            derivative, shape = as_operand(cx, derivative), self.array.shape
            if len(given := shape_of(derivative)) != len(shape):
                own = "a number" if self.is_number else describe(self.array)
                raise Refusal(f"The derivative of {own} is {describe(derivative)} here: give it the same shape.")
            problem = ["a derivative of shape ", *shape_text(given), " does not suit a value of shape "]
            for pair in zip(given, shape, strict=True):
                require_shapes(cx, are_equal(cx, *pair), [*problem, *shape_text(shape)])
        store_view(cx, self.array, 0.0 if derivative is None else derivative)

    def get(self, cx: Context) -> Float:
        def element(index: Index) -> Scalar:
            return convert(cx, _number_at(cx, self.array, index), self.kind)

        return element(()) if self.is_number else tabulate(cx, self.array.shape, element)
