"""`a[index] += v`, `view += v` and atomics, element by element."""

import operator
from collections.abc import Callable

import numpy as np

from lanewise.ir.elements import number_class
from lanewise.language.hints import Number

from . import indexes
from .arrays import KernelArray, as_array, new_array, objects, spread
from .collectives import Combine
from .derivatives.tape import cast, plain
from .indexes import Place
from .running import running_item

_INDIVISIBLE = ("add", "sub", "or", "and", "xor")
_ATOMICS = {"add": operator.add, "and": operator.and_, "or": operator.or_, "xor": operator.xor, "min": min, "max": max}


def start_update(name: str, combine: Combine, array: KernelArray, index: object) -> Callable[[object], None]:
    """The first half of `array[index] += v`, for the operator `name`. It gives the second, which takes v.

    An element, or what an index array picks, is read before v is worked out. A view is read after.
    """
    if isinstance(index := array.named(index), str):
        array, index = array.viewed(array.memory[index], f"[{index!r}]"), ()
    parts = array.checked(index)
    if not (array.is_element(parts) or indexes.is_gather(parts)):
        return lambda value: update_view(name, combine, array[index], value)
    _, places, shape = array.picked(parts)
    finishes = {place: _start(name, array, place) for place in dict.fromkeys(places)}

    def finish(value: object) -> None:
        for place, operand in dict(zip(places, _operands(value, shape), strict=True)).items():
            finishes[place](combine, operand)

    return finish


def update_view(name: str, combine: Combine, view: KernelArray, value: object) -> None:
    for place, operand in zip(view.places(), _operands(value, view.shape), strict=True):
        _start(name, view, place)(combine, operand)


def atomic(kind: str, array: KernelArray, index: object, *operands: object) -> Number:
    array, places, shape = array.picked(array.checked(index))
    rows = zip(places, *(spread(operand, shape) for operand in operands), strict=True)
    olds = [_atomic(kind, array, *row) for row in rows]
    return new_array(olds, shape, array.dtype) if shape else olds[0]


def _operands(value: object, shape: tuple[int, ...]) -> list[Number]:
    if not (shape or isinstance(value, KernelArray | np.ndarray)):
        return [value]
    if isinstance(value, tuple | list):
        value = as_array(value)
    return list(np.broadcast_to(objects(value), shape).flat)


def _start(name: str, array: KernelArray, place: Place) -> Callable[[Combine, Number], None]:
    if name not in _INDIVISIBLE or array.shadow is None or array.shadow.starts_undefined:
        old = array.load(place)
        return lambda combine, operand: array.store(place, combine(old, operand))
    early, address, updating = array.peek(place), array.address_of(place), running_item().updating
    outer, updating[address] = updating.get(address), False

    def finish(combine: Combine, operand: Number) -> None:
        # Python's store undoes what this item wrote meanwhile. What others did at a barrier stays.
        new = cast(
            number_class(array.dtype), combine(early if updating.pop(address, False) else array.peek(place), operand)
        )
        if outer is not None:
            updating[address] = True
        array.touch("atomic write", place)
        array.poke(place, new)

    return finish


def _atomic(kind: str, array: KernelArray, place: Place, *operands: Number) -> Number:
    values = [cast(number_class(array.dtype), operand) for operand in operands]
    needs_value = kind not in ("store", "exchange")
    array.touch("atomic read" if kind == "load" else "atomic write", place, needs_value)
    old = array.peek(place)
    if kind in _ATOMICS:
        array.poke(place, _ATOMICS[kind](old, values[0]))  # type: ignore[operator]
    elif not needs_value or (kind == "compare_exchange" and plain(old).tobytes() == plain(values[0]).tobytes()):
        array.poke(place, values[-1])
    return old
