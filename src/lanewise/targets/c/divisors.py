"""Divides by a number that the whole launch shares with one multiplication, since a GPU has no integer division.

For a 32-bit `d` there is an `m` with `x // d == (x * m + a) >> 32 + floor(log2(d))`, where `a` is 0 if `m` was rounded
up and `m` if it was rounded down (Robison, 2005). The host works them out, as it does other scalars.
"""

from collections.abc import Sequence

from lanewise.ir import U32, U64, Const, Function, Op, Value, const
from lanewise.transforms.scalar.folding import FoldingRewriter


def multiply_for_division(function: Function) -> Function:
    shared: set[Value] = set()
    divisions: set[Op] = set()
    for op in function.body.walk():
        if not op.is_pure or op.result.type.is_float or op.code == "call":
            continue
        if op.code == "slot" or (op.args and all(arg in shared or isinstance(arg, Const) for arg in op.args)):
            shared.add(op.result)
        elif op.code == "quot" and op.result.type is U32 and op.args[1] in shared:
            divisions.add(op)
    return _Multiplier(function, divisions).run() if divisions else function


class _Multiplier(FoldingRewriter):
    def __init__(self, function: Function, divisions: set[Op]) -> None:
        super().__init__(function)
        self.divisions = divisions

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.divisions:
            return self.copy(op)
        pure, cast = self.builder.pure, self.builder.cast
        dividend, divisor = self.news(op.args)
        log, wide = pure("sub", const(U32, 31), pure("clz", divisor)), cast(divisor, U64)
        unit = pure("shl", const(U64, 1), cast(log, U64))
        # One less keeps a power of two's multiplier in 32 bits. It is then rounded down, by just as much as is allowed.
        scale = pure("shl", unit, const(U64, 32))
        down = pure("quot", pure("sub", scale, const(U64, 1)), wide)
        is_close = pure("le", pure("sub", scale, pure("mul", down, wide)), unit)
        multiplier = pure("select", is_close, down, pure("add", down, const(U64, 1)))
        addend = pure("select", is_close, down, const(U64, 0))
        product = pure("add", pure("mul", cast(dividend, U64), multiplier), addend)
        return [pure("shr", cast(pure("shr", product, const(U64, 32)), U32), log)]
