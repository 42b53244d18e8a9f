"""Which of one item's accesses to arguments may meet in a cell."""

from collections import defaultdict

from lanewise.analysis.access import defined_in
from lanewise.ir import I64, Block, Buffer, Const, Function, Op, Space, Value, const
from lanewise.ir.algebra import split_constant
from lanewise.ir.operations import ARRAY_LOOPS, ORDERS, READS
from lanewise.transforms.autodiff.levels import Order, is_access, is_write


def indexes_of(access: Op) -> list[Value] | None:
    """One for each axis and then the cell of the element, unless the view was chosen at run time."""
    offset = access.args[0]
    if isinstance(offset, Const):
        return [*[const(I64, 0)] * access.buffer.ndim, offset]
    element, cell = split_constant(offset)
    is_known = element.op is not None and element.op.code == "element" and element.op.buffer is access.buffer
    return [*element.op.args, const(I64, cell)] if element.op and is_known else None


def counters_of(loop: Op) -> list[Value]:
    body = loop.blocks[0]
    steps = zip(body.params, map(split_constant, body.yields), strict=True)
    return [param for param, (base, step) in steps if base is param and step]


class Cells:
    def __init__(self, function: Function) -> None:
        self.function, self.order = function, Order(function, function.body.ops)
        self.around: dict[Op, tuple[tuple[Op, Block], ...]] = {}
        self._nest(function.body, ())
        self.writes: dict[Buffer | int, list[Op]] = defaultdict(list)
        for write in filter(is_write, self.around):
            self.writes[function.memory_of(write.buffer)].append(write)
        self._is_alone = not any(op.has(ORDERS) and op.code != "atomic" for op in self.around)
        """Whether it sees no other item's writes."""

    def _nest(self, block: Block, around: tuple[tuple[Op, Block], ...]) -> None:
        for op in block.ops:
            self.around[op] = around
            for inner in op.blocks:
                self._nest(inner, (*around, (op, inner)))

    def writes_to(self, buffer: Buffer) -> list[Op]:
        """Under any name."""
        return self.writes[self.function.memory_of(buffer)]

    def loads_of(self, buffer: Buffer) -> list[Op]:
        memory_of = self.function.memory_of
        return [op for op in self.around if op.code == "load" and memory_of(op.buffer) == memory_of(buffer)]

    def seen_by(self, read: Op) -> list[Op]:
        """The writes whose values it may find."""
        assert is_access(read) and read.has(READS)
        writes = self.writes_to(read.buffer)
        return [write for write in writes if read.buffer.space is not Space.ARGUMENT or self._follows(read, write)]

    def can_spare(self, buffer: Buffer) -> bool:
        """Whether a sweep back can tell which writes were overwritten without zeroing the shadow."""
        writes = self.writes_to(buffer)
        repeated = [op for op in writes if op.code == "store" and any(o.code != "if" for o, _ in self.around[op])]
        if any(write.buffer is not buffer for write in writes) or not self._is_alone:
            return False
        return all(
            self._moves_on(store, store, ARRAY_LOOPS) and not any(self._follows(store, write) for write in writes)
            for store in repeated
        )

    def _follows(self, later: Op, earlier: Op) -> bool:
        """Whether it may meet the cell of that other access, and after it."""
        if not self.order.may_follow(later, earlier) and later is not earlier:
            return False
        if not self._is_alone or later.buffer is not earlier.buffer:
            return True
        pairs = zip(self.around[later], self.around[earlier], strict=False)
        is_elsewhere = any(one is other and block is not side for (one, block), (other, side) in pairs)
        is_before = is_elsewhere or self.order.places[later] <= self.order.places[earlier]
        return not (self._are_apart(later, earlier) or (is_before and self._moves_on(later, earlier, ("loop",))))

    def _common(self, one: Op, other: Op, codes: tuple[str, ...]) -> list[Op]:
        return [op for op, block in self.around[one] if op.code in codes and (op, block) in self.around[other]]

    def _are_apart(self, one: Op, other: Op) -> bool:
        """Whether some index differs by a constant."""
        loops = self._common(one, other, ("loop",))
        varying = defined_in(loops[0].blocks[0]) if loops else set()
        for a, b in zip(indexes_of(one) or (), indexes_of(other) or (), strict=False):
            are_constants = isinstance(a, Const) and isinstance(b, Const)
            base = split_constant(a)[0]
            if a is not b and (are_constants or (base is split_constant(b)[0] and base not in varying)):
                return True
        return False

    def _moves_on(self, one: Op, other: Op, codes: tuple[str, ...]) -> bool:
        """Whether they can meet only within one pass of the loops of these kinds that are around both."""
        pairs = zip(indexes_of(one) or (), indexes_of(other) or (), strict=False)
        shared = {split_constant(a)[0] for a, b in pairs if a is b}
        return all(
            not shared.isdisjoint(counters_of(loop)) if loop.code == "loop" else shared >= {*loop.blocks[0].params}
            for loop in self._common(one, other, codes)
        )
