"""The attributes of arrays, numbers, records and constants."""

import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Callable

import numpy as np

from lanewise.frontend.arrays import structured
from lanewise.frontend.arrays.access import load
from lanewise.frontend.arrays.indexes import ONE, plus, size_value, times
from lanewise.frontend.arrays.reinterpreting import number_stride
from lanewise.frontend.builtins.array_functions import call_written
from lanewise.frontend.builtins.array_remedies import remedy_for
from lanewise.frontend.builtins.arrays import view
from lanewise.frontend.builtins.numbers import NUMBER_METHODS
from lanewise.frontend.builtins.registry import compiles
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values.classes import (
    Array,
    Bound,
    Handler,
    Instance,
    Matrix,
    Record,
    Term,
    Transient,
    Unusable,
    class_of,
    constant_if,
    describe,
    is_plain,
    is_structured,
    kind_of,
    number_inside,
)
from lanewise.frontend.values.conversions import real_and_imaginary, scalar
from lanewise.frontend.values.kinds import DTYPES, REAL_KIND, WEAK
from lanewise.frontend.values.mappings import is_mapping, mapping_method
from lanewise.language.arrays import METHODS, PROPERTIES

from .captures import lift, outer_name
from .instances import attribute_of
from .keys import is_same_constant
from .records import method_of, replace
from .structure import MISSING, class_member, own_method
from .variables import read_name
from .watching import is_hidden, read_attribute, read_member, watch_class_of

_STRING_METHODS = frozenset({"endswith", "lower", "startswith", "strip", "upper"})
_LIST_CHANGES = frozenset({"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"})


@dataclasses.dataclass(eq=False)
class _Super(Transient):
    receiver: Term
    bases: tuple[type, ...]

    description = "super()"


def attribute(cx: Context, holder: Term, name: str) -> Term:
    if type(holder) is Array:
        value = _of_array(cx, holder, name)
    elif type(holder) is Matrix:
        value = _of_array(cx, holder.table, name)
        value = Matrix(value) if type(value) is Array else value
    elif kind_of(holder) is not None:
        value = _of_number(holder, name)
    elif is_structured(holder):
        value = structured.attribute_of(cx, holder, name, functools.partial(_of_array, cx))
    elif type(holder) is Record:
        value = _of_record(cx, holder, name)
    elif type(holder) is Instance:
        value = attribute_of(holder, name)
    elif is_mapping(holder):
        value = mapping_method(holder, name)
    elif type(holder) is _Super:
        value = _inherited(cx, holder, name)
    else:
        value = _of_constant(cx, holder, name) if is_plain(holder) and type(holder) is not tuple else MISSING
    if value is MISSING:
        title = (
            f"The module {holder.__name__}"
            if isinstance(holder, types.ModuleType)
            else f"In a kernel, {describe(holder)}"
        )
        advice = "check the name"
        if type(holder) is Array and hasattr(np.ndarray, name):
            advice = remedy_for(f".{name}") or "use shape, ndim, size or dtype, or loop over it"
        raise Refusal(f"{title} has no attribute `{name}`: {advice}.")
    return value


@compiles(getattr)
def _getattr(cx: Context, holder: Term, name: Term, default: Term = MISSING, /) -> Term:
    if not isinstance(name, str):
        raise Refusal(f"An attribute's name must be a constant string, not {describe(name)}: index a record instead.")
    if default is MISSING:
        return attribute(cx, holder, name)
    if type(holder) is not Instance:
        raise Refusal(f"A kernel cannot test {describe(holder)} for an attribute, only an object that is an argument.")
    return default if (value := attribute_of(holder, name)) is MISSING else value


@compiles(hasattr)
def _hasattr(cx: Context, holder: Term, name: Term, /) -> bool:
    return _getattr(cx, holder, name, absent := object()) is not absent


@compiles(super)
def _super(cx: Context, *given: Term) -> _Super:
    frame, code = cx.frame, cx.frame.function.__code__
    if not given and frame.parent is None and code.co_argcount and "__class__" in code.co_freevars:
        given = outer_name(cx, frame, "__class__"), read_name(cx, code.co_varnames[0])
    order = class_of(given[1]).__mro__ if len(given) == 2 else ()
    if not order or given[0] not in order:
        raise Refusal("In a kernel, super() serves only an instance's own methods: name the base class instead.")
    return _Super(given[1], order[order.index(given[0]) + 1 :])


def _inherited(cx: Context, holder: _Super, name: str) -> Term:
    base = next((base for base in holder.bases if name in vars(base)), None)
    member = MISSING if base is None else _written_member(cx, holder.receiver, base, name)
    if member is MISSING:
        raise Refusal(f"No base class writes a method or a property `{name}`: check the name, or name the class.")
    return member


def _of_array(cx: Context, array: Array, name: str) -> Term:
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
        case "view":
            return Bound(Handler(view), (array,))
        case "item" if not array.shape:
            return _of_number(load(cx, array), name)
        case "real" | "imag" if array.kind in REAL_KIND:
            offset = plus(cx, array.offset, number_stride(cx, array)) if name == "imag" else array.offset
            return dataclasses.replace(array, kind=REAL_KIND[array.kind], offset=offset)
        case "real" | "imag":
            return array if name == "real" else cx.call(np.imag, array)
    if name in PROPERTIES:
        return cx.call(PROPERTIES[name], array)
    if name in METHODS:
        return Bound(Handler(functools.partial(call_written, f".{name}()", METHODS[name])), (array,))
    return MISSING


def _of_number(value: Term, name: str) -> Term:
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


def _of_record(cx: Context, record: Record, name: str) -> Term:
    kind = record.kind
    member = class_member(kind, name)
    if name in record.names and not _is_overridden(record, name, member):
        value = record.fields[record.names.index(name)]
        if type(value) is Unusable and record.source is not None:
            return lift(cx, read_attribute(cx, record.source, name), name)
        if type(value) is Unusable:
            raise Refusal(f"The attribute `{name}` of this {kind.__name__} {value.reason}.")
        if record.source is not None and not issubclass(kind, tuple):
            read_attribute(cx, record.source, name)  # `object.__setattr__` gets past any freezing.
        return value
    if name == "__class__":
        return kind
    if kind is list and name in _LIST_CHANGES:
        raise Refusal(f"`{name}` would change a list, which a kernel cannot do: use an array, or make a new list.")
    if kind is list:
        return MISSING
    if own_method(kind, ("__getattribute__",)):
        raise Refusal(f"{kind.__name__} has its own `__getattribute__`, so a kernel reads only its fields: use those.")
    if name == "_replace" and issubclass(kind, tuple) and member.__module__ == "collections":
        return Bound(Handler(replace), (record,))
    if (written := _written_member(cx, record, kind, name)) is not MISSING:
        return written
    if member is MISSING or hasattr(type(member), "__get__"):
        read_member(cx, kind, name)
    if (inside := number_inside(record)) is not None:
        if name in ("value", "_value_") and _are_their_values(kind):
            return inside
        if member is class_member(class_of(inside), name):
            return _of_number(inside, name)
    if issubclass(kind, enum.Enum) and name not in kind.__members__:
        raise Refusal(
            f"This {kind.__name__} is chosen at run time, so `{name}` is unknown: annotate its parameter with lw.Const."
        )
    if isinstance(member, types.MemberDescriptorType) and isinstance(record.source, tuple):
        return lift(cx, getattr(record.source, name), name)  # As in `sys.float_info.epsilon`.
    if hasattr(type(member), "__get__") and not isinstance(member, classmethod | staticmethod):
        if getter := method_of(cx, member, "__get__"):
            return cx.call(getter, member, record, kind)
        raise Refusal(f"`{name}` of {kind.__name__} is no field, property or method in Python: make it one of those.")
    if member is MISSING:
        getter = method_of(cx, record, "__getattr__")
        return cx.call(getter, record, name) if getter else MISSING
    if record.source is not None and not isinstance(member, classmethod):
        read_attribute(cx, record.source, name)
    return lift(cx, read_attribute(cx, kind, name), name)


def _is_overridden(record: Record, name: str, member: object) -> bool:
    """Whether the class has something else under the name of one of the record's parts."""
    if record.names.index(name) >= len(record.declared):
        return inspect.isdatadescriptor(member)
    return issubclass(record.kind, tuple) and type(member).__name__ != "_tuplegetter"


def _are_their_values(kind: type) -> bool:
    return issubclass(kind, enum.Enum) and all(
        is_same_constant(member.value, number_inside(member)) for member in kind.__members__.values()
    )


def _written_member(cx: Context, receiver: Term, kind: type, name: str) -> Term:
    """A method or a property, compiled so that what it reads is guarded too."""
    member = getter = class_member(kind, name)
    if getattr(type(member), "__get__", None) is property.__get__:
        getter = member.fget
    elif type(member) is functools.cached_property and type(receiver) is Record:
        getter = member.func
    if not isinstance(getter, types.FunctionType):
        return MISSING
    read_member(cx, kind, name)
    return Bound(member, (receiver,)) if getter is member else cx.call(getter, receiver)


def _of_constant(cx: Context, holder: Term, name: str) -> Term:
    if isinstance(holder, str) and name in _STRING_METHODS and class_member(type(holder), name) is getattr(str, name):
        return Handler(functools.partial(_call_on_text, getattr(holder, name)))
    if type(holder) is str:
        return MISSING
    kind = type(holder)
    if not isinstance(holder, types.ModuleType | type | np.dtype | np.finfo | np.iinfo):
        member = class_member(kind, name)
        if isinstance(member, types.FunctionType | property) and not own_method(kind, ("__getattribute__",)):
            watch_class_of(cx, holder)
            if isinstance(member, property) or not is_hidden(cx, holder, name):
                if (written := _written_member(cx, holder, kind, name)) is not MISSING:
                    return written
    value = read_attribute(cx, holder, name)
    return MISSING if value is MISSING else lift(cx, value, name)


def _call_on_text(method: Callable[..., Term], cx: Context, *args: Term) -> Term:
    return fold(method, *args)
