"""Finds the arrays and numbers in a launch's arguments, wherever they lie in records and objects."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from lanewise.frontend.objects.parts import read_part
from lanewise.frontend.objects.structure import parts_of
from lanewise.ir import RecordSpec, Spec
from lanewise.ir.signature import ObjectSpec
from lanewise.runtime.binding.arguments import SCALARS

from .outputs import Out

Fetch = Callable[[tuple[object, ...]], Any]
"""Takes the arguments, and gives one of them or a part of one."""


def places_in(specs: tuple[Spec, ...]) -> Iterator[tuple[Fetch, Spec, Spec | None]]:
    """Every argument and part, each with its holder's type, in the order of `Signature.leaves`."""
    for position, spec in enumerate(specs):
        yield from _places(operator.itemgetter(position), spec, None)


def _places(fetch: Fetch, spec: Spec, holder: Spec | None) -> Iterator[tuple[Fetch, Spec, Spec | None]]:
    yield fetch, spec, holder
    if isinstance(spec, ObjectSpec):
        for part, inner in zip(spec.parts, spec.fields, strict=True):
            yield from _places(_then(fetch, read_part, part), inner, spec)
    elif isinstance(spec, RecordSpec):
        for name, inner in zip(spec.names, spec.fields, strict=True):
            yield from _places(_then(fetch, _field, name), inner, spec)


def _then(fetch: Fetch, read: Callable[[Any, Any], object], key: object) -> Fetch:
    return lambda args: read(fetch(args), key)


def _field(record: object, name: str) -> object:
    return (parts_of(record) or {})[name]


def form_of(value: Any) -> object:
    """What decides a value's translation, apart from constants and from what objects hold."""
    kind = type(value)
    if kind in SCALARS:
        return kind
    if kind is Out:
        return value.dtype, len(value.shape), value.source is None
    if is_array(value):
        return (kind, value.dtype, ndim) if (ndim := value.ndim) else (kind, value.dtype, 0, is_weak(value))
    parts = parts_of(value)
    return kind if parts is None else (kind, *parts, *map(form_of, parts.values()))


def is_weak(array: object) -> bool:
    """Whether JAX made it of a Python number."""
    return bool(getattr(array, "weak_type", False))


def is_array(value: object) -> bool:
    """Whether it is an array of one of the libraries, or stands for one in a trace."""
    return hasattr(type(value), "__dlpack__")
