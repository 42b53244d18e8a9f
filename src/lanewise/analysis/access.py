"""Which buffers a kernel reads and writes. The runtime orders and moves memory by it."""

from lanewise.ir import Buffer, Function, Value
from lanewise.ir.operations import READS, WRITES


def read_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.has(READS)}


def written_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.has(WRITES)}


def constant_buffers(function: Function) -> set[Buffer]:
    """Those that nothing writes, under any name."""
    changed = set(map(function.memory_of, written_buffers(function)))
    return {buffer for buffer in function.buffers() if function.memory_of(buffer) not in changed}


def used_values(function: Function) -> set[Value]:
    uses = (values for op in function.body.walk() for values in (op.args, *(block.yields for block in op.blocks)))
    return {*function.body.yields, *(value for values in uses for value in values)}
