"""Rewrites what an aligned run of ids agrees on, such as `i // 16` or `i ^ stride`, in terms of its first id.

With `i = first + lane`, `i % span` is `first % span + lane` wherever the run's length divides `span`. A gang that is
such a run then sees a contiguous index, where it would have gathered.
"""

from collections.abc import Callable, Sequence

from lanewise.analysis.ranges import Ranges
from lanewise.analysis.shapes import Shapes
from lanewise.ir import Const, Function, Op, Value, const
from lanewise.ir.algebra import number, operands
from lanewise.ir.bounds import Bound
from lanewise.transforms.scalar.dead_code import remove_dead_code
from lanewise.transforms.scalar.folding import FoldingRewriter

Allow = Callable[..., bool]
"""Takes claims about the launch, and says whether they may be relied on."""

_SPLITTING = ("floordiv", "mod", "shr", "and", "or", "xor")


def may_split(shapes: Shapes) -> bool:
    ops = (op for op in shapes.function.body.walk() if op.code in _SPLITTING)
    return any({shapes[arg] for arg in op.args} == {0, 1} for op in ops)


def split_runs(shapes: Shapes, ranges: Ranges, axis: int, length: int, allow: Allow) -> Function:
    """`shapes` are those along `axis`, and `length` is a power of two."""
    return remove_dead_code(_Splitter(shapes, ranges, axis, length, allow).run())


class _Splitter(FoldingRewriter):
    def __init__(self, shapes: Shapes, ranges: Ranges, axis: int, length: int, allow: Allow) -> None:
        super().__init__(shapes.function)
        self.shapes, self.ranges, self.length, self.allow = shapes, ranges, length, allow
        self.id = self.builder.global_id(axis)
        self.lane = self.builder.pure("and", self.id, const(self.id.type, length - 1))
        self.firsts = {self.id: self.builder.pure("and", self.id, const(self.id.type, -length))}
        """For each new value that is the lane plus a multiple of the length, that multiple."""
        self.uniform: set[Value] = set()
        """The old values that turn out to be the same for the whole run."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        args = self.news(op.args)
        if op.is_pure and any(arg in self.firsts for arg in args) and (result := self._split(op, args)):
            return [result]
        if op.is_pure and args and all(map(self._is_uniform, op.args)):
            self.uniform.add(op.result)
        return self.copy(op)

    def _is_uniform(self, value: Value) -> bool:
        return self.shapes[value] == 0 or value in self.uniform

    def _split(self, op: Op, args: list[Value]) -> Value | None:
        type, firsts = op.result.type, [self.firsts.get(arg, arg) for arg in args]

        def first() -> Value:
            return self.builder.pure(op.code, *firsts, type=type)

        def uniform() -> Value:
            self.uniform.add(op.result)
            return first()

        def counting(value: Value | None = None) -> Value:
            value = value or self.builder.pure("add", first(), self.builder.cast(self.lane, type))
            self.firsts[value] = first()
            return value

        if all(arg in self.firsts for arg in args):
            if op.code == "cast":
                return counting() if type.is_integer and type.bits >= 32 else None
            return uniform() if op.code in ("lt", "le", "eq", "ne") else None
        other = op.args[args[0] in self.firsts]
        if (
            len(args) != 2
            or not self._is_uniform(other)
            or not (other is op.args[1] or op.code in ("add", "and", "xor"))
        ):
            return None
        match op.code:
            case "add" | "sub" if self._multiple(other, surely=True):
                return counting(self.copy(op)[0])
            case "shr" if self.length.bit_length() - 1 <= (number(other) or 0) < type.bits:
                return uniform()
            case "mod" if self.ranges.assumptions.holds(
                self.ranges.here(other)[0] - 1 - self.ranges.here(op.args[0])[1]
            ):
                return None  # It never wraps, and the bulk body drops it.
            case "floordiv" | "mod" if self._multiple(other, least=1):
                return uniform() if op.code == "floordiv" else counting()
            case "and" | "or" | "xor" if self._multiple(other, plus=op.code == "and" and self._is_mask(other)):
                return uniform() if op.code == "and" and not self._is_mask(other) else counting()
        return None

    def _is_mask(self, value: Value) -> bool:
        """Whether it is odd in this launch, as `span - 1` is."""
        point = self._point(value)
        return point is not None and self.ranges.assumptions.values(point)[-1] % 2 == 1

    def _point(self, value: Value) -> Bound | None:
        """The formula of a value that is the same for the whole launch."""
        low, high = self.ranges.here(value)
        return low if low == high else None

    def _multiple(self, value: Value, plus: int = 0, least: int | None = None, surely: bool = False) -> bool:
        """Whether the length divides `value + plus`. With `surely`, it must for any launch."""
        if (factors := operands(value, "mul")) and least is None and not plus:
            if any(isinstance(factor, Const) and factor.value % self.length == 0 for factor in factors):
                return True
        point = self._point(value)
        quotient = None if point is None else self.ranges.assumptions.quotient(point + plus, self.length)
        if point is None or quotient is None:
            return False
        rest = quotient * self.length - point - plus
        if isinstance(rest, int) and (rest or surely or least is None):
            return rest == 0
        return not surely and self.allow(rest, 0 if least is None else point - least)
