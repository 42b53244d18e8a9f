"""Ids, scratch memory, barriers and atomics."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lanewise.frontend.arrays import buffers
from lanewise.frontend.arrays.access import cell_offsets, from_cell, in_buffer, view_of
from lanewise.frontend.arrays.indexes import constant_integer
from lanewise.frontend.context import Context
from lanewise.frontend.objects.structure import field_names, is_record_class
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Bound, Scalar, Term, describe, integer, sequence_items
from lanewise.frontend.values.conversions import convert, number, scalar
from lanewise.frontend.values.kinds import CATEGORY, PART_TYPE, name_of
from lanewise.frontend.values.results import form_of
from lanewise.frontend.values.tuples import read_tuple
from lanewise.ir import F32, I64, U16, Atomic, Buffer, Space, Value, const
from lanewise.ir.builder import StandIn
from lanewise.ir.swapping import swap
from lanewise.language import atomic, ids, intrinsics, memory

from .numbers import kind_from
from .registry import compiles


def _in_group(code: str, cx: Context, axis: int) -> Scalar:
    cx.group_size()
    return integer(cx.pure(code, type=I64, attr=axis))


_IDS: dict[Callable[..., Term], Callable[[Context, int], Term]] = {
    ids.global_id: lambda cx, axis: integer(cx.stand_in.ids[axis] if cx.stand_in else cx.visible_id(axis)),
    ids.global_size: lambda cx, axis: integer(cx.stand_in.size[axis] if cx.stand_in else cx.slot(axis)),
    ids.local_id: partial(_in_group, "local_id"),
    ids.group_id: partial(_in_group, "group_id"),
    ids.group_size: lambda cx, axis: cx.group_size()[axis],
    ids.group_count: lambda cx, axis: integer(cx.pure("floordiv", cx.slot(axis), const(I64, cx.group_size()[axis]))),
}


def _place(function: Callable[..., Term], cx: Context, d: Term = None) -> Term:
    ndim = len(cx.stand_in.ids) if cx.stand_in else cx.function.signature.id_count
    if type(d) is int:
        if not -ndim <= d < ndim:
            raise Refusal(f"This launch is {ndim}-D, so lw.{function.__name__} has no axis {d}: give `size` more axes.")
        return _IDS[function](cx, d % ndim)
    along_each = tuple(_IDS[function](cx, axis) for axis in range(ndim))
    if d is None:
        return along_each[0] if ndim == 1 else along_each
    return read_tuple(cx, along_each, d, function.__name__)


for _function in _IDS:
    compiles(_function)(partial(_place, _function))


@compiles(intrinsics.as_item)
def _as_item(cx: Context, place: tuple[Term, ...], size: tuple[Term, ...], work: Term) -> Term:
    outer, cx.stand_in = cx.stand_in, StandIn(*(tuple(scalar(n).value for n in each) for each in (place, size)))
    try:
        return cx.call(work)
    finally:
        cx.stand_in = outer


@compiles(intrinsics.item_id)
def _item_id(cx: Context, place: Term, length: Term, axis: int) -> Scalar:
    return integer(cx.pure("item_id", scalar(place).value, scalar(length).value, attr=axis))


compiles(intrinsics.with_keywords)(lambda cx, f, names, values: Bound(f, (), dict(zip(names, values, strict=True))))


@compiles(intrinsics.announce)
def _announce(cx: Context, value: Term) -> None:
    cx.memo["announced"] = form_of(cx, value)


@compiles(ids.local_linear_id)
def local_linear_id(cx: Context) -> Scalar:
    cx.group_size()
    return integer(cx.pure("local_index", type=I64))


def _allocate(make: Callable[..., Array], cx: Context, shape: Term, dtype: Term) -> Array:
    given = sequence_items(shape)
    extents = tuple(constant_integer(cx, part, "An array's shape") for part in ((shape,) if given is None else given))
    if not all(0 <= extent < 2**40 for extent in extents):
        raise Refusal(f"An array cannot have the shape {extents}: use small extents that are not negative.")
    if isinstance(dtype, type) and is_record_class(dtype):
        first = field_names(dtype)[0]
        raise Refusal(
            f"An array holds numbers, and {dtype.__name__} is a record: make an array for each field, such as "
            f"`{first} = lw.{make.__name__}({extents[0] if given is None else extents}, np.float32)`."
        )
    return make(
        cx,
        cx.frame.scope.assigned_to.get(cx.node, f"the {make.__name__} of line {cx.site.lineno}"),
        kind_from(dtype),
        extents,
    )


compiles(memory.local_array)(partial(_allocate, buffers.local_array))
compiles(memory.private_array)(partial(_allocate, buffers.private_array))


@compiles(memory.barrier)
def _barrier(cx: Context) -> None:
    cx.group_size()
    cx.emit("barrier")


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
    element = view_of(cx, a, index)
    if element.shape:
        raise Refusal(f"An atomic works on one element of {describe(a)}: give it a tuple with an index for each axis.")
    operands = [convert(cx, number(value, "An atomic"), a.kind) for value in values]

    def access(buffer: Buffer) -> Scalar:
        olds = []
        for part, offset in enumerate(cell_offsets(cx, element)):
            cells = [cx.cast(operand.parts[part], buffer.type) for operand in operands]
            if a.kind is np.float16 and kind in ("add", "min", "max"):
                olds.append(swap(cx, buffer, offset, partial(_combined_halves, cx, kind, cells[0])))
            else:
                olds.append(cx.emit("atomic", [offset, *cells], [buffer.type], Atomic(buffer, kind)).result)
        return Scalar(a.kind, tuple(from_cell(cx, old, PART_TYPE[a.kind]) for old in olds))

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
