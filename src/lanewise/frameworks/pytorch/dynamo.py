"""Takes a call of Lanewise's past the part of `torch.compile` that reads bytecode, which cannot follow binding.

That part sees only how the arguments come apart into *leaves*, the tensors and numbers, and a constant *outline* of
the rest. The next stage runs the ordinary call on arguments rebuilt from fake leaves, and so meets the operators.
"""

import ctypes
import enum
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lanewise.frameworks.outputs import Out
from lanewise.runtime.kernel.dynamo import untraced

from .operators import Held

Outline = tuple[Any, ...]
_Rebuild = Callable[[Iterator[Any]], Any]

_CONSTANTS = (
    *(types.NoneType, str, complex, range, frozenset, enum.Enum, type, np.dtype, torch.dtype, np.ufunc),
    *(types.FunctionType, types.BuiltinFunctionType, types.ModuleType, functools.partial),
)
_MODULES_OWN = frozenset(vars(torch.nn.Module())) - {"training", "_parameters", "_buffers", "_modules"}
_DEEPEST = 12
_CAN_LIST = torch.__version__ >= "2.13"
"""Whether the tracer can go through an object's `__dict__`, and so notices a new attribute."""

_rebuilders: list[_Rebuild] = []


class _Unseen:
    """In place of a list or a set, which a kernel cannot take, and which might change at every call."""


def trace(function: Callable[..., object], args: tuple[object, ...], keywords: dict[str, object]) -> object:
    leaves: list[object] = []
    tensors: list[object] = []
    outline = _outline((function, args, keywords), leaves, tensors, _DEEPEST)
    if not tensors:
        return untraced(function, "Pass a tensor.")(*args, **keywords)
    return _call(_register(outline), *leaves)


def _outline(value: Any, leaves: list[object], tensors: list[object], depth: int) -> Outline:
    def inner(part: object) -> Outline:
        return _outline(part, leaves, tensors, depth - 1)

    if isinstance(value, torch.Tensor):
        leaves.append(value)
        tensors.append(value)
        return ("leaf",)
    if isinstance(value, (np.ndarray, np.generic)):  # The tracer takes a scalar for an array without axes.
        leaves.append(torch.as_tensor(value))
        return ("leaf",) if value.ndim else ("held",)
    if isinstance(value, _CONSTANTS):
        return "constant", value
    if isinstance(value, (int, float)):
        leaves.append(value)
        return ("leaf",)
    if isinstance(value, Out):
        return "out", inner(tuple(value.shape)), value.dtype, inner(value.source)
    kind = type(value)
    if not depth or isinstance(value, (list, set)):
        return ("unreadable",)
    if isinstance(value, tuple):
        return "tuple", kind if hasattr(value, "_fields") else tuple, tuple(inner(item) for item in value)
    if isinstance(value, dict):
        return "dict", tuple((key, inner(item)) for key, item in value.items() if isinstance(key, str))
    if _has_no_leaves(kind):
        return "same", id(value)
    listed: Sequence[str] = ()
    if hasattr(value, "__dict__") and (_CAN_LIST or not hasattr(kind, "__dataclass_fields__")):
        listed = [name for name in value.__dict__] if _CAN_LIST else _own_names(id(value))
    names = [name for name in (*listed, *_declared_names(kind)) if name not in _MODULES_OWN and hasattr(value, name)]
    return "object", kind, tuple((name, inner(getattr(value, name))) for name in names)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _has_no_leaves(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("lanewise", "numba")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _own_names(address: int) -> tuple[str, ...]:
    return tuple(vars(_object_at(address)))


def _object_at(address: int) -> object:
    """The tracer holds the object meanwhile, and its graph runs only for the very same one."""
    return ctypes.cast(address, ctypes.py_object).value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _declared_names(kind: type) -> tuple[str, ...]:
    """Those of its slots and fields."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    slots = (member.__name__ for member in members if isinstance(member, types.MemberDescriptorType))
    return (*slots, *getattr(kind, "__dataclass_fields__", ()))


def _rebuilder(outline: Outline) -> _Rebuild:
    match outline:
        case ("leaf",):
            return next
        case ("held",):
            return lambda leaves: x.numpy()[()] if type(x := next(leaves)) is torch.Tensor else Held(x)
        case "out", shape, dtype, source:
            parts = _rebuilder(shape), _rebuilder(source)
            return lambda leaves: Out(parts[0](leaves), dtype, parts[1](leaves))
        case "tuple", kind, items:
            each = list(map(_rebuilder, items))
            return lambda leaves: tuple.__new__(kind, [rebuild(leaves) for rebuild in each])
        case "dict", items:
            named = {key: _rebuilder(item) for key, item in items}
            return lambda leaves: {key: rebuild(leaves) for key, rebuild in named.items()}
        case "object", kind, items:
            attributes = _rebuilder(("dict", items))
            return lambda leaves: _instance(kind, attributes(leaves))
        case "same", address:
            return _rebuilder(("constant", _object_at(address)))
        case ("unreadable",):
            return lambda leaves: _Unseen()
    return lambda leaves: outline[1]


def _instance(kind: type[object], attributes: dict[str, object]) -> object:
    instance = kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register(outline: Outline) -> int:
    _rebuilders.append(_rebuilder(outline))
    return len(_rebuilders) - 1


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call(number: int, *leaves: object) -> object:
    function, args, keywords = _rebuilders[number](iter(leaves))
    return function(*args, **keywords)
