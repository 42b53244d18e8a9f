"""Everything that is decided about a kernel before it is printed."""

from dataclasses import dataclass

from lanewise.ir import Block, Function, Op

from .dialects import Dialect
from .geometry import Layout
from .limits import Limits
from .wide import WideAccess


@dataclass(frozen=True)
class Plan:
    function: Function
    dialect: Dialect
    limits: Limits
    layout: Layout
    width: int | None
    """The size of a warp or native sub-group. None where shuffles, if any, go through local memory."""
    small_size: bool
    """Every id fits 31 bits."""
    wide: dict[Op, WideAccess]
    has_few_threads: bool
    """Its loops make up for that with deep batches."""
    epilogue: Block | None
    """What all of a block's threads run last, even those that faulted."""
