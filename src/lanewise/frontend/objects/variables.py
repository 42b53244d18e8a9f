"""Reads and binds names."""

from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.values.classes import NOTHING, Frame, MaybeUnset, Scalar, Term, Unusable, as_variable
from lanewise.frontend.values.conversions import scalar

from .captures import outer_name

UNSET = Unusable("is not set on every path that leads here: give it a value before the branch or loop")


def read_name(cx: Context, name: str) -> Term:
    frame: Frame | None = cx.frame
    while frame is not None and name not in frame.scope.bindings:
        frame = frame.parent
    if frame is None:
        return outer_name(cx, cx.frame, name)
    value = frame.variables.get(name, UNSET)
    if type(value) is MaybeUnset:
        cx.require(scalar(value.is_set).value, UnboundLocalError, f"`{name}` is unset, because its loop did not run")
        value = value.value
    if type(value) is Unusable:
        raise Refusal(f"`{name}` {value.reason}.")
    if value is NOTHING:
        raise Unreachable
    return value


def bind_name(cx: Context, name: str, value: Term) -> None:
    frame = cx.frame
    if frame.scope.bindings[name] > 1 and not frame.is_library:
        value = as_variable(value)
    if type(value) is Scalar and value.value.op is not None and not value.value.name and not frame.is_library:
        value.value.name = name
    frame.variables[name] = value
