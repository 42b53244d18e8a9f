"""What each collective gives to each of its items, from the arguments of all of them.

`reduce` and `scan` combine values in the same order as on every other device.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from lanewise.errors import BarrierError
from lanewise.language.hints import Number

from .arrays import KernelArray, new_array, spread
from .derivatives.tape import cast, plain
from .numbers import NUMBERS
from .run import Runnable

Calls = Sequence[tuple[Number, ...]]
"""Each item's arguments, in linear-id order."""
Combine = Callable[[Number, Number], Number]

_SHUFFLE_SOURCES: dict[str, Callable[[int, int], int]] = {
    "shuffle": lambda lane, source: source,
    "shuffle_up": operator.sub,
    "shuffle_down": operator.add,
    "shuffle_xor": operator.xor,
}


def results(name: str, calls: Calls, runnable: Runnable) -> list[Number]:
    values = [arguments[0] for arguments in calls]
    if name in _SHUFFLE_SOURCES:
        sources = [_SHUFFLE_SOURCES[name](lane, int(arguments[1])) for lane, arguments in enumerate(calls)]
        return [values[source if 0 <= source < len(values) else lane] for lane, source in enumerate(sources)]
    if name in ("reduce", "scan"):
        op = calls[0][1]
        values = _in_one_type(values, widen=op is operator.add)
        if name == "scan":
            return _scan(values, runnable(op), [arguments[2] for arguments in calls], exclusive=calls[0][3])
        shared = _reduce(values, runnable(op))
    elif name == "broadcast":
        shared = values[_agreed_source([int(arguments[1]) for arguments in calls])]
    elif name == "ballot":
        shared = np.uint32(sum(bool(value) << lane for lane, value in enumerate(values)))
    else:
        shared = any(values) if name == "any" else all(values)
    return [shared] * len(values)


def _in_one_type(values: list[Number], widen: bool) -> list[Number]:
    """Some items may hold a Python number, such as the 0 that pads a ragged group."""
    if not isinstance(plain(values[0]), (*NUMBERS, KernelArray)):
        return values
    numbers = [value.dtype.type(0) if isinstance(value, KernelArray) else plain(value) for value in values]
    samples = list({type(number): number for number in numbers}.values())
    dtype = np.result_type(*samples)
    if widen and dtype.kind in "biu" and dtype.itemsize < 4:
        dtype = np.dtype(np.uint32 if dtype.kind == "u" else np.int32)
    elif not any(isinstance(sample, np.generic) for sample in samples):
        return values
    return [_as_type(dtype, value) for value in values]


def _like(model: Number, value: Number) -> Number:
    if isinstance(model, KernelArray):
        return new_array(spread(value, model.shape), model.shape, model.dtype)
    return cast(type(plain(model)), value) if isinstance(plain(model), np.generic) else value


def _as_type(dtype: np.dtype[np.generic], value: Number) -> Number:
    return (
        new_array(value.elements(), value.shape, dtype) if isinstance(value, KernelArray) else cast(dtype.type, value)
    )


def _reduce(values: list[Number], op: Combine) -> Number:
    step = 1
    while step < len(values):
        for left in range(0, len(values) - step, 2 * step):
            values[left] = _like(values[left], op(values[left], values[left + step]))
        step *= 2
    return values[0]


def _scan(values: list[Number], op: Combine, initials: list[Number], exclusive: bool) -> list[Number]:
    step = 1
    while step < len(values):
        for place, value in enumerate(values):
            if place & step:
                values[place] = _like(value, op(values[(place & -step) - 1], value))
        step *= 2
    if initials[0] is None and not exclusive:
        return values
    starts = [_like(values[0], 0 if initial is None else initial) for initial in initials]
    if exclusive:
        return [starts[0], *(_like(value, op(start, value)) for start, value in zip(starts[1:], values, strict=False))]
    return [_like(value, op(start, value)) for start, value in zip(starts, values, strict=True)]


def _agreed_source(sources: list[int]) -> int:
    for source in sources:
        if not 0 <= source < len(sources):
            raise IndexError(f"the source {source} of a broadcast is out of range for {len(sources)} items")
    if len(set(sources)) > 1:
        raise BarrierError("the items do not agree on the source of a broadcast")
    return sources[0]
