"""Runs a block that has no effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import Block, Const, Op, Undefined, Value
from .evaluation import evaluate


def interpret(block: Block, slots: Mapping[int, Any]) -> list[Any]:
    """What `block` yields. It may hold pure operations, reads of tables, branches and loops."""
    machine = _Machine(slots)
    with np.errstate(all="ignore"):
        machine.run(block)
    return machine.read(block.yields)


class _Machine:
    def __init__(self, slots: Mapping[int, Any]) -> None:
        self.slots = slots
        self.values: dict[Value, Any] = {}

    def read(self, values: list[Value]) -> list[Any]:
        return [self._read(value) for value in values]

    def _read(self, value: Value) -> Any:
        if isinstance(value, Const | Undefined):
            return value.type.dtype.type(value.value if isinstance(value, Const) else 0)
        return self.values[value]

    def run(self, block: Block) -> list[Any] | None:
        """Gives a loop's results if it came to a `break_if` that holds."""
        for op in block.ops:
            args = self.read(op.args)
            if op.code != "break_if":
                self.values.update(zip(op.results, self._results(op, args), strict=True))
            elif args[0]:
                return args[1:]
        return None

    def _results(self, op: Op, args: list[Any]) -> list[Any]:
        if op.code == "if":
            side = op.blocks[0 if args[0] else 1]
            self.run(side)
            return self.read(side.yields)
        if op.code == "loop":
            body = op.blocks[0]
            while True:
                self.values.update(zip(body.params, args, strict=True))
                if (results := self.run(body)) is not None:
                    return results
                args = self.read(body.yields)
        if op.code == "slot":
            return [op.result.type.dtype.type(self.slots[op.slot])]
        if op.code == "load":
            return [np.take(np.asarray(op.buffer.data), args[0], mode="clip")]
        return [evaluate(op.code, args, op.result.type)]
