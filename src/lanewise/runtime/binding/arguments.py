"""The rules for the arguments of a launch, and the translation that their types choose."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from lanewise.drivers.base import Variant
from lanewise.errors import LaunchError
from lanewise.frontend.objects.keys import MutableError, constant_key
from lanewise.frontend.objects.structure import NUMBER, Unreadable, parts_of
from lanewise.ir import I64, ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec
from lanewise.runtime.kernel.annotations import is_true
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.parameters import ELEMENT_TYPES, Parameter, described, remedy_for
from lanewise.runtime.memory.view import DType, Operand, Uses, View, is_readonly
from lanewise.targets.call import Axes, TypedKernel

from .sizes import check_divides, group_shape, kinds_of, launch_axes, lengths_of

Adopt = Callable[[object, str], Operand | None]
"""Takes an argument and its name. Gives it as a NumPy array or an `lw.Array`, or None if it is no array."""

_KINDS: tuple[type, ...] = (bool, int, float, complex, *(dtype.type for dtype in ELEMENT_TYPES))
SCALARS = {kind: ScalarSpec(np.dtype(kind), weak=not issubclass(kind, np.generic)) for kind in _KINDS}
_array_spec = functools.cache(ArraySpec)


class Argument(NamedTuple):
    parameter: Parameter
    given: object
    converted: object
    spec: Spec


class Binding(NamedTuple):
    """A launch that has passed every rule."""

    kernel: TypedKernel | Variant
    """A Module's function has only the one variant."""
    axes: Axes
    group_size: tuple[int, ...] | None
    multiples: tuple[int, ...] | None
    """What must divide the size."""
    arguments: Sequence[Argument]
    """With the defaults behind those that were given."""
    uses: Uses

    @property
    def size(self) -> tuple[int, ...]:
        return lengths_of(self.axes)


def bind(kernel: Kernel, size: object, args: tuple[object, ...], group_size: object, adopt: Adopt) -> Binding:
    """Checks a launch, and translates the kernel for it if need be."""
    axes = launch_axes(size)
    size, group = lengths_of(axes), group_shape(group_size, axes, kernel._options.group_size)
    if kernel._origin.localise is not None:
        args = cast(tuple[object, ...], kernel._origin.localise(args))
    parameters, args = kernel._parameters.match(args)
    leaves = _Leaves(adopt)
    arguments = list(map(leaves.add_argument, parameters, args))
    typed = kernel._typed(parameters, tuple(argument.spec for argument in arguments), len(size), group, kinds_of(axes))
    if typed.function.group_size is not None:
        check_divides(size, typed.function.group_size)
    uses = [(use.name, array, use.written) for use, array in zip(typed.arrays, leaves.arrays, strict=True)]
    for name, array, written in uses:
        if written and is_readonly(array):
            raise LaunchError(
                f"Argument `{name}` is read-only, and kernel {kernel.__name__} writes to it: pass a writable array."
            )
    return Binding(typed, axes, group, typed.function.group_size, arguments, uses)


class _Leaves:
    """Collects the arrays in arguments, in the order of `Signature.leaves`."""

    def __init__(self, adopt: Adopt) -> None:
        self.adopt = adopt
        self.arrays: list[Operand] = []

    def add_argument(self, parameter: Parameter, given: object) -> Argument:
        value = parameter.convert(given)
        spec = _constant(value, parameter.name) if parameter.is_const else self.add(value, parameter.name)
        if (kind := parameter.annotation) is not Any:
            if not is_true(kind, value, self.arrays[-1] if isinstance(spec, ArraySpec) else None):
                raise LaunchError(
                    f"Argument `{parameter.name}` is {described(value)}, and is annotated "
                    f"{kind.__name__ if isinstance(kind, type) else kind}: pass such a value, or change the annotation."
                )
        return Argument(parameter, given, value, spec)

    def add(self, value: object, name: str) -> Spec:
        kind = type(value)
        if type(value) is np.ndarray or isinstance(value, View):
            return self.add_array(value, name)
        if type(value) is int and not I64.min <= value <= I64.max:
            raise LaunchError(
                f"Argument `{name}` is {described(value)}, and a kernel's int lies from -2**63 to 2**63 - 1: "
                "pass an np.uint64 or a float."
            )
        if kind in SCALARS:
            return SCALARS[kind]
        if (parts := parts_of(value)) is not None:
            titles = (
                name if key == NUMBER else f"{name}[{key}]" if key.isdigit() else f"{name}.{key}" for key in parts
            )
            return RecordSpec(kind, tuple(parts), tuple(map(self.add, parts.values(), titles)))
        if isinstance(value, np.generic) and not isinstance(value, str):
            return SCALARS[_element_type(value.dtype, name).type]
        if value is None or isinstance(value, str | np.dtype | Unreadable) or callable(value):
            return _constant(value, name)
        if (array := self.adopt(value, name)) is not None:
            return self.add_array(array, name)
        raise LaunchError(f"Argument `{name}` is {described(value)}, which a kernel cannot take: {remedy_for(value)}.")

    def add_array(self, array: Operand, name: str) -> Spec:
        dtype = _element_type(array.dtype, name)
        if isinstance(array, np.ndarray) and not array.flags.aligned:  # A `View` is checked when it is made.
            raise LaunchError(
                f"Argument `{name}` is unaligned: its {dtype} elements must lie at multiples of {dtype.alignment} "
                "bytes, so pass a copy."
            )
        self.arrays.append(array)
        return _array_spec(dtype, array.ndim)


def _constant(value: object, name: str) -> ConstSpec:
    try:
        return ConstSpec(constant_key(value), value)
    except MutableError as error:
        part = described(error.args[0])
    raise LaunchError(
        f"Argument `{name}` is a constant, and {part} could change: pass an immutable value, such as a number, "
        "a tuple, a frozen dataclass or a read-only array."
    )


def _element_type(dtype: DType, name: str) -> DType:
    if dtype in ELEMENT_TYPES:
        return ELEMENT_TYPES[dtype]
    if not dtype.isnative and (native := dtype.newbyteorder("=")) in ELEMENT_TYPES:
        raise LaunchError(f"Argument `{name}` is byte-swapped ({dtype.str}): convert it with .astype(np.{native}).")
    raise LaunchError(
        f"Argument `{name}` has dtype {dtype}, which a kernel cannot take: convert it to bool, or to an integer, "
        "float or complex type of at most 64 bits a number."
    )
