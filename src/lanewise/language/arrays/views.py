"""Functions that give another view of the same elements."""

import math

import numpy as np

from lanewise.ir.elements import number_class
from lanewise.language.constants import Const
from lanewise.language.intrinsics import select

from .axes import ArrayLike, Axes, as_array, axis_number, flat, integers, moved_last
from .making import flatten
from .primitives import Array, Shape, likely, packed_stride, permuted, same_length, strided, strides_of, tabulate
from .registry import implements


@implements(np.transpose)
def transpose(a: ArrayLike, axes: Const[Axes] = None) -> Array:
    source = as_array(a)
    given = tuple(range(source.ndim))[::-1] if axes is None else integers(axes)
    if len(given) != source.ndim:
        raise ValueError("axes don't match array")
    order = tuple(axis_number(axis, source.ndim) for axis in given)
    if not all(axis in order for axis in range(source.ndim)):
        raise ValueError("repeated axis in transpose")
    return permuted(source, order) if order else source


@implements(method="transpose")
def _transpose_method(a: Array, *axes: Const[int]) -> Array:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(attribute="mT")
def matrix_transpose(a: Array) -> Array:
    if a.ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return moved_last(a, (a.ndim - 1, a.ndim - 2))


@implements(np.ravel, method="ravel")
def ravel(a: ArrayLike) -> Array:
    source = as_array(a)
    if source.ndim and likely(_is_contiguous(source)):
        return _packed(source, (source.size,))
    return flatten(source)


@implements(np.reshape)
def reshape(a: ArrayLike, shape: ArrayLike) -> Array:
    """A view wherever NumPy gives one, so that stores show through in the same cases."""
    source = as_array(a)
    lengths = _filled_in(integers(shape), source.size)
    if not lengths:
        return flat(source)(0)
    if source.ndim == 1:
        return strided(source, lengths, tuple(span * strides_of(source)[0] for span in _spans(lengths)))
    if source.ndim and likely(_is_contiguous(source)):
        return _packed(source, lengths)
    if source.ndim and likely(_has_view(source, lengths)):
        return strided(source, lengths, tuple(_stride_of_span(source, span) for span in _spans(lengths)))
    return _packed(flatten(source), lengths)


@implements(method="reshape")
def _reshape_method(a: Array, *shape: int) -> Array:
    return reshape(a, shape[0] if len(shape) == 1 else shape)


def _filled_in(lengths: Shape, size: int) -> Shape:
    """With the length that a -1 stands for."""
    unknown = sum(n < 0 for n in lengths)
    known = math.prod(1 if n < 0 else n for n in lengths)
    if unknown > 1:
        raise ValueError("can only specify one unknown dimension")
    if unknown > 0 and known == 0:
        raise ValueError(f"cannot reshape array of size {size} into a shape with both 0 and -1")
    filled = tuple(size // max(known, 1) if n < 0 else n for n in lengths)
    same_length(size, math.prod(filled), "cannot reshape array of size ", size, " into size ", math.prod(filled))
    return filled


def _spans(shape: Shape) -> Shape:
    """How many places in C order a step along each axis goes."""
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def _packed(a: Array, shape: Shape) -> Array:
    return strided(a, shape, tuple(span * packed_stride(a) for span in _spans(shape)))


def _is_contiguous(a: Array) -> bool:
    axes = zip(a.shape, strides_of(a), _spans(a.shape), strict=True)
    return all(likely(stride == span * packed_stride(a)) or n == 1 for n, stride, span in axes)


def _has_view(a: Array, shape: Shape) -> bool:
    """Each gap between two axes of `a` must fall between two of the new ones."""
    strides, spans = strides_of(a), _spans(a.shape)

    def has_gap(axis: int) -> bool:
        inner = _stride_of_span(a, spans[axis], axis + 1)
        return (a.shape[axis] > 1) & (spans[axis] > 1) & (strides[axis] != inner)

    return all(not has_gap(axis) or spans[axis] in _spans(shape) for axis in range(a.ndim - 1))


def _stride_of_span(a: Array, span: int, first: int = 0) -> int:
    """The stride of a step of `span` places, going by the outermost axis from `first` on that such a step moves."""
    own = math.prod(a.shape[first + 1 :])
    stride = strides_of(a)[first] * span // max(own, 1)
    if first == a.ndim - 1:
        return stride
    return select((a.shape[first] > 1) & (own <= span), stride, _stride_of_span(a, span, first + 1))


def diagonal(a: Array, offset: int) -> Array:
    """Of the last two axes."""
    corner = a[..., max(-offset, 0) :, max(offset, 0) :]
    strides = strides_of(a)
    return strided(corner, a.shape[:-2] + (min(corner.shape[-2:]),), strides[:-2] + (strides[-2] + strides[-1],))


@implements(np.diag)
def diag(v: ArrayLike, k: int = 0) -> Array:
    source = as_array(v)
    if source.ndim == 2:
        return diagonal(source, k)
    if source.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    side, zero = len(source) + abs(int(k)), number_class(source.dtype)(0)
    return tabulate((side, side), lambda index: source[min(index)] if index[1] - index[0] == k else zero)
