"""Whether a launch's arrays fit the caches. The outputs of one whose arrays do not are written past them."""

from lanewise.analysis.access import read_buffers, written_buffers
from lanewise.analysis.safety import extent
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Buffer, Function, Space
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import ORDERS
from lanewise.targets.cpu.isa import Isa
from lanewise.transforms.scalar.layout import is_large

CORE_BYTES = 4 << 20
"""More than the caches of a few cores hold."""
_CACHE_BYTES = 48 << 20
_FEWEST_ITEMS = 1 << 20
_SHORTEST_ROW = 1024
"""A line that a row's end only partly fills costs many whole ones."""


def exceeds(function: Function, assumptions: Assumptions, size: int) -> Bound:
    """The claim that the arguments span this many bytes."""
    total: Bound = 0
    for buffer in function.buffers(Space.ARGUMENT):
        span = extent(function, assumptions, buffer)
        total += 0 if span is None else (span[1] - span[0]) * buffer.type.size
    return total - size


def streamed_buffers(function: Function, assumptions: Assumptions, isa: Isa) -> set[Buffer]:
    outputs = written_buffers(function) - read_buffers(function)
    ordered = any(op.has(ORDERS) and op.code != "barrier" for op in function.body.walk())
    if isa.has("neon") or isa.serial or ordered:
        return set()
    sizes = [assumptions.size(function, axis) for axis in range(function.ndim)]
    row = next((size for size in reversed(sizes) if not isinstance(size, int)), None)
    claims = [exceeds(function, assumptions, _CACHE_BYTES), is_large(function, assumptions, _FEWEST_ITEMS)]
    claims += [] if row is None else [row - _SHORTEST_ROW]
    streams = assumptions.worthwhile(*claims) and assumptions.suppose(*claims)
    return {buffer for buffer in outputs if streams and buffer.space is Space.ARGUMENT and function.is_alone(buffer)}
