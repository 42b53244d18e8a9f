"""Does 64-bit integer arithmetic in 32 bits wherever the ranges allow, since Python's `int` has 64.

The low 32 bits of a sum, product or mask depend only on the low bits of its operands. So each such value gets a
32-bit twin, and one that is known to fit is its twin, widened. Whichever of the two nothing reads is then dead.
"""

from collections.abc import Sequence

from lanewise.analysis.intervals import Interval
from lanewise.analysis.ranges import Insets, Ranges
from lanewise.analysis.safety import extent
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I32, I64, OPERATIONS, U32, Block, Buffer, Function, Op, Space, Type, Value, const
from lanewise.ir.bounds import least, most
from lanewise.ir.nodes import NEAR_ZERO
from lanewise.ir.operations import ACCESSES
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

from .division import divide

RING = frozenset({"add", "sub", "mul", "neg", "not", "and", "or", "xor"})
BY_VALUE = frozenset({"shr", "min", "max", "floordiv", "mod", "eq", "ne", "lt", "le", "within"})
_SMALL = (-NEAR_ZERO, NEAR_ZERO)


def narrow(
    function: Function, assumptions: Assumptions, shapes: Shapes | None = None, insets: Insets | None = None
) -> Function:
    """With `shapes`, it is for a CPU, where what is uniform or linear is a scalar and is best left at 64 bits."""
    if shapes is None or any(op.code == "global_id" and shapes[op.result] is None for op in function.body.ops):
        sizes = [assumptions.size(function, axis) for axis in range(function.ndim)]
        claims = [-1 if size is None else _SMALL[1] - size for size in sizes]
        assumptions.small_size = assumptions.suppose(*claims, wish=True)
    return remove_dead_code(Narrower(function, Ranges(function, assumptions, insets), shapes).run())


def _is_wide(value: Value) -> bool:
    return value.type.is_integer and value.type.bits == 64


class Narrower(FoldingRewriter):
    def __init__(self, function: Function, ranges: Ranges, shapes: Shapes | None) -> None:
        super().__init__(function)
        self.ranges, self.shapes, self.assumptions = ranges, shapes, ranges.assumptions
        self.lows: dict[Value, Value] = {}
        self.saturated: dict[Value, Value] = {}
        """For a value that came from a float, and its clamps: the nearest i32, which is cheap to convert to."""
        self.small_buffers: dict[Buffer, bool] = {}
        self.exit_types: list[Type | None] = []

    def _varies(self, value: Value) -> bool:
        return self.shapes is None or self.shapes[value] is None

    def _fitting(self, *intervals: Interval) -> Type | None:
        """The 32-bit type that holds all these."""
        for type in (I32, U32):
            claims = [claim for low, high in intervals for claim in (low - type.min, type.max - high)]
            if self.assumptions.suppose(*claims):
                return type
        return None

    def _narrow_type(self, value: Value) -> Type | None:
        return self._fitting(self.ranges.here(value)) if _is_wide(value) and self._varies(value) else None

    def _low(self, value: Value, type: Type = I32) -> Value:
        return self.builder.cast(self.lows.get(value) or self.new(value), type)

    def _fitted(self, value: Value, type: Type) -> Value:
        """A value that fits `type` where it is used."""
        return self.saturated[value] if type is I32 and value in self.saturated else self._low(value, type)

    def _widened(self, old: Value, narrow: Value) -> Value:
        self.lows[old] = narrow
        if type(narrow) is Value:
            narrow.name = narrow.name or old.name
        return self.builder.cast(narrow, old.type)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.is_pure:
            return [self._pure(op)]
        if op.has(ACCESSES) and op.args and self._varies(op.args[0]) and self._is_small(op.buffer):
            args = [self._fitted(op.args[0], I32), *self.news(op.args[1:])]
            return self.builder.emit(op.code, args, [result.type for result in op.results], op.attr).results
        match op.code:
            case "if":
                return self._branch(op)
            case "loop":
                return self._loop(op)
            case "break_if":
                self.builder.emit("break_if", [self.new(op.args[0]), *self._passed(op.args[1:], self.exit_types)])
                return []
            case "shuffle" if narrow := self._narrow_type(op.args[0]):
                args = [self._low(op.args[0], narrow), self.new(op.args[1])]
                return [self._widened(op.result, self.builder.emit("shuffle", args, [narrow], op.attr).result)]
        return self.copy(op)

    def _is_small(self, buffer: Buffer) -> bool:
        """An offset that is used is inside its buffer, so in a small one its low bits are enough."""
        if buffer.space is not Space.ARGUMENT:
            return buffer.length <= I32.max
        if buffer not in self.small_buffers:
            span = extent(self.source, self.assumptions, buffer)
            claims = [-1] if span is None else [span[0] - I32.min, I32.max - span[1]]
            self.small_buffers[buffer] = self.assumptions.suppose(*claims, wish=True)
        return self.small_buffers[buffer]

    # Arithmetic.

    def _pure(self, op: Op) -> Value:
        builder, result = self.builder, op.result
        if op in self.ranges.same:
            same = self.ranges.same[op]
            if same in self.lows:
                self.lows[result] = self.lows[same]
            return self.new(same)
        if op.code == "cast":
            return self._cast(op)
        if op.code in BY_VALUE and op.args[0].type.is_integer:
            return self._by_value(op)
        if not _is_wide(result) or not self._varies(result):
            return self.copy(op)[0]
        if not op.args:
            if op.code == "slot":
                fits = self._fitting(self.ranges.here(result)) is I32
            else:
                fits = op.code in ("local_id", "local_index") or self.assumptions.small_size
            return self._widened(result, builder.pure(op.code, type=I32, attr=op.attr)) if fits else self.copy(op)[0]
        if op.code == "select":
            self.lows[result] = builder.pure("select", self.new(op.args[0]), *map(self._low, op.args[1:]))
        elif op.code in RING or (op.code == "shl" and self.ranges.contains((0, 31), self.ranges.operands[op][1])):
            self.lows[result] = builder.pure(op.code, *self._low_arguments(op), exact=self._stays_i32(op))
        narrow = self._narrow_type(result) if result in self.lows else None
        return self._widened(result, self._low(result, narrow)) if narrow else self.copy(op)[0]

    def _low_arguments(self, op: Op) -> list[Value]:
        return [
            self._fitted(arg, I32) if arg in self.saturated and self._fitting(interval) is I32 else self._low(arg)
            for arg, interval in zip(op.args, self.ranges.operands[op], strict=True)
        ]

    def _stays_i32(self, op: Op) -> bool:
        """Whether the 32-bit twin cannot wrap, which lets a GPU's compiler fold constants into addresses."""
        if self.shapes is not None or op.code not in ("add", "sub", "mul") or op not in self.ranges.exact:
            return False
        return self._fitting(self.ranges.here(op.result), *self.ranges.operands[op]) is I32

    def _cast(self, op: Op) -> Value:
        builder, source, result = self.builder, op.args[0], op.result
        if source.type.is_float:
            if result.type is I64 and self._varies(result):
                self.saturated[result] = builder.pure("cast", self.new(source), type=I32)
            return self.copy(op)[0]
        interval = self.ranges.operands[op][0]
        if not _is_wide(source):
            linear = self.shapes is not None and _is_wide(result) and self.shapes[source] not in (0, None)
            if linear and self.ranges.contains(_SMALL, interval):
                return builder.pure("cast", self.new(source), type=result.type, attr=True)
            return self.copy(op)[0]
        if result.type.is_float:
            narrow = self._fitting(interval) if self.shapes is None or self.shapes[source] != 0 else None
            return builder.cast(self._fitted(source, narrow) if narrow else self.new(source), result.type)
        if not _is_wide(result):
            return builder.cast(self._low(source), result.type)
        self.lows[result] = self._low(source)
        return self.copy(op)[0]

    def _by_value(self, op: Op) -> Value:
        builder, (x, y), result = self.builder, self.ranges.operands[op], op.result
        narrow = None
        if _is_wide(op.args[0]) and self._varies(result):
            narrow = self._fitting(x, y, *([] if OPERATIONS[op.code].compares else [self.ranges.here(result)]))
            if narrow is None and OPERATIONS[op.code].compares:
                # A loop's test meets its counter before the counter's range is known.
                narrow = self._fitting(*map(self.ranges.here, op.args))
            if op.code == "shr" and not self.ranges.contains((0, 31), y):
                narrow = None
            if narrow is None and (args := self._saturated_arguments(op)):
                value = builder.pure(op.code, *args)
                if OPERATIONS[op.code].compares:
                    return value
                self.saturated[result] = value
                if self._fitting(self.ranges.here(result)) is I32:
                    return self._widened(result, value)
        a, b = (self._fitted(arg, narrow) if narrow else self.new(arg) for arg in op.args)
        if op.code == "mod" and (wrapped := self._wrapped(a, b, x, y)):
            value = wrapped
        elif op.code in ("floordiv", "mod"):
            # An int32 plus a small number just misses 32 bits, and few CPUs divide vectors of 64.
            size = max(max(-least(low), most(high)) for low, high in (x, y))
            is_short = self.shapes is not None and _is_wide(a) and size <= U32.max
            value = divide(builder, op.code, a, b, least(x[0]) >= 0, self.assumptions.suppose(y[0] - 1), is_short)
        else:
            value = builder.pure(op.code, a, b)
        return self._widened(result, value) if narrow and not OPERATIONS[op.code].compares else value

    def _wrapped(self, a: Value, b: Value, x: Interval, y: Interval) -> Value | None:
        """`a % b` without a division, for an `a` that is at most one period outside, as at a periodic border."""
        if not a.type.is_signed or not self.assumptions.suppose(y[0] - 1, x[0] + y[0], y[0] * 2 - 1 - x[1]):
            return None
        pure = self.builder.pure
        wrapped = (
            a if self.assumptions.suppose(y[0] - 1 - x[1]) else pure("select", pure("lt", a, b), a, pure("sub", a, b))
        )
        is_negative = pure("lt", a, const(a.type, 0))
        return wrapped if least(x[0]) >= 0 else pure("select", is_negative, pure("add", a, b), wrapped)

    def _saturated_arguments(self, op: Op) -> list[Value] | None:
        """Saturating one argument changes no order, as long as the other lies strictly inside the i32s."""
        if op.code in ("shr", "floordiv", "mod") or sum(arg in self.saturated for arg in op.args) != 1:
            return None
        other = op.args[0] in self.saturated
        if not self.ranges.contains((I32.min + 1, I32.max - 1), self.ranges.operands[op][other]):
            return None
        return [self._fitted(arg, I32) for arg in op.args]

    # Values that pass through branches and loops.

    def _passed(self, values: Sequence[Value], types: Sequence[Type | None]) -> list[Value]:
        return [self._low(value, type) if type else self.new(value) for value, type in zip(values, types, strict=True)]

    def _received(self, old: Sequence[Value], new: Sequence[Value]) -> list[Value]:
        return [b if a.type is b.type else self._widened(a, b) for a, b in zip(old, new, strict=True)]

    def _branch(self, op: Op) -> Sequence[Value]:
        types = [self._narrow_type(result) for result in op.results]
        sides = []
        for block in op.blocks:
            with self.builder.inside(Block()) as side:
                self.inline(block)
                side.yields = self._passed(block.yields, types)
            sides.append(side)
        self.builder.site = op.site
        return self._received(op.results, self.builder.branch(self.new(op.args[0]), *sides))

    def _loop(self, op: Op) -> Sequence[Value]:
        source, outer_exits = op.blocks[0], self.exit_types
        types = [self._narrow_type(param) for param in source.params]
        self.exit_types = exits = [self._narrow_type(result) for result in op.results]
        initial = self._passed(op.args, types)
        params = [Value(value.type, name=param.name) for value, param in zip(initial, source.params, strict=True)]
        with self.builder.inside(Block(params)) as body:
            self.bind(source.params, self._received(source.params, params))
            self.inline(source)
            body.yields = self._passed(source.yields, types)
        self.builder.site, self.exit_types = op.site, outer_exits
        result_types = [type or result.type for type, result in zip(exits, op.results, strict=True)]
        return self._received(op.results, self.builder.emit("loop", initial, result_types, op.attr, [body]).results)
