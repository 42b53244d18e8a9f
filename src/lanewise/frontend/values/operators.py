"""Operators on any values: numbers, tuples, records with their own methods, and constants."""

import enum
import functools
import operator
from collections.abc import Callable, Iterable

import numpy as np

from lanewise.frontend.arrays.access import Cells, Slice, read, view_of
from lanewise.frontend.arrays.broadcasting import elementwise
from lanewise.frontend.arrays.indexes import size_value
from lanewise.frontend.arrays.picking import Picks, is_picking, store_picked
from lanewise.frontend.arrays.stores import as_operand, is_array_like, same_kind, store_view, update_view
from lanewise.frontend.context import TRUE, Context
from lanewise.frontend.control.flow import choose
from lanewise.frontend.objects.captures import ask_python
from lanewise.frontend.objects.keys import note_comparison
from lanewise.frontend.objects.records import compared_fields, method_of
from lanewise.frontend.objects.structure import class_member
from lanewise.frontend.refusals import Refusal, fold
from lanewise.ir import BOOL, Const, Value, const
from lanewise.language import iterators

from . import arithmetic, comparisons, flags
from .arithmetic import SYMBOLS, Operator
from .classes import (
    Array,
    Bound,
    Matrix,
    Record,
    Scalar,
    Term,
    Transient,
    category_of,
    class_of,
    describe,
    is_list,
    is_number,
    is_plain,
    kind_of,
    list_of,
    number_inside,
    sequence_items,
    tuple_items,
)
from .conversions import is_nonzero, meeting, number
from .iterables import OneShot, Range, opened
from .kinds import WEAK
from .mappings import has_key, is_mapping, keys_of, look_up
from .times import refuse_python_times
from .tuples import read_tuple

Condition = bool | Value
"""A constant, or what each item decides."""


def truth(cx: Context, value: Term) -> Condition:
    if type(value) is Scalar:
        test = is_nonzero(cx, value)
        # Library code means what it means on the host, whichever side is compiled.
        return bool(test.value) if (cx.frame.is_library or cx.in_filter) and isinstance(test, Const) else test
    if type(value) is bool:
        return value
    inside = number_inside(value)
    if method := method_of(cx, value, "__bool__") or (inside is None and method_of(cx, value, "__len__")):
        return truth(cx, cx.call(method, value))
    if inside is not None:
        return truth(cx, inside)
    if is_mapping(value):
        return bool(keys_of(cx, value))
    if isinstance(value, Array | Transient):
        raise Refusal(f"The truth of {describe(value)} is ambiguous: use .any() or .all(), or test its length.")
    items = sequence_items(value)
    if items is not None:
        return bool(items)
    return not is_plain(value) or ask_python(cx, "bool()", bool, value) is True


def as_bool(condition: Condition) -> Term:
    return Scalar(bool, (condition,)) if isinstance(condition, Value) else condition


def negated(cx: Context, condition: Condition) -> Condition:
    return cx.pure("not", condition) if isinstance(condition, Value) else not condition


def any_of(cx: Context, tests: Iterable[Callable[[], Condition]], wanted: bool = True) -> Condition:
    """Whether some test is true, or with `wanted` false whether all are. Each runs only if it can matter.

    A constant that settles the answer makes it a constant, so `i < n and mask is not None` guards a use of `mask`.
    """
    outcomes: list[Condition] = []

    def run(test: Callable[[], Condition]) -> Term:
        outcomes.append(test())
        return as_bool(outcomes[-1])

    result: Term = not wanted
    for test in tests:
        result = short_circuit(cx, result, functools.partial(run, test), wanted)
        if outcomes and outcomes[-1] is wanted:
            return wanted
    return truth(cx, result)


def short_circuit(cx: Context, left: Term, right: Callable[[], Term], is_or: bool) -> Term:
    test = truth(cx, left)
    if type(left) is Scalar and category_of(left) == "b":
        left = Scalar(left.kind, (const(BOOL, is_or),))
    then, otherwise = ((lambda: left), right) if is_or else (right, lambda: left)
    return choose(cx, test, then, otherwise, f"The value of `{'or' if is_or else 'and'}`")


def binary(cx: Context, operation: Operator, a: Term, b: Term, in_place: bool = False) -> Term:
    symbol = SYMBOLS[operation]
    if kind_of(a) and kind_of(b):
        return arithmetic.binary(cx, operation, a, b)
    name = operation.__name__.rstrip("_")
    if in_place and (method := method_of(cx, a, f"__i{name}__")):
        if (result := cx.call(method, a, b)) is not NotImplemented:
            return result
    if (result := _by_method(cx, a, f"__{name}__", b, f"__r{name}__")) is not NotImplemented:
        return result
    if _are_for_numpy(a, b):
        return _on_arrays(cx, operation, a, b, in_place and type(a) is Array)
    if is_number(a) and is_number(b):
        if flag := flags.class_of_result(operation, a, b):
            return flags.combined(cx, operation, flag, a, b)
        return arithmetic.binary(cx, operation, *meeting(symbol, a, b))
    if in_place and is_list(a):
        raise Refusal(f"`{symbol}=` would change a list, which a kernel cannot do: write `a = a {symbol} b`.")
    left, right = sequence_items(a), sequence_items(b)
    if operation is operator.add and left is not None and right is not None and is_list(a) == is_list(b):
        cx.spend(len(left) + len(right))
        return list_of(left + right) if is_list(a) else left + right
    sequence, count = (b, a) if is_number(a) else (a, b)
    count = number(count, symbol) if is_number(count) else count
    items = sequence if isinstance(sequence, str) else sequence_items(sequence)
    if operation is operator.mul and items is not None and type(count) is int:
        cx.spend(max(len(items), 1) * abs(count))
        return list_of(items * count) if is_list(sequence) else items * count
    if is_plain((a, b)) and operation in (operator.add, operator.or_, operator.and_):
        return ask_python(cx, symbol, operation, a, b)
    refuse_python_times(a, b)
    advice = "use an f-string" if str in (type(a), type(b)) else "use numbers or arrays"
    raise Refusal(f"`{symbol}` does not take {describe(a)} and {describe(b)}: {advice}.")


def _are_for_numpy(a: Term, b: Term) -> bool:
    return Array in (type(a), type(b)) and all(is_number(side) or is_array_like(side) for side in (a, b))


def _on_arrays(cx: Context, operation: Operator, a: Term, b: Term, in_place: bool) -> Term:
    def on_numbers(x: Term, y: Term) -> Term:
        if category_of(x) == category_of(y) == "b" and operation is operator.add:
            return binary(cx, operator.or_, x, y)
        return binary(cx, operation, x, y)

    if operation is operator.matmul:
        product = cx.call(np.matmul, as_operand(cx, a), as_operand(cx, b))
        if in_place and type(a) is Array:
            store_view(cx, a, same_kind(product, a.kind, operation))
        return a if in_place else product
    if in_place and type(a) is Array:
        update_view(cx, a, operation, b, on_numbers)
        return a
    return elementwise(cx, on_numbers, [as_operand(cx, a), as_operand(cx, b)])


def unary(cx: Context, operation: Operator, a: Term) -> Term:
    if type(a) is Array:
        return elementwise(cx, functools.partial(unary, cx, operation), [a])
    if method := method_of(cx, a, f"__{operation.__name__}__"):
        return cx.call(method, a)
    if operation is operator.invert and is_number(a) and issubclass(class_of(a), enum.Flag):
        return flags.inverted(cx, a)
    return arithmetic.unary(cx, operation, number(a, f"`{SYMBOLS[operation]}`"))


def compare(cx: Context, operation: Operator, a: Term, b: Term) -> Term:
    if kind_of(a) and kind_of(b):
        return comparisons.compare(cx, operation, a, b)
    note_comparison(a, b)
    mirrored = comparisons.MIRRORED[operation]
    if (result := _by_method(cx, a, f"__{operation.__name__}__", b, f"__{mirrored.__name__}__")) is not NotImplemented:
        return result
    if _are_for_numpy(a, b):
        return elementwise(cx, functools.partial(compare, cx, operation), [as_operand(cx, a), as_operand(cx, b)])
    if is_number(a) and is_number(b):
        return comparisons.compare(cx, operation, *meeting("A comparison", a, b))
    is_ordering = operation not in (operator.eq, operator.ne)
    left, right = sequence_items(a), sequence_items(b)
    if left is not None and right is not None and is_list(a) != is_list(b):
        left = right = None
    if operation is operator.ne and Record in (type(a), type(b)) and left is right is None:
        return as_bool(negated(cx, truth(cx, compare(cx, operator.eq, a, b))))
    if left is None and type(a) is type(b) is Record and a.kind is b.kind:
        left, right = compared_fields(a, is_ordering), compared_fields(b, is_ordering)
    if left is not None and right is not None:
        return _order(cx, operation, left, right) if is_ordering else as_bool(_equal(cx, operation, left, right))
    is_elementwise = any(isinstance(side, Array | Transient) or is_mapping(side) for side in (a, b)) or (
        (left, right) != (None, None) and any(is_number(side) and kind_of(side) not in WEAK for side in (a, b))
    )
    if is_plain((a, b)) and not is_elementwise:
        return ask_python(cx, SYMBOLS[operation], operation, a, b)
    if a is not None and b is not None:
        refuse_python_times(a, b)
    if is_ordering or is_elementwise:
        raise Refusal(f"`{SYMBOLS[operation]}` does not take {describe(a)} and {describe(b)}: compare their numbers.")
    return (a is b) == (operation is operator.eq)


def identical(cx: Context, a: Term, b: Term) -> Condition:
    note_comparison(a, b)
    if kind_of(a) is kind_of(b) is bool:
        return truth(cx, compare(cx, operator.eq, a, b))
    if a is None or b is None or (is_plain((a, b)) and not isinstance(a, tuple)):
        return a is b
    if any(issubclass(class_of(side), enum.Enum) for side in (a, b)) and is_number(a) and is_number(b):
        same = class_of(a) is class_of(b) and comparisons.compare(cx, operator.eq, number_inside(a), number_inside(b))
        return truth(cx, same)
    if any(is_plain(side) and not is_number(side) and not isinstance(side, tuple) for side in (a, b)):
        return False
    raise Refusal("In a kernel, `is` compares with None or with a constant: use `==`.")


def contains(cx: Context, container: Term, item: Term) -> Condition:
    if method := method_of(cx, container, "__contains__"):
        return truth(cx, cx.call(method, container, item))
    if type(container) is Array:
        return truth(cx, cx.call(np.any, compare(cx, operator.eq, container, item)))
    if is_mapping(container):
        return has_key(cx, container, item)
    if isinstance(container, Range | range) and type(source := opened(cx, container)) is Range:
        bounds = map(size_value, (source.start, source.stop, source.step))
        return truth(cx, cx.call(iterators.is_in_range, number(item, "`in range(...)`"), *bounds))
    if type(container) is OneShot:
        return truth(cx, cx.call(any, cx.call(map, Bound(operator.eq, (item,)), container)))
    items = tuple(container) if type(container) is frozenset and not is_plain(item) else sequence_items(container)
    if items is None:
        if is_plain((container, item)):
            return ask_python(cx, "in", operator.contains, container, item) is True
        raise Refusal(f"`in` needs a tuple, not {describe(container)}: use a tuple, comparisons or a loop.")
    return _either(cx, (truth(cx, compare(cx, operator.eq, item, other)) for other in items))


def subscript(cx: Context, container: Term, index: Term, name: str = "table") -> Term:
    if type(container) is Array:
        return Picks(cx, container, index).read() if is_picking(index) else read(cx, container, index)
    if type(container) is Cells:
        return container.read(cx, index)
    if method := method_of(cx, container, "__getitem__"):
        return cx.call(method, container, index)
    if is_mapping(container):
        return look_up(cx, container, index)
    if isinstance(container, enum.EnumType):
        return look_up(cx, container.__members__, index)
    if type(container) is Matrix:
        if type(element := read(cx, container.table, index)) is not Array:
            return element
        raise Refusal(f"A row of an np.matrix has two axes, which kernels do not follow: write {name}[row, column].")
    items = container.declared if type(container) is Record and not is_number(container) else tuple_items(container)
    if items is not None:
        item = read_tuple(cx, items, index, name)
        return list_of(item) if is_list(container) and type(index) is Slice and isinstance(item, tuple) else item
    if kind_of(container) not in (None, *WEAK) and tuple_items(index) == ():
        return container  # It may be the array of no axes that NumPy would have made.
    if isinstance(container, str | bytes | range) and is_plain(index):
        if type(index) is int and index < 0:
            cx.note_from_end(index, (len(container),))
        return fold(operator.getitem, container, index)
    raise Refusal(f"This indexes {describe(container)}: index an array, a tuple or a record.")


def set_item(cx: Context, container: Term, index: Term, value: Term, /) -> None:
    if type(container) is Array and is_picking(index):
        store_picked(cx, container, index, value)
    elif type(container) is Array:
        store_view(cx, view_of(cx, container, index), value)
    elif type(container) is Cells:
        container.write(cx, index, value)
    elif method := method_of(cx, container, "__setitem__"):
        cx.call(method, container, index, value)
    else:
        raise Refusal(f"This assigns to an item of {describe(container)}, which cannot change: use lw.private_array.")


def _by_method(cx: Context, a: Term, name: str, b: Term, reflected: str) -> Term:
    """Tries the operands' own methods in Python's order, up to a number's built-in one that would serve."""
    turns = [(a, name, b), (b, reflected, a)]
    left, right = class_of(a), class_of(b)
    is_comparison = not reflected.startswith(f"__r{name[2:]}")
    if left is not right and issubclass(right, left):
        if is_comparison or class_member(right, reflected) is not class_member(left, reflected):
            turns.reverse()
    elif left is right and not is_comparison:
        turns.pop()
    for receiver, method_name, other in turns:
        if method := method_of(cx, receiver, method_name):
            if (result := cx.call(method, receiver, other)) is not NotImplemented:
                return result
        elif _takes(receiver, other):
            break
    return NotImplemented


def _takes(receiver: Term, other: Term) -> bool:
    """Whether the built-in operator of a number takes the other, as a float's takes an int."""
    own, given = (kind_of(side) or kind_of(number_inside(side)) for side in (receiver, other))
    if own is None or given is None:
        return False
    return own not in WEAK or (given in WEAK and max(WEAK.index(own), 1) >= WEAK.index(given))


def _either(cx: Context, conditions: Iterable[Condition]) -> Condition:
    """`any_of` for tests with no effects, which need no branch."""
    result: Condition = False
    for condition in conditions:
        if condition is True:
            return True if result is False else TRUE
        if isinstance(condition, Value):
            result = cx.pure("or", result, condition) if isinstance(result, Value) else condition
    return result


def _differ(cx: Context, a: Term, b: Term) -> Condition:
    return negated(cx, truth(cx, compare(cx, operator.eq, a, b)))


def _equal(cx: Context, operation: Operator, left: tuple[Term, ...], right: tuple[Term, ...]) -> Condition:
    differ = len(left) != len(right) or _either(cx, (_differ(cx, a, b) for a, b in zip(left, right, strict=True)))
    return differ if operation is operator.ne else negated(cx, differ)


def _order(cx: Context, operation: Operator, left: tuple[Term, ...], right: tuple[Term, ...]) -> Term:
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
