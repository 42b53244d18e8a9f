"""Turns a number of one kind into another: in a cast, a store, a join, or where two kinds meet."""

import dataclasses

import numpy as np

from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.objects.structure import own_method
from lanewise.frontend.refusals import Refusal
from lanewise.ir import BOOL, F32, F64, I64, Const, Value, const

from .classes import (
    Array,
    Bound,
    Closure,
    Number,
    Scalar,
    Term,
    class_of,
    describe,
    is_constant_number,
    is_wide_constant,
    kind_of,
    number_inside,
    number_kind,
    scalar_of_constant,
)
from .halves import from_half, to_half
from .kinds import CATEGORY, PART_TYPE, REAL_KIND, WEAK, Kind, is_half, is_time, name_of, typed, working_kind
from .units import convert_time

_CONVERSIONS = ("__index__", "__int__", "__float__", "__complex__", "__bool__", "__array__", "__array_ufunc__")


class _Int(int):
    pass


_SUBCLASSES_ARE_WEAK = type(np.int8(0) + _Int(0)) is np.int8
"""It depends on NumPy's version."""


def number(value: Term, user: str) -> Number:
    """`value` if it is a number, as a plain one."""
    value = without_subclass(value)
    if type(value) is Scalar or is_constant_number(value):
        return value
    raise Refusal(f"{user} needs a number, not {describe(value)}: {advice_for_number(value)}.")


def without_subclass(value: Term) -> Term:
    """The number in an `IntEnum`'s member, or in another subclass's instance. Any other value stays as it is."""
    if (inside := number_inside(value)) is None:
        return value
    if own := own_method(class_of(value), _CONVERSIONS):
        raise Refusal(
            f"{class_of(value).__name__} has its own `{own}`, which Python may or may not call here: say what is "
            "meant with int(...) or float(...), or pass a plain number."
        )
    return inside


def meeting(user: str, *values: Term, in_numpy: bool = False) -> list[Term]:
    """The operands of one operation. To NumPy, an instance of a subclass is no weak Python number."""
    plain = [value if (inside := number_inside(value)) is None else inside for value in values]
    if not in_numpy and all(kind_of(value) in WEAK for value in plain):
        return plain  # Python's own operators call no conversion.
    plain = [number(value, user) for value in values]
    if _SUBCLASSES_ARE_WEAK:
        return plain
    return [given if given is inside else _typed(inside) for given, inside in zip(values, plain, strict=True)]


def _typed(value: Term) -> Term:
    if type(value) is Scalar:
        return Scalar(typed(value.kind), value.parts)
    return value if is_wide_constant(value) else typed(number_kind(value))(value)


def advice_for_number(value: Term) -> str:
    if isinstance(value, Array | tuple):
        return "index it to get one element"
    return "call it" if callable(value) or isinstance(value, Closure | Bound) else "give it one"


def scalar(value: Term) -> Scalar:
    """A number as IR values."""
    if type(value) is Scalar:
        return value
    if is_wide_constant(value):
        raise Refusal(
            f"A Python int has 64 bits in a kernel, and {_digits(value)} does not fit: use a smaller constant, or one "
            "below 2**64 with np.uint64 operands."
        )
    assert is_constant_number(value) or isinstance(value, np.generic), value
    return scalar_of_constant(value)


def convert(cx: Context, value: Term, kind: Kind, explicit: bool = False) -> Scalar:
    """A typed integer wraps, a float saturates, and a Python `int` must fit."""
    if type(value) is int:
        return _convert_int_constant(cx, value, kind)
    source = scalar(value)
    if source.kind is kind:
        return source
    if CATEGORY[kind] == "b":
        return Scalar(kind, (is_nonzero(cx, source),))
    if is_time(kind) or is_time(source.kind):
        return convert_time(cx, source, kind, explicit, lambda number, kind: convert(cx, number, kind))
    if kind in REAL_KIND:
        parts = (convert(cx, part, REAL_KIND[kind], explicit).value for part in real_and_imaginary(source))
        return Scalar(kind, tuple(parts))
    if source.kind in REAL_KIND:
        raise Refusal(f"Converting a complex number to {name_of(kind)} would lose a part: take .real, .imag or abs().")
    real = from_half(cx, source) if is_half(source.kind) else source.value
    if is_half(kind):
        return Scalar(kind, (to_half(cx, real, kind),))
    if source.kind is int and CATEGORY[kind] == "i":
        cx.require(
            _fits(cx, real, kind), OverflowError, "Python integer ", source, f" out of bounds for {name_of(kind)}"
        )
    result = _from_single_table(cx, real) if kind is np.float32 else None
    result = result or cx.cast(real, PART_TYPE[kind])
    if source.kind is float and kind is np.float32 and not explicit and not isinstance(result, Const):
        cx.traps.narrowed.add(result)
    return Scalar(kind, (result,))


def as_operand_of(cx: Context, value: Term, kind: Kind) -> Scalar:
    """A number as an operation on `kind` takes it. ml_dtypes takes a Python float by way of a `float32`."""
    if kind_of(value) is float and is_half(kind) and kind is not np.float16:
        value = convert(cx, value, np.float32)
    return convert(cx, value, kind)


def as_working(cx: Context, value: Term, kind: Kind) -> Scalar:
    """An operand, in the kind in which the operation is done."""
    return convert(cx, as_operand_of(cx, value, kind), working_kind(kind))


def real_and_imaginary(value: Scalar) -> tuple[Scalar, Scalar]:
    if value.kind in REAL_KIND:
        return Scalar(REAL_KIND[value.kind], value.parts[:1]), Scalar(REAL_KIND[value.kind], value.parts[1:])
    return value, scalar_of_constant(value.kind(0))


def is_nonzero(cx: Context, value: Scalar) -> Value:
    if value.value.type is BOOL:
        return value.value
    parts = (from_half(cx, value),) if is_half(value.kind) else value.parts
    tests = [cx.pure("ne", part, const(part.type, 0)) for part in parts]
    return tests[0] if len(tests) == 1 else cx.pure("or", *tests)


def _from_single_table(cx: Context, value: Value) -> Value | None:
    """Reads a table of Python floats from a `float32` copy, so that the kernel needs no `float64`."""
    load = value.op
    if value.type is not F64 or load is None or load.code != "load" or load.buffer.data is None:
        return None
    table, data = load.buffer, load.buffer.data
    with np.errstate(all="ignore"):
        single = cx.once(("single", table), lambda: dataclasses.replace(table, type=F32, data=data.astype(np.float32)))
    return cx.load(single, load.args[0])


def _convert_int_constant(cx: Context, value: int, kind: Kind) -> Scalar:
    if kind is int or is_time(kind):
        return Scalar(kind, scalar(value).parts)
    type = PART_TYPE[kind]
    limit = int(np.finfo(np.float64).max)
    low, high = (type.min, type.max) if CATEGORY[kind] == "i" else (-limit, limit)
    if CATEGORY[kind] != "b" and not low <= value <= high:
        cx.require(FALSE, OverflowError, f"Python integer {_digits(value)} out of bounds for {name_of(kind)}")
        value = 0
    with np.errstate(all="ignore"):
        return scalar_of_constant(kind(value))


def _digits(value: int) -> str:
    return str(value) if value.bit_length() <= 256 else f"a number of {value.bit_length()} bits"


def _fits(cx: Context, value: Value, kind: Kind) -> Value:
    type = PART_TYPE[kind]
    if type is I64 or cx.frame.is_library:
        return TRUE
    if type.bits == 64:
        return cx.pure("le", const(I64, 0), value)
    if type.is_signed:
        return cx.pure("and", cx.pure("le", const(I64, type.min), value), cx.pure("le", value, const(I64, type.max)))
    return cx.pure("within", value, const(I64, type.max + 1))
