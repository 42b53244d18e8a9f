"""Joins axes that lie one after the other in memory: `a[k // n, k % n]` is cell `k` where rows are `n` cells apart."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanewise.analysis.speculation import Assumptions
from lanewise.ir import I64, Const, Function, Op, Value, const
from lanewise.ir.algebra import operands
from lanewise.ir.bounds import Bound
from lanewise.transforms.scalar.simplify import Simplifier

_MOST_TERMS = 24


class _Term(NamedTuple):
    place: Value
    stride: Value


def merge_axes(function: Function, assumptions: Assumptions) -> Function:
    merged = {}
    for op in function.body.walk():
        if op.code in ("load", "store", "update") and (terms := _merged(function, assumptions, op.args[0])):
            merged[op] = terms
    return _Merger(function, merged).run() if merged else function


def _merged(function: Function, assumptions: Assumptions, offset: Value) -> list[_Term] | None:
    def bound(value: Value) -> Bound | None:
        if isinstance(value, Const):
            return int(value.value)
        return assumptions.slot(function, value.op.slot) if value.op and value.op.code == "slot" else None

    def joined(row: _Term, column: _Term) -> _Term | None:
        whole = _division(column.place, "mod")
        if whole is None or whole != _division(row.place, "floordiv"):
            return None
        length, step, gap = bound(whole[1]), bound(column.stride), bound(row.stride)
        span = None if length is None or step is None else assumptions.product(length, step)
        is_next = span is not None and gap is not None and assumptions.suppose(span - gap, gap - span)
        return _Term(whole[0], column.stride) if is_next else None

    terms = list(_terms(offset, _MOST_TERMS))
    count = len(terms)
    while found := next(((a, b, both) for a in terms for b in terms if (both := joined(a, b))), None):
        row, column, both = found
        terms.remove(row)
        terms[terms.index(column)] = both
    return terms if len(terms) < count else None


def _terms(offset: Value, depth: int) -> Iterator[_Term]:
    if depth and (parts := operands(offset, "add")):
        yield from _terms(parts[0], depth - 1)
        yield from _terms(parts[1], depth // 2)
    else:
        yield _Term(*(operands(offset, "mul") or (offset, const(I64, 1))))


def _division(value: Value, code: str) -> tuple[Value, Value] | None:
    """What is divided, and by what. Powers of two have become masks and shifts."""
    match code, operands(value, "and" if code == "mod" else "shr"), operands(value, code):
        case _, _, [whole, length]:
            return whole, length
        case "mod", [whole, Const(value=mask)], _ if mask > 0 and (mask + 1).bit_count() == 1 and mask < 1 << 62:
            return whole, const(I64, mask + 1)
        case "floordiv", [whole, Const(value=bits)], _ if 0 <= bits < 62:
            return whole, const(I64, 1 << bits)
    return None


class _Merger(Simplifier):
    def __init__(self, function: Function, merged: dict[Op, list[_Term]]) -> None:
        super().__init__(function)
        self.merged = merged

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.merged:
            steps = (self.builder.pure("mul", *self.news(term)) for term in self.merged[op])
            offset = functools.reduce(functools.partial(self.builder.pure, "add"), steps)
            op = Op(
                op.code, [offset, *op.args[1:]], [result.type for result in op.results], op.attr, op.site, op.blocks
            )
        return super().rewrite(op)
