"""The attributes of arrays, numbers, records and constants."""

import dataclasses
import functools
import types
from typing import Any

import numpy as np

from lanewise.frontend.arrays.indexes import ONE, size_value, times
from lanewise.frontend.builtins.numbers import NUMBER_METHODS
from lanewise.frontend.builtins.registry import compiles
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Bound,
    Handler,
    Record,
    Transient,
    class_of,
    constant_if,
    describe,
    is_plain,
    kind_of,
)
from lanewise.frontend.values.conversions import real_and_imaginary, scalar
from lanewise.frontend.values.kinds import DTYPES, REAL_KIND, WEAK
from lanewise.frontend.values.operators import fold

from .captures import lift, note, note_attribute, outer_name
from .records import replace
from .structure import MISSING, class_member
from .variables import read_name

_STRING_METHODS = frozenset({"endswith", "lower", "startswith", "strip", "upper"})


@dataclasses.dataclass(eq=False)
class _Super(Transient):
    receiver: Any
    bases: tuple[type, ...]

    description = "super()"


def attribute(cx: Context, holder: Any, name: str) -> Any:
    if type(holder) is Array:
        value = _of_array(cx, holder, name)
    elif kind_of(holder) is not None:
        value = _of_number(holder, name)
    elif type(holder) is Record:
        value = _of_record(cx, holder, name)
    elif type(holder) is _Super:
        value = _inherited(cx, holder, name)
    else:
        value = _of_constant(cx, holder, name) if is_plain(holder) and type(holder) is not tuple else MISSING
    if value is MISSING:
        is_module = isinstance(holder, types.ModuleType)
        title = f"The module {holder.__name__}" if is_module else f"In a kernel, {describe(holder)}"
        advice = "use shape, ndim, size or dtype, or loop over it" if type(holder) is Array else "check the name"
        raise Refusal(f"{title} has no attribute `{name}`: {advice}.")
    return value


@compiles(getattr)
def _getattr(cx: Context, holder: Any, name: Any, /) -> Any:
    if not isinstance(name, str):
        raise Refusal(f"An attribute's name must be a constant string, not {describe(name)}: index a record instead.")
    return attribute(cx, holder, name)


@compiles(super)
def _super(cx: Context, *given: Any) -> _Super:
    frame, code = cx.frame, cx.frame.function.__code__
    if not given and frame.parent is None and code.co_argcount and "__class__" in code.co_freevars:
        given = outer_name(cx, frame, "__class__"), read_name(cx, code.co_varnames[0])
    order = class_of(given[1]).__mro__ if len(given) == 2 else ()
    if not order or given[0] not in order:
        raise Refusal("In a kernel, super() serves only an instance's own methods: name the base class instead.")
    return _Super(given[1], order[order.index(given[0]) + 1 :])


def _inherited(cx: Context, holder: _Super, name: str) -> Any:
    base = next((base for base in holder.bases if name in vars(base)), None)
    member = MISSING if base is None else _written_member(cx, holder.receiver, base, name)
    if member is MISSING:
        raise Refusal(f"No base class writes a method or a property `{name}`: check the name, or name the class.")
    return member


def _of_array(cx: Context, array: Array, name: str) -> Any:
    match name:
        case "shape":
            return tuple(map(size_value, array.shape))
        case "ndim":
            return len(array.shape)
        case "size":
            return size_value(functools.reduce(functools.partial(times, cx), array.shape, ONE))
        case "dtype":
            return DTYPES[array.kind]
        case "itemsize":
            return DTYPES[array.kind].itemsize
        case "T":
            return dataclasses.replace(array, shape=array.shape[::-1], strides=array.strides[::-1])
    return MISSING


def _of_number(value: Any, name: str) -> Any:
    kind = class_of(value)
    if not hasattr(kind, name):
        return MISSING
    if name in NUMBER_METHODS:
        return Bound(Handler(NUMBER_METHODS[name]), (value,))
    if name == "real" and kind not in (*REAL_KIND, bool):
        return value
    if name in ("real", "imag") and kind is not bool:
        return constant_if(real_and_imaginary(scalar(value))[name == "imag"], value)
    if name in ("dtype", "itemsize", "ndim", "shape", "size") and kind not in WEAK:
        return getattr(kind(0), name)
    return kind if name == "__class__" else MISSING


def _of_record(cx: Context, record: Record, name: str) -> Any:
    if name in record.names:
        return record.fields[record.names.index(name)]
    if name == "__class__":
        return record.kind
    if name == "_replace" and issubclass(record.kind, tuple):
        return Bound(Handler(replace), (record,))
    member = _written_member(cx, record, record.kind, name)
    return _of_constant(cx, record.kind, name) if member is MISSING else member


def _written_member(cx: Context, receiver: Any, kind: type, name: str) -> Any:
    """A method or a property, compiled so that what it reads is guarded too."""
    member = class_member(kind, name)
    getter = member.fget if isinstance(member, property) else None
    if isinstance(member, functools.cached_property):
        getter = member.func
    if not isinstance(getter or member, types.FunctionType):
        return MISSING
    note_attribute(cx, kind, name)
    return cx.call(getter, receiver) if getter else Bound(member, (receiver,))


def _of_constant(cx: Context, holder: Any, name: str) -> Any:
    if isinstance(holder, str):
        return Handler(functools.partial(_call_on_text, getattr(holder, name))) if name in _STRING_METHODS else MISSING
    if not isinstance(holder, types.ModuleType | type | np.dtype | np.finfo | np.iinfo):
        own = getattr(holder, "__dict__", None)
        member = MISSING if own and name in own else _written_member(cx, holder, type(holder), name)
        if member is not MISSING:
            if type(own) is dict:
                note(cx, "global", own, name, MISSING)  # The object may yet get an attribute that hides the method.
            return member
    value = getattr(holder, name, MISSING)
    if value is MISSING:
        return MISSING
    note_attribute(cx, holder, name)
    return lift(cx, value, name)


def _call_on_text(method: Any, cx: Context, *args: Any) -> Any:
    return fold(method, *args)
