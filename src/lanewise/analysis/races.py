"""Finds the plain stores that are sure to race, in any launch that has more than one item along some axis."""

from collections.abc import Iterator
from typing import NamedTuple

from lanewise.ir import Function, Op, Site, Space, Value

from .access import written_buffers
from .dependence import Dependence, Id, most_without_rivals
from .lengths import flows
from .numbering import Numbering


class Race(NamedTuple):
    site: Site
    array: str
    axis: int
    safe_size: int
    """It races if the launch is longer than this along `axis`."""

    @property
    def message(self) -> str:
        name = self.array
        return (
            f"Several items store to the same element of `{name}` here, in no fixed order, so all but one of their "
            f"values are lost: write `{name}[j] += v` to add up, or `lw.atomic.max({name}, j, v)` and its like to "
            "combine in other ways; or give each item its own element, or let only one item run this line."
        )


def find_races(function: Function) -> list[Race]:
    ops = list(function.body.walk())
    stores = [op for op in ops if op.code == "store" and op.buffer.space is Space.ARGUMENT]
    if not stores or any(op.code == "fence" for op in ops):  # With fences, items can take turns.
        return []
    constant = set(function.buffers()) - written_buffers(function)
    # Code under a test of the launch's size may be meant for a single item.
    sizes = {op.slot for op in ops if op.code == "slot" and op.slot < function.ndim}
    dependence = Dependence(function, constant, sizes)
    suspects = [(store, id) for store in stores for id in dependence.alike_along(store)]
    if not suspects:
        return []
    numbers, carried = Numbering(function, constant), _carried(function)

    def differs(store: Op, id: Id) -> bool:
        """A flag does not: its value comes neither from the item's place nor from the cell."""
        return any(
            (op.code, op.attr) == id
            or (op.code, id[0]) == ("local_index", "local_id")
            or (op.code == "load" and op.buffer is store.buffer and numbers[op.args[0]] == numbers[store.args[0]])
            for op in _sources(store.args[1], carried)
        )

    found = (
        Race(store.site, store.buffer.name, id[1], most_without_rivals(function, id))
        for store, id in suspects
        if differs(store, id)
    )
    return list(dict.fromkeys(found))


def _carried(function: Function) -> dict[Value, list[Value]]:
    """A branch's results come from its condition too."""
    found = flows(function)
    return {
        value: [*value.op.args, *own] if value.op and value.op.code == "if" else own for value, own in found.items()
    }


def _sources(value: Value, carried: dict[Value, list[Value]]) -> Iterator[Op]:
    """What a value is computed from. What items hand each other may well be the same for all, so it ends there."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        op, operands = value.op, carried.get(value, [])
        if op is not None and (op.is_pure or (op.code == "load" and op.buffer.space is not Space.LOCAL)):
            yield op
            operands = op.args
        pending += set(operands) - seen
        seen.update(operands)
