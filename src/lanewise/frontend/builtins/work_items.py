"""Ids, scratch memory and barriers."""

import dataclasses
from collections.abc import Callable
from functools import partial

from lanewise.frontend.arrays import buffers
from lanewise.frontend.arrays.broadcasting import require_shapes
from lanewise.frontend.arrays.indexes import ZERO, constant_integer, constant_length, index_value, size_value
from lanewise.frontend.arrays.spaces import allocated
from lanewise.frontend.arrays.structured import made
from lanewise.frontend.context import Context
from lanewise.frontend.objects.structure import field_names, is_record_class
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import Array, Bound, Scalar, Term, integer, is_plain, sequence_items
from lanewise.frontend.values.conversions import scalar
from lanewise.frontend.values.kinds import Kind
from lanewise.frontend.values.results import form_of
from lanewise.frontend.values.tuples import read_tuple
from lanewise.ir import I64, Const, Space, Value, const
from lanewise.ir.builder import StandIn
from lanewise.language import ids, intrinsics, memory

from .numbers import kind_from, structured_dtype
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


compiles(intrinsics.keywords_apart)(lambda cx, keywords: intrinsics.keywords_apart(keywords.values))
compiles(intrinsics.with_keywords)(lambda cx, f, names, values: Bound(f, (), dict(zip(names, values, strict=True))))


@compiles(intrinsics.announce)
def _announce(cx: Context, value: Term) -> None:
    cx.announced = form_of(cx, value)


@compiles(ids.local_linear_id)
def local_linear_id(cx: Context) -> Scalar:
    cx.group_size()
    return integer(cx.pure("local_index", type=I64))


def _allocate(make: Callable[..., Array], cx: Context, shape: Term, dtype: Term) -> Term:
    given = sequence_items(shape)
    parts = (shape,) if given is None else given
    name = cx.frame.scope.assigned_to.get(cx.node, f"the {make.__name__} of line {cx.site.lineno}")
    if (fields := structured_dtype(dtype)) is None:
        return _allocate_numbers(make, cx, name, parts, dtype)

    def field(title: str, own: Term, lengths: tuple[Value, ...]) -> Array:
        return _allocate_numbers(make, cx, title, tuple(map(size_value, lengths)), own)

    return made(cx, name, fields, tuple(index_value(cx, part, "An array's shape") for part in parts), field)


def _allocate_numbers(
    make: Callable[..., Array], cx: Context, name: str, parts: tuple[Term, ...], dtype: Term
) -> Array:
    shape = parts[0] if len(parts) == 1 else parts
    if isinstance(dtype, type) and is_record_class(dtype):
        first = field_names(dtype)[0]
        raise Refusal(
            f"An array holds numbers, and {dtype.__name__} is a record: make an array for each field, such as "
            f"`{first} = lw.{make.__name__}({shape if is_plain(shape) else 'shape'}, np.float32)`."
        )
    if make is buffers.local_array and any(type(part) is Scalar for part in parts):
        lengths = [constant_length(cx, index_value(cx, part, "An array's shape")) for part in parts]
        if not all(isinstance(length, Const) for length in lengths):
            return _local_array_of_the_launch(cx, kind_from(dtype), lengths)
    extents = tuple(constant_integer(cx, part, "An array's shape") for part in parts)
    if not all(0 <= extent < 2**40 for extent in extents):
        raise Refusal(f"An array cannot have the shape {extents}: use small extents that are not negative.")
    return make(cx, name, kind_from(dtype), extents)


def _local_array_of_the_launch(cx: Context, kind: Kind, lengths: list[Value]) -> Array:
    cx.group_size()
    if not all(map(_is_fixed_by_the_launch, lengths)):
        raise Refusal(
            "A local array's shape may come from constants, shapes and integer arguments, which the whole group "
            "shares: make it as long as it can get, and slice it."
        )
    for length in lengths:
        require_shapes(cx, cx.pure("le", ZERO, length), ["negative dimensions are not allowed"])
    name = cx.frame.scope.assigned_to.get(cx.node, "")
    return dataclasses.replace(allocated(cx, kind, lengths, space=Space.LOCAL), name=name)


def _is_fixed_by_the_launch(value: Value) -> bool:
    op = value.op
    if op is None or not op.args:
        return isinstance(value, Const) or (op is not None and op.code == "slot")
    return op.is_pure and all(map(_is_fixed_by_the_launch, op.args))


compiles(memory.local_array)(partial(_allocate, buffers.local_array))
compiles(memory.private_array)(partial(_allocate, buffers.private_array))


@compiles(memory.barrier)
def _barrier(cx: Context) -> None:
    cx.group_size()
    cx.emit("barrier")
