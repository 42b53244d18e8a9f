"""Finds accesses to neighbouring cells, such as `x[4 * i + j]`, that can be one aligned, wide load or store.

The alignment of addresses and strides is speculated, and so becomes part of the variant's guard.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.analysis.safety import extent
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Buffer, Const, Function, Op, Space, Value
from lanewise.ir.bounds import Bound
from lanewise.ir.operations import ACCESSES, FAULTS, ORDERS, WRITES
from lanewise.transforms.scalar.layout import is_large

VECTOR_BYTES = 16
_WIDTHS = (16, 8, 4, 2)
_SHORTEST_RUN, _LONGEST_RUN = 8, 64
"""Bytes that are worth loading as words even where they start in the middle of one."""

_Terms = tuple[Value, ...]
_Family = dict[int, Op]
"""Loads, or stores, that may all happen at once, by the constant part of their offsets."""


@dataclass(frozen=True, eq=False)
class WideAccess:
    width: int
    cells: dict[Op, int]
    """Each member's place in it, in program order."""
    is_aligned: bool = True
    """If not, it loads bytes, from the aligned words around them."""

    @property
    def leader(self) -> Op:
        """The member at which it happens: the first load, or the last store."""
        first, *_, last = self.cells
        return first if first.code == "load" else last


def wide_accesses(function: Function, assumptions: Assumptions) -> dict[Op, WideAccess]:
    """The wide access that each load or store is part of, if any."""
    alignment = _Alignment(function, assumptions)
    found: dict[Op, WideAccess] = {}
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        for buffer, terms, family in _families(block):
            if len(family) < 2 or not function.is_alone(buffer):
                continue
            for width in _WIDTHS:
                if width == 2:
                    found.update(_byte_runs(buffer, {c: op for c, op in family.items() if op not in found}, alignment))
                for first in sorted({cell - cell % width for cell in family}):
                    cells = {op: cell - first for cell, op in family.items() if 0 <= cell - first < width}
                    if found.keys().isdisjoint(cells) and _can_merge(family, first, width, len(cells)):
                        if alignment.holds(buffer, terms, width):
                            found.update(dict.fromkeys(cells, WideAccess(width, cells)))
    return found


def _byte_runs(buffer: Buffer, family: _Family, alignment: "_Alignment") -> Iterator[tuple[Op, WideAccess]]:
    remaining = sorted(cell for cell, op in family.items() if op.code == "load" and buffer.type.size == 1)
    while remaining:
        first = remaining[0]
        width = sum(cell - first == index for index, cell in enumerate(remaining[:_LONGEST_RUN])) // 4 * 4
        if width >= _SHORTEST_RUN and alignment.is_whole_words(buffer):
            cells = {op: cell - first for cell, op in family.items() if 0 <= cell - first < width}
            yield from dict.fromkeys(cells, WideAccess(width, cells, is_aligned=False)).items()
        del remaining[: max(width, 1)]


def _can_merge(family: _Family, first: int, width: int, count: int) -> bool:
    """A load may also read cells that nothing asked for, as long as they lie between two that are in the array."""
    is_load = next(iter(family.values())).code == "load"
    return count == width or (is_load and count > 1 and min(family) <= first and first + width - 1 <= max(family))


def _split(offset: Value) -> tuple[_Terms, int]:
    """The terms of a sum that are not constants, and the sum of those that are."""
    terms: list[Value] = []
    constant, pending = 0, [offset]
    while pending:
        value = pending.pop()
        if isinstance(value, Const):
            constant += value.value
        elif value.op is not None and value.op.code == "add" and len(terms) + len(pending) < 16:
            pending += value.op.args
        else:
            terms.append(value)
    return tuple(terms), constant


def _families(block: Block) -> Iterator[tuple[Buffer, _Terms, _Family]]:
    """Loads and stores with the same terms may pass each other, except at the same cell."""
    open_families: dict[tuple[str, Buffer, _Terms], _Family] = {}
    for op in block.ops:
        terms, cell = _split(op.args[0]) if op.code in ("load", "store") else (None, 0)
        inside = [inner for inner in op.walk() if inner.code != "break_if" or inner is op]
        # No access moves past what may make it valid or visible.
        is_fence = any(inner.has(FAULTS | ORDERS) or inner.code == "break_if" for inner in inside)
        accesses = [inner for inner in inside if inner.has(ACCESSES)]
        for key, family in list(open_families.items()) if is_fence or accesses else ():
            code, buffer, own_terms = key
            conflicts = any(inner.buffer is buffer and (inner.has(WRITES) or code == "store") for inner in accesses)
            # A load that joins its family later could be of any cell but those that the family has.
            passes = terms == own_terms and (cell in family) == (code == "load")
            if is_fence or (conflicts and not passes):
                yield buffer, own_terms, open_families.pop(key)
        if terms is not None and op.buffer.space is Space.ARGUMENT:
            open_families.setdefault((op.code, op.buffer, terms), {}).setdefault(cell, op)
    yield from ((buffer, terms, family) for (_, buffer, terms), family in open_families.items())


class _Alignment:
    def __init__(self, function: Function, assumptions: Assumptions) -> None:
        self.function, self.assumptions = function, assumptions
        self.sources = {
            param: (first, following)
            for op in function.body.walk()
            if op.code == "loop"
            for param, first, following in zip(op.blocks[0].params, op.args, op.blocks[0].yields, strict=True)
        }
        """For a loop's variable, its first value and its next."""

    def holds(self, buffer: Buffer, terms: _Terms, width: int) -> bool:
        size = width * buffer.type.size
        if size > VECTOR_BYTES:
            return False
        return self._suppose([self._slot(buffer.slot, size), *(self._multiple(term, width) for term in terms)])

    def is_whole_words(self, buffer: Buffer) -> bool:
        """Whether the aligned word around each of an array's bytes lies inside it."""
        span = extent(self.function, self.assumptions, buffer)
        ends = [None] if span is None else [self._divides(span[0], 4), self._divides(span[1] + 1, 4)]
        return self._suppose([self._slot(buffer.slot, 4), *ends])

    def _suppose(self, parts: list[list[Bound] | None]) -> bool:
        claims = _all(parts)
        if claims is None or not self.assumptions.worthwhile(is_large(self.function, self.assumptions)):
            return False
        return self.assumptions.suppose(*claims, wish=True)

    def _slot(self, index: int, factor: int) -> list[Bound] | None:
        return self._divides(self.assumptions.slot(self.function, index), factor)

    def _divides(self, bound: Bound | None, factor: int) -> list[Bound] | None:
        quotient = None if bound is None else self.assumptions.quotient(bound, factor)
        return None if bound is None or quotient is None else [quotient * factor - bound]

    def _multiple(self, value: Value, factor: int, depth: int = 8) -> list[Bound] | None:
        """What must hold for `value` to be a multiple of `factor`, a power of two. None if nothing would do."""
        op = value.op
        if factor == 1 or (isinstance(value, Const) and value.type.is_integer and value.value % factor == 0):
            return []
        if not depth or not value.type.is_integer:
            return None

        def both(*values: Value) -> list[Bound] | None:
            return _all([self._multiple(value, factor, depth - 1) for value in values])

        if op is None:
            if value not in self.sources:
                return None
            first, following = self.sources[value]
            terms, step = _split(following)
            return both(first) if terms == (value,) and step % factor == 0 else None
        match op.code, op.args:
            case "slot", _ if op.slot < len(self.assumptions.samples[0]):
                return self._slot(op.slot, factor)
            case "global_id", _:
                return [] if self.function.tile and self.function.tile[op.axis] % factor == 0 else None
            case "add" | "sub" | "neg" | "cast", args:
                return both(*args)
            case "mul", [x, Const(value=constant)]:
                return self._multiple(x, factor // math.gcd(factor, constant), depth - 1)
            case "shl", [x, Const(value=places)]:
                return self._multiple(x, max(factor >> places % value.type.bits, 1), depth - 1)
            case "mul", args:
                return min((c for c in map(both, args) if c is not None), key=self._rank, default=None)
        return None

    def _rank(self, claims: list[Bound]) -> tuple[bool, int]:
        return not self.assumptions.holds(*claims), len(claims)


def _all(parts: list[list[Bound] | None]) -> list[Bound] | None:
    return None if None in parts else [claim for part in parts for claim in part or ()]
