"""Atomics: one lane at a time, after combining what can be combined."""

import contextlib
from collections.abc import Iterator

from lanewise.analysis.tallies import identity
from lanewise.ir import Op, Type

from .assembler import Assembler, literal, scalar_type, suffix
from .frame import Frame
from .gang import Gang
from .spans import is_span, load_span, store_span

_MERGEABLE = ("add", "min", "max", "and", "or", "xor")


def identity_text(kind: str, type: Type) -> str:
    return literal(type, identity(kind, type).value)


def _integer_code(kind: str, type: Type) -> str:
    return ("s" if type.is_signed else "u") + kind if kind in ("min", "max") else kind


def _combined(asm: Assembler, kind: str, type: Type, old: str, *values: str) -> str:
    """What an atomic leaves in its cell."""
    element, value = scalar_type(type), values[-1]
    if kind in ("exchange", "store"):
        return value
    if kind == "compare_exchange":
        bits = [asm.let(f"bitcast {element} {side} to i{type.bits}") for side in (old, values[0])]
        writes = asm.let(f"icmp eq i{type.bits} {bits[0]}, {bits[1]}")
    elif kind not in ("min", "max"):
        return asm.let(f"{'f' * type.is_float}{kind} {element} {old}, {value}")
    elif type.is_float:
        writes = asm.let(f"fcmp {'olt' if kind == 'min' else 'ogt'} {element} {value}, {old}")
    else:
        return asm.intrinsic(_integer_code(kind, type), element, old, value)
    return asm.let(f"select i1 {writes}, {element} {value}, {element} {old}")


def unlocked(asm: Assembler, kind: str, type: Type, cell: str, *values: str) -> str:
    old = asm.let(f"load {scalar_type(type)}, ptr {cell}")
    if kind != "load":
        asm.do(f"store {scalar_type(type)} {_combined(asm, kind, type, old, *values)}, ptr {cell}")
    return old


def locked(asm: Assembler, kind: str, type: Type, cell: str, *values: str) -> str:
    element, word = scalar_type(type), f"i{type.bits}"
    if kind == "load":
        return asm.let(f"load atomic {element}, ptr {cell} monotonic, align {type.size}")
    if kind in ("exchange", "store"):
        return asm.let(f"atomicrmw xchg ptr {cell}, {element} {values[0]} monotonic")
    if kind in ("add", "and", "or", "xor"):
        return asm.let(f"atomicrmw {'f' * type.is_float}{kind} ptr {cell}, {element} {values[0]} monotonic")
    # An update that changes nothing, as most minima and maxima soon are, takes no lock.
    head, attempt, after = asm.fresh("retry"), asm.fresh("attempt"), asm.fresh("after")
    asm.jump(head)
    asm.start(head)
    old = locked(asm, "load", type, cell)
    before, wanted = (
        asm.let(f"bitcast {element} {v} to {word}") for v in (old, _combined(asm, kind, type, old, *values))
    )
    asm.branch(asm.let(f"icmp eq {word} {before}, {wanted}"), after, attempt)
    asm.start(attempt)
    _swap_or_retry(asm, word, cell, before, wanted, head, after)
    return old


@contextlib.contextmanager
def in_a_copy(frame: Frame, type: Type, cell: str) -> Iterator[str]:
    """Updates a copy of a shared cell, which then replaces it. If another thread got there first, it starts again."""
    asm, word, copy = frame.asm, f"i{type.bits}", frame.staging(4)
    head, after = asm.fresh("retry"), asm.fresh("after")
    asm.jump(head)
    asm.start(head)
    before = asm.let(f"load atomic {word}, ptr {cell} monotonic, align {type.size}")
    asm.do(f"store {word} {before}, ptr {copy}")
    yield copy
    _swap_or_retry(asm, word, cell, before, asm.let(f"load {word}, ptr {copy}"), head, after)


def _swap_or_retry(asm: Assembler, word: str, cell: str, before: str, wanted: str, retry: str, after: str) -> None:
    outcome = asm.let(f"cmpxchg ptr {cell}, {word} {before}, {word} {wanted} monotonic monotonic")
    asm.branch(asm.let(f"extractvalue {{{word}, i1}} {outcome}, 1"), after, retry)
    asm.start(after)


def update(gang: Gang, op: Op, base: str, locks: bool, is_used: bool) -> str:
    """An `atomic` on the memory at `base`."""
    asm, (buffer, kind), offset = gang.asm, op.atomic, op.args[0]
    type, element = buffer.type, scalar_type(buffer.type)
    apply = locked if locks else unlocked

    def cell(place: str) -> str:
        return asm.let(f"getelementptr {element}, ptr {base}, {scalar_type(offset.type)} {place}")

    if gang.shapes[offset] == 0 and kind in _MERGEABLE and type.is_integer and (kind == "add" or not is_used):
        vector = gang.vector_of(type)
        values = gang.blend(type, gang.vector(op.args[1]), f"splat ({element} {identity_text(kind, type)})")
        total = asm.call(
            element, f"llvm.vector.reduce.{_integer_code(kind, type)}.{suffix(vector)}", f"{vector} {values}"
        )
        old = apply(asm, kind, type, cell(gang.scalar(offset)), total)
        return asm.let(f"add {vector} {gang.ramp(type, old)}, {_sums_before(gang, type, values)}")

    if not locks and kind == "add" and gang.shapes[offset] == 1 and is_span(gang.shapes, op) and gang.mask is None:
        pointer = cell(gang.scalar(offset))
        old = load_span(gang, type, pointer, 1)
        total = asm.let(f"{'f' * type.is_float}add {gang.vector_of(type)} {old}, {gang.vector(op.args[1])}")
        store_span(gang, type, pointer, 1, [total])
        return old

    staged = {arg: gang.stage(k, arg.type, gang.vector(arg)) for k, arg in enumerate(op.args) if gang.shapes[arg] != 0}
    olds = gang.stage(3, type) if is_used else None

    def each_lane(own_cell: str | None) -> None:
        with gang.each_lane() as lane:
            place, *values = (staged[arg].get(lane) if arg in staged else gang.scalar(arg) for arg in op.args)
            old = (unlocked if own_cell else apply)(asm, kind, type, own_cell or cell(place), *values)
            if olds:
                olds.set(lane, old)

    if gang.shapes[offset] == 0 and locks and kind in _MERGEABLE:
        with in_a_copy(gang.frame, type, cell(gang.scalar(offset))) as copy:
            each_lane(copy)
    else:
        each_lane(None)
    return olds.vector() if olds else "zeroinitializer"


def _sums_before(gang: Gang, type: Type, values: str) -> str:
    vector = gang.vector_of(type)

    def shifted(source: str, by: int) -> str:
        order = [lane - by if lane >= by else gang.width for lane in range(gang.width)]
        return gang.asm.shuffle(vector, source, "zeroinitializer", order)

    sums = shifted(values, 1)
    for power in range(gang.width.bit_length() - 1):
        sums = gang.asm.let(f"add {vector} {sums}, {shifted(sums, 1 << power)}")
    return sums
