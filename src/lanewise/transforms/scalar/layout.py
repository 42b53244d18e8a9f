"""Specialises a kernel on how its arrays lie in memory: unit strides, short axes, and arguments that do not overlap."""

import dataclasses
import itertools
from collections.abc import Sequence

from lanewise.analysis.access import written_buffers
from lanewise.analysis.safety import extent
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Buffer, Function, Op, Space, Value, const
from lanewise.ir.bounds import Bound

from .simplify import Simplifier

_LARGE_LAUNCH, _LARGE_LAUNCH_WITH_LOOPS = 4096, 512
"""Fewer items do not repay a variant of their own."""
_SMALL = {"stride": 8, "shape": 16, "size": 4, "start": 16, "step": 8}
"""Up to these, a slot becomes a constant: channels and coordinates get shuffles, and filters' loops unroll."""
_LARGEST_BLOCK = 64
"""The stride of several short axes together, such as those of a 3 by 3 matrix, is a constant up to this."""


def specialise_layout(function: Function, assumptions: Assumptions) -> Function:
    known: dict[int, int] = {}
    buffers = function.buffers(Space.ARGUMENT)
    for buffer in buffers:
        known.update(_unit_stride(function, assumptions, buffer))
    used = {op.slot for op in function.body.walk() if op.code == "slot"} | set(range(function.ndim))
    large = is_large(function, assumptions)
    for index in sorted(used - known.keys()):
        slot = function.slots[index]
        if slot.role in _SMALL and not (slot.role == "size" and (function.ndim == 1 or function.group_size)):
            known.update(_small_constant(function, assumptions, index, _SMALL[slot.role], large))
    for buffer in buffers:
        first = buffer.slot + 1 + buffer.ndim
        for index in reversed(range(first, first + buffer.ndim - 2)):
            if index in used and index not in known and index + 1 in known:
                limit = min(_SMALL["stride"] * known[index + 1], _LARGEST_BLOCK)
                known.update(_small_constant(function, assumptions, index, limit, large))
    for index, value in known.items():
        assumptions.fix_slot(index, value)
    if not function.alias_classes:  # A launch's derivative has them from the host.
        function = dataclasses.replace(function, alias_classes=_alias_classes(function, assumptions, buffers))
    return _Substitution(function, known).run()


def is_large(function: Function, assumptions: Assumptions, items: int | None = None) -> Bound:
    """The claim that the launch has at least this many items, or by default enough to be worth tuning for."""
    if items is None:
        items = _LARGE_LAUNCH_WITH_LOOPS if any(op.code == "loop" for op in function.body.walk()) else _LARGE_LAUNCH
    total: Bound | None = 1
    for axis in range(function.ndim):
        size = assumptions.size(function, axis)
        total = None if total is None or size is None else assumptions.product(total, size)
    return 0 if total is None else total - items


def _unit_stride(function: Function, assumptions: Assumptions, buffer: Buffer) -> dict[int, int]:
    first = buffer.slot + 1 + buffer.ndim
    for index in reversed(range(first, first + buffer.ndim)):
        stride = assumptions.slot(function, index)
        if stride is not None and assumptions.suppose(stride - buffer.cells, buffer.cells - stride, wish=True):
            return {index: buffer.cells}
    return {}


def _small_constant(
    function: Function, assumptions: Assumptions, index: int, limit: int, large: Bound
) -> dict[int, int]:
    slot = assumptions.slot(function, index)
    if slot is None or not assumptions.worthwhile(limit - slot, slot + limit, large):
        return {}
    value = assumptions.values(slot)[0]
    return {index: value} if assumptions.suppose(slot - value, value - slot) else {}


def _alias_classes(function: Function, assumptions: Assumptions, buffers: list[Buffer]) -> dict[Buffer, int]:
    spans = {}
    for buffer in buffers if len(buffers) > 1 else []:
        address, offsets = assumptions.slot(function, buffer.slot), extent(function, assumptions, buffer)
        if address is not None and offsets is not None:
            spans[buffer] = (address + offsets[0] * buffer.type.size, address + (offsets[1] + 1) * buffer.type.size)
    written, overlaps = written_buffers(function), []
    classes = {buffer: number for number, buffer in enumerate(function.arguments)}
    for a, b in itertools.combinations(buffers, 2):
        if a not in written and b not in written:
            continue
        gap = assumptions.maximum(spans[a][0] - spans[b][1], spans[b][0] - spans[a][1]) if {a, b} <= {*spans} else -1
        # Where `maximum` gave up, its result is an upper bound and proves nothing.
        if isinstance(gap, int) or not assumptions.suppose(gap):
            overlaps.append(-1 if isinstance(gap, int) else gap)
            classes = {other: classes[a] if own == classes[b] else own for other, own in classes.items()}
    assumptions.wish(*overlaps)
    return classes


class _Substitution(Simplifier):
    def __init__(self, function: Function, known: dict[int, int]) -> None:
        super().__init__(function)
        self.known = known

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "slot" and op.slot in self.known:
            return [const(op.result.type, self.known[op.slot])]
        return super().rewrite(op)
