"""Dicts with constant keys: those outside the kernel, which each launch checks, and those that it writes out."""

import functools
import operator
from collections.abc import Callable, Hashable

from lanewise.frontend.context import FALSE, Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.objects.captures import MAPPINGS, contents_of, lift
from lanewise.frontend.objects.instances import argument_entries, is_dict_argument
from lanewise.frontend.objects.structure import MISSING
from lanewise.frontend.objects.watching import read_global
from lanewise.frontend.refusals import Refusal, fold
from lanewise.ir import I64, Value, const

from .classes import (
    Bound,
    Entries,
    Handler,
    Record,
    Scalar,
    Term,
    category_of,
    describe,
    is_plain,
    known_value,
    number_inside,
    tuple_items,
)
from .conversions import scalar
from .tuples import item_at


def is_mapping(value: Term) -> bool:
    return type(value) is Entries or type(value) in MAPPINGS


def entries_of(cx: Context, mapping: Term) -> dict[Hashable, Term]:
    if type(mapping) is Entries:
        return mapping.values
    if is_dict_argument(mapping):
        return argument_entries(mapping)
    if not is_mapping(mapping):
        raise Refusal(f"`**` needs a dict, not {describe(mapping)}: name each item.")
    return {key: lift(cx, value, f"the item {key!r}") for key, value in contents_of(cx, mapping).items()}


def keys_of(cx: Context, mapping: Term) -> tuple[Term, ...]:
    keys = mapping.values if type(mapping) is Entries else contents_of(cx, mapping)
    return tuple(lift(cx, key, "a key") for key in keys)


def known_key(key: Term) -> Hashable:
    """The key as Python has it; `MISSING` if it is known only at run time."""
    if type(key) is tuple:
        parts = tuple(map(known_key, key))
        return MISSING if any(part is MISSING for part in parts) else parts
    if type(key) is Record and key.source is not None:
        return key.source
    if not is_plain(key := known_value(key)):
        return MISSING
    fold(hash, key)
    return key


def look_up(cx: Context, mapping: Term, key: Term, default: Term = MISSING) -> Term:
    if (known := known_key(key)) is not MISSING:
        value = _value_of(cx, mapping, known)
        if value is MISSING and default is MISSING and is_plain(key):
            raise Refusal(f"This dict has no key {known!r}: check the key, or add it.")
        if value is not MISSING or default is not MISSING:
            return default if value is MISSING else value
    values = tuple(entries_of(cx, mapping).values())
    is_found, place = _place_of(cx, mapping, key)
    if default is not MISSING:
        return choose(cx, bool(values) and is_found, lambda: item_at(cx, values, place), lambda: default, "The item")
    parts = [piece for part in _numbers_in(key) for piece in (", ", part)][1:]
    cx.require(is_found, KeyError, "the dict has no key ", *parts)
    return item_at(cx, values or (0,), place)


def has_key(cx: Context, mapping: Term, key: Term) -> bool | Value:
    known = known_key(key)
    if known is MISSING:
        return _place_of(cx, mapping, key)[0]
    return known in mapping.values if type(mapping) is Entries else _held_at(cx, mapping, known) is not MISSING


def mapping_method(mapping: Term, name: str) -> Term:
    if name not in _METHODS:
        raise Refusal(f"In a kernel, a dict cannot change and has no `{name}`: use get, keys, values or items.")
    return Bound(Handler(_METHODS[name]), (mapping,))


def _value_of(cx: Context, mapping: Term, key: Hashable) -> Term:
    if type(mapping) is Entries:
        return mapping.values.get(key, MISSING)
    value = _held_at(cx, mapping, key)
    return MISSING if value is MISSING else lift(cx, value, f"the item {key!r}")


def _held_at(cx: Context, mapping: Term, key: Hashable) -> object:
    """A string key is watched alone, so the other entries may change at no cost."""
    if type(mapping) is dict and type(key) is str and not cx.frame.is_library:
        value = read_global(cx, mapping, key)
        cx.reads.unkept.append(cx.captures[id(mapping), key])
        return value
    return contents_of(cx, mapping).get(key, MISSING)


def _place_of(cx: Context, mapping: Term, key: Term) -> tuple[Value, Value]:
    """Whether an entry has this run-time key, and which."""
    wanted = _numbers_in(key)
    if not all(category_of(part) in ("b", "i") for part in wanted):  # Equal floats of two types may hash differently.
        raise Refusal(f"A dict's run-time key must be made of integers, and this is {describe(key)}: use int(...).")
    is_found: Value = FALSE
    place: Value = const(I64, 0)
    for position, other in enumerate(keys_of(cx, mapping)):
        if _outline(other) == _outline(key):
            tests = (scalar(cx.call(operator.eq, *pair)).value for pair in zip(wanted, _numbers_in(other), strict=True))
            is_this = functools.reduce(functools.partial(cx.pure, "and"), tests)
            is_found, place = cx.pure("or", is_found, is_this), cx.pure("select", is_this, const(I64, position), place)
    return is_found, place


def _numbers_in(key: Term) -> list[Scalar]:
    if (items := tuple_items(key)) is not None:
        return [part for item in items for part in _numbers_in(item)]
    number = key if category_of(key) else number_inside(key)
    if number is None:
        raise Refusal(f"A dict's run-time key must be an integer or a tuple of them, not {describe(key)}: use one.")
    return [scalar(number)]


def _outline(key: Term) -> object:
    """Equal for keys that could be equal, if one holds only numbers."""
    items = tuple_items(key)
    return bool(category_of(key) or number_inside(key) is not None) if items is None else tuple(map(_outline, items))


_METHODS: dict[str, Callable[..., Term]] = {
    "get": lambda cx, mapping, key, default=None, /: look_up(cx, mapping, key, default),
    "items": lambda cx, mapping: tuple(zip(keys_of(cx, mapping), entries_of(cx, mapping).values(), strict=True)),
    "keys": keys_of,
    "values": lambda cx, mapping: tuple(entries_of(cx, mapping).values()),
}
