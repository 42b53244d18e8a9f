"""Which outputs are written past the caches: those of a launch whose arrays could not stay there anyway."""

from lanewise.analysis.access import read_buffers, written_buffers
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Buffer, Function, Space
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import ORDERS
from lanewise.transforms.scalar.layout import extent, is_large

from .isa import Isa

_CACHE_BYTES = 48 << 20
_FEWEST_ITEMS = 1 << 20


def streamed_buffers(function: Function, assumptions: Assumptions, isa: Isa) -> set[Buffer]:
    outputs = written_buffers(function) - read_buffers(function)
    ordered = any(op.has(ORDERS) and op.code != "barrier" for op in function.body.walk())
    if isa.has("neon") or isa.serial or ordered:
        return set()
    total: Bound = 0
    for buffer in function.buffers(Space.ARGUMENT):
        span = extent(function, assumptions, buffer)
        total += 0 if span is None else (span[1] - span[0]) * buffer.type.size
    claims = (total - _CACHE_BYTES, is_large(function, assumptions, _FEWEST_ITEMS))
    streams = assumptions.worthwhile(*claims) and assumptions.suppose(*claims)
    return {buffer for buffer in outputs if streams and buffer.space is Space.ARGUMENT and function.is_alone(buffer)}
