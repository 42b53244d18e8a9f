"""Pure operations, on scalars or on vectors alike."""

from collections.abc import Callable

from lanewise.ir import BOOL, F32, F64, OPERATIONS, U32, U64, Const, Op, integer_type
from lanewise.ir.algebra import operands

from .assembler import literal, scalar_type, suffix
from .conversions import convert
from .gang import Gang
from .registers import by_registers

_INTEGER = {"add": "add", "sub": "sub", "mul": "mul", "and": "and", "or": "or", "xor": "xor"}
_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_INTRINSICS = {
    "fma": "fma",
    "sqrt": "sqrt",
    "abs": "fabs",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "rint": "roundeven",
    "popcount": "ctpop",
}
_FLOAT_TESTS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


class _Operation:
    """One operation's arguments, as scalars if its result is one and as vectors if not."""

    def __init__(self, gang: Gang, op: Op) -> None:
        self.gang, self.op, self.asm = gang, op, gang.asm
        self.is_vector = gang.varies(op.result)
        self.element = op.args[-1].type
        self.type = self.shaped(scalar_type(self.element))
        self.args = [gang.like(arg, op.result) for arg in op.args]

    def shaped(self, element: str) -> str:
        return self.gang.vector_of(element) if self.is_vector else element

    def number(self, number: float) -> str:
        return self.gang.splat(self.element, number) if self.is_vector else literal(self.element, number)

    def binary(self, code: str, a: str, b: str) -> str:
        return self.asm.let(f"{code} {self.type} {a}, {b}")


def compute(gang: Gang, op: Op) -> str:
    if op.code in ("cast", "bitcast", "from_half", "to_half"):
        return convert(gang, op)
    if op.code == "select":
        return _select(gang, op)
    if op.code == "quot" and gang.varies(op.result) and gang.width > 2 and (result := _vector_quotient(gang, op)):
        return result
    if op.code in ("and", "or", "xor", "not") and op.result.type is BOOL and gang.varies(op.result):
        a, b = (gang.hold(flags) for flags in [*map(gang.vector, op.args), "splat (i1 true)"][:2])
        return gang.flags(gang.asm.let(f"{'xor' if op.code == 'not' else op.code} {gang.held_type} {a}, {b}"))
    o = _Operation(gang, op)
    element, args = o.element, o.args
    if OPERATIONS[op.code].compares:
        if element.is_float:
            return o.binary(f"fcmp {_FLOAT_TESTS[op.code]}", *args)
        sign = "" if op.code in ("eq", "ne") else "s" if element.is_signed else "u"
        if o.is_vector and element.is_integer and element.bits < 32 <= gang.widest_bits:
            # Bytes that were gathered in words would be packed first.
            words, widen = gang.vector_of(U32), "sext" if element.is_signed else "zext"
            args, o.type = [gang.asm.let(f"{widen} {o.type} {arg} to {words}") for arg in args], words
        return o.binary("icmp ult" if op.code == "within" else f"icmp {sign}{op.code}", *args)
    if element.is_float and op.code in _FLOAT:
        return o.binary(_FLOAT[op.code] + " contract" * gang.frame.function.signature.fast_math, *args)
    if op.code in _INTEGER:
        return o.binary(_INTEGER[op.code], *args)
    if op.code in _INTRINSICS:
        return gang.asm.intrinsic(_INTRINSICS[op.code], o.type, *args)
    return _OTHERS[op.code](o)


def _select(gang: Gang, op: Op) -> str:
    asm, condition, type = gang.asm, op.args[0], gang.type_of(op.result)
    flag = f"{gang.type_of(condition)} {gang.like(condition, condition)}"
    a, b = (gang.like(arg, op.result) for arg in op.args[1:])
    for negated, plain, order in ((op.args[1], op.args[2], 1), (op.args[2], op.args[1], -1)):
        if plain.type.is_float and gang.varies(condition) and operands(negated, "neg") == [plain]:
            # As integers, choosing between x and -x is one masked instruction, or two that need no blend.
            bits = integer_type(plain.type.bits, True)
            sign, integers = (gang.splat(bits, bits.min), "zeroinitializer")[::order], gang.vector_of(bits)
            flips = asm.let(f"select {flag}, {integers} {sign[0]}, {integers} {sign[1]}")
            given = asm.let(f"bitcast {type} {gang.vector(plain)} to {integers}")
            return asm.let(f"bitcast {integers} {asm.let(f'xor {integers} {given}, {flips}')} to {type}")
    return asm.let(f"select {flag}, {type} {a}, {type} {b}")


def _negate(o: _Operation) -> str:
    return o.asm.let(f"fneg {o.type} {o.args[0]}") if o.element.is_float else o.binary("sub", o.number(0), o.args[0])


def _extreme(o: _Operation) -> str:
    chosen = o.asm.intrinsic(("s" if o.element.is_signed else "u") + o.op.code, o.type, *o.args)
    # Strength reduction would work a slice's bounds out again in each pass of a loop over it.
    return chosen if o.type.startswith("<") else o.asm.let(f"freeze {o.type} {chosen}")


def _shift(o: _Operation) -> str:
    # Too long a shift is poison, and a lane that is off may ask for one.
    amount = o.binary("and", o.args[1], o.number(o.element.bits - 1))
    return o.binary("shl" if o.op.code == "shl" else "ashr" if o.element.is_signed else "lshr", o.args[0], amount)


def _multiply_high(o: _Operation) -> str:
    asm, bits, signed = o.asm, o.element.bits, o.element.is_signed
    if bits < 64 or not o.is_vector:
        wide = o.shaped(f"i{2 * bits}")
        a, b = (asm.let(f"{'sext' if signed else 'zext'} {o.type} {arg} to {wide}") for arg in o.args)
        amount = f"splat (i{2 * bits} {bits})" if o.is_vector else bits
        upper = asm.let(f"lshr {wide} {asm.let(f'mul {wide} {a}, {b}')}, {amount}")
        return asm.let(f"trunc {wide} {upper} to {o.type}")

    def halves(value: str) -> tuple[str, str]:
        return o.binary("and", value, o.number(0xFFFFFFFF)), o.binary("lshr", value, o.number(32))

    (a_low, a_high), (b_low, b_high) = map(halves, o.args)
    first = halves(o.binary("add", o.binary("mul", a_high, b_low), halves(o.binary("mul", a_low, b_low))[1]))
    second = halves(o.binary("add", o.binary("mul", a_low, b_high), first[0]))
    result = o.binary("add", o.binary("add", o.binary("mul", a_high, b_high), first[1]), second[1])
    for a, b in (o.args, o.args[::-1]) if signed else ():
        result = o.binary("sub", result, o.binary("and", o.binary("ashr", a, o.number(63)), b))
    return result


def _vector_quotient(gang: Gang, op: Op) -> str | None:
    """Through f64, since no processor divides vectors of integers. None leaves it to LLVM."""
    asm, (x, y), type = gang.asm, op.args, op.result.type
    if (type is U32 and isinstance(y, Const)) or (type is U64 and not gang.isa.has("avx512dq")):
        return None
    integers, doubles = gang.vector_of(type), gang.vector_of(F64)
    sign = "s" if op.exact else "u"  # Only AVX-512 converts unsigned numbers in one step.

    def real(vector: str) -> str:
        return asm.let(f"{sign}itofp {integers} {vector} to {doubles}")

    def whole(vector: str) -> str:
        return asm.let(f"freeze {integers} {asm.let(f'fpto{sign}i {doubles} {vector} to {integers}')}")

    def divided_by_y(numerator: float) -> str:
        if gang.shapes[y] != 0:
            return asm.let(f"fdiv {doubles} {gang.splat(F64, numerator)}, {real(gang.vector(y))}")
        divisor = asm.let(f"uitofp {scalar_type(type)} {gang.scalar(y)} to double")
        return gang.ramp(F64, asm.let(f"fdiv double {literal(F64, numerator)}, {divisor}"))

    if type is U32:
        if gang.shapes[y] != 0:
            return whole(asm.let(f"fdiv {doubles} {real(gang.vector(x))}, {real(gang.vector(y))}"))
        # A reciprocal that is a little too large lifts exact multiples, and is too close to carry any other over.
        return whole(asm.let(f"fmul {doubles} {real(gang.vector(x))}, {divided_by_y(1 + 2.0**-40)}"))
    # A reciprocal that is a little too small never overshoots. After two rounds the result is at most 1 short.
    reciprocal, rest, divisor, total = divided_by_y(1 - 2.0**-49), gang.vector(x), gang.vector(y), "zeroinitializer"
    for _ in range(2):
        part = whole(asm.let(f"fmul {doubles} {real(rest)}, {reciprocal}"))
        rest = asm.let(f"sub {integers} {rest}, {asm.let(f'mul {integers} {part}, {divisor}')}")
        total = asm.let(f"add {integers} {total}, {part}")
    short = asm.let(f"icmp uge {integers} {rest}, {divisor}")
    return asm.let(f"add {integers} {total}, {asm.let(f'zext {gang.vector_of(BOOL)} {short} to {integers}')}")


def _scale(o: _Operation) -> str:
    kind, lanes = ("ps", 16) if o.element is F32 else ("pd", 8)

    def scale(type: str, a: str, b: str) -> str:
        rest = (f"{type} zeroinitializer", f"i{lanes} -1", "i32 4")
        return o.asm.call(type, f"llvm.x86.avx512.mask.scalef.{kind}.512", f"{type} {a}", f"{type} {b}", *rest)

    return _on_registers(o, lanes, scale)


def _reciprocal_root(o: _Operation) -> str:
    """The processor's estimate and one step of Newton's method, which has to leave 0 and infinity alone."""
    asm, x = o.asm, o.args[0]

    def estimate(type: str, a: str) -> str:
        return asm.call(type, "llvm.x86.avx512.rsqrt14.ps.512", f"{type} {a}", f"{type} zeroinitializer", "i16 -1")

    y = _on_registers(o, 16, estimate)
    error = asm.intrinsic("fma", o.type, o.binary("fmul", x, y), y, o.number(-1))
    # There the error is NaN, which this turns into a number that changes neither.
    is_number = o.binary("fcmp olt", error, o.number(0.5))
    error = asm.let(f"select {o.shaped('i1')} {is_number}, {o.type} {error}, {o.type} {o.number(0.5)}")
    return o.binary("fmul", y, asm.intrinsic("fma", o.type, error, o.number(-0.5), o.number(1)))


def _on_registers(o: _Operation, lanes: int, instruction: Callable[..., str]) -> str:
    element = scalar_type(o.element)
    if o.is_vector:
        return by_registers(o.asm, element, o.gang.width, lanes, instruction, *o.args)
    singles = (o.asm.let(f"bitcast {element} {arg} to <1 x {element}>") for arg in o.args)
    result = by_registers(o.asm, element, 1, lanes, instruction, *singles)
    return o.asm.let(f"bitcast <1 x {element}> {result} to {element}")


_OTHERS: dict[str, Callable[[_Operation], str]] = {
    "neg": _negate,
    "not": lambda o: o.binary("xor", o.args[0], o.number(-1)),
    "min": _extreme,
    "max": _extreme,
    "shl": _shift,
    "shr": _shift,
    "clz": lambda o: o.asm.call(o.type, f"llvm.ctlz.{suffix(o.type)}", f"{o.type} {o.args[0]}", "i1 false"),
    "quot": lambda o: o.binary("udiv", *o.args),
    "mul_high": _multiply_high,
    "scale": _scale,
    "rsqrt": _reciprocal_root,
}
