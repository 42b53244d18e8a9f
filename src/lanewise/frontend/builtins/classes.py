"""Calls of the classes that are no records: an exception's, and an `Enum`."""

import enum
import functools
from collections.abc import Callable

from lanewise.frontend.context import Context
from lanewise.frontend.objects.captures import lift
from lanewise.frontend.objects.structure import NUMBER
from lanewise.frontend.refusals import Refusal, fold
from lanewise.frontend.values import operators
from lanewise.frontend.values.classes import Record, Term, category_of, describe, is_plain
from lanewise.frontend.values.conversions import convert, number, scalar
from lanewise.frontend.values.exceptions import Unraised


def class_handler(callee: Term) -> Callable[..., Term] | None:
    if isinstance(callee, type) and issubclass(callee, enum.Enum):
        return functools.partial(_member, callee)
    if isinstance(callee, type) and issubclass(callee, BaseException):
        return lambda cx, /, *args, **keywords: Unraised(callee, args, keywords)
    return None


def _member(kind: type[enum.Enum], cx: Context, value: Term, /) -> Term:
    name = kind.__name__
    if is_plain(value):
        return lift(cx, fold(kind, value), name)
    if not issubclass(kind, enum.IntEnum) or kind._missing_.__func__ is not enum.Enum._missing_.__func__:  # type: ignore[attr-defined]
        raise Refusal(
            f"A member of {name} is a constant, and this is chosen at run time: make {name} a plain enum.IntEnum, or "
            f"compare the number with each `{name}.MEMBER.value`."
        )
    whole = number(value, f"{name}()")
    if category_of(whole) not in ("b", "i"):
        raise Refusal(f"{name}() needs an integer at run time, not {describe(whole)}: convert it with int(...).")
    is_member = operators.contains(cx, tuple(map(int, kind)), whole)
    cx.require(scalar(operators.as_bool(is_member)).value, ValueError, scalar(whole), f" is not a valid {name}")
    return Record(kind, (NUMBER,), (convert(cx, whole, int),))
