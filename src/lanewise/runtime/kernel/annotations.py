"""Evaluates the annotations of a kernel's parameters, and says whether one is true of an argument."""

import builtins
import collections
import inspect
import numbers
import re
import sys
import types
import typing
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
import numpy.typing as npt

from lanewise.language.tracking import plain_number
from lanewise.runtime.memory.view import View

_NUMBERS: dict[type, type | types.UnionType] = {
    bool: bool | np.bool_,
    int: numbers.Integral | np.bool_,
    float: numbers.Real,
    complex: numbers.Complex,
}
_DEEPEST_ALIAS = 8


def written_annotations(function: types.FunctionType) -> dict[str, object]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    return function.__annotations__


def enclosing_names(function: types.FunctionType) -> dict[str, object]:
    """The variables of enclosing functions that quoted annotations mention. They are gone once those have returned."""
    texts = [text for text in written_annotations(function).values() if isinstance(text, str)]
    wanted = set(re.findall(r"\w+", " ".join(texts)))
    found: dict[str, object] = {}
    code, frame = getattr(inspect.unwrap(function), "__code__", None), inspect.currentframe()
    while wanted and frame is not None and frame.f_code.co_name != "<module>":
        if any(constant is code for constant in frame.f_code.co_consts):
            found = {name: value for name, value in frame.f_locals.items() if name in wanted} | found
            code = frame.f_code
        frame = frame.f_back
    return found


class _Scope(collections.ChainMap[str, object]):
    def __missing__(self, name: str) -> object:
        return Any  # It may be imported for type checkers only.


def evaluated_annotations(function: types.FunctionType, enclosing: dict[str, object]) -> dict[str, object]:
    scope = _Scope(enclosing, function.__globals__, vars(builtins))

    def evaluate(annotation: object) -> object:
        try:
            return evaluate(eval(annotation, {}, scope)) if isinstance(annotation, str) else _unaliased(annotation)
        except Exception:  # Python allows any text here.
            return Any

    return {name: evaluate(annotation) for name, annotation in written_annotations(function).items()}


def _unaliased(annotation: object) -> object:
    """What an alias from a `type` statement stands for."""
    alias: Any = get_origin(annotation) or annotation
    if type(alias).__name__ != "TypeAliasType":
        return annotation
    meaning = alias.__value__
    return _unaliased(meaning if alias is annotation else meaning[get_args(annotation)])


def names_values(annotation: object, depth: int = 0) -> bool:
    """Whether it may be true of one value and false of another of the same type."""
    origin = get_origin(annotation) or annotation
    is_alias = type(origin).__name__ == "TypeAliasType" and depth < _DEEPEST_ALIAS
    meaning = (getattr(origin, "__value__", None),) if is_alias else ()
    return origin is Literal or any(names_values(part, depth + 1) for part in (*get_args(annotation), *meaning))


def without_marks(annotation: object) -> object:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def is_true(annotation: object, value: object, array: npt.NDArray[np.generic] | View | None = None) -> bool:
    """`array` is `value` as an array, if it is another library's. What cannot be tested counts as true."""
    array = value if isinstance(value, np.ndarray | View) else array
    annotation = without_marks(_unaliased(annotation))
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is None:
        return value is None
    if origin in (typing.Union, types.UnionType):
        return any(is_true(part, value, array) for part in parts)
    if origin is Literal:
        return array is None and any(type(part) is type(value) and part == value for part in parts)
    if origin is Any or not isinstance(origin, type):
        return True
    if hasattr(origin, "ndim") and not issubclass(origin, np.generic):  # A kernel runs on any library's arrays.
        elements = get_args(parts[1]) if len(parts) == 2 else ()
        return array is not None and all(is_true(element, np.zeros((), array.dtype)[()]) for element in elements)
    if origin is tuple and parts and isinstance(value, tuple):
        wanted = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(wanted) == len(value) and all(map(is_true, wanted, value))
    try:
        return isinstance(plain_number(value), _NUMBERS.get(origin, origin))
    except TypeError:  # A protocol.
        return True
