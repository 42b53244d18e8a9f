"""Reads the names outside a kernel, turns their objects into values, and remembers what was read."""

import builtins
import dataclasses
import types
from typing import Any, Literal

import numpy as np

from lanewise.frontend.arrays.buffers import table_of
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.translation import Capture
from lanewise.frontend.values.classes import Frame, Record
from lanewise.frontend.values.kinds import KINDS

from .structure import MISSING, cell_value, class_member, field_names, is_frozen_dataclass, is_record_class  # noqa: F401

_FIXED_PACKAGES = frozenset({"builtins", "cmath", "dataclasses", "functools", "lanewise", "math", "numpy", "operator"})


@dataclasses.dataclass(frozen=True)
class _Member:
    """Lets a guard read a classmethod as its class holds it, where `getattr` would bind a new method each time."""

    kind: type
    name: str

    @property
    def value(self) -> Any:
        return class_member(self.kind, self.name)


def note(cx: Context, kind: Literal["global", "cell", "attribute"], holder: Any, name: str, value: Any) -> None:
    if (id(holder), name) not in cx.captures:
        cx.captures[id(holder), name] = Capture(kind, holder, name, value, name, cx.site)


def note_attribute(cx: Context, holder: Any, name: str) -> None:
    """Guards an attribute, unless it belongs to a package that nobody patches, or is made anew at each read."""
    owner = holder if isinstance(holder, type | types.FunctionType) else type(holder)
    package = holder.__name__ if isinstance(holder, types.ModuleType) else owner.__module__
    if str(package).partition(".")[0] not in _FIXED_PACKAGES:
        value = getattr(holder, name, MISSING)
        if getattr(holder, name, MISSING) is value:
            note(cx, "attribute", holder, name, value)
        elif isinstance(holder, type):
            member = cx.memo.setdefault(("member", holder, name), _Member(holder, name))
            note(cx, "attribute", member, "value", member.value)


def outer_name(cx: Context, frame: Frame, name: str) -> Any:
    """The value of a closure variable, global or built-in."""
    function = frame.function
    free_names = function.__code__.co_freevars
    if name in free_names and function.__closure__:
        cell = function.__closure__[free_names.index(name)]
        value = cell_value(cell)
        note(cx, "cell", cell, "cell_contents", value)
    else:
        value = function.__globals__.get(name, MISSING)
        if not frame.is_library:
            note(cx, "global", function.__globals__, name, value)
        if value is MISSING:
            value = vars(builtins).get(name, MISSING)
    if value is MISSING:
        raise Refusal(f"The name `{name}` is not defined: define or import it before the launch.")
    return lift(cx, value, name)


def lift(cx: Context, value: Any, name: str) -> Any:
    """A Python object as a value."""
    if type(value) in KINDS:
        return value
    if isinstance(value, list | dict | set | bytearray):
        raise Refusal(
            f"`{name}` is a {type(value).__name__}, which could change after compilation: pass its values as an "
            "array argument, or freeze them as a tuple."
        )
    if not (type(value) is tuple or isinstance(value, np.ndarray) or is_record_class(type(value))):
        return value
    if ("lifted", id(value)) not in cx.memo:
        cx.memo["lifted", id(value)] = value, _lift_contents(cx, value, name)
    return cx.memo["lifted", id(value)][1]


def _lift_contents(cx: Context, value: Any, name: str) -> Any:
    kind = type(value)
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            raise Refusal(
                f"`{name}` is a writable array, which could change after compilation: pass it as an argument, "
                f"or freeze it with `{name}.flags.writeable = False`."
            )
        return table_of(cx, name, value)
    if kind is tuple and KINDS.keys() >= set(map(type, value)):
        return value
    if kind is tuple:
        return tuple(lift(cx, item, f"{name}[{index}]") for index, item in enumerate(value))
    names = field_names(kind)
    return Record(kind, names, tuple(lift(cx, getattr(value, part, None), f"{name}.{part}") for part in names))
