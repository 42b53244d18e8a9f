"""Lets an array without axes stand for a number: a framework has no other way to trace one, or to learn one."""

import types
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from lanewise.runtime.kernel.definition import Kernel, Origin
from lanewise.runtime.kernel.parameters import Parameter
from lanewise.runtime.kernel.wrapping import GivenParameters

from .leaves import is_array
from .outputs import AnyArray, numpy_type

_Kinds = tuple[type | None, ...]
_PYTHONS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def taking_numbers(kernel: Kernel, parameters: Sequence[Parameter], args: Sequence[object]) -> Kernel:
    """One with the same arguments, which first reads the numbers out of such arrays."""
    kinds = tuple(map(_kind_of, parameters, args))
    if not any(kinds):
        return kernel
    made: dict[_Kinds, Kernel] = kernel.__dict__.setdefault("_taking_numbers", {})
    if kinds not in made:
        wrapper = _wrapper(kernel.__wrapped__, kinds)
        wrapper.__name__ = kernel.__name__
        given = tuple(Parameter(each.name) if kind else each for each, kind in zip(parameters, kinds, strict=True))
        made[kinds] = _Wrapper(Origin(wrapper, {}, kernel._origin.localise), kernel._options)
        made[kinds]._parameters = GivenParameters(given)  # type: ignore[assignment]
    return made[kinds]


class _Wrapper(Kernel):
    def _stand_in(self) -> Kernel:
        return self

    def _offer(self, is_first: bool, has_warned: bool) -> None:
        pass


def _wrapper(function: Callable[..., object], kinds: tuple[Any, ...]) -> types.FunctionType:
    def with_numbers(*args: AnyArray) -> object:
        return function(*tuple(args[k] if kinds[k] is None else kinds[k](args[k][()]) for k in range(len(kinds))))

    return cast(types.FunctionType, with_numbers)


def _kind_of(parameter: Parameter, value: AnyArray) -> type | None:
    """The type of number that the annotation asks for, or that JAX has traced."""
    if parameter.is_const or not is_array(value) or isinstance(value, np.ndarray) or value.ndim:
        return None
    dtype, wanted = numpy_type(value.dtype, parameter.name), parameter.converts_to or parameter.annotation
    if parameter.converts_to or wanted in _PYTHONS.values():
        return wanted if np.can_cast(dtype, wanted, "same_kind") else None  # type: ignore[arg-type,return-value]
    return _PYTHONS[dtype.kind] if wanted is Any and getattr(value, "weak_type", False) else None
