"""Along which axes of the launch a value, or whether an operation runs, may differ from item to item."""

from collections.abc import Container, Iterator

from lanewise.ir import Block, Buffer, Function, Op, Space, Value
from lanewise.ir.operations import ARRAY_LOOPS

Id = tuple[str, int]
"""The code and axis of the operation that gives it."""
Ids = frozenset[Id]
_NONE: Ids = frozenset()


def ids_of(function: Function) -> list[Id]:
    """Those that together name an item."""
    if function.group_size is None:
        return [("global_id", axis) for axis in range(function.ndim)]
    local = [("local_id", axis) for axis, length in enumerate(function.group_size) if length > 1]
    return [("group_id", axis) for axis in range(function.ndim)] + local


def most_without_rivals(function: Function, id: Id) -> int:
    """The greatest size of the id's axis at which it takes only one value."""
    return 0 if id[0] == "local_id" else function.group_size[id[1]] if function.group_size else 1


class Dependence:
    def __init__(self, function: Function, constant: Container[Buffer], unknown_slots: Container[int] = ()) -> None:
        """`constant` are the buffers that nothing writes. `unknown_slots` count as differing in every way."""
        self._all = frozenset(ids_of(function))
        self._constant, self._unknown_slots = constant, unknown_slots
        self.values: dict[Value, Ids] = {}
        self.control: dict[Op, Ids] = {}
        self._is_settled = False
        while not self._is_settled:
            self._is_settled = True
            self._block(function.body, _NONE)

    def alike_along(self, access: Op) -> list[Id]:
        """The ids along which neighbours make this access together, and to the same cell."""
        return sorted(self._all - self.control[access] - self._of(access.args[0]))

    def _of(self, *values: Value) -> Ids:
        return _NONE.union(*(self.values.get(value, _NONE) for value in values))

    def _block(self, block: Block, control: Ids) -> None:
        for op in block.ops:
            self.control[op] = control
            for value, ids in self._definitions(op, control):
                if not ids <= self._of(value):
                    self.values[value] = ids | self._of(value)
                    # Only a loop's variables are read before they are worked out.
                    self._is_settled &= value.op is not None

    def _definitions(self, op: Op, control: Ids) -> Iterator[tuple[Value, Ids]]:
        if op.code == "if":
            for block in op.blocks:
                self._block(block, control | self._of(op.args[0]))
            for result, *sides in zip(op.results, *(block.yields for block in op.blocks), strict=True):
                yield result, self._of(op.args[0], *sides)
        elif op.code == "loop":
            body = op.blocks[0]
            exits = [inner for inner in body.ops if inner.code == "break_if"]
            yield from zip(body.params, map(self._of, op.args), strict=True)
            before = self._of(*(exit.args[0] for exit in exits))
            self._block(body, control | before)
            leaving = self._of(*(exit.args[0] for exit in exits))
            self._is_settled &= leaving == before
            yield from zip(body.params, map(self._of, body.yields), strict=True)
            for index, result in enumerate(op.results, 1):
                yield result, leaving | self._of(*(exit.args[index] for exit in exits))
        elif op.code in ARRAY_LOOPS:
            counts = self._of(*op.shape)
            yield from ((param, counts) for param in op.blocks[0].params)
            yield from ((param, self._all) for block in op.blocks[1:] for param in block.params)
            for block in op.blocks:
                self._block(block, control | counts)
            yield from ((result, counts | self._of(*op.blocks[0].yields)) for result in op.results)
        elif op.results:
            yield op.result, self._result(op)

    def _result(self, op: Op) -> Ids:
        if op.code in ("global_id", "group_id", "local_id"):
            return frozenset({(op.code, op.axis)})
        if op.code == "local_index":
            return frozenset(id for id in self._all if id[0] == "local_id")
        if op.code == "slot" and op.slot in self._unknown_slots:
            return self._all
        is_fixed = op.code == "load" and op.buffer.space is not Space.LOCAL and op.buffer in self._constant
        return self._of(*op.args) if op.is_pure or is_fixed else self._all
