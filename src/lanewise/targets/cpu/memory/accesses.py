"""Loads and stores of arguments, tables and local memory, by how the offset differs from lane to lane."""

import functools
from collections.abc import Callable, Sequence

from lanewise.ir import I32, I64, Function, Op, Space, Value
from lanewise.ir.algebra import operands, split_constant
from lanewise.targets.cpu.writing.assembler import scalar_type
from lanewise.targets.cpu.writing.gang import Gang

from .gathers import gather, gather_evenly, gather_runs, gather_slowly, scatter, scatter_evenly, scatter_runs
from .spans import can_mask, is_on_one_page, is_span, load_span, moved, store_span
from .tables import look_up
from .transposition import LINE_BYTES
from .windows import is_window, load_window

Texts = list[str]
_PREFETCH_BYTES = 4096
_NEARER = 4


def _address(gang: Gang, op: Op, offset: str) -> str:
    place = f"{scalar_type(op.args[0].type)} {offset}"
    return gang.asm.let(f"getelementptr {scalar_type(op.buffer.type)}, ptr {gang.frame.pointer(op.buffer)}, {place}")


def _either(gang: Gang, test: str, types: Texts, usual: Callable[[], Texts], other: Callable[[], Texts]) -> Texts:
    """`usual` runs with all lanes on."""

    def scoped(side: Callable[[], Texts], mask: str | None) -> Texts:
        with gang.scope(mask):
            return side()

    return gang.asm.either(test, types, lambda: scoped(usual, None), lambda: scoped(other, gang.mask))


def _has_stride(gang: Gang, offset: Value, stride: int) -> tuple[str, str]:
    """Whether all lanes are on and this far apart, and lane 0's offset."""
    first, vector = gang.lane(offset, "0"), gang.vector_of(offset.type)
    equal = gang.asm.let(f"icmp eq {vector} {gang.vector(offset)}, {gang.ramp(offset.type, first, stride)}")
    return gang.all(gang.among_on(equal)), first


def load(gang: Gang, op: Op, run: Sequence[Op]) -> Texts:
    """The values of `run`: `op` alone, or its set from `neighbouring_loads`."""
    asm, buffer, offset = gang.asm, op.buffer, op.args[0]
    type, vector, stride = buffer.type, gang.vector_of(buffer.type), gang.shapes[offset]
    base = gang.frame.pointer(buffer)
    if stride == 0:
        return [asm.let(f"load {scalar_type(type)}, ptr {_address(gang, op, gang.scalar(offset))}")]
    if stride and is_span(gang.shapes, op):
        pointer = _address(gang, op, gang.scalar(offset))
        _prefetch(gang, op, pointer, stride)
        if gang.mask is None or (can_mask(gang, type) and (stride == 1 or gang.isa.has("avx512bw"))):
            return [load_span(gang, type, pointer, stride)]
        is_safe = gang.all(gang.mask)
        if buffer.space is Space.ARGUMENT:
            is_safe = asm.let(f"or i1 {is_safe}, {is_on_one_page(gang, type, pointer, stride * (gang.width - 1))}")
        return _either(
            gang,
            is_safe,
            [vector],
            lambda: [load_span(gang, type, pointer, stride)],
            lambda: [gather_slowly(gang, type, pointer, stride)],
        )
    shifts = [split_constant(each.args[0])[1] - split_constant(offset)[1] for each in run]
    if gang.frame.tables.size(buffer, len(run)):
        return [look_up(gang, buffer, offset, shift) for shift in shifts]
    if len(run) > 1:
        offsets = gang.vector(offset)
        if gang.mask is not None:
            spare = asm.i64("sub", gang.frame.lowest(buffer), shifts[0])
            spare = spare if offset.type is I64 else asm.let(f"trunc i64 {spare} to i32")
            offsets = gang.blend(offset.type, offsets, gang.ramp(offset.type, spare))
        length = len(run) + (len(run) == 3 and type.size >= 4 and gang.frame.has_spare_cell(buffer))
        return gather_runs(gang, type, moved(gang, type, base, shifts[0]), offset.type, offsets, length)[: len(run)]
    if stride and gang.mask is None and not gang.frame.instructions.pay("gather"):
        return [gather_evenly(gang, type, _address(gang, op, gang.scalar(offset)), stride)]

    def gathered() -> Texts:
        return [gather(gang, type, base, offset.type, gang.vector(offset))]

    is_whole = gang.mask is None and gang.width >= gang.isa.lanes and not gang.frame.shares_gathers
    if is_whole and offset.type is I32 and is_window(gang.shapes, gang.isa, op):
        return load_window(gang, op, gathered)
    likely = gang.shapes.likely[offset]
    if likely not in (0, 1):
        return gathered()
    as_expected, first = _has_stride(gang, offset, likely)

    def at_once() -> Texts:
        pointer = _address(gang, op, first)
        if likely:
            return [load_span(gang, type, pointer, 1)]
        return [gang.ramp(type, asm.let(f"load {scalar_type(type)}, ptr {pointer}"))]

    return _either(gang, as_expected, [vector], at_once, gathered)


def _prefetch(gang: Gang, op: Op, pointer: str, stride: int) -> None:
    """Asks for the lines of later gangs. Without that, memory idles while a group works between its bursts of reads.

    With more dimensions it pays only for volumes beyond the caches, and what lies far ahead may be another tile's.
    """
    key = ("prefetched", op.buffer, split_constant(op.args[0])[0])
    if gang.frame.prefetches and op.buffer.space is Space.ARGUMENT and stride > 0 and key not in gang.cache:
        gang.cache[key], distance = pointer, _PREFETCH_BYTES // (1 if gang.frame.function.ndim == 1 else _NEARER)
        if gang.shapes.ragged_loops or gang.frame.has_long_loop:  # What it reads would push a far gang's lines out.
            distance = max(stride * gang.width * op.buffer.type.size, 64)
        for ahead in range(0, stride * gang.width * op.buffer.type.size, 64):
            gang.asm.prefetch(pointer, distance + ahead)


@functools.lru_cache(2)
def _cursors(function: Function) -> set[Value]:
    """Cells that count up, as in a counting sort. Each is the end of a stream, and the processor follows only a few."""
    steps = (split_constant(op.args[1]) for op in function.body.walk() if op.code == "store")
    counts = {base for base, step in steps if step == 1 and operands(base, "load")}
    return counts | {op.result for op in function.body.walk() if op.code == "cast" and op.args[0] in counts}


def store(gang: Gang, run: Sequence[Op]) -> None:
    """One store, or a set from `neighbouring_stores`."""
    op = run[0]
    (offset, value), type, stride = op.args, op.buffer.type, gang.shapes[op.args[0]]
    if stride == 0:
        chosen = gang.lane(value, gang.first_lane(gang.mask))
        gang.asm.do(f"store {scalar_type(type)} {chosen}, ptr {(pointer := _address(gang, op, gang.scalar(offset)))}")
        if offset in _cursors(gang.shapes.function):
            gang.asm.prefetch(pointer, LINE_BYTES)
        return

    def scattered() -> Texts:
        for each in run:
            scatter(gang, type, gang.frame.pointer(op.buffer), offset.type, *map(gang.vector, each.args))
        return []

    def at_once(first: str, stride: int) -> Texts:
        vectors = [gang.vector(each.args[1]) for each in run]
        store_span(gang, type, _address(gang, op, first), stride, vectors, op.buffer in gang.frame.streamed)
        return []

    if stride and is_span(gang.shapes, op) and (abs(stride) == len(run) or gang.isa.has("avx512bw")):
        if gang.mask is None or gang.isa.has("avx512bw"):
            at_once(gang.scalar(offset), stride)
        else:
            # Where there are masked stores at all, they are slow on some processors.
            partly = (lambda: at_once(gang.scalar(offset), 1)) if stride == 1 and can_mask(gang, type) else scattered
            _either(gang, gang.all(gang.mask), [], lambda: at_once(gang.scalar(offset), stride), partly)
    elif len(run) > 1 and not is_span(gang.shapes, op) and gang.width >= 4:

        def transposed() -> Texts:
            vectors = [gang.vector(each.args[1]) for each in run]
            scatter_runs(gang, type, gang.frame.pointer(op.buffer), offset.type, gang.vector(offset), vectors)
            return []

        transposed() if gang.mask is None else _either(gang, gang.all(gang.mask), [], transposed, scattered)
    elif gang.shapes.likely[offset] == 1 and len(run) == 1:
        as_expected, first = _has_stride(gang, offset, 1)
        _either(gang, as_expected, [], lambda: at_once(first, 1), scattered)
    elif stride and gang.mask is None and is_span(gang.shapes, op):
        for each in run:
            scatter_evenly(
                gang, type, _address(gang, each, gang.scalar(each.args[0])), stride, gang.vector(each.args[1])
            )
    else:
        scattered()
