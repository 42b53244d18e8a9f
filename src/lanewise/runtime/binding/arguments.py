"""From the arguments of a launch to a `Call`: their types choose the translation, and their values fill its slots."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.frontend.objects.structure import NUMBER, parts_of
from lanewise.ir import I64, ArraySpec, ConstSpec, RecordSpec, ScalarSpec, Spec
from lanewise.runtime.kernel.annotations import is_true
from lanewise.runtime.kernel.constants import MutableError, constant_key, is_always_constant
from lanewise.runtime.kernel.definition import Kernel
from lanewise.runtime.kernel.parameters import ELEMENT_TYPES, Parameter, described, remedy_for
from lanewise.runtime.memory.view import View, is_readonly
from lanewise.targets.call import Call

from .sizes import check_divides, group_shape, launch_size

Adopt = Callable[[Any, str], Any]
"""Takes an argument and its name. Gives it as a NumPy array or an `lw.Array`, or None if it is no array."""


def _cells_function(dtype: np.dtype[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """It gives a scalar of this type as `Call.scalars` holds it."""
    if dtype == np.float16:
        return lambda value: (int(value.view(np.uint16)),)
    if dtype.kind == "c":
        return lambda value: (float(value.real), float(value.imag))
    number = float if dtype.kind == "f" else int
    return lambda value: (number(value),)


_KINDS: tuple[type, ...] = (bool, int, float, complex, *(dtype.type for dtype in ELEMENT_TYPES))
SCALARS = {
    kind: (ScalarSpec(np.dtype(kind), weak=not issubclass(kind, np.generic)), _cells_function(np.dtype(kind)))
    for kind in _KINDS
}
_array_spec = functools.cache(ArraySpec)


def bind(kernel: Any, size: Any, args: tuple[Any, ...], group_size: Any, adopt: Adopt) -> Call:
    """Checks a launch, and translates the kernel for it if need be."""
    if not isinstance(kernel, Kernel):
        advice = "decorate it with @lw.kernel" if callable(kernel) else "pass the kernel first, then its size"
        raise LaunchError(f"The kernel to launch is {described(kernel)}: {advice}.")
    size = launch_size(size)
    group = group_shape(group_size, size)
    if kernel._origin.localise is not None:
        args = kernel._origin.localise(args)
    parameters, args = kernel._parameters.match(args)
    args = tuple(map(Parameter.convert, parameters, args))
    leaves = _Leaves(adopt)
    typed = kernel._typed(parameters, tuple(map(leaves.add_argument, parameters, args)), len(size), group)
    if typed.function.group_size is not None:
        check_divides(size, typed.function.group_size)
    for use, array in zip(typed.arrays, leaves.arrays, strict=True):
        if use.written and is_readonly(array):
            raise LaunchError(
                f"Argument `{use.name}` is read-only, and kernel {kernel.__name__} writes to it: pass a writable array."
            )
    return Call(typed, size, tuple(leaves.arrays), tuple(leaves.scalars), args)


class _Leaves:
    """Collects the run-time parts of arguments, in the order of `Signature.leaves`."""

    def __init__(self, adopt: Adopt) -> None:
        self.adopt = adopt
        self.arrays: list[Any] = []
        self.scalars: list[Any] = []

    def add_argument(self, parameter: Parameter, value: Any) -> Spec:
        spec = _constant(value, parameter.name) if parameter.is_const else self.add(value, parameter.name)
        if (kind := parameter.annotation) is not Any:
            if not is_true(kind, value, self.arrays[-1] if isinstance(spec, ArraySpec) else None):
                raise LaunchError(
                    f"Argument `{parameter.name}` is {described(value)}, and is annotated "
                    f"{kind.__name__ if isinstance(kind, type) else kind}: pass such a value, or change the annotation."
                )
        return spec

    def add(self, value: Any, name: str) -> Spec:
        kind = type(value)
        if kind is np.ndarray or isinstance(value, View):
            return self.add_array(value, name)
        if kind in SCALARS:
            return self.add_scalar(value, name)
        if (parts := parts_of(value)) is not None:
            titles = (
                name if key == NUMBER else f"{name}[{key}]" if key.isdigit() else f"{name}.{key}" for key in parts
            )
            return RecordSpec(kind, tuple(parts), tuple(map(self.add, parts.values(), titles)))
        if isinstance(value, np.generic) and not isinstance(value, str):
            return self.add_scalar(_element_type(value.dtype, name).type(value), name)
        if is_always_constant(value):
            return _constant(value, name)
        if (array := self.adopt(value, name)) is not None:
            return self.add_array(array, name)
        raise LaunchError(f"Argument `{name}` is {described(value)}, which a kernel cannot take: {remedy_for(value)}.")

    def add_scalar(self, value: Any, name: str) -> Spec:
        spec, cells = SCALARS[type(value)]
        if type(value) is int and not I64.min <= value <= I64.max:
            raise LaunchError(
                f"Argument `{name}` is {described(value)}, and a kernel's int lies from -2**63 to 2**63 - 1: "
                "pass an np.uint64 or a float."
            )
        self.scalars += cells(value)
        return spec

    def add_array(self, array: Any, name: str) -> Spec:
        dtype = _element_type(array.dtype, name)
        if isinstance(array, np.ndarray) and not array.flags.aligned:  # A `View` is checked when it is made.
            raise LaunchError(
                f"Argument `{name}` is unaligned: its {dtype} elements must lie at multiples of {dtype.alignment} "
                "bytes, so pass a copy."
            )
        self.arrays.append(array)
        return _array_spec(dtype, array.ndim)


def _constant(value: Any, name: str) -> ConstSpec:
    try:
        return ConstSpec(constant_key(value), value)
    except MutableError as error:
        part = described(error.args[0])
    raise LaunchError(
        f"Argument `{name}` is a constant, and {part} could change: pass an immutable value, such as a number, "
        "a tuple, a frozen dataclass or a read-only array."
    )


def _element_type(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    if dtype in ELEMENT_TYPES:
        return ELEMENT_TYPES[dtype]
    if not dtype.isnative and (native := dtype.newbyteorder("=")) in ELEMENT_TYPES:
        raise LaunchError(f"Argument `{name}` is byte-swapped ({dtype.str}): convert it with .astype(np.{native}).")
    raise LaunchError(
        f"Argument `{name}` has dtype {dtype}, which a kernel cannot take: convert it to bool, or to an integer, "
        "float or complex type of at most 64 bits a number."
    )
