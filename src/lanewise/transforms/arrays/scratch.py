"""Gives each new array that is left a buffer of constant size, and turns its `map` into stores."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

from lanewise.analysis.lengths import Lengths
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Block, Buffer, Const, Fault, Function, Message, Op, Space, Value, const
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import ACCESSES
from lanewise.transforms.rewriter import with_buffers
from lanewise.transforms.scalar.simplify import Simplifier

_TOO_LARGE = Fault(MemoryError, Message(("a new array is longer than its shape's bounds allow",)), True)


def sum_of_slots(function: Function, assumptions: Assumptions, slots: Mapping[int, int]) -> Bound | None:
    total: Bound = 0
    for index, factor in slots.items():
        if (slot := assumptions.slot(function, index)) is None:
            return None
        total += slot * factor
    return total


def private_bytes(function: Function) -> int:
    """Of one item's new arrays and partial totals."""
    return sum(buffer.length * buffer.type.size for buffer in function.buffers(Space.PRIVATE) if buffer.ndim)


def sampled_lengths(function: Function, assumptions: Assumptions) -> Lengths:
    """For the launch at hand. They promise nothing of other launches."""

    def slot_sum(slots: Mapping[int, int]) -> float:
        total = sum_of_slots(function, assumptions, slots)
        return math.inf if total is None else max(assumptions.values(total))

    return Lengths(function, slot_sum)


def guarded_lengths(function: Function, assumptions: Assumptions, is_tight: bool) -> Lengths:
    """For every launch that passes the guard. Unless `is_tight`, a variant has room up to the next power of two."""

    def slot_sum(slots: Mapping[int, int]) -> float:
        if (total := sum_of_slots(function, assumptions, slots)) is None:
            return math.inf
        most = max(assumptions.values(total))
        most = most if is_tight or isinstance(total, int) else 0 if most <= 0 else 1 << (most - 1).bit_length()
        return most if assumptions.suppose(most - total) else math.inf

    return Lengths(function, slot_sum)


def allocate(function: Function, assumptions: Assumptions) -> Function:
    lengths = {space: guarded_lengths(function, assumptions, space is Space.LOCAL) for space in Space}
    sizes: dict[Buffer, int] = {}
    versions: dict[Buffer, int] = {}
    for op in function.body.walk():
        if op.has(ACCESSES) and op.buffer.is_new_array:
            mosts = [lengths[op.buffer.space].most(length) for length in op.shape] if op.code == "map" else [1]
            size = op.buffer.cells * (math.prod(mosts) if all(mosts) else 1)
            if size * op.buffer.type.size > 1 << 50:
                raise MemoryError(f"The {op.buffer.name} of {op.site.filename} may need over 2**50 bytes for one item.")
            sizes[op.buffer] = max(sizes.get(op.buffer, 1), int(size))
            versions[op.buffer] = max(versions.get(op.buffer, 1), 1 + len(_in_use(op)))
    buffers = {old: dataclasses.replace(old, length=size * versions[old]) for old, size in sizes.items()}
    return _Allocator(with_buffers(function, buffers), {buffers[old]: size for old, size in sizes.items()}).run()


def _in_use(op: Op) -> list[Value]:
    offsets = op.args[len(op.shape) :] if op.code == "map" else []
    return [offset for offset in offsets if offset is not const(I64, -1)]


class _Allocator(Simplifier):
    def __init__(self, function: Function, sizes: dict[Buffer, int]) -> None:
        super().__init__(function)
        self.sizes = sizes

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "flat":
            return self.news(op.args)
        return self._fill(op) if op.code == "map" else super().rewrite(op)

    def _fill(self, op: Op) -> Sequence[Value]:
        builder, buffer, shape = self.builder, op.buffer, self.news(op.shape)
        strides: list[Value] = [const(I64, buffer.cells)]
        for length in reversed(shape):
            strides.insert(0, builder.pure("mul", length, strides[0]))
        size = const(I64, self.sizes[op.buffer])
        if not isinstance(strides[0], Const):
            builder.check(builder.pure("le", strides[0], size), _TOO_LARGE)
        origin = self._free_version(self.news(_in_use(op)), size)
        self._forget(op.walk())
        source = op.blocks[0]
        with builder.inside(Block([Value(I64) for _ in shape])) as block:
            self.bind(source.params, block.params)
            cells = self.inline(source)
            builder.site = op.site
            steps = (builder.pure("mul", *pair) for pair in zip(block.params, strides[1:], strict=True))
            offset = functools.reduce(functools.partial(builder.pure, "add"), steps, origin)
            for cell, value in enumerate(cells):
                builder.store(buffer, builder.pure("add", offset, const(I64, cell)), value)
        builder.emit("each", shape, blocks=[block])
        self._forget([op])
        return [origin, *strides[1:]]

    def _free_version(self, in_use: list[Value], size: Const) -> Value:
        """The buffer has room for one array more than can be in use."""
        builder = self.builder
        origin: Value = const(I64, len(in_use) * size.value)
        for version in range(len(in_use)):
            first = const(I64, version * size.value)
            tests = (builder.pure("within", builder.pure("sub", offset, first), size) for offset in in_use)
            origin = builder.pure(
                "select", functools.reduce(functools.partial(builder.pure, "or"), tests), origin, first
            )
        return origin
