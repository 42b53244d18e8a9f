"""Text for `print` and for errors. Run-time numbers become fields, which the host formats."""

import dataclasses
import types
from collections.abc import Callable
from dataclasses import dataclass

from lanewise.frontend.arrays.spelling import numbers_in
from lanewise.frontend.context import Context
from lanewise.frontend.objects.captures import ask_python
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.objects.structure import class_member, is_record_class
from lanewise.frontend.refusals import Refusal, fold
from lanewise.ir import Field, Message, Value
from lanewise.ir.messages import MAX_REPORTED_VALUES

from .classes import Array, Record, Scalar, Term, Transient, describe, is_list, is_number, is_plain, number_inside

_CONVERSIONS: dict[str, Callable[[object], object]] = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


@dataclass(eq=False)
class Text(Transient):
    parts: tuple[str | Field, ...]
    values: tuple[Value, ...]

    description = "formatted text"


def concatenate(pieces: list[str | Text]) -> str | Text:
    texts = [as_text(piece) for piece in pieces]
    parts = tuple(part for text in texts for part in text.parts)
    values = tuple(value for text in texts for value in text.values)
    return Text(parts, values) if values else "".join(map(str, parts))


def formatted(cx: Context, value: Term, conversion: str = "", spec: str = "") -> str | Text:
    """`f"{value!conversion:spec}"`."""
    if type(value) is Record and value.source is not None and is_number(value):
        value = value.source
    if is_plain(value):
        return str(ask_python(cx, "format()", lambda shown: format(_CONVERSIONS[conversion](shown), spec), value))
    if type(value) is Record and (own := None if conversion else method_of(cx, value, "__format__")):
        return formatted(cx, cx.call(own, value, spec))
    if type(value) is Record and is_number(value) and _prints_as_number(value.kind, conversion):
        value = number_inside(value)
    if type(value) is Scalar:
        fold(format, _CONVERSIONS[conversion](value.kind(1)), spec)
        return Text((Field(value.kind, spec, conversion),), value.parts)
    if type(value) is Array and not spec:
        shape, numbers = numbers_in(cx, value, "Printing")
        field = Field(value.kind, " ".join(map(str, shape)), "R" if conversion in ("r", "a") else "S")
        parts = tuple(part for number in numbers for part in number.parts)
        return Text((field,), parts) if parts else field.render(iter(()))
    if spec or not isinstance(value, tuple | Record | Text):
        raise Refusal(f"A kernel cannot format {describe(value)} in this way: print its numbers one by one.")
    if isinstance(value, Text):
        return value
    if isinstance(value, tuple):
        return _bracketed(cx, "(", [("", item) for item in value], ",)" if len(value) == 1 else ")")
    if is_list(value):
        return _bracketed(cx, "[", [("", item) for item in value.fields], "]")
    own = None if conversion in ("r", "a") else method_of(cx, value, "__str__")
    if own := own or method_of(cx, value, "__repr__"):
        return formatted(cx, cx.call(own, value))
    kind = value.kind
    if not is_record_class(kind):
        if is_number(value):
            raise Refusal(f"A kernel cannot format {describe(value)} that is no constant: print int(...) of it.")
        return formatted(cx, value.declared)
    hidden = (
        () if issubclass(kind, tuple) else [field.name for field in dataclasses.fields(value.kind) if not field.repr]
    )
    items = [(f"{name}=", item) for name, item in zip(value.names, value.declared, strict=False) if name not in hidden]
    return _bracketed(cx, f"{kind.__name__ if issubclass(kind, tuple) else kind.__qualname__}(", items, ")")


def _prints_as_number(kind: type, conversion: str) -> bool:
    uses_repr = conversion in ("r", "a") or class_member(kind, "__str__") is object.__str__
    return not isinstance(class_member(kind, "__repr__" if uses_repr else "__str__"), types.FunctionType)


def print_values(cx: Context, *values: Term, sep: Term = None, end: Term = None, flush: Term = False) -> None:
    if not (isinstance(sep, str | None) and isinstance(end, str | None)):
        raise Refusal("`sep` and `end` must be constant strings: write them out.")
    separator = " " if sep is None else sep
    pieces = [piece for value in values for piece in (separator, formatted(cx, value, "s"))][1:]
    text = as_text(concatenate([*pieces, "\n" if end is None else end]))
    if len(text.values) > MAX_REPORTED_VALUES:
        raise Refusal(f"One `print` can show {MAX_REPORTED_VALUES} run-time numbers: split this one.")
    cx.emit("print", text.values, attr=Message(text.parts))


def as_text(piece: str | Text) -> Text:
    return Text((piece,), ()) if isinstance(piece, str) else piece


def _bracketed(cx: Context, opening: str, items: list[tuple[str, Term]], closing: str) -> str | Text:
    pieces = [piece for label, item in items for piece in (", ", label, formatted(cx, item, "r"))][1:]
    return concatenate([opening, *pieces, closing])
