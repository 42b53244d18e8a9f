"""One translation of a kernel as a pure function of arrays, with its backward pass, for any library's arrays."""

import enum
import functools
import hashlib
import operator
from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from lanewise.analysis.access import filled_buffers
from lanewise.analysis.rows import row_buffers
from lanewise.errors import GradientError
from lanewise.ir import show
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.derived import Derivatives, derivatives_of, frozen
from lanewise.runtime.memory.layout import DType, Shape
from lanewise.runtime.memory.view import NumpyArray
from lanewise.targets.call import Axes, TypedKernel

from .outputs import AnyArray


class Role(enum.Enum):
    """What an operation does with one of its kernel's arrays and numbers."""

    NUMBER = enum.auto()
    INPUT = enum.auto()
    COPY = enum.auto()
    """A result that starts as an input."""
    ZEROS = enum.auto()


class Machine(Protocol):
    """A framework on one device. The arrays that it gives are dense, in C order."""

    def empty(self, shape: Shape, dtype: DType) -> AnyArray: ...
    def zeros(self, shape: Shape, dtype: DType) -> AnyArray: ...
    def copy(self, array: AnyArray) -> AnyArray: ...
    def dense(self, array: AnyArray) -> AnyArray:
        """The array itself, if it can be."""

    def launch(self, kernel: Kernel, size: Axes, args: tuple[object, ...], group_size: Shape | None) -> None: ...


class Operation:
    def __init__(self, typed: TypedKernel, roles: tuple[Role, ...]) -> None:
        self.typed, self.kernel, self.roles = typed, frozen(typed), roles
        self.names, self.specs = zip(*typed.signature.leaves(), strict=True)
        self.numbers, self.inputs = self._having(Role.NUMBER), self._having(Role.INPUT, Role.COPY)
        self.zeros, self.copies = self._having(Role.ZEROS), self._having(Role.COPY)
        self.results = self._having(Role.COPY, Role.ZEROS)
        """Each of the five is a list of places among the kernel's leaves."""
        arrays = self._having(Role.INPUT, Role.COPY, Role.ZEROS)
        self._buffers = buffers = dict(zip(arrays, typed.function.arguments, strict=True))
        filled = filled_buffers(typed.function)
        self.starts = [
            (p, self.specs[p].dtype if p in self.zeros else None, buffers[p] in filled) for p in self.results
        ]
        """Each result's place, its dtype unless it is a copy, and whether the kernel stores it at every item's ids."""
        given = self.inputs + self.numbers + self.zeros
        self.arrange = operator.itemgetter(*map(given.index, range(len(roles))), 0)
        """Puts the inputs, numbers and shapes in their places. One more follows, so that even one gives a tuple."""
        self.group_size, self.reverse = typed.signature.group_size, functools.cache(self._reverse)

    def _having(self, *roles: Role) -> list[int]:
        return [place for place, role in enumerate(self.roles) if role in roles]

    @functools.cached_property
    def name(self) -> str:
        """The same in every process for the same code, so that a framework's disk cache may hold it."""
        function = self.typed.function
        code = show(function, lambda site: f"{site.filename} {site.lineno}")
        text = code + repr((self.kernel._options, function.signature.axes, self.specs, self.roles))
        return f"{function.name}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:20]}"

    @functools.cached_property
    def rows(self) -> set[int]:
        """The places of the arrays that a batch of calls may join along their first axes."""
        found = row_buffers(self.typed.function)
        places = {place for place, buffer in self._buffers.items() if buffer in found}
        return set() if any(0 in dict(self.specs[place].lengths) for place in places) else places

    def _reverse(self, wanted: tuple[int, ...]) -> "_Reverse":
        tracked = tuple(self.inputs[index] for index in wanted)
        for place in tracked:
            if self.specs[place].dtype.kind == "c":
                raise GradientError(
                    f"Argument `{self.names[place]}` of kernel {self.kernel.__name__} is complex, and Lanewise "
                    "differentiates only real inputs; pass its real and imaginary parts, or stop its gradient."
                )
        derivatives = derivatives_of(self.typed, tracked)
        steps = [
            _Preparation(
                place,
                self.specs[place].dtype,
                self.results.index(place) if place in self.results else None,
                place in self.zeros,
                place in derivatives.reads,
                place in derivatives.spoils,
                place in derivatives.shadowed,
                place in derivatives.consumes or place in tracked,
            )
            for place in sorted({*derivatives.shadowed, *derivatives.spoils, *self.zeros})
        ]
        return _Reverse(derivatives, steps, [len(self.roles) + derivatives.shadowed.index(p) for p in tracked])


class _Preparation(NamedTuple):
    """Of one array, for the backward pass."""

    place: int
    dtype: DType
    result: int | None
    is_new: bool
    is_read: bool
    is_spoiled: bool
    has_shadow: bool
    is_shadow_changed: bool


class _Reverse(NamedTuple):
    """How to find the gradients of some of the inputs."""

    derivatives: Derivatives
    preparations: list[_Preparation]
    gradients: list[int]
    """Places among the backward pass's arguments."""


class Call(NamedTuple):
    """All of a call but its input arrays."""

    operation: Operation
    size: Axes
    shapes: Sequence[Shape]
    """Of the results that start as zeros."""
    numbers: Sequence[object]

    def forward(self, machine: Machine, inputs: Sequence[AnyArray]) -> list[AnyArray]:
        operation, size, shapes, numbers = self
        *args, _ = operation.arrange((*inputs, *numbers, *shapes))
        results = []
        for place, dtype, is_filled in operation.starts:
            if dtype is None:
                result = machine.copy(args[place])
            else:
                result = (machine.empty if is_filled and args[place] == size else machine.zeros)(args[place], dtype)
            args[place] = result
            results.append(result)
        machine.launch(operation.kernel, size, tuple(args), operation.group_size)
        return results

    def backward(
        self, machine: Machine, inputs: Sequence[AnyArray], cotangents: Sequence[AnyArray], wanted: Sequence[int]
    ) -> list[AnyArray]:
        """The gradients of the inputs with these indexes. A cotangent of None is zero."""
        operation, size, shapes, numbers = self
        derivatives, preparations, gradients = operation.reverse(tuple(wanted))
        *args, _ = operation.arrange((*inputs, *numbers, *shapes))
        for place, dtype, result, is_new, is_read, is_spoiled, has_shadow, is_shadow_changed in preparations:
            leaf = args[place]
            if has_shadow and (result is None or cotangents[result] is None):
                args.append(machine.zeros(leaf if is_new else leaf.shape, dtype))
            elif has_shadow and result is not None:
                args.append((machine.copy if is_shadow_changed else machine.dense)(cotangents[result]))
            # An array and its shadow must have the same strides.
            if has_shadow and not is_read:
                args[place] = args[-1]
            elif is_new:
                args[place] = (machine.zeros if is_read else machine.empty)(leaf, dtype)
            else:
                args[place] = (machine.copy if is_spoiled else machine.dense)(leaf)
        for kernel, larger in derivatives.backward(size):
            machine.launch(kernel, cast(Axes, larger), tuple(args), operation.group_size)
        return [args[place] for place in gradients]


def stand_in(shape: Shape, dtype: DType) -> NumpyArray:
    """An array that takes no memory."""
    return np.ndarray(shape, dtype, np.zeros(1, dtype), strides=(0,) * len(shape))
