"""Which buffers a kernel reads and writes. The runtime orders and moves memory by it."""

from collections.abc import Container

from lanewise.ir import ArraySpec, Block, Buffer, Function, Op, Value
from lanewise.ir.operations import READS, WRITES


def read_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.has(READS)}


def written_buffers(function: Function) -> set[Buffer]:
    return {op.buffer for op in function.body.walk() if op.has(WRITES)}


def filled_buffers(function: Function) -> set[Buffer]:
    """A translation's arguments that nothing reads, and whose whole element at its ids each item is sure to store."""
    signature, ids = function.signature, [("global_id", axis) for axis in range(function.ndim)]
    dtypes = (spec.dtype for _, spec in signature.leaves() if isinstance(spec, ArraySpec))
    whole = {each for each, dtype in zip(function.arguments, dtypes, strict=True) if dtype.itemsize == each.type.size}
    places = (op.args[0].op for op in function.body.ops if op.code == "store" and signature.axes is None)
    elements = (op for op in places if op is not None and op.code == "element")
    own = {op.buffer for op in elements if [x.op and (x.op.code, x.op.attr) for x in op.args] == ids}
    return (own & whole) - read_buffers(function)


def constant_buffers(function: Function) -> set[Buffer]:
    """Those that nothing writes, under any name."""
    changed = set(map(function.memory_of, written_buffers(function)))
    return {buffer for buffer in function.buffers() if function.memory_of(buffer) not in changed}


def used_values(function: Function) -> set[Value]:
    uses = (values for op in function.body.walk() for values in (op.args, *(block.yields for block in op.blocks)))
    return {*function.body.yields, *(value for values in uses for value in values)}


def defined_in(block: Block) -> set[Value]:
    ops = list(block.walk())
    params = (param for op in ops for inner in op.blocks for param in inner.params)
    return {*block.params, *params, *(result for op in ops for result in op.results)}


def defined_within(op: Op) -> set[Value]:
    return set[Value]().union(*map(defined_in, op.blocks))


def steps_to(value: Value, inside: Container[Value]) -> list[Op] | None:
    """The operations that give it and are `inside` some region, in order, if they are all pure."""
    steps: dict[Op, None] = {}

    def visit(value: Value) -> bool:
        op = value.op
        if value not in inside or op in steps:
            return True
        if op is None or not op.is_pure or not all(map(visit, op.args)):
            return False
        steps[op] = None
        return True

    return list(steps) if visit(value) else None
