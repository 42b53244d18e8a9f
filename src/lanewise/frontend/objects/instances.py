"""An object or dict that is an argument: its attributes, its string keys and its special methods."""

import functools
import types
from collections.abc import Hashable, Mapping
from typing import TypeGuard

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import is_foreign_file
from lanewise.frontend.values.classes import Bound, Handler, Instance, Term, describe
from lanewise.ir.signature import Part

from .parts import DICTS, KEYS
from .structure import MISSING, class_member
from .watching import read_member

_STOCK_GETTERS = (dict.get, Mapping.get, types.MappingProxyType.get)


def attribute_of(instance: Instance, name: str) -> Term:
    """`MISSING` if it has none."""
    member = class_member(instance.kind, name)
    if any(member is getter for getter in _STOCK_GETTERS):
        return Bound(Handler(_get), (instance,))
    if is_dict_argument(instance) and name in ("keys", "values", "items"):
        return Bound(Handler(functools.partial(_view, name)), (instance,))
    if isinstance(member, types.MethodDescriptorType | types.WrapperDescriptorType):
        advice = "read its keys one by one" if issubclass(instance.kind, Mapping) else "pass what it gives"
        raise Refusal(f"`{instance.name}.{name}` is not written in Python, so a kernel cannot call it: {advice}.")
    return instance.read(Part("attribute", name))


def is_dict_argument(value: Term) -> TypeGuard[Instance]:
    return type(value) is Instance and value.kind in DICTS


def argument_keys(instance: Instance) -> tuple[str, ...]:
    keys = instance.read(KEYS)
    if type(keys) is not tuple or any(type(key) is not str for key in keys):
        raise Refusal(f"A kernel goes through `{instance.name}` only if its keys are strings: pass a tuple instead.")
    return keys


def argument_entries(instance: Instance) -> dict[Hashable, Term]:
    return {key: instance.read(Part("item", key)) for key in argument_keys(instance)}


def _view(name: str, cx: Context, instance: Instance) -> Term:
    return argument_keys(instance) if name == "keys" else tuple(getattr(argument_entries(instance), name)())


def special_method(
    cx: Context, instance: Instance, name: str, written: types.FunctionType | None
) -> types.FunctionType | Handler | None:
    """What serves for a special method. `written` is the class's own, if that is Python."""
    if name in ("__getitem__", "__contains__") and read_member(cx, instance.kind, name) is not MISSING:
        return Handler(functools.partial(_by_key, "item" if name == "__getitem__" else "contains", written))
    if name == "__setitem__" and (written is None or issubclass(instance.kind, Mapping)):
        raise Refusal(
            f"A kernel cannot rebind an item of `{instance.name}`: keep the value in an array, and store to its "
            "elements."
        )
    if name == "__len__" and is_dict_argument(instance):
        return Handler(lambda cx, instance: len(argument_keys(instance)))
    if name == "__bool__" and all(read_member(cx, instance.kind, n) is MISSING for n in (name, "__len__")):
        return Handler(lambda cx, instance: True)
    return written


def as_callable(instance: Instance) -> Term:
    """A method that is bound to another object is called with that."""

    def call(cx: Context, *args: Term, **keywords: Term) -> Term:
        return cx.call(attribute_of(instance, "__func__"), attribute_of(instance, "__self__"), *args, **keywords)

    return Bound(Handler(call), ()) if instance.kind is types.MethodType else instance


def _by_key(way: str, written: types.FunctionType | None, cx: Context, instance: Instance, key: Term) -> Term:
    if type(key) is not str:
        if issubclass(instance.kind, Mapping):
            raise Refusal(f"A key of `{instance.name}` must be a constant string, not {describe(key)}: write it out.")
        try:
            if written is not None:
                return cx.call(written, instance, key)
        except Refusal:
            if written is not None and not is_foreign_file(written.__code__.co_filename):
                raise
        raise Refusal(
            f"A kernel cannot look inside {describe(instance)} in this way: read the arrays that it holds, as "
            "attributes or by string keys."
        )
    value = instance.read(Part("item" if way == "item" else "contains", key))
    if value is MISSING:
        raise Refusal(f"Argument `{instance.name}` has no key {key!r}: check the key, or add it.")
    return value


def _get(cx: Context, instance: Instance, key: Term, default: Term = None, /) -> Term:
    return _by_key("item", None, cx, instance, key) if _by_key("contains", None, cx, instance, key) else default
