"""Finds the arrays of which a launch touches only some rows, as in `x[t + 1, i] = f(x[t, i])` for an argument `t`.

Without that, a history that is passed whole would be copied whole at every step.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lanewise.analysis.access import used_values
from lanewise.gradients.memory.stores import Window
from lanewise.ir import Const, Function, Op, Space, Value
from lanewise.ir.operations import READS, WRITES
from lanewise.transforms.autodiff.launches.cells import indexes_of
from lanewise.transforms.autodiff.launches.plan import scalar_slots

Row = tuple[int | None, int]
"""The index among a launch's numbers of one that is added, if there is one; and a constant."""


class Rows(NamedTuple):
    """By the indexes of the arrays for which they are known."""

    read: dict[int, set[Row]]
    written: dict[int, set[Row]]


def rows_of(function: Function) -> Rows:
    used = used_values(function)
    numbers = {slot: index for index, slot in enumerate(scalar_slots(function).values())}

    def row(value: Value) -> Row | None:
        if isinstance(value, Const):
            return None, int(value.value)
        op = value.op
        if op is None or not value.type.is_integer or value.type.size < 4:  # A narrow one may wrap around.
            return None
        if op.code == "slot":
            return (numbers[op.slot], 0) if op.slot in numbers else None
        if op.code == "cast":
            return row(op.args[0]) if op.args[0].type.is_integer and op.args[0].type.size <= value.type.size else None
        if op.code in ("add", "sub") and isinstance(step := op.args[1], Const) and (base := row(op.args[0])):
            return base[0], base[1] + int(step.value) * (1 if op.code == "add" else -1)
        return None

    def row_of(access: Op) -> Row | None:
        indexes = indexes_of(access) if access.buffer.ndim > 1 and not isinstance(access.args[0], Const) else None
        return row(indexes[0]) if indexes else None

    def known(trait: int) -> dict[int, set[Row]]:
        found: dict[int, set[Row | None]] = defaultdict(set)
        for op in function.body.walk():
            is_blind = trait == READS and used.isdisjoint(op.results)  # What an update finds matters to later loads.
            if op.has(trait) and not is_blind and op.buffer.space is Space.ARGUMENT:
                found[function.arguments.index(op.buffer)].add(row_of(op))
        return {index: {own for own in rows if own} for index, rows in found.items() if None not in rows}

    return Rows(known(READS), known(WRITES))


def narrowed(windows: Sequence[Window], rows: dict[int, set[Row]], numbers: Sequence[int]) -> list[Window]:
    """With the bytes of those rows alone."""
    result = list(windows)
    for index, own in rows.items():
        store, layout, low, high = windows[index]
        places = [step if number is None else int(numbers[number]) + step for number, step in own]
        first, last, stride = min(places), max(places), layout.strides[0]
        if 0 <= first and last < layout.shape[0] and stride > 0 and high > low:
            result[index] = Window(store, layout, low + first * stride, high - (layout.shape[0] - 1 - last) * stride)
    return result
