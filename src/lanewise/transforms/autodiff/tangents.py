"""Forward mode: each value that has a derivative is computed together with its tangent."""

import functools
from collections.abc import Iterable, Sequence

from lanewise.ir import Block, Op, Value, const
from lanewise.transforms.scalar.folding import FoldingRewriter

from . import shadows
from .activity import Activity
from .levels import Level, is_access, is_rule, written_value
from .partials import derivative_type, partials, zero_for


class Tangents(FoldingRewriter):
    def __init__(self, outer: FoldingRewriter, level: Level, activity: Activity) -> None:
        self.outer, self.builder, self.mapping = outer, outer.builder, outer.mapping
        self.level, self.active, self.shadows = level, activity.values, shadows.make_shadows(level, activity.buffers)
        self.tangents: dict[Value, Value] = {}
        self.loops: list[Op] = []

    def push(self) -> None:
        shadows.zero_own_shadows(self.builder, self.shadows)
        self.inline(Block(ops=list(self.level.ops)))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if is_rule(op):  # It is left as it is, for the levels around this one.
            return self.outer.copy(op)
        if self.level.owns(op):
            return self._mark(op)
        if op.code in ("if", "loop"):
            return self._control(op)
        if op.code == "break_if":
            self.builder.emit("break_if", [*self.news(op.args), *self._for(op.args[1:], self.loops[-1].results)])
            return []
        results = self.copy(op)
        if is_access(op):
            if op.buffer in self.shadows:
                self._access(op)
        elif op.results and op.result in self.active:
            self.tangents[op.result] = self._of_result(op, results[0])
        return results

    def _tangent(self, value: Value) -> Value:
        return self.tangents[value] if value in self.active else zero_for(value)

    def _for(self, values: Iterable[Value], targets: Iterable[Value]) -> list[Value]:
        """The tangents of those values whose targets have one."""
        return [self._tangent(value) for value, target in zip(values, targets, strict=True) if target in self.active]

    def _split(self, old: Sequence[Value], new: Sequence[Value]) -> Sequence[Value]:
        """Takes the tangents from behind the values."""
        self.tangents.update(zip((value for value in old if value in self.active), new[len(old) :], strict=True))
        return new[: len(old)]

    def _of_result(self, op: Op, result: Value) -> Value:
        b, args, type = self.builder, self.news(op.args), derivative_type(result.type)
        if op.code == "source":
            return self._tangent(op.args[2])
        if op.code == "shuffle":
            return b.emit("shuffle", [self._tangent(op.args[0]), args[1]], [type], op.attr).result
        pairs = zip(op.args, partials(b, op, args, result), strict=True)
        terms = [b.cast(partial(self.tangents[arg]), type) for arg, partial in pairs if partial and arg in self.active]
        return functools.reduce(functools.partial(b.pure, "add"), terms) if terms else zero_for(result)

    def _mark(self, op: Op) -> Sequence[Value]:
        b, args = self.builder, self.news(op.args)
        if op.code == "sink":
            shadows.write(b, op.buffer, args[1], self._tangent(op.args[2]))
        elif op.code == "source":
            self.tangents[op.result] = b.cast(shadows.read(b, op.buffer, args[1]), derivative_type(op.result.type))
        return args[2:] if op.results else []

    def _access(self, op: Op) -> None:
        b, shadow = self.builder, self.shadows[op.buffer]
        if op.code == "clear":
            b.emit("clear", attr=shadow)
        elif op.code == "load":
            self.tangents[op.result] = shadows.read(b, shadow, self.new(op.args[0]))
        elif op.code == "store":
            shadows.write(b, shadow, self.new(op.args[0]), self._tangent(op.args[1]))
        elif (term := written_value(op)[-1]) in self.active:
            for block in op.blocks:  # An update adds to its cell what it makes of zero.
                self.bind(block.params, [const(op.buffer.type, 0)])
                self.inline(block)
            shadows.add(b, shadow, self.new(op.args[0]), self.tangents[term])

    def _control(self, op: Op) -> Sequence[Value]:
        b, is_loop = self.builder, op.code == "loop"
        args = [*self.news(op.args), *(self._for(op.args, op.blocks[0].params) if is_loop else ())]
        self.loops += [op] * is_loop
        blocks = []
        for source in op.blocks:
            with b.inside(Block(self._with_tangents(source.params))) as block:
                self.bind(source.params, self._split(source.params, block.params))
                block.yields = [
                    *self.inline(source),
                    *self._for(source.yields, source.params if is_loop else op.results),
                ]
            blocks.append(block)
        del self.loops[len(self.loops) - is_loop :]
        b.site = op.site
        types = [value.type for value in self._with_tangents(op.results)]
        return self._split(op.results, b.emit(op.code, args, types, op.attr, blocks).results)

    def _with_tangents(self, values: Sequence[Value]) -> list[Value]:
        tangents = (Value(derivative_type(value.type)) for value in values if value in self.active)
        return [*(Value(value.type, name=value.name) for value in values), *tangents]
