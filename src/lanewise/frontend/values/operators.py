"""Operators on any values: numbers, tuples, records with their own methods, and constants."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lanewise.frontend.arrays.access import Cells, read, store, view_of
from lanewise.frontend.context import TRUE, Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.objects.records import compared_fields, method_of
from lanewise.frontend.refusals import Refusal
from lanewise.ir import BOOL, Const, Value, const

from . import arithmetic, comparisons
from .arithmetic import SYMBOLS, Operator
from .classes import Array, Record, Scalar, Transient, category_of, describe, is_number, is_plain, kind_of, tuple_items
from .conversions import is_nonzero, number
from .tuples import read_tuple

Condition = bool | Value
"""A constant, or what each item decides."""


def truth(cx: Context, value: Any) -> Condition:
    if type(value) is Scalar:
        test = is_nonzero(cx, value)
        # Library code means what it means on the host, whichever side is compiled.
        return bool(test.value) if (cx.frame.is_library or cx.in_filter) and isinstance(test, Const) else test
    if type(value) is bool:
        return value
    if method := method_of(cx, value, "__bool__") or method_of(cx, value, "__len__"):
        return truth(cx, cx.call(method, value))
    if isinstance(value, Array | Transient):
        raise Refusal(f"The truth of {describe(value)} is ambiguous: test one element, or its length.")
    items = tuple_items(value)
    return bool(items) if items is not None else fold(bool, value) is True


def as_bool(condition: Condition) -> Any:
    return Scalar(bool, (condition,)) if isinstance(condition, Value) else condition


def negated(cx: Context, condition: Condition) -> Condition:
    return cx.pure("not", condition) if isinstance(condition, Value) else not condition


def any_of(cx: Context, tests: Iterable[Callable[[], Condition]], wanted: bool = True) -> Condition:
    """Whether some test is true, or with `wanted` false whether all are. Each runs only if it can matter.

    A constant that settles the answer makes it a constant, so `i < n and mask is not None` guards a use of `mask`.
    """
    outcomes: list[Condition] = []

    def run(test: Callable[[], Condition]) -> Any:
        outcomes.append(test())
        return as_bool(outcomes[-1])

    result: Any = not wanted
    for test in tests:
        result = short_circuit(cx, result, functools.partial(run, test), wanted)
        if outcomes and outcomes[-1] is wanted:
            return wanted
    return truth(cx, result)


def short_circuit(cx: Context, left: Any, right: Callable[[], Any], is_or: bool) -> Any:
    test = truth(cx, left)
    if type(left) is Scalar and category_of(left) == "b":
        left = Scalar(left.kind, (const(BOOL, is_or),))
    then, otherwise = ((lambda: left), right) if is_or else (right, lambda: left)
    return choose(cx, test, then, otherwise, f"The value of `{'or' if is_or else 'and'}`")


def fold(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Runs one of Python's or NumPy's own functions on constants."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **keywords)
    except (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise Refusal(f"Python raises {type(error).__name__} here ({error}): correct the constants.") from None


def binary(cx: Context, operation: Operator, a: Any, b: Any, in_place: bool = False) -> Any:
    symbol = SYMBOLS[operation]
    if is_number(a) and is_number(b):
        a, b = number(a, symbol), number(b, symbol)
        return arithmetic.binary(cx, operation, a, b)
    name = operation.__name__.rstrip("_")
    candidates = [(a, f"__i{name}__", b)] * in_place + [(a, f"__{name}__", b), (b, f"__r{name}__", a)]
    result = _by_method(cx, candidates)
    if result is not NotImplemented:
        return result
    left, right = tuple_items(a), tuple_items(b)
    if operation is operator.add and left is not None and right is not None:
        cx.spend(len(left) + len(right))
        return left + right
    sequence, count = (b, a) if type(a) is int else (a, b)
    items = sequence if isinstance(sequence, str) else tuple_items(sequence)
    if operation is operator.mul and items is not None and type(count) is int:
        cx.spend(max(len(items), 1) * abs(count))
        return items * count
    if is_plain((a, b)) and operation in (operator.add, operator.or_, operator.and_):
        return fold(operation, a, b)
    if str in (type(a), type(b)):
        advice = "use an f-string"
    else:
        advice = "index the array to work on one element" if Array in (type(a), type(b)) else "use numbers"
    raise Refusal(f"`{symbol}` does not take {describe(a)} and {describe(b)}: {advice}.")


def unary(cx: Context, operation: Operator, a: Any) -> Any:
    if not is_number(a) and (method := method_of(cx, a, f"__{operation.__name__}__")):
        return cx.call(method, a)
    return arithmetic.unary(cx, operation, number(a, f"`{SYMBOLS[operation]}`"))


def compare(cx: Context, operation: Operator, a: Any, b: Any) -> Any:
    if is_number(a) and is_number(b):
        return comparisons.compare(cx, operation, number(a, "A comparison"), number(b, "A comparison"))
    mirrored = comparisons.MIRRORED[operation]
    result = _by_method(cx, [(a, f"__{operation.__name__}__", b), (b, f"__{mirrored.__name__}__", a)])
    if result is not NotImplemented:
        return result
    is_ordering = operation not in (operator.eq, operator.ne)
    left, right = tuple_items(a), tuple_items(b)
    if operation is operator.ne and Record in (type(a), type(b)) and left is right is None:
        return as_bool(negated(cx, truth(cx, compare(cx, operator.eq, a, b))))
    if left is None and type(a) is type(b) is Record and a.kind is b.kind:
        left, right = compared_fields(a, is_ordering), compared_fields(b, is_ordering)
    if left is not None and right is not None:
        return _order(cx, operation, left, right) if is_ordering else as_bool(_equal(cx, operation, left, right))
    is_elementwise = any(isinstance(side, Array | Transient) for side in (a, b)) or (
        (left, right) != (None, None) and (is_number(a) or is_number(b))
    )
    if is_plain((a, b)) and not is_elementwise:
        return fold(operation, a, b)
    if is_ordering or is_elementwise:
        raise Refusal(f"`{SYMBOLS[operation]}` does not take {describe(a)} and {describe(b)}: compare their numbers.")
    return (a is b) == (operation is operator.eq)


def identical(cx: Context, a: Any, b: Any) -> Condition:
    if kind_of(a) is kind_of(b) is bool:
        return truth(cx, compare(cx, operator.eq, a, b))
    if a is None or b is None or (is_plain((a, b)) and not isinstance(a, tuple)):
        return a is b
    if any(is_plain(side) and not is_number(side) and not isinstance(side, tuple) for side in (a, b)):
        return False
    raise Refusal("In a kernel, `is` compares with None or with a constant: use `==`.")


def contains(cx: Context, container: Any, item: Any) -> Condition:
    if method := method_of(cx, container, "__contains__"):
        return truth(cx, cx.call(method, container, item))
    items = tuple(container) if isinstance(container, frozenset) and not is_plain(item) else tuple_items(container)
    if items is None:
        if is_plain((container, item)):
            return bool(fold(operator.contains, container, item))
        raise Refusal(f"`in` needs a tuple, not {describe(container)}: use a tuple, comparisons or a loop.")
    return _either(cx, (truth(cx, compare(cx, operator.eq, item, other)) for other in items))


def subscript(cx: Context, container: Any, index: Any, name: str = "table") -> Any:
    if type(container) is Array:
        return read(cx, container, index)
    if type(container) is Cells:
        return container.read(cx, index)
    if method := method_of(cx, container, "__getitem__"):
        return cx.call(method, container, index)
    items = container.fields if type(container) is Record else tuple_items(container)
    if items is not None:
        return read_tuple(cx, items, index, name)
    if isinstance(container, str | bytes | range) and is_plain(index):
        if type(index) is int and index < 0:
            cx.note_from_end(index, (len(container),))
        return fold(operator.getitem, container, index)
    raise Refusal(f"This indexes {describe(container)}: index an array, a tuple or a record.")


def set_item(cx: Context, container: Any, index: Any, value: Any, /) -> None:
    if type(container) is Array:
        store(cx, view_of(cx, container, index), value)
    elif type(container) is Cells:
        container.write(cx, index, value)
    elif method := method_of(cx, container, "__setitem__"):
        cx.call(method, container, index, value)
    else:
        raise Refusal(f"This assigns to an item of {describe(container)}, which cannot change: use lw.private_array.")


def _by_method(cx: Context, candidates: list[tuple[Any, str, Any]]) -> Any:
    for receiver, name, other in candidates:
        method = None if is_number(receiver) else method_of(cx, receiver, name)
        if method and (result := cx.call(method, receiver, other)) is not NotImplemented:
            return result
    return NotImplemented


def _either(cx: Context, conditions: Iterable[Condition]) -> Condition:
    """`any_of` for tests with no effects, which need no branch."""
    result: Condition = False
    for condition in conditions:
        if condition is True:
            return True if result is False else TRUE
        if isinstance(condition, Value):
            result = cx.pure("or", result, condition) if isinstance(result, Value) else condition
    return result


def _differ(cx: Context, a: Any, b: Any) -> Condition:
    return negated(cx, truth(cx, compare(cx, operator.eq, a, b)))


def _equal(cx: Context, operation: Operator, left: tuple[Any, ...], right: tuple[Any, ...]) -> Condition:
    differ = len(left) != len(right) or _either(cx, (_differ(cx, a, b) for a, b in zip(left, right, strict=True)))
    return differ if operation is operator.ne else negated(cx, differ)


def _order(cx: Context, operation: Operator, left: tuple[Any, ...], right: tuple[Any, ...]) -> Any:
    """The first pair that differs decides."""
    if not (left and right):
        return operation(len(left), len(right))
    return choose(
        cx,
        _differ(cx, left[0], right[0]),
        lambda: compare(cx, operation, left[0], right[0]),
        lambda: _order(cx, operation, left[1:], right[1:]),
        "The comparison",
    )
