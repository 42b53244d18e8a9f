"""Makes records, and finds the methods that a class wrote in Python."""

import dataclasses
import functools
import inspect
import types
from typing import Any

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Record, Scalar, Variables, class_of

from .captures import class_member, field_names, is_record_class, lift, note_attribute


def method_of(cx: Context, value: Any, name: str) -> types.FunctionType | None:
    """A special method in the user's own Python, not one that `dataclass`, `NamedTuple` or `Enum` supplies."""
    if type(value) in (Scalar, Array, tuple):
        return None
    return _written_method(cx, class_of(value), name)


def construct(cx: Context, kind: Any, args: tuple[Any, ...], keywords: Variables) -> Record:
    if _written_method(cx, kind, "__new__") or _written_method(cx, kind, "__init__"):
        raise Refusal(f"{kind.__name__} has a constructor of its own: build it in a classmethod or a helper instead.")
    names = field_names(kind)
    signature = _signature(kind)
    if keywords or len(args) != len(names) or not issubclass(kind, tuple):
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise Refusal(f"{kind.__name__}() does not take these arguments ({error}): match its fields.") from None
        if not given.keys() <= set(names):
            raise Refusal(f"{kind.__name__} has an InitVar, which kernels lack: make it a field.")
        args = tuple(given[name] if name in given else _default(cx, kind, name) for name in names)
    record = Record(kind, names, args)
    if check := _written_method(cx, kind, "__post_init__"):
        cx.call(check, record)
    return record


def field_count(callee: Any) -> int | None:
    """How many arguments `callee` takes, if it is a record's class with no defaults."""
    if not (isinstance(callee, type) and is_record_class(callee)):
        return None
    parameters = _signature(callee).parameters.values()
    return len(parameters) if all(parameter.default is parameter.empty for parameter in parameters) else None


def replace(cx: Context, record: Any, /, **changes: Any) -> Record:
    if type(record) is not Record:
        raise Refusal("Only a NamedTuple or a frozen dataclass has fields to replace: pass one.")
    return construct(cx, record.kind, (), dict(zip(record.names, record.fields, strict=True)) | changes)


def compared_fields(record: Record, ordered: bool) -> tuple[Any, ...]:
    """The fields that a dataclass's own `==` or `<` looks at."""
    options = record.kind.__dataclass_params__
    if not (options.order if ordered else options.eq):
        raise Refusal(f"{record.kind.__name__} does not define this comparison: compare its fields.")
    return tuple(
        value for field, value in zip(dataclasses.fields(record.kind), record.fields, strict=True) if field.compare
    )


_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def _written_method(cx: Context, kind: type, name: str) -> types.FunctionType | None:
    member = class_member(kind, name)
    member = member.__func__ if isinstance(member, staticmethod) else member
    if not isinstance(member, types.FunctionType) or _is_generated(member):
        return None
    note_attribute(cx, kind, name)
    return member


def _is_generated(method: types.FunctionType) -> bool:
    home = str(method.__globals__.get("__name__"))
    is_standard = home in ("collections", "dataclasses", "enum", "reprlib") or home.startswith("namedtuple_")
    return is_standard or method.__code__.co_qualname.startswith("__create_fn__")


def _default(cx: Context, kind: Any, name: str) -> Any:
    if issubclass(kind, tuple):
        return lift(cx, _signature(kind).parameters[name].default, name)
    field = kind.__dataclass_fields__[name]
    if field.default_factory is not dataclasses.MISSING:
        return cx.call(field.default_factory)
    if field.default is dataclasses.MISSING:
        raise Refusal(f"The field `{name}` of {kind.__name__} is set after construction: make it a property.")
    return lift(cx, field.default, name)
