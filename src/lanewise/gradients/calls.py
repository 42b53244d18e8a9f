"""One call of a function under a trace: its tracked inputs, and the places of its results."""

import enum
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lanewise.ir.elements import is_inexact
from lanewise.language.structures import leaves, mapped
from lanewise.language.tracking import is_tracked, plain_number
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.memory.array import Array
from lanewise.runtime.memory.view import Operand

from .conversions import array_in, is_float, kind_of, own_copy
from .memory.blocks import Pool
from .memory.stores import Layout, Shadow
from .operations.base import Node
from .refusals import refuse, refuse_nesting
from .scalars import node_of
from .trace import Trace, hidden

_PLAIN = (numbers.Number, np.generic, str, bytes, enum.Enum, type(None))


class Number(NamedTuple):
    """An input or a result that is a float."""

    node: Node | None
    kind: type


class Floats(NamedTuple):
    """One that is an array of floats."""

    shadow: Shadow | None
    layout: Layout
    give: Callable[[Array], object]
    """Hands a new array to the user."""


class Ends:
    """A structure of values, without their memory. Each leaf has an end, which is None if it holds no floats."""

    def __init__(self, value: object, ends: list[Number | Floats | None]) -> None:
        self.structure, self.ends = mapped(lambda _: None, value, constructs=False), ends

    def filled(self, make: Callable[[Any], object]) -> Any:
        made = (None if end is None else make(end) for end in self.ends)
        return mapped(lambda _: next(made), self.structure, constructs=False)


class Call:
    def __init__(self, trace: Trace, primals: tuple[object, ...], pool: Pool | None = None) -> None:
        if is_tracked(primals):
            refuse_nesting()
        self.trace, self._primals, self._pool = trace, primals, pool or Pool()
        self._models: list[object] = []
        """The inputs that are arrays."""
        ends: list[Number | Floats | None] = []
        self._tracked = [self._track(leaf, ends) for leaf in leaves(primals)]
        self.inputs = Ends(primals, ends)

    def _track(self, leaf: object, ends: list[Number | Floats | None]) -> object:
        value = plain_number(leaf)
        array = array_in(value)
        if isinstance(value, complex | np.complexfloating) or (array is not None and array.dtype.kind == "c"):
            refuse("A chosen argument is complex", "pass its real and imaginary parts as two")
        if array is not None and array.dtype.kind == "V" and not is_inexact(array.dtype):
            refuse(f"A chosen argument has dtype {array.dtype}", "pass arrays of floats, such as its fields")
        if is_float(value):
            ends.append(Number(node := Node(), type(value) if isinstance(value, np.generic) else float))
            return self.trace.number(value if isinstance(value, np.generic) else float(value), node)
        if array is None or not is_inexact(array.dtype):
            ends.append(None)
            return leaf
        if (own := self.trace.loans.borrow(array, self._pool)) is None:
            own = hidden(own_copy, array, None, self._pool)
        self._models.append(value)
        ends.append(Floats(self.trace.track(own), _layout(own), kind_of(value)))
        return own

    def run(self, function: Callable[..., object]) -> Any:
        """Gives the function's result, as it is."""
        tracked, self._tracked = iter(self._tracked), []
        return self.trace.call(lambda: function(*mapped(lambda _: next(tracked), self._primals)))

    def ends_of(self, result: object) -> Ends:
        return Ends(result, [self._end_of(leaf) for leaf in leaves(result)])

    def _end_of(self, leaf: object) -> Number | Floats | None:
        if is_float(leaf):
            return Number(leaf._node if self.trace.tracks(leaf) else None, type(plain_number(leaf)))  # type: ignore[attr-defined]
        if (array := array_in(leaf)) is None:
            if not isinstance(leaf, _PLAIN):
                refuse(
                    f"The function gives {described(leaf)}, in which a gradient cannot look for tracked values",
                    "give numbers and arrays, or tuples, lists, dicts or dataclasses of them",
                )
            return None
        if not is_inexact(array.dtype):
            return None
        if not isinstance(leaf, Array):
            return Floats(None, _layout(array), kind_of(leaf))
        shadow = self.trace.window(leaf, leaf.device).store.shadow if self.trace.tracks(leaf) else None
        return Floats(shadow, _layout(leaf), kind_of(self._model))

    @property
    def _model(self) -> object:
        """The array to whose library the results go; None if they stay as they are."""
        if any(isinstance(array, Array) for array in self._models):
            return None
        return min(self._models, key=lambda array: isinstance(array, np.ndarray), default=None)

    def plain(self, result: object) -> Any:
        """The result as the plain call would have given it."""

        def leaf_of(leaf: object) -> object:
            if isinstance(leaf, Array) and self._model is not None and not is_tracked(leaf):
                return leaf.to_numpy() if isinstance(self._model, np.ndarray) else kind_of(self._model)(own_copy(leaf))
            return leaf if node_of(leaf) else plain_number(leaf)

        return mapped(leaf_of, result)


def _layout(array: Operand) -> Layout:
    return Layout(array._offset if isinstance(array, Array) else 0, array.shape, array.strides, array.dtype)
