"""Finds sums over bytes that came in words, which a GPU may add four at a time: plain, as products or as distances."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from lanewise.ir import I32, U8, Block, Op, Type, Value
from lanewise.ir.algebra import operands

ONES = "0x01010101u"


class Byte(NamedTuple):
    word: str
    place: int
    type: Type


class Four(NamedTuple):
    """The four terms that the bytes of two words give."""

    code: str
    """The dialect's operation: `products.u8`, `products.i8`, `distances.u8` or `squared_distances.u8`."""
    first: str
    second: str


def long_sums(block: Block, uses: Counter[Value]) -> dict[Op, list[Value]]:
    """The terms of each sum of 32- or 64-bit integers in a block, by its last addition, if there are four or more."""
    sums: dict[Op, list[Value]] = {}
    for op in block.ops:
        if op.code == "add" and op.result.type.is_integer and op.result.type.bits >= 32:
            parts = (sums.pop(arg.op) if arg.op and arg.op in sums and uses[arg] == 1 else [arg] for arg in op.args)
            sums[op] = [term for part in parts for term in part]
    return {op: terms for op, terms in sums.items() if len(terms) >= 4}


def in_fours(terms: list[Value], loaded: Mapping[Value, Byte]) -> tuple[list[Four], list[Value]]:
    """Also gives the terms that are left."""

    def byte(value: Value) -> Byte | None:
        args = operands(value, "cast")
        found = loaded.get(args[0]) if args else None
        return found if found and (value.type.is_signed or found.type is U8) else None

    def difference(value: Value) -> list[Byte | None]:
        return list(map(byte, operands(value, "sub"))) if value.type.is_signed else []

    def kind(value: Value) -> tuple[str, list[Byte | None]]:
        if alone := byte(value):
            return "products", [alone, alone._replace(word=ONES)]
        if (args := operands(value, "cast")) and args[0].type is I32:
            return kind(args[0])
        if args := operands(value, "mul"):
            if args[0] is args[1] and difference(args[0]):
                return "squared_distances", difference(args[0])
            return "products", list(map(byte, args))
        if (args := operands(value, "max")) and operands(args[1], "neg") == args[:1]:
            return "distances", difference(args[0])
        return "", []

    open_fours: dict[Four, dict[int, Value]] = {}
    fours, left = [], []
    for term in terms:
        match kind(term):
            case code, [Byte() as a, Byte() as b] if a[1:] == b[1:] and (a.type is U8 or code == "products"):
                four = Four(f"{code}.{a.type}", a.word, b.word)
                found = open_fours.setdefault(four, {})
                if a.place in found:
                    left.append(term)
                found.setdefault(a.place, term)
                if len(found) == 4:
                    fours.append(four)
                    found.clear()
            case _:
                left.append(term)
    return fours, left + [term for found in open_fours.values() for term in found.values()]
