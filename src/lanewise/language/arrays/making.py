"""Functions that make new arrays."""

import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import CompileError
from lanewise.ir.elements import number_class
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import select

from .axes import ArrayLike, as_array, at, axis_number, elementwise, flat, integers, replaced, unravel
from .dtypes import Dtype, chosen, inexact, is_integral
from .primitives import Array, Shape, blank_records, broadcast, same_length, tabulate
from .registry import implements


@implements(np.full)
def full(shape: ArrayLike, fill_value: ArrayLike, dtype: Const[DTypeLike | None] = None) -> Array:
    lengths = integers(shape)
    if dtype is not None and np.dtype(dtype).names:
        return _records_of(fill_value, lengths, np.dtype(dtype))
    if isinstance(fill_value, (tuple, list, np.ndarray)):
        values = broadcast(as_array(fill_value), lengths)
        return tabulate(lengths, lambda index: number_class(chosen(dtype, values.dtype))(values[index]))
    value = number_class(as_array(fill_value).dtype if dtype is None else np.dtype(dtype))(fill_value)
    return tabulate(lengths, lambda index: value)


def _records_of(value: ArrayLike, shape: Shape, dtype: Dtype) -> Array:
    records = blank_records(shape, dtype)
    records[...] = value
    return records


@implements(np.zeros, np.empty)
def zeros(shape: ArrayLike, dtype: Const[DTypeLike | None] = None) -> Array:
    """`np.empty` gives zeros too, so that every device has the same bits."""
    wanted = chosen(dtype, np.float64)
    return blank_records(integers(shape), wanted) if wanted.names else full(shape, 0, wanted)


@implements(np.ones)
def ones(shape: ArrayLike, dtype: Const[DTypeLike | None] = None) -> Array:
    return full(shape, 1, chosen(dtype, np.float64))


@implements(np.full_like)
def full_like(
    a: ArrayLike, fill_value: ArrayLike, dtype: Const[DTypeLike | None] = None, *, shape: ArrayLike = None
) -> Array:
    model = as_array(a)
    return full(model.shape if shape is None else shape, fill_value, chosen(dtype, model.dtype))


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: ArrayLike, dtype: Const[DTypeLike | None] = None, *, shape: ArrayLike = None) -> Array:
    model = as_array(a)
    return zeros(model.shape if shape is None else shape, chosen(dtype, model.dtype))


@implements(np.ones_like)
def ones_like(a: ArrayLike, dtype: Const[DTypeLike | None] = None, *, shape: ArrayLike = None) -> Array:
    return full_like(a, 1, dtype, shape=shape)


@implements(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Const[DTypeLike | None] = None) -> Array:
    kind = chosen(dtype, np.float64).type
    return tabulate(integers((N, N if M is None else M)), lambda index: kind(index[1] - index[0] == k))


@implements(np.identity)
def identity(n: int, dtype: Const[DTypeLike | None] = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.arange)
def arange(
    start: Number = None, stop: Number = None, step: Number = None, dtype: Const[DTypeLike | None] = None
) -> Array:
    first, end = (0, start) if stop is None else (0 if start is None else start, stop)
    stride = 1 if step is None else step
    natural = np.result_type(np.int64, *(as_array(bound).dtype for bound in (first, end, stride)))
    kind = chosen(dtype, natural).type
    if stride == 0:
        raise ZeroDivisionError("division by zero")
    count = len(range(first, end, stride)) if is_integral(natural) else max(math.ceil((end - first) / stride), 0)
    gap = kind(stride) if natural.kind == "i" and kind is np.int64 else kind(first + stride) - kind(first)
    return tabulate((count,), lambda index: kind(first) + kind(np.int64(index[0])) * gap)


@implements(np.ndindex)
def ndindex(*shape: ArrayLike) -> Iterator[Shape]:
    lengths = integers(shape[0] if len(shape) == 1 else shape)
    if min((0, *lengths)) < 0:
        raise ValueError("negative dimensions are not allowed")
    return map(lambda place: unravel(place, lengths), range(math.prod(lengths)))


@implements(np.linspace)
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, *, dtype: Const[DTypeLike | None] = None
) -> Array:
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    steps = max(count - bool(endpoint), 1)

    def sample(place: Number, first: Number, last: Number) -> Number:
        real = inexact(np.result_type(first, last)).type
        span = real(last) - real(first)
        step = span / steps
        offset = select(step == 0, real(place) / steps * span, real(place) * step)
        value = select(place == steps, real(last), offset + real(first))
        if dtype is None:
            return value
        return np.dtype(dtype).type(np.floor(value) if np.dtype(dtype).kind in "iu" else value)

    ones = (1,) * max(as_array(start).ndim, as_array(stop).ndim)
    return elementwise(sample, tabulate((count, *ones), lambda index: index[0]), start, stop)


@implements(np.copy, method="copy")
def copy(a: ArrayLike) -> Array:
    source = as_array(a)
    if source.dtype.names:
        return _records_of(source, source.shape, source.dtype)
    return tabulate(source.shape, lambda index: at(source, index))


@implements(method="flatten")
def flatten(a: Array) -> Array:
    return tabulate((a.size,), lambda index: flat(a)(index[0]))


@implements(np.astype, method="astype")
def astype(x: Array, dtype: Const[DTypeLike | None], *, copy: Const[bool] = True) -> Array:
    wanted = np.dtype(dtype)
    if not copy and wanted == x.dtype:
        return x
    return tabulate(x.shape, lambda index: number_class(wanted)(at(x, index)))


@implements(method="fill")
def fill(a: Array, value: Number) -> None:
    a[...] = number_class(a.dtype)(value)


@implements(np.stack)
def stack(arrays: Sequence[ArrayLike], axis: Const[int] = 0, *, dtype: Const[DTypeLike | None] = None) -> Array:
    parts, kind = _parts(arrays, dtype, "stack")
    shape = _agreed_shape(parts, None, "all input arrays must have the same shape")
    new = axis_number(axis, len(shape) + 1)
    out = zeros(shape[:new] + (len(parts),) + shape[new:], kind)
    for place, part in enumerate(parts):
        out[(slice(None),) * new + (place,)] = part
    return out


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[ArrayLike], axis: Const[int | None] = 0, *, dtype: Const[DTypeLike | None] = None
) -> Array:
    if axis is None:
        return concatenate(tuple(flatten(as_array(part)) for part in arrays), dtype=dtype)
    parts, kind = _parts(arrays, dtype, "concatenate")
    if parts[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    joined = axis_number(axis, parts[0].ndim)
    problem = "all the input array dimensions except for the concatenation axis must match exactly"
    shape = _agreed_shape(parts, joined, problem)
    out = zeros(replaced(shape, joined, sum(part.shape[joined] for part in parts)), kind)
    start = 0
    for part in parts:
        out[(slice(None),) * joined + (slice(start, start + part.shape[joined]),)] = part
        start += part.shape[joined]
    return out


def _parts(arrays: Sequence[ArrayLike], dtype: DTypeLike | None, verb: str) -> tuple[tuple[Array, ...], Dtype]:
    """The arrays, and the type in which they are joined."""
    parts = tuple(as_array(part) for part in arrays)
    if not parts:
        raise ValueError(f"need at least one array to {verb}")
    kind = chosen(dtype, np.result_type(*(part.dtype for part in parts)))
    if not all(np.can_cast(part.dtype, kind, "same_kind") for part in parts):
        raise CompileError(f"np.{verb} does not cast these arrays to {kind}: use .astype(np.{kind}) on its result.")
    return parts, kind


def _agreed_shape(parts: tuple[Array, ...], free: int | None, problem: str) -> Shape:
    """The shape that all have, but for the axis `free`."""
    shape = parts[0].shape
    if len(parts) == 1:
        return shape
    other = _agreed_shape(parts[1:], free, problem)
    if len(shape) != len(other):
        raise ValueError(f"{problem}, but these have {len(shape)} and {len(other)} dimensions")
    message = f"{problem}, but one has a length of "
    return tuple(
        shape[k] if k == free else same_length(shape[k], other[k], message, shape[k], " where another has ", other[k])
        for k in range(len(shape))
    )
