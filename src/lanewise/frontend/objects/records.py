"""Makes records, and finds the methods that a class wrote in Python."""

import dataclasses
import inspect
import types

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    Array,
    Handler,
    Instance,
    Record,
    Scalar,
    Structured,
    Term,
    Transient,
    Variables,
    class_of,
)
from lanewise.frontend.values.kinds import KINDS

from .captures import lift
from .instances import special_method
from .structure import MISSING, class_member, field_names, is_record_class
from .watching import read_attribute, read_member, watch_class_of

_NO_DEFAULT = type(dataclasses.MISSING)
"""A class that has been through cloudpickle has a copy of that marker."""
_NATIVE_METHODS = (types.WrapperDescriptorType, types.MethodDescriptorType)


def method_of(cx: Context, value: Term, name: str) -> types.FunctionType | Handler | None:
    """A special method in the user's own Python, not one that `dataclass`, `NamedTuple` or `Enum` supplies."""
    if type(value) is Instance:
        return special_method(cx, value, name, _written_method(cx, value.kind, name, is_record=True))
    if type(value) is Record and issubclass(value.kind, Structured):
        return value.kind.methods.get(name)
    if type(value) in (Scalar, Array, tuple) or type(value) in KINDS or isinstance(value, Transient):
        return None
    if type(value) is not Record:
        watch_class_of(cx, value)
    return _written_method(cx, class_of(value), name, is_record=type(value) is Record)


def construct(cx: Context, kind: type, args: tuple[Term, ...], keywords: Variables) -> Record:
    if _written_method(cx, kind, "__new__") or _written_method(cx, kind, "__init__"):
        raise Refusal(f"{kind.__name__} has a constructor of its own: build it in a classmethod or a helper instead.")
    names = field_names(kind)
    if keywords or len(args) != len(names) or not issubclass(kind, tuple):
        signature = _constructor(cx, kind)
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


def field_count(cx: Context, callee: Term) -> int | None:
    """How many arguments `callee` takes, if it is a record's class with no defaults."""
    if not (isinstance(callee, type) and is_record_class(callee)):
        return None
    parameters = _constructor(cx, callee).parameters.values()
    return len(parameters) if all(parameter.default is parameter.empty for parameter in parameters) else None


def replace(cx: Context, record: Term, /, **changes: Term) -> Record:
    if type(record) is not Record or not is_record_class(record.kind):
        raise Refusal("Only a NamedTuple or a frozen dataclass has fields to replace: pass one.")
    return construct(cx, record.kind, (), dict(zip(record.names, record.declared, strict=False)) | changes)


def compared_fields(record: Record, ordered: bool) -> tuple[Term, ...]:
    """The fields that a dataclass's own `==` or `<` looks at."""
    options = class_member(record.kind, "__dataclass_params__")
    if not (options.order if ordered else options.eq):
        raise Refusal(f"{record.kind.__name__} does not define this comparison: compare its fields.")
    return tuple(
        value for field, value in zip(dataclasses.fields(record.kind), record.declared, strict=True) if field.compare
    )


def _constructor(cx: Context, kind: type) -> inspect.Signature:
    function = getattr(kind, "__new__" if issubclass(kind, tuple) else "__init__")
    if getattr(function, "__defaults__", None):
        read_attribute(cx, function, "__defaults__")
    return cx.once(("constructor", kind), lambda: inspect.signature(kind))


def _written_method(cx: Context, kind: type, name: str, is_record: bool = False) -> types.FunctionType | None:
    member = read_member(cx, kind, name)
    member = member.__func__ if isinstance(member, staticmethod) and name == "__new__" else member
    if isinstance(member, types.FunctionType):
        if _is_generated(member):
            return None
        cx.reads.special_methods.add(name)
        return member
    is_inherited = isinstance(member, _NATIVE_METHODS) and member.__name__ in (name, "__repr__")
    if is_record and member is not MISSING and not is_inherited:
        raise Refusal(
            f"`{name}` of {kind.__name__} is no Python function, so it cannot be compiled: write it with def."
        )
    return None


def _is_generated(method: types.FunctionType) -> bool:
    home = str(method.__globals__.get("__name__"))
    is_standard = home in ("collections", "dataclasses", "enum", "reprlib") or home.startswith("namedtuple_")
    return is_standard or method.__code__.co_qualname.startswith("__create_fn__")


def _default(cx: Context, kind: type, name: str) -> Term:
    if issubclass(kind, tuple):
        return lift(cx, _constructor(cx, kind).parameters[name].default, name)
    field = class_member(kind, "__dataclass_fields__")[name]
    if not isinstance(field.default_factory, _NO_DEFAULT):
        return cx.call(field.default_factory)
    if isinstance(field.default, _NO_DEFAULT):
        raise Refusal(f"The field `{name}` of {kind.__name__} is set after construction: make it a property.")
    return lift(cx, _constructor(cx, kind).parameters[name].default if field.init else field.default, name)
