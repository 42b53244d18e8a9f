"""Finds what NVIDIA's compilers, in CUDA 13.0 and in its OpenCL driver, get wrong once they see it.

The printer hides each such value behind `lw_zero`, a zero that is known only at run time.

- ptxas drops a 32-bit negation that feeds a nested min or max, and any that bounds a loop which it unrolls. It does
  not wrap a 16-bit one. NVVM makes negations of its own, from products, comparisons and counts of passes.
  NVVM crashes on a chain of 16-bit sums that each add that zero, so those take it by an exclusive or.
- ptxas joins `max(min(x, n), 0)` and its comparison with `n` into one instruction, whose answer is wrong.
- ptxas doubles the first term of `(a * s << 2) + (b << 1)` if `a` has two more such products, as a row has in three
  arrays.
- ptxas takes any 64-bit sum or difference of `x << k` and `x >> 64 - k` for a rotation, such as `2 * x - (x < 0)`.
- NVVM turns a choice between a float and a constant zero into `min` or `max`, which may give the other zero. So
  does the LLVM in PoCL, and this one alone is hidden from every compiler.
- NVVM merges a load from a read-only `restrict` array with one from a written array on another path, and ptxas then
  moves the result past stores.
"""

from collections.abc import Callable, Iterator

from lanewise.analysis.access import written_buffers
from lanewise.ir import Const, Function, Op, Space, Value, const
from lanewise.ir.algebra import number

_COMPARISONS = ("eq", "ne", "lt", "le", "within")
_EXTREMES = ("min", "max")


def _is_narrow(value: Value) -> bool:
    return value.type.is_integer and value.type.bits <= 32


def negated(op: Op) -> int | None:
    """If an operation negates one of its arguments, which."""
    type = op.result.type
    if op.code == "sub":
        return 1 if op.args[0] is const(type, 0) else None
    return 0 if op.code == "neg" or op.args[1] is const(type, -1) else None


def has_negative_factor(op: Op) -> bool:
    type = op.result.type
    return op.code == "mul" and any(isinstance(arg, Const) and arg.value >> (type.bits - 1) for arg in op.args)


def may_be_negation(value: Value, also: tuple[str, ...] = (), depth: int = 4) -> bool:
    """Whether a compiler may find out that a value is a negation, or is made by one of `also`."""
    op = value.op
    if op is None or not depth:
        return not isinstance(value, Const)
    if not _is_narrow(value) and has_negative_factor(op):  # A narrower product is hidden where it is made.
        return True
    if op.code in ("add", "mul", "cast"):
        return any(arg.type.is_integer and may_be_negation(arg, also, depth - 1) for arg in op.args)
    return op.code in ("neg", "sub", "not", "xor", "select", "if", "loop", *also)


def compared_clamps(function: Function) -> set[Value]:
    def clamps(value: Value, depth: int = 3) -> Iterator[Value]:
        op = value.op
        if op and op.code in ("add", "sub", "mul", "cast") and depth:
            for arg in op.args:
                yield from clamps(arg, depth - 1)
        elif op and op.code in _EXTREMES and _is_narrow(value):
            if any(arg.op and arg.op.code in _EXTREMES for arg in op.args):
                yield value

    comparisons = (op for op in function.body.walk() if op.code in _COMPARISONS)
    return {clamp for op in comparisons for arg in op.args for clamp in clamps(arg)}


def risky_bounds(loop: Op) -> list[Value]:
    """The values from outside a loop that its exits compare with, where the count of passes may hold a negation."""
    body = loop.blocks[0]
    inside = set(body.ops)

    def compared(condition: Value) -> Iterator[Value]:
        op = condition.op
        if op in inside and op.code in _COMPARISONS:
            yield from (arg for arg in op.args if arg.op not in inside and arg not in body.params)
        elif op in inside and op.code in ("and", "or", "not"):
            for arg in op.args:
                yield from compared(arg)

    bounds = dict.fromkeys(bound for op in body.ops if op.code == "break_if" for bound in compared(op.args[0]))
    return [bound for bound in bounds if bound.type.is_integer and may_be_negation(bound, also=_EXTREMES)]


def scaled_factors(function: Function, steps: tuple[int, ...]) -> set[Value]:
    """The values that keep a product of two variables from being shifted left by two or more, if they are hidden.

    `steps` is what the ids along each axis are multiples of.
    """
    ops = list(function.body.walk())
    starts = {p: arg for op in ops if op.code == "loop" for p, arg in zip(op.blocks[0].params, op.args, strict=True)}

    def is_scaled(op: Op) -> bool:
        if op.code == "global_id":
            return steps[op.axis] % 4 == 0
        constants = [arg.value for arg in op.args if isinstance(arg, Const)]
        return bool(constants) and (op.code == "mul" and constants[0] % 4 == 0 or op.code == "shl")

    def terms(value: Value, depth: int = 4) -> Iterator[Value]:
        if value in starts:
            yield from terms(starts[value], depth)
        elif value.op and value.op.code in ("add", "sub", "cast") and depth:
            for arg in value.op.args:
                yield from terms(arg, depth - 1)
        elif value.op and _is_narrow(value) and is_scaled(value.op):
            yield value

    variable = (op for op in ops if op.code == "mul" and not any(isinstance(arg, Const) for arg in op.args))
    products = {op.result: op.args for op in variable if _is_narrow(op.result)}
    inner = {term for factors in products.values() for factor in factors for term in terms(factor)}
    return inner | {arg for op in ops if is_scaled(op) for arg in op.args if arg in products}


def false_rotations(function: Function) -> set[Op]:
    """The 64-bit operations that shift a value left by as much as a rotation would, if others shift it right."""
    ops = [op for op in function.body.walk() if op.is_pure and any(map(_is_wide, op.args[:1]))]
    rights = {_shifted(op.result, _places_right) for op in ops if _places_right(op)}
    tests = (op.args for op in ops if op.code in ("lt", "le") and any(isinstance(arg, Const) for arg in op.args))
    rights |= {(_shifted(arg, _places_right)[0], 63) for args in tests for arg in args}
    lefts = {op: _shifted(op.result, _places_left) for op in ops if _places_left(op)}
    partnered = {op.result for op, (root, places) in lefts.items() if (root, 64 - places) in rights}
    # A true rotation joins its halves bitwise.
    others = (op for op in function.body.walk() if op.code not in ("and", "or", "xor"))
    used = (value for op in others for values in (op.args, *(b.yields for b in op.blocks)) for value in values)
    return {value.op for value in used if value in partnered and value.op}


def _is_wide(value: Value) -> bool:
    return value.type.is_integer and value.type.bits == 64


def _places_left(op: Op) -> int:
    if op.code == "add":
        return int(op.args[0] is op.args[1])
    count = number(op.args[1]) if op.code in ("shl", "mul") else None
    return 0 if not count else count & 63 if op.code == "shl" else (count & -count).bit_length() - 1


def _places_right(op: Op) -> int:
    count = number(op.args[1]) if op.code in ("shr", "quot") else None
    return 0 if not count else count & 63 if op.code == "shr" else count.bit_length() - 1


def _shifted(value: Value, places_of: Callable[[Op], int]) -> tuple[Value, int]:
    """The value at the start of a chain of shifts one way, and their total."""
    total = 0
    while (op := value.op) and op.is_pure and op.args and _is_wide(op.args[0]) and (op.code == "cast" or places_of(op)):
        value, total = op.args[0], total + places_of(op)
    return value, total


def may_merge_loads(function: Function) -> bool:
    """Whether a load from a written argument may be merged with a load from a read-only array."""
    ops, written = list(function.body.walk()), written_buffers(function)
    reloads = any(op.code == "load" and op.buffer.space is Space.ARGUMENT and op.buffer in written for op in ops)
    return reloads and any(op.blocks or op.code == "select" for op in ops)


def orders_floats(function: Function) -> bool:
    """Whether the sign of a zero may be lost, and matters."""
    is_exact = not function.signature.fast_math
    return is_exact and any(op.code in ("lt", "le") and op.args[0].type.is_float for op in function.body.walk())
