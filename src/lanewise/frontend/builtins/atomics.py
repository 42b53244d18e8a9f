"""`lw.atomic`, on one element or on each of several."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lanewise.frontend.arrays.access import cell_offsets, element_at, from_cell, in_buffer, store, view_of
from lanewise.frontend.arrays.broadcasting import value_at
from lanewise.frontend.arrays.picking import Picks, is_picking
from lanewise.frontend.arrays.reinterpreting import refuse_if_reinterpreted
from lanewise.frontend.arrays.spaces import Index, allocated, each
from lanewise.frontend.arrays.stores import right_side
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Scalar, Term, describe
from lanewise.frontend.values.conversions import convert, number
from lanewise.frontend.values.kinds import CATEGORY, PART_TYPE, name_of
from lanewise.ir import F32, U16, Atomic, Buffer, Space, Value
from lanewise.ir.swapping import swap
from lanewise.language import atomic

from .registry import compiles


@compiles(atomic.fence)
def _fence(cx: Context) -> None:
    cx.emit("fence")


_OPERANDS = {"add": ("ifc", "numbers"), **dict.fromkeys(("and", "or", "xor"), ("bi", "bools and integers"))}


def _atomic(kind: str, cx: Context, a: Term, index: Term, *values: Term) -> Term:
    if type(a) is not Array:
        raise Refusal(f"An atomic needs an array and an index, not {describe(a)}: write lw.atomic.add(a, i, v).")
    categories, wanted = _OPERANDS.get(kind, ("bif", "bools and real numbers"))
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
        olds = []
        for part, offset in enumerate(cell_offsets(cx, element)):
            cells = [cx.cast(operand.parts[part], buffer.type) for operand in operands]
            if element.kind is np.float16 and kind in ("add", "min", "max"):
                olds.append(swap(cx, buffer, offset, partial(_combined_halves, cx, kind, cells[0])))
            else:
                olds.append(cx.emit("atomic", [offset, *cells], [buffer.type], Atomic(buffer, kind)).result)
        return Scalar(element.kind, tuple(from_cell(cx, old, PART_TYPE[element.kind]) for old in olds))

    return in_buffer(cx, element, access)


def _combined_halves(cx: Context, kind: str, new: Value, old: Value) -> Value:
    a, b = (cx.pure("from_half", half, type=F32) for half in (old, new))
    if kind == "add":
        return cx.pure("to_half", cx.pure("add", a, b), type=U16)
    return cx.pure("select", cx.pure("lt", *((b, a) if kind == "min" else (a, b))), new, old)


def _update(kind: str, cx: Context, a: Term, index: Term, v: Term) -> Term:
    return _atomic(kind, cx, a, index, v)


for _kind in ("add", "min", "max", "and", "or", "xor", "exchange", "store"):
    compiles(getattr(atomic, f"{_kind}_" if _kind in ("and", "or") else _kind))(partial(_update, _kind))
compiles(atomic.load)(lambda cx, a, index: _atomic("load", cx, a, index))
compiles(atomic.compare_exchange)(
    lambda cx, a, index, expected, v: _atomic("compare_exchange", cx, a, index, expected, v)
)
