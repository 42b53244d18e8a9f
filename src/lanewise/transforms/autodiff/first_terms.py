"""Where a backward pass zeroes a cell of a shadow and is then sure to add to it, it stores the first term instead."""

from collections.abc import Container, Sequence

from lanewise.ir import Buffer, Function, Op, Value
from lanewise.ir.algebra import split_constant
from lanewise.ir.operations import ORDERS
from lanewise.transforms.scalar.simplify import Simplifier

from .levels import is_access


def store_first_terms(function: Function, shadows: Container[Buffer]) -> Function:
    """No other argument may overlap these shadows."""
    stores: dict[Op, Op] = {}
    """By the update that follows each."""
    pending: list[Op] = []
    for op in function.body.ops:
        if any(inner.has(ORDERS) and not is_access(inner) for inner in op.walk()):
            pending.clear()  # Other items may add to the cell in between.
        for access in (inner for inner in op.walk() if is_access(inner) and inner.buffer in shadows):
            met = [store for store in pending if _may_meet(store, access)]
            pending = [store for store in pending if store not in met]
            if access is op and op.code == "update":
                stores.update((op, store) for store in met if store.args[0] is op.args[0])
            elif access is op and op.code == "store":
                pending.append(op)
    return _Joiner(function, stores).run() if stores else function


def _may_meet(store: Op, access: Op) -> bool:
    (base, shift), (other, other_shift) = split_constant(store.args[0]), split_constant(access.args[0])
    return store.buffer is access.buffer and (base is not other or shift == other_shift)


class _Joiner(Simplifier):
    def __init__(self, function: Function, stores: dict[Op, Op]) -> None:
        super().__init__(function)
        self.stores, self.dropped = stores, set(stores.values())

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.stores:
            return [] if op in self.dropped else super().rewrite(op)
        self.bind(op.blocks[0].params, self.news(self.stores[op].args[1:]))
        self.inline(op.blocks[0])
        return super().rewrite(Op("store", [op.args[0], *op.blocks[0].yields], [], op.buffer, op.site))
