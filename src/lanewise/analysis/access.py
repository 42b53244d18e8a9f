"""Which arguments a kernel reads and writes. The runtime orders and moves memory by it."""

from lanewise.ir import Buffer, Function, Op
from lanewise.ir.nodes import MEMORY_CODES


def reads(op: Op) -> bool:
    return op.code in ("load", "atomic")


def writes(op: Op) -> bool:
    return op.code in ("store", "clear") or (op.code == "atomic" and op.attr[1] != "load")


def read_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.code in MEMORY_CODES and reads(op)}


def written_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.code in MEMORY_CODES and writes(op)}
