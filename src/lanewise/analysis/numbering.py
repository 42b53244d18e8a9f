"""Gives one number to all the values that are computed in the same way, wherever they stand."""

from collections.abc import Container, Hashable

from lanewise.ir import Buffer, Const, Function, Op, Value

_MOST_ROOTS = 8


class Numbering:
    """An id's number can also be looked up by its code and axis."""

    def __init__(self, function: Function, constant: Container[Buffer]) -> None:
        """`constant` are the buffers that nothing writes."""
        self._numbers: dict[Hashable, int] = {}
        self._roots: dict[int, frozenset[int]] = {}
        for op in function.body.walk():
            if op.is_pure or (op.code == "load" and op.buffer in constant):
                self.add(op)

    def add(self, op: Op) -> None:
        is_id = op.code == "item_id" or (not op.args and op.code != "slot")
        key = (op.code, op.attr) if is_id else (op.code, op.attr, op.result.type, *(self[arg] for arg in op.args))
        number = self._numbers[op.result] = self[key]
        roots = frozenset[int]().union(*map(self.roots, op.args))
        if not is_id and len(roots) <= _MOST_ROOTS:
            self._roots[number] = roots

    def __getitem__(self, value: Hashable) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def roots(self, value: Value) -> frozenset[int]:
        """The numbers of the ids, loop variables and changing cells that it is a function of."""
        return frozenset() if isinstance(value, Const) else self._roots.get(self[value], frozenset({self[value]}))
