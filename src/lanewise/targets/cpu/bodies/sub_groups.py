"""Ids within a group, and operations on runs of lanes. A gang always holds whole runs."""

import math

import numpy as np

from lanewise.ir import BOOL, I32, I64, U8, U32, Const, Number, Op, Value
from lanewise.ir.evaluation import EVALUATED, evaluate
from lanewise.targets.cpu.memory.gathers import gather
from lanewise.targets.cpu.memory.tables import permute
from lanewise.targets.cpu.writing.assembler import suffix
from lanewise.targets.cpu.writing.gang import Gang


class Patterns:
    """Values that depend on nothing but the place in the group. Many are the same for every gang: constant vectors."""

    def __init__(self, extents: tuple[int, ...], width: int) -> None:
        self.extents, self.width = extents, width
        self.known: dict[Value, np.ndarray] = {}

    def lanes(self, value: Value) -> list[Number] | None:
        if value not in self.known:
            return None
        gangs = self.known[value].reshape(-1, self.width)
        return list(gangs[0].tolist()) if (gangs == gangs[0]).all() else None

    def learn(self, op: Op) -> None:
        if op.code in ("local_id", "local_index"):
            result = np.arange(-(-math.prod(self.extents) // self.width) * self.width)
            if op.code == "local_id":
                result = result // math.prod(self.extents[op.axis + 1 :])
                result = result % self.extents[op.axis] if math.prod(self.extents[: op.axis]) > 1 else result
        elif op.code in EVALUATED and not op.result.type.is_float and any(arg in self.known for arg in op.args):
            args = [
                arg.type.dtype.type(arg.value) if isinstance(arg, Const) else self.known.get(arg) for arg in op.args
            ]
            if any(arg is None for arg in args):
                return
            result = evaluate(op.code, args, op.result.type)
        else:
            return
        self.known[op.result] = result.astype(op.result.type.dtype)


def local_id(gang: Gang, op: Op) -> str:
    asm, extents, type = gang.asm, gang.frame.function.group_size or (), op.result.type
    first = asm.let(f"trunc i64 {gang.ids['local_index', None]} to i32")
    varies = gang.varies(op.result)
    word, place = (gang.vector_of(I32), gang.ramp(I32, first, 1)) if varies else ("i32", first)
    if op.code == "local_id":
        steps = [("udiv", math.prod(extents[op.axis + 1 :]))]
        steps += [("urem", extents[op.axis])] * (math.prod(extents[: op.axis]) > 1 or extents[op.axis] == 1)
        for code, number in steps:
            place = asm.let(f"{code} {word} {place}, {gang.splat(I32, number) if varies else number}")
    return place if type is I32 else asm.let(f"zext {word} {place} to {gang.type_of(op.result)}")


def vote(gang: Gang, op: Op) -> str:
    """`any` or `ballot`."""
    asm, run = gang.asm, min(op.scope or gang.width, gang.width)
    ballot = asm.let(f"trunc i64 {gang.bits(gang.among_on(gang.vector(op.args[0])))} to i32")
    word = "i32"
    if gang.varies(op.result):
        word, starts = gang.vector_of(U32), gang.constants(U32, [lane - lane % run for lane in range(gang.width)])
        shifted = asm.let(f"lshr {word} {gang.ramp(U32, ballot)}, {starts}")
        ballot = asm.let(f"and {word} {shifted}, {gang.splat(U32, (1 << run) - 1)}")
    return ballot if op.code == "ballot" else asm.let(f"icmp ne {word} {ballot}, zeroinitializer")


def shuffle(gang: Gang, op: Op, pattern: list[int] | None) -> str:
    asm, (value, place), run = gang.asm, op.args, min(op.scope or gang.width, gang.width)
    if gang.shapes[value] == 0:
        return gang.scalar(value)
    if not gang.varies(op.result):
        return gang.lane(value, asm.i64("and", asm.let(f"zext i32 {gang.scalar(place)} to i64"), run - 1))
    starts = [lane - lane % run for lane in range(gang.width)]
    vector, source, words = gang.vector_of(value.type), gang.vector(value), gang.vector_of(I32)
    if isinstance(place, Const) or pattern:
        places = [place.value] * gang.width if isinstance(place, Const) else pattern or []
        return asm.shuffle(
            vector, source, "poison", [start + to % run for start, to in zip(starts, places, strict=False)]
        )
    within = asm.let(f"and {words} {gang.vector(place)}, {gang.splat(I32, run - 1)}")
    index = asm.let(f"or {words} {within}, {gang.constants(I32, starts)}")
    lanes = gang.isa.vector_bits // 32
    if value.type.bits == 32 and gang.isa.has("avx2"):
        whole = asm.let(f"bitcast {vector} {source} to {words}")
        orders = ([(first + lane) % gang.width for lane in range(lanes)] for first in range(0, gang.width, lanes))
        found = permute(gang, I32, [asm.shuffle(words, whole, "poison", order) for order in orders], index)
        return asm.let(f"bitcast {words} {found} to {vector}")
    cell = U8 if value.type is BOOL else value.type
    if value.type is BOOL:
        source = asm.let(f"zext {vector} {source} to {gang.vector_of(cell)}")
    found = gather(gang, cell, gang.stage(1, cell, source).pointer, I32, index)
    return asm.let(f"icmp ne {gang.vector_of(cell)} {found}, zeroinitializer") if value.type is BOOL else found


def least(gang: Gang, value: Value) -> str:
    vector, among_on = gang.vector_of(I64), gang.blend(I64, gang.vector(value), gang.splat(I64, I64.max))
    return gang.asm.call("i64", f"llvm.vector.reduce.smin.{suffix(vector)}", f"{vector} {among_on}")


def has_few_runs(gang: Gang, op: Op) -> str:
    asm, before = gang.asm, [0, *range(gang.width - 1)]
    lanes = gang.bits(gang.on)
    continuing = asm.i64("shl", lanes, 1)
    for key in op.args:
        type, keys = gang.vector_of(key.type), gang.vector(key)
        is_alike = asm.let(f"icmp eq {type} {keys}, {asm.shuffle(type, keys, 'poison', before)}")
        continuing = asm.i64("and", continuing, gang.bits(is_alike))
    starts = asm.i64("and", lanes, asm.i64("xor", continuing, -1))
    return asm.i64("icmp ule", asm.intrinsic("ctpop", "i64", starts), op.scope)
