"""Gives short tables of bytes 32-bit cells. A GPU addresses those in fewer instructions, and computes in 32 bits."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lanewise.ir import I32, Buffer, Function, Op, Space, Value
from lanewise.transforms.rewriter import Rewriter
from lanewise.transforms.scalar.dead_code import remove_dead_code

_LONGEST = 1024


def widen_tables(function: Function) -> Function:
    wide = {
        table: dataclasses.replace(table, type=I32, data=np.asarray(table.data, np.int32))
        for table in function.buffers(Space.TABLE)
        if table.type.bits < 32 and table.length <= _LONGEST
    }
    return remove_dead_code(_Widener(function, wide).run()) if wide else function


class _Widener(Rewriter):
    def __init__(self, function: Function, tables: dict[Buffer, Buffer]) -> None:
        super().__init__(function)
        self.tables = tables
        self.cells: dict[Value, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "load" and op.buffer in self.tables:
            self.cells[op.result] = self.builder.load(self.tables[op.buffer], self.new(op.args[0]))
            return [self.builder.cast(self.cells[op.result], op.result.type)]
        if op.code == "cast" and op.args[0] in self.cells:
            return [self.builder.cast(self.cells[op.args[0]], op.result.type)]
        return self.copy(op)
