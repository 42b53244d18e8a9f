"""Appends operations to a function. It folds nothing: that is the passes' job."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .elements import is_bfloat16
from .messages import Fault, Site
from .nodes import Attribute, Block, Buffer, Function, Op, Space, Value, const
from .operations import OPERATIONS
from .signature import ArraySpec, Signature
from .types import BOOL, I64, Type


class StandIn(NamedTuple):
    """The item, of another launch, that the code at hand runs as."""

    ids: tuple[Value, ...]
    size: tuple[Value, ...]


class Builder:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.block = function.body
        self.site = function.site
        self.stand_in: StandIn | None = None

    @classmethod
    def start(cls, name: str, site: Site, signature: Signature) -> "Builder":
        """A builder of a new, empty function."""
        slots = signature.slots()
        addresses = [index for index, slot in enumerate(slots) if slot.role == "address"]
        arrays = [(leaf, spec) for leaf, spec in signature.leaves() if isinstance(spec, ArraySpec)]
        arguments = []
        for address, (leaf, spec) in zip(addresses, arrays, strict=True):
            cells = spec.dtype.itemsize // spec.cell.size
            arguments.append(Buffer(leaf, spec.cell, Space.ARGUMENT, slot=address, ndim=spec.ndim, cells=cells))
            arguments[-1].is_swapped, arguments[-1].is_unaligned = not spec.dtype.isnative, bool(spec.grain)
            arguments[-1].is_bfloat16 = is_bfloat16(spec.dtype)
        return cls(Function(name, site, signature, slots, arguments, Block()))

    def emit(
        self,
        code: str,
        args: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attr: Attribute = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        op = Op(code, args, types, attr, self.site, blocks)
        self.block.ops.append(op)
        return op

    def pure(
        self, code: str, *args: Value, type: Type | None = None, attr: Attribute = None, exact: bool = False
    ) -> Value:
        """A pure operation. Only conversions and operations without arguments need a `type`."""
        op = self.emit(code, args, [type or (BOOL if OPERATIONS[code].compares else args[-1].type)], attr)
        op.exact = exact
        return op.result

    def cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.pure("cast", value, type=type)

    def slot(self, index: int) -> Value:
        return self.pure("slot", type=self.function.slots[index].type, attr=index)

    def size(self, axis: int) -> Value:
        return self.slot(self.function.size_slot(axis))

    def global_id(self, axis: int) -> Value:
        """The item's id. In a function with a `group_size`, it is computed from the group's and the local id."""
        if self.function.group_size is None:
            return self.pure("global_id", type=I64, attr=axis)
        first = self.pure("mul", self.pure("group_id", type=I64, attr=axis), const(I64, self.function.group_size[axis]))
        return self.pure("add", first, self.pure("local_id", type=I64, attr=axis))

    def visible_id(self, axis: int) -> Value:
        """The id as the kernel sees it: where the axis is a range, the member of that at the item's place."""
        place = self.global_id(axis)
        found = {slot.role: index for index, slot in enumerate(self.function.slots) if slot.axis == axis}
        place = self.pure("mul", place, self.slot(found["step"])) if "step" in found else place
        return self.pure("add", place, self.slot(found["start"])) if "start" in found else place

    def load(self, buffer: Buffer, offset: Value) -> Value:
        return self.emit("load", [offset], [buffer.type], buffer).result

    def store(self, buffer: Buffer, offset: Value, value: Value) -> None:
        self.emit("store", [offset, value], attr=buffer)

    def check(self, condition: Value, fault: Fault, values: Sequence[Value] = ()) -> None:
        ids = map(self.visible_id, range(self.function.signature.id_count))
        if self.stand_in is not None:
            fault, values = fault.with_ids(len(self.stand_in.ids)), [*self.stand_in.ids, *values]
        self.emit("check", [condition, *ids, *values], attr=fault)

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Appends to `block` for a while. A block is filled first, and then given to its `if` or `loop`."""
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def branch(self, condition: Value, then: Block, otherwise: Block) -> list[Value]:
        return self.emit("if", [condition], [value.type for value in then.yields], blocks=[then, otherwise]).results

    def loop(self, initial: Sequence[Value], body: Block, result_types: Sequence[Type]) -> list[Value]:
        return self.emit("loop", initial, result_types, blocks=[body]).results
