"""`lw.group` and `lw.sub_group`: checks and converts the arguments, and inlines `language/collectives.py`."""

import contextlib
import math
import operator
from functools import partial

import numpy as np

from lanewise.errors import BarrierError, LaunchError
from lanewise.frontend.arrays.access import Cells
from lanewise.frontend.arrays.buffers import local_array
from lanewise.frontend.arrays.indexes import index_value
from lanewise.frontend.arrays.spelling import restored, spelled_out
from lanewise.frontend.arrays.stores import as_operand
from lanewise.frontend.context import Context
from lanewise.frontend.objects.records import method_of
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.values.classes import (
    Array,
    Handler,
    Record,
    Scalar,
    Term,
    as_variable,
    describe,
    integer,
    is_number,
    kind_of,
)
from lanewise.frontend.values.conversions import scalar, without_subclass
from lanewise.frontend.values.joins import (
    Layout,
    converted,
    describe_layout,
    layout_of,
    map_parts,
    part_types,
    unify,
)
from lanewise.frontend.values.kinds import CATEGORY, DTYPES, kind_of_dtype
from lanewise.frontend.values.operators import as_bool, truth
from lanewise.ir import BOOL, I32, I64, U32, Block, Const, Value, const
from lanewise.language import collectives, group, intrinsics, sub_group

from .registry import compiles
from .work_items import local_linear_id


def _width(cx: Context, scope: Term) -> int | None:
    """None for the group, or the size of a sub-group."""
    size = cx.group_size()
    if scope is group:
        return None
    width = cx.function.signature.sub_group_size
    if math.prod(size) % width:
        given = size[0] if len(size) == 1 else size
        raise LaunchError(
            f"group_size={given} does not hold whole sub-groups of {width} items, which {cx.function.name} uses: "
            f"make it {-(-math.prod(size) // width) * width} items, or pass a smaller sub_group_size to lw.kernel."
        )
    return width


def _shared(cx: Context, value: Term) -> Term:
    """A value that items can hand to each other. `restored` gives its arrays back."""
    value = as_variable(spelled_out(cx, without_subclass(value), "A collective"))
    if not (is_number(value) or isinstance(value, tuple | Record)):
        raise Refusal(
            f"A collective takes numbers, small arrays, or tuples or records of them, not {describe(value)}: "
            "give it those."
        )
    return value


def _operands(cx: Context, v: Term, op: Term, initial: Term = None) -> tuple[Term, Term, Term]:
    """`v`, `op` and `initial` for `language/collectives.py`, in one type that also holds what `op` makes."""
    v = without_subclass(v)
    kind = v.kind if type(v) is Array else kind_of(v)
    if op is operator.add and kind is None and not method_of(cx, v, "__add__"):
        raise Refusal(f"Combining {describe(v)} needs an `op`: pass a function of two such values.")
    if op is operator.add and kind is not None and CATEGORY[kind] in "bi" and DTYPES[kind].itemsize < 4:
        v = cx.call(np.uint32 if DTYPES[kind].kind == "u" else np.int32, v)
    if type(v) is Array and initial is not None:
        initial = cx.call(np.full_like, v, initial, cx.call(np.result_type, v, as_operand(cx, initial)))

    def on_shared(cx: Context, a: Term, b: Term) -> Term:
        return spelled_out(cx, cx.call(op, restored(cx, a), restored(cx, b)), "A collective")

    v, initial = _shared(cx, v), None if initial is None else _shared(cx, initial)
    layout = layout_of(v) if initial is None else _widened(layout_of(v), initial, "`initial`")
    v = converted(cx, v, layout)
    with cx.inside(Block()), contextlib.suppress(Unreachable):
        layout = _widened(layout, as_variable(on_shared(cx, v, v)), "the result of `op`")
    return converted(cx, v, layout), Handler(on_shared), None if initial is None else converted(cx, initial, layout)


def _widened(layout: Layout, other: Term, name: str) -> Layout:
    try:
        return unify(layout, layout_of(other))
    except Refusal:
        problem = f"`v` is {describe_layout(layout)}, and {name} is {describe(other)} that does not match it"
        raise Refusal(f"{problem}: give both one type.") from None


def _reduce(scope: Term, cx: Context, v: Term, op: Term = operator.add) -> Term:
    return restored(cx, cx.call(collectives.reduce, *_operands(cx, v, op)[:2], _width(cx, scope)))


def _scan(
    scope: Term, cx: Context, v: Term, op: Term = operator.add, *, initial: Term = None, exclusive: Term = False
) -> Term:
    exclusive = truth(cx, exclusive)
    if isinstance(exclusive, Value):
        raise Refusal("`exclusive` must be a constant: write True or False, or annotate its parameter lw.Const[bool].")
    if exclusive and initial is None:
        if op is not operator.add or not (is_number(v) or type(v) is Array):
            raise Refusal("An exclusive scan with an `op` has no value for its first item: pass `initial`.")
        initial = 0
    return restored(cx, cx.call(collectives.scan, *_operands(cx, v, op, initial), exclusive, _width(cx, scope)))


def _broadcast(scope: Term, cx: Context, v: Term, source: Term = 0) -> Term:
    width = _width(cx, scope)
    count = width or math.prod(cx.group_size())
    place = integer(index_value(cx, source, "The source of a broadcast"))
    fits = cx.pure("within", place.value, const(I64, count))
    cx.require(fits, IndexError, "the source ", place, f" of a broadcast is out of range for {count} items")
    # An item that has faulted still takes part, so its source must be safe.
    place = integer(cx.pure("select", fits, place.value, const(I64, 0)))
    if cx.function.signature.checked and not isinstance(place.value, Const):
        first = scalar(cx.call(collectives.broadcast, place, 0, width)).value
        cx.require(
            cx.pure("eq", first, place.value), BarrierError, "the items do not agree on the source of a broadcast"
        )
    return restored(cx, cx.call(collectives.broadcast, _shared(cx, v), place, width))


def _vote(cx: Context, p: Term) -> Value:
    return scalar(as_bool(truth(cx, p))).value


def _any(scope: Term, cx: Context, p: Term) -> Scalar:
    return Scalar(bool, (cx.emit("any", [_vote(cx, p)], [BOOL], _width(cx, scope)).result,))


def _all(scope: Term, cx: Context, p: Term) -> Scalar:
    fails = _any(scope, cx, Scalar(bool, (cx.pure("not", _vote(cx, p)),)))
    return Scalar(bool, (cx.pure("not", fails.value),))


for _scope in (group, sub_group):
    for _handler in (_reduce, _scan, _broadcast, _any, _all):
        compiles(getattr(_scope, _handler.__name__[1:]))(partial(_handler, _scope))


@compiles(sub_group.size)
def _size(cx: Context) -> int:
    return _width(cx, sub_group) or 0


@compiles(sub_group.id)
def _id(cx: Context) -> Scalar:
    return integer(cx.pure("shr", local_linear_id(cx).value, const(I64, _size(cx).bit_length() - 1)))


@compiles(sub_group.lane)
def _lane(cx: Context) -> Scalar:
    return integer(cx.pure("and", local_linear_id(cx).value, const(I64, _size(cx) - 1)))


@compiles(sub_group.barrier)
def _sub_group_barrier(cx: Context) -> None:
    cx.emit("barrier", attr=_size(cx))


@compiles(sub_group.ballot)
def _ballot(cx: Context, p: Term) -> Scalar:
    return Scalar(np.uint32, (cx.emit("ballot", [_vote(cx, p)], [U32], _size(cx)).result,))


@compiles(intrinsics.shuffle)
def _shuffle(cx: Context, value: Term, place: Term, width: int) -> Term:
    cx.group_size()
    source = cx.cast(scalar(place).value, I32)
    return map_parts(cx, lambda part: cx.emit("shuffle", [part, source], [part.type], width).result, value)


def _move(cx: Context, code: str | None, v: Term, operand: Term) -> Term:
    lane, width = _lane(cx).value, _size(cx)
    source = index_value(cx, operand, "The second argument of a shuffle")
    if code is not None:
        source = cx.pure(code, lane, source)
    place = cx.pure("select", cx.pure("within", source, const(I64, width)), source, lane)
    return restored(cx, _shuffle(cx, _shared(cx, v), integer(place), width))


compiles(sub_group.shuffle)(lambda cx, v, lane: _move(cx, None, v, lane))
compiles(sub_group.shuffle_up)(lambda cx, v, n: _move(cx, "sub", v, n))
compiles(sub_group.shuffle_down)(lambda cx, v, n: _move(cx, "add", v, n))
compiles(sub_group.shuffle_xor)(lambda cx, v, bits: _move(cx, "xor", v, bits))


@compiles(intrinsics.local_like)
def _local_like(cx: Context, value: Term, length: int) -> Cells:
    layout = layout_of(as_variable(value))
    dtypes = [type.dtype for type in part_types(layout)]
    arrays = [
        local_array(cx, f"exchange{place}", kind_of_dtype(dtype), (length,)) for place, dtype in enumerate(dtypes)
    ]
    return Cells(layout, arrays)
