"""Casts. A float saturates on its way to an integer, which LLVM's own operation does one lane at a time on x86."""

from lanewise.ir import F32, I32, I64, Op, Type, Value

from .assembler import scalar_type, suffix
from .gang import Gang


def convert(gang: Gang, op: Op) -> str:
    asm, value, target = gang.asm, op.args[0], op.result.type
    source, result_type = value.type, gang.type_of(op.result)
    if op.code == "cast" and (
        known := gang.cache.get((value, I32 if target.bits == 32 and target.is_integer else target))
    ):
        return known

    def shaped(element: str) -> str:
        return gang.vector_of(element) if gang.varies(op.result) else element

    typed = f"{shaped(scalar_type(source))} {gang.like(value, op.result)}"
    if op.code == "from_half":
        return asm.let(f"fpext {shaped('half')} {asm.let(f'bitcast {typed} to ' + shaped('half'))} to {result_type}")
    if op.code == "to_half":
        return asm.let(f"bitcast {shaped('half')} {asm.let(f'fptrunc {typed} to ' + shaped('half'))} to {result_type}")
    if op.code == "bitcast" or (source.bits == target.bits and source.is_float == target.is_float):
        instruction = "bitcast"
    elif source.is_float and target.is_float:
        instruction = "fpext" if source is F32 else "fptrunc"
    elif target.is_float:
        instruction = "sitofp" if source.is_signed else "uitofp"
    elif not source.is_float:
        # Near zero the sign is clear, but not in a lane 0 that is off, from which the others count up.
        instruction = (
            "trunc" if target.bits < source.bits else "sext" if source.is_signed or op.is_near_zero else "zext"
        )
    elif op.exact:
        return _truncate(gang, typed, target, result_type)
    elif not gang.varies(op.result) or gang.isa.has("neon"):
        name = _saturating(target, result_type, shaped(scalar_type(source)))
        return asm.call(result_type, name, typed)
    else:
        return _to_python_int(gang, op) if target is I64 else _saturate(gang, value, target)
    return asm.let(f"{instruction} {typed} to {result_type}")


def _saturating(target: Type, result_type: str, source_type: str) -> str:
    return f"llvm.fpto{'s' if target.is_signed else 'u'}i.sat.{suffix(result_type)}.{suffix(source_type)}"


def _truncate(gang: Gang, typed: str, target: Type, result_type: str) -> str:
    """Any value comes out for a float that does not fit."""
    raw = gang.asm.let(f"fpto{'s' if target.is_signed else 'u'}i {typed} to {result_type}")
    return gang.asm.let(f"freeze {result_type} {raw}")


def _saturate(gang: Gang, value: Value, target: Type) -> str:
    asm, source = gang.asm, value.type
    floats, integers, x = gang.vector_of(source), gang.vector_of(target), gang.vector(value)

    def test(code: str, a: str, number: float) -> str:
        return asm.let(f"fcmp {code} {floats} {a}, {gang.splat(source, number)}")

    if target.bits == 64 and not gang.isa.has("avx512dq"):
        given, results = gang.stage(0, source, x), gang.stage(1, target)
        name = _saturating(target, "i64", scalar_type(source))
        with asm.count(0, gang.width) as lane:
            results.set(lane, asm.call("i64", name, f"{scalar_type(source)} {given.get(lane)}"))
        return results.vector()
    raised = gang.select(test("ogt", x, target.min), source, x, gang.splat(source, target.min))
    if target.bits < 32:
        lowered = gang.select(test("olt", raised, target.max), source, raised, gang.splat(source, target.max))
        whole = asm.let(f"fptosi {floats} {lowered} to {gang.vector_of(I32)}")
        result = asm.let(f"trunc {gang.vector_of(I32)} {whole} to {integers}")
    else:
        whole = _truncate(gang, f"{floats} {raised}", target, integers)
        result = gang.select(test("oge", x, target.max + 1), target, gang.splat(target, target.max), whole)
    return gang.select(test("ord", x, 0), target, result, "zeroinitializer") if target.is_signed else result


def _to_python_int(gang: Gang, op: Op) -> str:
    """Nearly always every lane fits 32 bits. The result's low half and its way back to a float come cheaply then."""
    asm, value = gang.asm, op.args[0]
    floats, wide, low = (gang.vector_of(type) for type in (value.type, I64, I32))
    x = gang.vector(value)
    large = asm.let(f"fcmp uge {floats} {asm.intrinsic('fabs', floats, x)}, {gang.splat(value.type, 2.0**31)}")

    def in_full() -> list[str]:
        result = _saturate(gang, value, I64)
        return [result, asm.let(f"trunc {wide} {result} to {low}"), asm.let(f"sitofp {wide} {result} to {floats}")]

    def in_half() -> list[str]:
        half = _truncate(gang, f"{floats} {x}", I32, low)
        return [asm.let(f"sext {low} {half} to {wide}"), half, asm.let(f"sitofp {low} {half} to {floats}")]

    is_rare = gang.any(gang.among_on(large))
    result, *others = asm.either(is_rare, [wide, low, floats], in_full, in_half, rare=True)
    gang.cache[op.result, I32], gang.cache[op.result, value.type] = others
    return result
