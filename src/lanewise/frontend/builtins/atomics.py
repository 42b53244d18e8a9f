"""`lw.atomic`, on one element or on each of several."""

import operator
from collections.abc import Sequence
from functools import partial

from lanewise.frontend.arrays.access import cell_offsets, element_at, from_cell, in_buffer, store, view_of
from lanewise.frontend.arrays.broadcasting import value_at
from lanewise.frontend.arrays.picking import Picks, is_picking
from lanewise.frontend.arrays.reinterpreting import from_stored, refuse_if_reinterpreted, to_stored
from lanewise.frontend.arrays.spaces import Index, allocated, each
from lanewise.frontend.arrays.stores import right_side
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values import arithmetic, comparisons
from lanewise.frontend.values.classes import Array, Scalar, Term, describe
from lanewise.frontend.values.conversions import convert, number, scalar
from lanewise.frontend.values.kinds import CATEGORY, PART_TYPE, REAL_KIND, is_half, is_time, name_of
from lanewise.ir import Atomic, Buffer, Space, Value
from lanewise.ir.swapping import swap
from lanewise.language import atomic

from .registry import compiles


@compiles(atomic.fence)
def _fence(cx: Context) -> None:
    cx.emit("fence")


_OPERANDS = {
    "add": ("ifcm", "numbers and durations"),
    **dict.fromkeys(("and", "or", "xor"), ("bi", "bools and integers")),
}


def _atomic(kind: str, cx: Context, a: Term, index: Term, *values: Term) -> Term:
    if type(a) is not Array:
        raise Refusal(f"An atomic needs an array and an index, not {describe(a)}: write lw.atomic.add(a, i, v).")
    categories, wanted = _OPERANDS.get(kind, ("bifmM", "bools, real numbers and times"))
    if CATEGORY[a.kind] not in categories:
        raise Refusal(f"This atomic works on {wanted}, not {name_of(a.kind)}: use such an array.")
    if any(buffer.space not in (Space.ARGUMENT, Space.LOCAL) for buffer in a.buffers):
        raise Refusal("An atomic needs an argument or a local array: no other item sees this one, so index it plainly.")
    if is_picking(index):
        picks = Picks(cx, a, index)
        shape, element = picks.shape, picks.element
    else:
        view = view_of(cx, a, index)
        shape, element = view.shape, partial(element_at, cx, view)
    if not shape:
        return _on_element(kind, cx, element(()), values)
    sources = [right_side(cx, value, shape, a.kind) for value in values]
    olds = allocated(cx, a.kind, shape)

    def one(at: Index) -> None:
        old = _on_element(kind, cx, element(at), [value_at(cx, source, at) for source in sources])
        store(cx, element_at(cx, olds, at), old)

    each(cx, shape, one)
    return olds


def _on_element(kind: str, cx: Context, element: Array, values: Sequence[Term]) -> Term:
    operands = [convert(cx, number(value, "An atomic on one element"), element.kind) for value in values]

    def access(buffer: Buffer) -> Scalar:
        refuse_if_reinterpreted(buffer, element.kind, "An atomic")
        olds, real = [], REAL_KIND.get(element.kind, element.kind)
        for part, offset in enumerate(cell_offsets(cx, element)):
            if kind in ("add", "min", "max") and (buffer.is_swapped or is_half(real) or is_time(real)):
                operand = Scalar(real, (operands[0].parts[part],))
                olds.append(swap(cx, buffer, offset, partial(_combined, cx, kind, buffer, operand)))
            else:
                cells = [to_stored(cx, buffer, operand.parts[part], real) for operand in operands]
                olds.append(cx.emit("atomic", [offset, *cells], [buffer.type], Atomic(buffer, kind)).result)
        parts = (from_cell(cx, from_stored(cx, buffer, old, real), PART_TYPE[real]) for old in olds)
        return Scalar(element.kind, tuple(parts))

    return in_buffer(cx, element, access)


def _combined(cx: Context, kind: str, buffer: Buffer, new: Scalar, cell: Value) -> Value:
    """The next value of a cell that is not the number itself."""
    old = Scalar(new.kind, (from_stored(cx, buffer, cell, new.kind),))
    if kind == "add":
        return to_stored(cx, buffer, scalar(arithmetic.binary(cx, operator.add, old, new)).value, new.kind)
    wins = scalar(comparisons.compare(cx, operator.lt if kind == "min" else operator.gt, new, old)).value
    return cx.pure("select", wins, to_stored(cx, buffer, new.value, new.kind), cell)


def _update(kind: str, cx: Context, a: Term, index: Term, v: Term) -> Term:
    return _atomic(kind, cx, a, index, v)


for _kind in ("add", "min", "max", "and", "or", "xor", "exchange", "store"):
    compiles(getattr(atomic, f"{_kind}_" if _kind in ("and", "or") else _kind))(partial(_update, _kind))
compiles(atomic.load)(lambda cx, a, index: _atomic("load", cx, a, index))
compiles(atomic.compare_exchange)(
    lambda cx, a, index, expected, v: _atomic("compare_exchange", cx, a, index, expected, v)
)
