"""Atomics: one lane at a time, after combining what can be combined."""

import contextlib
from collections.abc import Iterator

from lanewise.analysis.tallies import MERGEABLE, identity
from lanewise.ir import Op, Type
from lanewise.targets.cpu.writing.assembler import Assembler, scalar_type
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang

from .spans import is_span, load_span, store_span

_MOST_UNROLLED = 128
"""Lanes, over all of a kernel's atomics."""


def _integer_code(kind: str, type: Type) -> str:
    return ("s" if type.is_signed else "u") + kind if kind in ("min", "max") else kind


def combined(asm: Assembler, kind: str, type: Type, old: str, *values: str, lanes: int = 0) -> str:
    """What an atomic leaves in its cell. With `lanes`, it is a tally's, on vectors."""
    element, value = f"<{lanes} x {scalar_type(type)}>" if lanes else scalar_type(type), values[-1]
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
    return asm.let(f"select {f'<{lanes} x i1>' if lanes else 'i1'} {writes}, {element} {value}, {element} {old}")


def total(asm: Assembler, kind: str, type: Type, lanes: int, vector: str) -> str:
    """All the lanes combined, in any order."""
    while lanes > 1:
        whole, lanes = f"<{lanes} x {scalar_type(type)}>", lanes // 2
        low, high = (asm.shuffle(whole, vector, "poison", range(first, first + lanes)) for first in (0, lanes))
        vector = combined(asm, kind, type, low, high, lanes=lanes)
    return asm.let(f"extractelement <1 x {scalar_type(type)}> {vector}, i32 0")


def terms(gang: Gang, op: Op, kind: str) -> str:
    """An atomic's values, with those of the lanes that are off made to change nothing."""
    type = op.buffer.type
    return gang.blend(type, gang.vector(op.args[1]), gang.splat(type, identity(kind, type).value))


def unlocked(asm: Assembler, kind: str, type: Type, cell: str, *values: str) -> str:
    old = asm.let(f"load {scalar_type(type)}, ptr {cell}")
    if kind != "load":
        asm.do(f"store {scalar_type(type)} {combined(asm, kind, type, old, *values)}, ptr {cell}")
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
        asm.let(f"bitcast {element} {v} to {word}") for v in (old, combined(asm, kind, type, old, *values))
    )
    asm.branch(asm.let(f"icmp eq {word} {before}, {wanted}"), after, attempt)
    asm.start(attempt)
    swap_or_retry(asm, word, cell, before, wanted, head, after)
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
    swap_or_retry(asm, word, cell, before, asm.let(f"load {word}, ptr {copy}"), head, after)


def swap_or_retry(asm: Assembler, word: str, cell: str, before: str, wanted: str, retry: str, after: str) -> None:
    outcome = asm.let(f"cmpxchg ptr {cell}, {word} {before}, {word} {wanted} monotonic monotonic")
    asm.branch(asm.let(f"extractvalue {{{word}, i1}} {outcome}, 1"), after, retry)
    asm.start(after)


def update(gang: Gang, op: Op, base: str, locks: bool, is_used: bool) -> str:
    """An `atomic` on the memory at `base`."""
    asm, (buffer, kind), offset = gang.asm, op.atomic, op.args[0]
    type, element = buffer.type, scalar_type(buffer.type)
    apply, is_uniform = locked if locks else unlocked, gang.shapes[offset] == 0
    if type.is_float:
        may_regroup, kind = kind == "add" and not is_used, kind.removesuffix("_in_order")
    else:
        may_regroup = kind == "add" or (kind in MERGEABLE and not is_used)

    def cell(place: str) -> str:
        return asm.let(f"getelementptr {element}, ptr {base}, {scalar_type(offset.type)} {place}")

    if is_uniform and may_regroup:
        vector = terms(gang, op, kind)
        old = apply(asm, kind, type, cell(gang.scalar(offset)), total(asm, kind, type, gang.width, vector))
        if not is_used:
            return "zeroinitializer"
        return asm.let(f"add {gang.vector_of(type)} {gang.ramp(type, old)}, {_sums_before(gang, type, vector)}")

    if not locks and kind in MERGEABLE and gang.shapes[offset] == 1 and is_span(gang.shapes, op) and gang.mask is None:
        if kind == "add" or type.is_integer:
            pointer = cell(gang.scalar(offset))
            old = load_span(gang, type, pointer, 1)
            store_span(
                gang, type, pointer, 1, [combined(asm, kind, type, old, terms(gang, op, kind), lanes=gang.width)]
            )
            return old

    if locks and gang.varies(offset) and gang.width > 1:
        # A locked instruction waits for its line before the next can start, so all the lines are asked for first.
        for _, (place, *_) in lanes_of(gang, op, unrolls=False):
            asm.call("void", "llvm.prefetch.p0", f"ptr {cell(place)}", "i32 1", "i32 3", "i32 1")
    olds = gang.stage(3, type) if is_used else None
    shares_cell = is_uniform and locks and kind in MERGEABLE
    with in_a_copy(gang.frame, type, cell(gang.scalar(offset))) if shares_cell else contextlib.nullcontext() as copy:
        for lane, (place, *values) in lanes_of(gang, op, unrolls=not locks):
            old = (unlocked if copy else apply)(asm, kind, type, copy or cell(place), *values)
            if olds:
                olds.set(lane, old)
    return olds.vector() if olds else "zeroinitializer"


def lanes_of(gang: Gang, op: Op, unrolls: bool) -> Iterator[tuple[object, list[str]]]:
    """The caller's code for one turn runs for each lane that is on, with that lane's arguments."""
    staged = {arg: gang.stage(k, arg.type, gang.vector(arg)) for k, arg in enumerate(op.args) if gang.shapes[arg] != 0}

    def turn(lane: object) -> tuple[object, list[str]]:
        return lane, [staged[arg].get(lane) if arg in staged else gang.scalar(arg) for arg in op.args]

    # An update with no lock costs less than a pass of the loop does.
    atomics = sum(other.code == "atomic" for other in gang.frame.function.body.walk())
    if unrolls and gang.mask is None and gang.width * atomics <= _MOST_UNROLLED:
        yield from map(turn, range(gang.width))
    else:
        with gang.each_lane() as lane:
            yield turn(lane)


def _sums_before(gang: Gang, type: Type, values: str) -> str:
    vector = gang.vector_of(type)

    def shifted(source: str, by: int) -> str:
        order = [lane - by if lane >= by else gang.width for lane in range(gang.width)]
        return gang.asm.shuffle(vector, source, "zeroinitializer", order)

    sums = shifted(values, 1)
    for power in range(gang.width.bit_length() - 1):
        sums = gang.asm.let(f"add {vector} {sums}, {shifted(sums, 1 << power)}")
    return sums
