"""The one table of partial derivatives.

Each is a function that multiplies by the partial, so it takes a tangent forward as well as a cotangent back. Those of
the math library are in `language/mathlib/slopes.py`.
"""

from collections.abc import Callable, Container, Sequence

from lanewise.ir import F32, U16, Callee, Op, Type, Value, const
from lanewise.ir.algebra import operands
from lanewise.ir.refusals import gradient_error
from lanewise.transforms.lower.expansion import Inliner
from lanewise.transforms.scalar.folding import FoldingBuilder

Partial = Callable[[Value], Value]


def derivative_type(type: Type) -> Type:
    """A `float16`'s derivative is a `float32`."""
    return F32 if type is U16 else type


def zero_for(value: Value) -> Value:
    return const(derivative_type(value.type), 0)


def partials(b: FoldingBuilder, op: Op, args: Sequence[Value], result: Value) -> Sequence[Partial | None]:
    """One for each argument of a pure operation. `args` and `result` stand for its own."""
    type = derivative_type(result.type)
    zero, one = const(type, 0), const(type, 1)

    def same(t: Value) -> Value:
        return t

    def negated(t: Value) -> Value:
        return b.pure("neg", t)

    def times(factor: Value) -> Partial:
        return lambda t: b.pure("chain", t, factor)

    match op.code, args:
        case "cast" | "from_half" | "to_half", _:
            return [same]
        case "add", _:
            return same, same
        case "sub", _:
            return same, negated
        case "neg", _:
            return [negated]
        case "graft", _:
            return None, same
        case "once", [x]:
            return [times(b.pure("last_slope", x))]
        case "mul", [x, y]:
            return times(y), times(x)
        case "fma", [x, y, _]:
            return times(y), times(x), same
        case "chain", [x, y]:
            return times(y), lambda t: b.pure("chain", x, t)
        case "div", [_, y]:
            over = times(b.pure("div", one, y))
            return over, lambda t: negated(times(result)(over(t)))
        case "sqrt", _:
            return [times(b.pure("mul", b.pure("div", one, result), const(type, 0.5)))]
        case "abs", _ if operands(op.args[0], "sqrt"):  # As in `x ** 0.5`, which is no flatter at zero than the root.
            return [same]
        case "abs", [x]:
            rises, falls = b.pure("lt", zero, x), b.pure("lt", x, zero)
            return [lambda t: b.pure("select", rises, t, b.pure("select", falls, negated(t), zero))]
        case "select", [condition, _, _]:
            return None, lambda t: b.pure("select", condition, t, zero), lambda t: b.pure("select", condition, zero, t)
        case "call", _:
            return [None if slope is const(slope.type, 0) else times(slope) for slope in _slopes(b, op, args, result)]
    raise AssertionError(f"`{op.code}` has no derivative")


def _slopes(b: FoldingBuilder, call: Op, args: Sequence[Value], result: Value) -> list[Value]:
    routine, place = call.callee
    if routine.slopes is None:
        problem = f"`{routine.name}` has no derivative here: give the helper that calls it one with lw.custom_vjp."
        raise gradient_error(problem, call.site)
    body, inliner = routine.slopes(), Inliner(b, call.site)
    results = [
        result if other == place else b.pure("call", *args, type=value.type, attr=Callee(routine, other))
        for other, value in enumerate(routine.body.yields)
    ]
    inliner.bind(body.params, [*args, *results])
    return [b.cast(slope, result.type) for slope in inliner.inline(body)[place * len(args) :][: len(args)]]


def needed_by(op: Op, active: Container[Value]) -> list[Value]:
    """The values that its partials use, for those of its arguments that are `active`."""
    match op.code, op.args:
        case "cast" | "from_half" | "to_half" | "add" | "sub" | "neg" | "graft" | "once", _:
            return []
        case "mul" | "fma" | "chain", [x, y, *_]:
            return [other for own, other in ((x, y), (y, x)) if own in active]
        case "div", [_, y] if y not in active:
            return [y]
        case "select", [condition, _, _]:
            return [condition]
    return [op.result]
