"""Turns the Python objects outside a kernel into its values."""

import collections
import enum
import types
from collections.abc import Callable, Hashable, Mapping
from typing import cast

import numpy as np

from lanewise.frontend.context import Context
from lanewise.frontend.limits import MAX_NESTING
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values.classes import Frame, Record, Term, Unusable, list_of, scalar_of_constant
from lanewise.frontend.values.kinds import KINDS
from lanewise.ir.refusals import gradient_error
from lanewise.language.tracking import TrackedNumber, watching

from .structure import MISSING, Unreadable, declared_count, is_frozen_dataclass, parts_of
from .tables import lift_table
from .watching import cannot_change, observe, read_builtin, read_cell, read_global, watch_state

MAPPINGS = (dict, collections.OrderedDict, types.MappingProxyType)


def outer_name(cx: Context, frame: Frame, name: str) -> Term:
    """The value of a closure variable, global or built-in."""
    function = frame.function
    free_names = function.__code__.co_freevars
    if name in free_names and function.__closure__:
        value = read_cell(cx, function.__closure__[free_names.index(name)], name)
    elif (value := read_global(cx, function.__globals__, name)) is MISSING:
        value = read_builtin(cx, name)
    if value is MISSING:
        raise Refusal(f"The name `{name}` is not defined: define or import it before the launch.")
    return lift(cx, value, name)


def lift(cx: Context, value: object, name: str) -> Term:
    """A Python object as a value."""
    if type(value) in KINDS or isinstance(value, enum.Enum) and not isinstance(value, tuple):
        return value
    if any(trace.tracks(value) for trace in watching()):
        problem = f"`{name}` is tracked, and a kernel takes what it finds outside itself as a constant"
        raise gradient_error(f"{problem}: pass it as an argument, or use lw.stop_gradient(...) of it.", cx.site)
    if isinstance(value, TrackedNumber):
        return value._value
    if type(value) in MAPPINGS:
        return value
    if isinstance(value, list | dict | set | bytearray) and type(value) is not list:
        plain = "dict" if isinstance(value, dict) else "frozenset" if isinstance(value, set) else "tuple"
        raise Refusal(f"`{name}` is a {type(value).__name__}, which kernels do not follow: make it a {plain}(...).")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return scalar_of_constant(value)
    if type(value) is Unreadable:
        return Unusable(f"is a {value} that is no field, which a kernel cannot take: pass its numbers")
    return cx.once(("lifted", id(value)), lambda: (value, _lift_contents(cx, value, name)))[1]


def contents_of(cx: Context, mapping: Term) -> dict[Hashable, object]:
    """The entries of a dict outside the kernel. Each launch checks them all."""

    def read() -> tuple[Term, dict[Hashable, object]]:
        live = cast(Mapping[Hashable, object], mapping).items()
        watch_state(cx, lambda: tuple(live), items := tuple(live), "a dict")
        return mapping, dict(items)  # The first keeps its id from any other object.

    return cx.once(("contents", id(mapping)), read)[1]


def ask_python(cx: Context, title: str, function: Callable[..., object], *args: Term) -> Term:
    """Lets Python work on constants. Where one of them could change, the answer is checked at each launch."""
    if all(map(cannot_change, args)):
        return fold(function, *args)
    return lift(cx, observe(cx, title, function, *args), title)


def _is_followed(value: object) -> bool:
    """Whether it is an array that PyTorch or JAX may differentiate."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(value).__mro__}
    return ("jax", "Tracer") in bases or (("torch", "Tensor") in bases and getattr(value, "requires_grad", False))


def _lift_contents(cx: Context, value: object, name: str) -> Term:
    kind = type(value)
    if isinstance(value, np.ndarray):
        return lift_table(cx, value, name)
    if _is_followed(value):
        raise Refusal(f"`{name}` is traced or requires grad, so it cannot be a constant: pass it as a plain argument.")
    if type(value) is tuple:
        if KINDS.keys() >= set(map(type, value)):
            return value
        return tuple(lift(cx, item, f"{name}[{index}]") for index, item in enumerate(value))
    if type(value) is list:
        items = tuple(value)
        if name.count("[") > MAX_NESTING:
            raise Refusal(f"`{name.partition('[')[0]}` holds itself, or is nested too deeply: pass an array instead.")
        watch_state(cx, lambda: tuple(value), items, name)
        return list_of(lift(cx, item, f"{name}[{index}]") for index, item in enumerate(items))
    parts = parts_of(value)
    if parts is None:
        return value
    if hasattr(value, "__dict__") and not (is_frozen_dataclass(kind) and "__dataclass_params__" in vars(kind)):
        # Nothing freezes it.
        watch_state(cx, lambda: tuple((parts_of(value) or {}).items()), tuple(parts.items()), name)
    count = declared_count(kind, tuple(parts))
    fields = [
        (lift if place < count else _lift_if_possible)(cx, part, f"{name}.{key}")
        for place, (key, part) in enumerate(parts.items())
    ]
    return Record(kind, tuple(parts), tuple(fields), value)


def _lift_if_possible(cx: Context, value: object, name: str) -> Term:
    try:
        return lift(cx, value, name)
    except Refusal as refusal:
        return Unusable(str(refusal).removeprefix(f"`{name}` ").removesuffix("."))
