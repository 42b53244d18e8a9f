"""Reads and binds names."""

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.source.scopes import LENT
from lanewise.frontend.values.classes import NOTHING, UNSET, Frame, MaybeUnset, Scalar, Term, Unusable, as_variable
from lanewise.frontend.values.conversions import scalar

from .captures import outer_name


def read_name(cx: Context, name: str) -> Term:
    frame: Frame | None = cx.frame
    while frame is not None and name not in frame.scope.bindings:
        frame = frame.parent
    if frame is None:
        return outer_name(cx, cx.frame, name)
    value = _held_by(frame, name)
    if type(value) is MaybeUnset:
        check = cx.insist if value.value is NOTHING else cx.require
        check(scalar(value.is_set).value, UnboundLocalError, f"`{name}` is read before anything is assigned to it")
        value = value.value
    if type(value) is Unusable:
        raise Refusal(f"`{name}` {value.reason}.")
    if value is NOTHING:
        raise Unreachable
    return value


def _held_by(frame: Frame, name: str) -> Term:
    if frame.borrower is not None and LENT + name in frame.borrower.scope.captured:
        return _held_by(frame.borrower, LENT + name)
    return frame.variables.get(name, UNSET)


def bind_name(cx: Context, name: str, value: Term) -> None:
    frame = cx.frame
    if frame.scope.bindings[name] > 1 and not frame.is_library:
        value = as_variable(value)
    if type(value) is Scalar and value.value.op is not None and not value.value.name and not frame.is_library:
        value.value.name = name
    frame.variables[name] = value
