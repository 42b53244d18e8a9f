"""One translation of a kernel as a pure function of arrays, with its backward pass, for any library's arrays."""

import enum
import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lanewise.analysis.access import filled_buffers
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
        filled = filled_buffers(typed.function)
        self.filled = {
            place for place, buffer in zip(arrays, typed.function.arguments, strict=True) if buffer in filled
        }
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

    def _reverse(self, wanted: tuple[int, ...]) -> "_Reverse":
        tracked = tuple(self.inputs[index] for index in wanted)
        for place in tracked:
            if self.specs[place].dtype.kind == "c":
                raise GradientError(
                    f"Argument `{self.names[place]}` of kernel {self.kernel.__name__} is complex, and Lanewise "
                    "differentiates only real inputs; pass its real and imaginary parts, or stop its gradient."
                )
        derivatives = derivatives_of(self.typed, tracked)
        shadows = [
            _Shadow(
                place,
                self.results.index(place) if place in self.results else None,
                place in derivatives.consumes or place in tracked,
                place in derivatives.reads,
            )
            for place in derivatives.shadowed
        ]
        spoiled = [place for place in self.copies if place in derivatives.spoils]
        return _Reverse(derivatives, shadows, spoiled, list(map(derivatives.shadowed.index, tracked)))


class _Shadow(NamedTuple):
    place: int
    result: int | None
    """Whose cotangent it starts as."""
    is_changed: bool
    is_leaf_read: bool


class _Reverse(NamedTuple):
    """How to find the gradients of some of the inputs."""

    derivatives: Derivatives
    shadows: list[_Shadow]
    spoiled: list[int]
    """The places of the inputs that the backward pass writes."""
    gradients: list[int]
    """Indexes into `shadows`."""


class Call(NamedTuple):
    """All of a call but its input arrays."""

    operation: Operation
    size: Axes
    shapes: Sequence[Shape]
    """Of the results that start as zeros."""
    numbers: Sequence[object]

    def forward(self, machine: Machine, inputs: Sequence[AnyArray]) -> list[AnyArray]:
        operation, leaves = self.operation, self._leaves(inputs)
        for place, shape in zip(operation.zeros, self.shapes, strict=True):
            make = machine.empty if place in operation.filled and shape == self.size else machine.zeros
            leaves[place] = make(shape, operation.specs[place].dtype)
        for place in operation.copies:
            leaves[place] = machine.copy(leaves[place])
        machine.launch(operation.kernel, self.size, tuple(leaves), operation.group_size)
        return [leaves[place] for place in operation.results]

    def backward(
        self, machine: Machine, inputs: Sequence[AnyArray], cotangents: Sequence[AnyArray], wanted: Sequence[int]
    ) -> list[AnyArray]:
        """The gradients of the inputs with these indexes. A cotangent of None is zero."""
        operation, leaves = self.operation, self._leaves(inputs)
        derivatives, plans, spoiled, gradients = operation.reverse(tuple(wanted))
        shapes, specs, shadows = dict(zip(operation.zeros, self.shapes, strict=True)), operation.specs, []
        for place in spoiled:
            leaves[place] = machine.copy(leaves[place])
        for place, result, is_changed, is_leaf_read in plans:
            if result is None or cotangents[result] is None:
                shadow = machine.zeros(shapes[place] if place in shapes else leaves[place].shape, specs[place].dtype)
            else:
                shadow = machine.copy(cotangents[result]) if is_changed else machine.dense(cotangents[result])
            shadows.append(shadow)
            # An array and its shadow must have the same strides.
            if not is_leaf_read:
                leaves[place] = shadow
            elif place not in shapes:
                leaves[place] = machine.dense(leaves[place])
        for place, shape in shapes.items():
            if leaves[place] is None:
                make = machine.zeros if place in derivatives.reads else machine.empty
                leaves[place] = make(shape, specs[place].dtype)
        for kernel, size in derivatives.backward(self.size):
            machine.launch(kernel, size, (*leaves, *shadows), operation.group_size)
        return [shadows[index] for index in gradients]

    def _leaves(self, inputs: Sequence[AnyArray]) -> list[AnyArray]:
        operation = self.operation
        leaves: list[AnyArray] = [None] * len(operation.roles)
        for place, value in zip(operation.inputs, inputs, strict=True):
            leaves[place] = value
        for place, value in zip(operation.numbers, self.numbers, strict=True):
            leaves[place] = value
        return leaves


def stand_in(shape: Shape, dtype: DType) -> NumpyArray:
    """An array that takes no memory."""
    return np.ndarray(shape, dtype, np.zeros(1, dtype), strides=(0,) * len(shape))
