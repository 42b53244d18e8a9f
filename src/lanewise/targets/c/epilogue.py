"""What every thread of a block runs last, even after a fault."""

import dataclasses

from lanewise.ir import I64, U32, Atomic, Block, Builder, const
from lanewise.transforms.arrays.control import Control, Values

from .geometry import Layout
from .scratch import Berths


def epilogue_of(layout: Layout, berths: Berths | None) -> Block | None:
    """A barrier, since no block may end or free its berth while some thread can still use its memory."""
    if berths is None and layout.cluster == 1:
        return None
    function = layout.function
    builder = Builder(dataclasses.replace(function, body=Block()))
    builder.site = function.site if berths else function.body.ops[-1].site
    builder.emit("barrier")
    if berths is not None:
        _unlock(builder, berths, has_fence=bool(layout.limits.fence))
    return builder.block


def _unlock(builder: Builder, berths: Berths, has_fence: bool) -> None:
    def unlock() -> Values:
        if has_fence:
            builder.emit("fence")
        berth = builder.cast(builder.load(berths.own, const(I64, 0)), I64)
        builder.emit("atomic", [berth, const(U32, 0)], [U32], Atomic(berths.locks, "exchange"))
        return []

    Control(builder).when(builder.pure("eq", builder.pure("local_index", type=I64), const(I64, 0)), unlock)
