"""The base of every pass that turns one function into another."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from lanewise.ir import Block, Buffer, Builder, Function, Op, Value
from lanewise.ir.operations import ACCESSES


class Rewriter:
    """Copies a function operation by operation. A pass overrides `rewrite`, and calls `copy` for the rest."""

    builder_class = Builder

    def __init__(self, function: Function) -> None:
        self.source = function
        self.builder = self.builder_class(dataclasses.replace(function, body=Block(function.body.params)))
        self.mapping: dict[Value, Value] = {}

    def run(self) -> Function:
        self.builder.function.body.yields = self.inline(self.source.body)
        return self.builder.function

    def remark(self, op: Op, text: str) -> None:
        """Leaves a note for `explain`."""
        self.builder.function.remarks += ((op.site, text),)

    def new(self, value: Value) -> Value:
        """What stands for an old value in the new function."""
        return self.mapping.get(value, value)

    def news(self, values: Iterable[Value]) -> list[Value]:
        return [self.new(value) for value in values]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.mapping[before] = after
            if before.name and not after.name and type(after) is Value:
                after.name = before.name

    def inline(self, block: Block) -> list[Value]:
        """Rewrites a block's operations into the builder's current block, and gives what it yields."""
        for op in block.ops:
            self.builder.site = op.site
            self.bind(op.results, self.rewrite(op))
        return self.news(block.yields)

    def nested(self, block: Block) -> Block:
        """A rewritten copy of a block, with fresh parameters."""
        site = self.builder.site
        with self.builder.inside(Block([Value(param.type, name=param.name) for param in block.params])) as copy:
            self.bind(block.params, copy.params)
            copy.yields = self.inline(block)
        self.builder.site = site
        return copy

    def rewrite(self, op: Op) -> Sequence[Value]:
        """Emits what replaces `op`, and gives the values that replace its results."""
        return self.copy(op)

    def copy(self, op: Op) -> Sequence[Value]:
        args = self.news(op.args)
        if op.is_pure:
            return [self.builder.pure(op.code, *args, type=op.result.type, attr=op.attr, exact=op.exact)]
        blocks = [self.nested(block) for block in op.blocks]
        return self.builder.emit(op.code, args, [result.type for result in op.results], op.attr, blocks).results


def mark_seldom(block: Block) -> None:
    """For a block that the caller has just built."""
    for op in block.walk():
        op.site = dataclasses.replace(op.site, is_seldom=True)


def on_buffer(access: Op, buffer: Buffer) -> Op:
    """The same access to another buffer, for a rewriter to copy."""
    attr = access.atomic._replace(buffer=buffer) if access.code == "atomic" else buffer
    return Op(access.code, access.args, [result.type for result in access.results], attr, access.site, access.blocks)


def with_buffers(function: Function, buffers: Mapping[Buffer, Buffer]) -> Function:
    """The same operations, one for one, on other buffers."""
    return _Mover(function, buffers).run()


class _Mover(Rewriter):
    def __init__(self, function: Function, buffers: Mapping[Buffer, Buffer]) -> None:
        super().__init__(function)
        self.buffers = buffers

    def rewrite(self, op: Op) -> Sequence[Value]:
        is_moved = op.has(ACCESSES) and op.buffer in self.buffers
        return self.copy(on_buffer(op, self.buffers[op.buffer]) if is_moved else op)
