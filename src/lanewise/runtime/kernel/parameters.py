"""A kernel's parameters: how many arguments they take, and what their annotations ask of them."""

import inspect
import numbers
import reprlib
import types
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lanewise.compiling import default_float_mode
from lanewise.errors import LaunchError
from lanewise.frontend.values.classes import with_article
from lanewise.ir.elements import NUMBER_CODES
from lanewise.language.constants import Const, is_const_annotation
from lanewise.language.tracking import TrackedNumber

from .annotations import evaluated_annotations, without_marks

ELEMENT_TYPES = {
    np.dtype(name): np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
}
"""From each spelling of a type, such as `longlong`, to the usual one."""

_EXACT_IN_EVERY_TYPE = 2048


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    annotation: object = Any
    """What must be true of the argument; `Any` if there is nothing to test."""
    is_const: bool = False
    converts_to: type[np.generic] | None = None

    def convert(self, value: object) -> object:
        kind = self.converts_to
        if kind is None or type(value) is kind:
            return value
        if isinstance(value, TrackedNumber):
            return value.astype(kind)
        try:
            if type(value) is int and abs(value) <= _EXACT_IN_EVERY_TYPE:  # There is nothing to round, or to warn of.
                return kind(value)
            if isinstance(value, numbers.Real | np.bool_) or (
                isinstance(value, numbers.Complex) and issubclass(kind, np.complexfloating)
            ):
                with np.errstate(all="ignore", invalid="raise"), default_float_mode():
                    return kind(value)
            problem = "pass a number of that kind, or change the annotation"
        except (ArithmeticError, TypeError, ValueError):
            problem = "pass a number that fits, or widen the annotation"
        raise LaunchError(
            f"Argument `{self.name}` is {described(value)}, and is annotated np.{kind.__name__}: {problem}."
        )


class Parameters:
    def __init__(self, function: types.FunctionType, enclosing: dict[str, object]) -> None:
        code = function.__code__
        annotations = evaluated_annotations(function, enclosing)
        self._kernel_name = function.__name__
        self._named = tuple(_parameter(name, annotations) for name in code.co_varnames[: code.co_argcount])
        self._function = function
        self._rest = None
        if code.co_flags & inspect.CO_VARARGS:
            self._rest = _parameter(code.co_varnames[code.co_argcount + code.co_kwonlyargcount], annotations)
        # A decorator's `wrapper(*args)` passes its arguments on, so the names and annotations inside it count.
        inner = getattr(function, "__wrapped__", None)
        is_wrapper = self._rest is not None and not self._named and isinstance(inner, types.FunctionType)
        self._inner = Parameters(inner, enclosing) if inner and is_wrapper else None

    def match(self, args: tuple[object, ...]) -> tuple[tuple[Parameter, ...], tuple[object, ...]]:
        """A parameter for each argument, and the arguments with defaults filled in."""
        if self._inner is not None and len(self._inner._named) in (0, len(args)):
            return self._inner.match(args)
        parameters, absent = self._named, len(self._named) - len(args)
        defaults = self._function.__defaults__ or ()
        if absent > len(defaults):
            missing = parameters[len(args) : len(parameters) - len(defaults)]
            raise self._wrong_count(len(args), f"pass {', '.join(f'`{each.name}`' for each in missing)} too")
        if absent > 0:
            args += defaults[-absent:]
        elif absent < 0:
            if (rest := self._rest) is None:
                raise self._wrong_count(len(args), "pass fewer, with group_size= and device= by name")
            parameters += tuple(replace(rest, name=f"{rest.name}[{index}]") for index in range(-absent))
        return parameters, args

    def _wrong_count(self, count: int, advice: str) -> LaunchError:
        names = ", ".join(parameter.name for parameter in self._named)
        return LaunchError(
            f"Kernel {self._kernel_name}({names}) takes {len(self._named)} argument{'s' * (len(self._named) != 1)} "
            f"after the size, and got {count}: {advice}."
        )


def _parameter(name: str, annotations: dict[str, object]) -> Parameter:
    annotation = annotations.get(name, Any)
    kind = Any if annotation is Const else without_marks(annotation)
    element = next((dtype.type for dtype in map(np.dtype, NUMBER_CODES) if dtype.type is kind), None)
    return Parameter(name, Any if element else kind, is_const_annotation(annotation), element)


def described(value: object) -> str:
    """A value for a message. An array's contents are left alone: they may be on a GPU, or not ready."""
    if not isinstance(value, np.generic | type) and hasattr(value, "shape") and hasattr(value, "dtype"):
        is_array = any(hasattr(value, name) for name in ("__dlpack__", "__cuda_array_interface__"))
        title = "an array" if is_array else with_article(type(value).__name__)
        return f"{title} of {value.dtype} with shape {tuple(value.shape)}"
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        return with_article(type(value).__name__)
    if isinstance(value, types.FunctionType):
        return f"the function {value.__name__}"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    return f"{reprlib.repr(value)} ({type(value).__name__})"
