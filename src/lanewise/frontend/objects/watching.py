"""Every read of the world outside a kernel. Each leaves a `Capture`, or is refused if nothing could watch it."""

import builtins
import dataclasses
import enum
import functools
import threading
import types
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from lanewise.compiling import on_caller
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.translation import Capture
from lanewise.frontend.values.classes import Term

from .keys import constant_key, is_same_constant
from .structure import MISSING, cell_value, class_member, number_base, parts_of

_Result = TypeVar("_Result")

_FIXED_PACKAGES = frozenset({"builtins", "cmath", "dataclasses", "functools", "lanewise", "math", "numpy", "operator"})
"""Their functions, classes and modules are taken as they are, since watching them would cost every launch."""
_FIXED_TYPES = (str, bytes, range, np.dtype, np.finfo, np.iinfo, types.UnionType, types.NoneType, types.EllipsisType)
_IDENTIFIED_TYPES = (type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, types.ModuleType, enum.Enum)
_IMMUTABLE_TYPE = 1 << 8
"""The flag of a class whose attributes cannot be set."""


def watch(
    cx: Context, kind: Literal["global", "cell", "attribute"], holder: object, name: str, value: object, title: str = ""
) -> None:
    if (id(holder), name) not in cx.captures:
        cx.captures[id(holder), name] = Capture(kind, holder, name, value, title or name, cx.site)


def watch_state(cx: Context, read: Callable[[], object], value: object, title: str, is_kept: bool = False) -> None:
    """`is_kept` says that `reads_of` has what the kernel saw."""
    cx.captures[read] = Capture("state", read, "", value, title, cx.site)
    if not is_kept:
        cx.reads.unkept.append(cx.captures[read])


def read_global(cx: Context, namespace: dict[str, object], name: str) -> object:
    value = cx.reads.keep(namespace, name, lambda: namespace.get(name, MISSING))
    if not cx.frame.is_library:
        watch(cx, "global", namespace, name, value)
    return value


def read_builtin(cx: Context, name: str) -> object:
    value = vars(builtins).get(name, MISSING)
    return value if _is_stock(value) or name == "__debug__" else read_global(cx, vars(builtins), name)


def read_cell(cx: Context, cell: types.CellType, name: str) -> object:
    value = cx.reads.keep(cell, "cell_contents", lambda: cell_value(cell))
    watch(cx, "cell", cell, "cell_contents", value, name)
    return value


def read_attribute(cx: Context, holder: object, name: str) -> Any:
    """`getattr(holder, name, MISSING)`."""
    return cx.reads.keep(holder, name, functools.partial(_read_attribute, cx, holder, name))


def read_member(cx: Context, kind: type, name: str) -> Term:
    """`class_member`. That a class lacks a method is watched too."""
    member = class_member(kind, name)
    if not (kind.__flags__ & _IMMUTABLE_TYPE or _is_stock(kind)):
        if ("member", id(kind), name) in cx.memo:
            return member
        place = cx.memo["member", id(kind), name] = _Member(kind, name)
        # Native code can do the quicker check, where `getattr` runs nothing and binds nothing.
        plain = member.__func__ if type(member) is staticmethod else member
        is_quick = (plain is MISSING or isinstance(plain, _READ_AS_THEY_ARE)) and getattr(kind, name, MISSING) is plain
        holder, attribute = (kind, name) if is_quick else (place, "value")
        watch(cx, "attribute", holder, attribute, plain if is_quick else member, name)
        cx.reads.unkept.append(cx.captures[id(holder), attribute])
    return member


def watch_class_of(cx: Context, instance: object) -> None:
    """An instance may be given another class, as `%autoreload` does."""
    if not (cannot_change(instance) or type(instance).__flags__ & _IMMUTABLE_TYPE or _is_stock(type(instance))):
        read_attribute(cx, instance, "__class__")
        cx.reads.unkept += filter(None, [cx.captures.get((id(instance), "__class__"))])


def is_hidden(cx: Context, instance: object, method: str) -> bool:
    """Whether the instance has an attribute of the method's name. It may yet get one."""
    if type(getattr(instance, "__dict__", None)) is not dict:
        return False
    if ("reader", id(instance)) in cx.memo or isinstance(instance, threading.local):
        return observe(cx, method, lambda holder: method in vars(holder), instance) is True
    return read_global(cx, read_attribute(cx, instance, "__dict__"), method) is not MISSING


def observe(cx: Context, title: str, function: Callable[..., object], *args: object, is_kept: bool = False) -> object:
    """Calls `function` on objects from outside, now and before each launch."""
    readers = [cx.memo.get(("reader", id(arg))) or functools.partial(_itself, arg) for arg in args]

    def read() -> object:
        return function(*(reader() for reader in readers))

    value, again = _ask_caller(title, lambda: (read(), read()))
    if is_same_constant(value, again):
        watch_state(cx, read, value, title, is_kept)
    else:
        _watch_anew(cx, title, read, value, again)
    return value


def _ask_caller(title: str, read: Callable[[], _Result]) -> _Result:
    try:
        return on_caller(read)
    except Exception as error:
        raise Refusal(f"Python raises {type(error).__name__} for `{title}` ({error}): correct that first.") from None


def cannot_change(value: object) -> bool:
    """Whether comparing, testing or printing it always gives the same."""
    if type(value) is tuple or type(value) is frozenset:
        return all(map(cannot_change, value))
    kind = type(value)
    return number_base(kind) is kind or isinstance(value, _IDENTIFIED_TYPES) or _has_fixed_attributes(value)


_READ_AS_THEY_ARE = (
    types.FunctionType,
    types.BuiltinFunctionType,
    property,
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
)


@dataclasses.dataclass(frozen=True)
class _Member:
    """Lets a guard read a classmethod or a descriptor as its class holds it, where `getattr` would run it."""

    kind: type
    name: str

    @property
    def value(self) -> object:
        return class_member(self.kind, self.name)


def _itself(value: object) -> object:
    return value


def _has_fixed_attributes(value: object) -> bool:
    return isinstance(value, _FIXED_TYPES) and type(value).__module__.startswith(("builtins", "numpy", "types"))


def _is_stock(value: object) -> bool:
    """Whether it is a function, class or module of one of the fixed packages."""
    if isinstance(value, types.ModuleType | types.FunctionType):
        home = (vars(value) if isinstance(value, types.ModuleType) else value.__globals__).get("__name__")
    else:
        home = getattr(value, "__module__", type(value).__module__) if callable(value) else None
    return str(home).partition(".")[0].strip("_") in _FIXED_PACKAGES


def _read_attribute(cx: Context, holder: object, name: str) -> object:
    if _has_fixed_attributes(holder):
        return getattr(holder, name, MISSING)
    if ("reader", id(holder)) in cx.memo:
        return observe(cx, name, getattr, holder, name, MISSING, is_kept=True)
    read = functools.partial(getattr, holder, name, MISSING)
    is_direct = type(holder) is types.FunctionType or (type(holder) is types.ModuleType and name in vars(holder))
    value, again = (read(), read()) if is_direct else _ask_caller(name, lambda: (read(), read()))
    if isinstance(holder, _IDENTIFIED_TYPES) and _is_stock(holder):
        if _is_stock(value) or type(holder) is not types.ModuleType:
            return value
    if isinstance(holder, type) and isinstance(class_member(holder, name), classmethod):
        read_member(cx, holder, name)
    elif is_same_constant(value, again):
        watch(cx, "attribute", holder, name, value)
    else:
        _watch_anew(cx, name, read, value, again)
    return value


def _watch_anew(cx: Context, title: str, read: Callable[[], object], value: object, again: object) -> None:
    """For an object that each read makes anew, such as a field of a `ctypes.Structure` that is a structure too."""
    is_data = cannot_change(value) or parts_of(value) is not None
    if isinstance(value, np.ndarray):
        is_data = not value.flags.writeable
    if isinstance(value, types.FunctionType | types.MethodType | functools.partial):
        key = constant_key(value)
        if key == constant_key(again):
            return watch_state(cx, lambda: constant_key(read()) == key, True, title, is_kept=True)
    elif not is_data and type(value) is type(again):
        cx.memo["reader", id(value)] = read
        cx.reads.keep(value, "", lambda: None)  # So that no other object gets its id.
        return watch_state(cx, lambda: type(read()), type(value), title)
    raise Refusal(
        f"`{title}` gives another value each time that it is read, so it is no constant: read it before the launch, "
        "and pass that as an argument."
    )
