"""Casts, rounding, and the methods of numbers."""

import functools
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.arrays.indexes import constant_integer
from lanewise.frontend.context import Context
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values import arithmetic, operators
from lanewise.frontend.values.classes import (
    Number,
    Scalar,
    Term,
    category_of,
    constant_if,
    describe,
    is_number,
    is_plain,
    kind_of,
    number_kind,
)
from lanewise.frontend.values.conversions import convert, number, scalar
from lanewise.frontend.values.kinds import (
    CATEGORY,
    DTYPES,
    KINDS,
    PART_TYPE,
    REAL_KIND,
    WEAK,
    Kind,
    kind_of_dtype,
    name_of,
    promoted,
    working_kind,
)
from lanewise.frontend.values.library import on_floats
from lanewise.frontend.values.operators import as_bool, truth
from lanewise.ir import I64, elements
from lanewise.language import routines

from .registry import compiles


def kind_from(dtype: Term) -> Kind:
    """The element type that a `dtype` argument names."""
    if not is_plain(dtype) or dtype is None or is_number(dtype):
        raise Refusal(f"A dtype must be a constant, not {describe(dtype)}: write one such as np.float32 or a.dtype.")
    return kind_of_dtype(fold(np.dtype, dtype))


def structured_dtype(dtype: Term) -> np.dtype[np.void] | None:
    return dtype if isinstance(dtype, np.dtype) and dtype.names is not None else None


def numbers_of(user: str, categories: str, *values: Term) -> tuple[list[Number], Kind]:
    """The values, which must be numbers of these categories, and their combined kind."""
    operands = [number(value, user) for value in values]
    kind = functools.reduce(promoted, (number_kind(operand) for operand in operands))
    if CATEGORY[kind] not in categories:
        wanted = "real numbers" if "f" in categories else "integers of a common type"
        raise Refusal(f"{user} takes {wanted}, not {' and '.join(map(describe, operands))}: cast them.")
    return operands, kind


def cast(kind: Kind, cx: Context, value: Term = 0, /) -> Term:
    if kind is bool or (kind is np.bool_ and not kind_of(value)):
        value = as_bool(truth(cx, value))
    elif isinstance(value, str):
        return fold(kind, value)
    elif kind in WEAK and (method := method_of(cx, value, f"__{kind.__name__}__")):
        return cx.call(method, value)
    value = number(value, f"A cast to {name_of(kind)}")
    return value if type(value) is kind else constant_if(convert(cx, value, kind, explicit=True), value)


def _complex(kind: Kind, cx: Context, real: Term = 0, imag: Term = None) -> Term:
    if imag is None:
        return cast(kind, cx, real)
    given, _ = numbers_of(f"{kind.__name__}(real, imag)", "bif", real, imag)
    parts = tuple(convert(cx, part, REAL_KIND[kind], explicit=True).value for part in given)
    return constant_if(Scalar(kind, parts), *given)


for _class, _kind in KINDS.items():
    compiles(_class)(partial(_complex if _kind in REAL_KIND else cast, _kind))


def _time(base: type, cx: Context, value: Term = ..., unit: Term = None, /) -> Term:
    """`np.datetime64` and `np.timedelta64`."""
    if not is_plain(unit) or (isinstance(value, str) and value.lower() in ("now", "today")):
        raise Refusal(
            f"np.{base.__name__} needs a constant unit, and a kernel has no clock: pass such a time as an argument."
        )
    options = () if unit is None else (unit,)
    if is_plain(value):
        return scalar(fold(base, *(() if value is ... else (value, *options))))
    given = number(value, f"np.{base.__name__}")
    return convert(cx, given, kind_of_dtype(fold(base, number_kind(given)(1), *options).dtype))


for _class in (np.datetime64, np.timedelta64):
    compiles(_class)(partial(_time, _class))
compiles(elements.number_class)(lambda cx, dtype: kind_from(dtype))


def rounded(cx: Context, code: str, value: Term) -> Scalar:
    """A float after `floor`, `ceil`, `trunc` or `rint`, in its own kind."""
    kind = scalar(value).kind
    working = working_kind(kind)
    return convert(cx, Scalar(working, (cx.pure(code, convert(cx, value, working).value),)), kind)


def to_integer(code: str, cx: Context, value: Term, /) -> Term:
    if method := method_of(cx, value, f"__{code.replace('rint', 'round')}__"):
        return cx.call(method, value)
    (value,), kind = numbers_of("Rounding", "bif", value)
    return cast(int, cx, constant_if(rounded(cx, code, value), value) if CATEGORY[kind] == "f" else value)


@compiles(round)
def _round(cx: Context, number: Term, ndigits: Term = None) -> Term:
    if ndigits is not None and (method := method_of(cx, number, "__round__")):
        return cx.call(method, number, ndigits)
    return to_integer("rint", cx, number) if ndigits is None else round_to_digits(cx, number, ndigits)


def round_to_digits(cx: Context, value: Term, ndigits: Term) -> Term:
    (value,), kind = numbers_of("round()", "if", value)
    digits = constant_integer(cx, ndigits, "The number of digits")
    if type(value) is not Scalar and abs(digits) < 400:
        return fold(round, value, digits)
    if CATEGORY[kind] == "i" and digits >= 0:
        return value
    if CATEGORY[kind] == "i" or abs(digits) > 22 or (kind is float and digits < 0):
        raise Refusal(f"Kernels cannot round {describe(value)} to {digits} digits: scale it, and round that.")
    power = float(10 ** abs(digits))
    if kind is float:
        return on_floats(cx, routines.round_as_python, kind, value, power)
    return cx.call(routines.round_as_numpy, value, power, digits < 0)


def bitcast(cx: Context, v: Term, dtype: Term) -> Term:
    value, kind = number(v, "lw.bitcast"), kind_from(dtype)
    source = convert(cx, value, np.uint64) if type(value) is int and value > I64.max else scalar(value)
    if DTYPES[source.kind].itemsize != DTYPES[kind].itemsize or {CATEGORY[source.kind], CATEGORY[kind]} & {"b", "c"}:
        raise Refusal(
            f"lw.bitcast needs integers or floats of one size, not {name_of(source.kind)} and {name_of(kind)}: "
            "cast the value first."
        )
    type_ = PART_TYPE[kind]
    is_integer_cast = type_.is_float == source.value.type.is_float
    bits = cx.cast(source.value, type_) if is_integer_cast else cx.pure("bitcast", source.value, type=type_)
    return constant_if(Scalar(kind, (bits,)), value)


def on_integers(cx: Context, user: str, code: str, *values: Term) -> Term:
    operands, kind = numbers_of(user, "i", *values)
    result = cx.pure(code, *(convert(cx, operand, kind).value for operand in operands))
    return constant_if(Scalar(kind, (result,)), *operands)


def conjugate(cx: Context, value: Term) -> Term:
    if category_of(value) != "c":
        return cast(int, cx, value) if kind_of(value) is bool else value
    real, imaginary = scalar(value).parts
    return constant_if(Scalar(scalar(value).kind, (real, cx.pure("neg", imaginary))), value)


def bit_count(cx: Context, value: Term) -> Term:
    """Of the magnitude, as in Python and NumPy."""
    if type(value) is int:
        return value.bit_count()
    return cast(int, cx, on_integers(cx, "Counting bits", "popcount", arithmetic.unary(cx, operator.abs, value)))


def _bit_length(cx: Context, value: Term) -> Term:
    if type(value) is int:
        return value.bit_length()
    zeros = on_integers(cx, "bit_length", "clz", arithmetic.unary(cx, operator.abs, value))
    return arithmetic.binary(cx, operator.sub, 64, zeros)


def _is_integer(cx: Context, value: Term) -> Term:
    if category_of(value) != "f":
        return True
    fraction = arithmetic.binary(cx, operator.sub, value, constant_if(rounded(cx, "trunc", value), value))
    return cast(bool, cx, operators.compare(cx, operator.eq, fraction, 0))


def _item(cx: Context, value: Term) -> Term:
    numbers_of(".item()", "bifc", value)
    return cast(WEAK["bifc".index(category_of(value) or "")], cx, value)


NUMBER_METHODS: dict[str, Callable[..., Term]] = {
    "astype": lambda cx, value, dtype: cast(kind_from(dtype), cx, value),
    "bit_count": bit_count,
    "bit_length": _bit_length,
    "conj": conjugate,
    "conjugate": conjugate,
    "is_integer": _is_integer,
    "item": _item,
    "view": bitcast,
}
