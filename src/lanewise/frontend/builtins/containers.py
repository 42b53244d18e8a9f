"""Python's built-in functions of tuples, lists, dicts and arrays, and those that only ask about types."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.arrays.access import Slice, length_of
from lanewise.frontend.arrays.indexes import size_value
from lanewise.frontend.context import Context
from lanewise.frontend.objects.captures import ask_python
from lanewise.frontend.objects.records import method_of, replace
from lanewise.frontend.objects.structure import MISSING
from lanewise.frontend.objects.watching import watch_class_of
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Bound,
    Entries,
    Matrix,
    Record,
    Scalar,
    Term,
    class_of,
    describe,
    is_number,
    is_plain,
    list_of,
    sequence_items,
)
from lanewise.frontend.values.iterables import Range, items_of, series_of, unpack
from lanewise.frontend.values.mappings import entries_of, is_mapping, keys_of, known_key
from lanewise.frontend.values.text import formatted, print_values

from .registry import compiles

compiles(print)(print_values)
compiles(dataclasses.replace)(replace)
compiles(breakpoint)(lambda cx: None)  # Only the debug device, which runs the Python itself, can stop there.
compiles(str)(lambda cx, value="", /: formatted(cx, value, "s"))
compiles(repr)(lambda cx, value, /: formatted(cx, value, "r"))
compiles(tuple)(lambda cx, source=(), /: items_of(cx, source, "tuple()"))
compiles(list)(lambda cx, source=(), /: list_of(items_of(cx, source, "list()")))
compiles(slice)(lambda cx, a, b=..., step=None, /: Slice(None, a, None) if b is ... else Slice(a, b, step))


@compiles(type)
def _type(cx: Context, value: Term, /) -> type:
    watch_class_of(cx, value)
    return class_of(value)


@compiles(isinstance)
def _isinstance(cx: Context, value: Term, kinds: Term, /) -> Term:
    return _of_constants(issubclass, cx, _type(cx, value), kinds)


def _of_constants(function: Callable[..., Term], cx: Context, *args: Term, **keywords: Term) -> Term:
    if not is_plain((*args, *keywords.values())):
        raise Refusal(f"In a kernel, {function.__name__}() takes only constants: give it those, or a dtype.")
    return ask_python(cx, f"{function.__name__}()", partial(function, **keywords), *args)


for _function in (issubclass, ord, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast):
    compiles(_function)(partial(_of_constants, _function))


@compiles(np.result_type)
def _result_type(cx: Context, *values: Term) -> Term:
    samples = (value.kind(1) if isinstance(value, Scalar | Array) else value for value in values)
    return _of_constants(np.result_type, cx, *samples)


@compiles(dataclasses.astuple)
def _astuple(cx: Context, record: Term, /) -> Term:
    if type(record) is not Record or not dataclasses.is_dataclass(record.kind):
        raise Refusal(f"dataclasses.astuple() needs a frozen dataclass, not {describe(record)}: pass one.")
    return _without_dataclasses(record)


def _without_dataclasses(value: Term) -> Term:
    if type(value) is Array:
        raise Refusal("dataclasses.astuple() would copy an array: make the tuple from the fields instead.")
    if type(value) is tuple:
        return tuple(map(_without_dataclasses, value))
    if type(value) is not Record or is_number(value):
        return value
    fields = tuple(map(_without_dataclasses, value.declared))
    return Record(value.kind, value.names[: len(fields)], fields) if issubclass(value.kind, tuple | list) else fields


@compiles(functools.partial)
def _partial(cx: Context, function: Term, /, *fixed: Term, **named: Term) -> Term:
    return Bound(function, fixed, named)


@compiles(len)
def _len(cx: Context, value: Term, /) -> Term:
    if method := method_of(cx, value, "__len__"):
        return cx.call(method, value)
    if isinstance(value, Array | Matrix):
        return size_value(length_of(value if isinstance(value, Array) else value.table))
    if isinstance(value, Range | range):
        return size_value(series_of(cx, value).length)
    if is_mapping(value):
        return len(keys_of(cx, value))
    items = value if isinstance(value, str | bytes | enum.EnumType) else sequence_items(value)
    if items is None:
        raise Refusal(f"len() needs a tuple or an array, not {describe(value)}: give it one.")
    return len(items)


@compiles(dict)
def _dict(cx: Context, source: Term = (), /, **named: Term) -> Entries:
    rows = entries_of(cx, source).items() if is_mapping(source) else items_of(cx, source, "A dict")
    entries = {known_key(key): value for key, value in (unpack(cx, row, 2, None) for row in rows)}
    if MISSING in entries:
        raise Refusal("The keys of a dict must be constants: for others, use an array or a chain of `if`.")
    return Entries(entries | named)
