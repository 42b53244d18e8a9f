"""Reductions along axes, in the order of `lw.reduce`."""

import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lanewise.ir.elements import number_class
from lanewise.language import routines
from lanewise.language.constants import Const
from lanewise.language.hints import Number
from lanewise.language.intrinsics import select

from .axes import ArrayLike, Axes, Item, along, as_array, count_along, elementwise
from .dtypes import Dtype, accumulator, chosen, inexact, is_integral, real_type, require_order, widened
from .primitives import Array, fold
from .registry import Function, implements

Combine: TypeAlias = Callable[[Number, Number], Number]
_Dtype: TypeAlias = DTypeLike | None


def total(count: int, item: Item, dtype: Dtype) -> Number:
    """The sum as `dtype`, or for a 16-bit float as `float32`."""
    kind = number_class(accumulator(dtype))
    zero = kind(0)
    # NumPy starts from zero, so no sum is -0.0.
    return adding(dtype)(fold(count, lambda k: kind(number_class(dtype)(item(k))), adding(dtype), zero), zero)


def adding(dtype: Dtype) -> Combine:
    return operator.or_ if dtype.kind == "b" else operator.add


def multiplying(dtype: Dtype) -> Combine:
    return operator.and_ if dtype.kind == "b" else operator.mul


def without_nan(a: ArrayLike, instead: Number) -> Array:
    source = as_array(a)
    return source if source.dtype.kind in "biumM" else elementwise(lambda x: select(x != x, instead, x), source)


def squared_size(x: Number) -> Number:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@implements(np.sum, method="sum")
def sum_of(
    a: ArrayLike, axis: Const[Axes] = None, dtype: Const[_Dtype] = None, *, keepdims: Const[bool] = False
) -> Number:
    source = as_array(a)
    result = chosen(dtype, widened(source.dtype))
    return along(source, axis, keepdims, lambda count, item: result.type(total(count, item, result)))


@implements(np.prod, method="prod")
def prod(
    a: ArrayLike, axis: Const[Axes] = None, dtype: Const[_Dtype] = None, *, keepdims: Const[bool] = False
) -> Number:
    source = as_array(a)
    result = chosen(dtype, widened(source.dtype))
    kind = accumulator(result).type

    def product(count: int, item: Item) -> Number:
        return result.type(fold(count, lambda k: kind(result.type(item(k))), multiplying(result), kind(1)))

    return along(source, axis, keepdims, product)


@implements(np.nansum)
def nansum(
    a: ArrayLike, axis: Const[Axes] = None, dtype: Const[_Dtype] = None, *, keepdims: Const[bool] = False
) -> Number:
    return sum_of(without_nan(a, 0), axis, dtype, keepdims=keepdims)


@implements(np.nanprod)
def nanprod(
    a: ArrayLike, axis: Const[Axes] = None, dtype: Const[_Dtype] = None, *, keepdims: Const[bool] = False
) -> Number:
    return prod(without_nan(a, 1), axis, dtype, keepdims=keepdims)


@implements(np.any, method="any")
def any_of(a: ArrayLike, axis: Const[Axes] = None, *, keepdims: Const[bool] = False) -> Number:
    return sum_of(a, axis, np.bool_, keepdims=keepdims)


@implements(np.all, method="all")
def all_of(a: ArrayLike, axis: Const[Axes] = None, *, keepdims: Const[bool] = False) -> Number:
    return prod(a, axis, np.bool_, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: ArrayLike, axis: Const[Axes] = None, *, keepdims: Const[bool] = False) -> Number:
    return sum_of(elementwise(np.bool_, a), axis, keepdims=keepdims)


def _extreme(name: str, of_floats: Combine, of_integers: Combine) -> Function:
    def extreme(
        a: ArrayLike, axis: Const[Axes] = None, *, keepdims: Const[bool] = False, initial: Number = None
    ) -> Number:
        source = as_array(a)
        require_order(source.dtype)
        better = of_integers if source.dtype.kind in "biumM" else of_floats
        if initial is not None:
            start = number_class(source.dtype)(initial)
            return along(source, axis, keepdims, lambda count, item: better(start, fold(count, item, better, start)))
        if count_along(source, axis) == 0:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        return along(source, axis, keepdims, lambda count, item: fold(count, item, better))

    return extreme


# The routines choose between 0.0 and -0.0 in one way, which NumPy's ufuncs do not.
amax = implements(np.max, np.amax, method="max")(_extreme("maximum", routines.maximum, np.maximum))
amin = implements(np.min, np.amin, method="min")(_extreme("minimum", routines.minimum, np.minimum))
implements(np.nanmax)(_extreme("fmax", routines.fmax, np.fmax))
implements(np.nanmin)(_extreme("fmin", routines.fmin, np.fmin))


def _place_of_extreme(name: str, beats: Combine, instead_of_nan: float | None = None) -> Function:
    def better(one: Number, other: Number) -> Number:
        """The first of equals, or the first NaN, whatever the order of the fold."""
        (x, place), (y, other_place) = one, other
        is_first = place < other_place
        return select(beats(x, y) | (x == y) & is_first | (x != x) & ((y == y) | is_first), one, other)

    def of_line(count: int, item: Item) -> Number:
        return np.int64(fold(count, lambda k: (item(k), k), better)[1])

    def place_of_extreme(a: ArrayLike, axis: Const[int | None] = None, *, keepdims: Const[bool] = False) -> Number:
        source, axes = as_array(a), None if axis is None else operator.index(axis)
        require_order(source.dtype)
        if count_along(source, axes) == 0:
            raise ValueError(f"attempt to get {name} of an empty sequence")
        if instead_of_nan is None:
            return along(source, axes, keepdims, of_line)
        if any_of(all_of(elementwise(np.isnan, source), axes)):
            raise ValueError("All-NaN slice encountered")
        return along(without_nan(source, instead_of_nan), axes, keepdims, of_line)

    return place_of_extreme


implements(np.argmax, method="argmax")(_place_of_extreme("argmax", operator.gt))
implements(np.argmin, method="argmin")(_place_of_extreme("argmin", operator.lt))
implements(np.nanargmax)(_place_of_extreme("argmax", operator.gt, -np.inf))
implements(np.nanargmin)(_place_of_extreme("argmin", operator.lt, np.inf))


def count_numbers(count: int, item: Item) -> int:
    """How many elements are not NaN."""
    return fold(count, lambda k: int(item(k) == item(k)), operator.add, 0)


def _average(count: int, item: Item, term: Function, dtype: Dtype, skips_nan: bool, ddof: Number = 0) -> Number:
    """The sum of `term` of each element, over their number less `ddof`."""

    def counted_term(k: int) -> Number:
        x = item(k)
        return select(x != x, dtype.type(0), dtype.type(term(x))) if skips_nan else term(x)

    if dtype.kind == "m":
        return total(count, item, dtype) / count
    terms = count_numbers(count, item) if skips_nan else count
    divisor = real_type(accumulator(inexact(dtype))).type(max(terms - ddof, 0))
    return total(count, counted_term, dtype) / (select(divisor == 0, np.nan, divisor) if skips_nan else divisor)


def _mean(skips_nan: bool) -> Function:
    def mean(
        a: ArrayLike, axis: Const[Axes] = None, dtype: Const[_Dtype] = None, *, keepdims: Const[bool] = False
    ) -> Number:
        source = as_array(a)
        result = chosen(dtype, inexact(source.dtype))

        def of_line(count: int, item: Item) -> Number:
            return result.type(_average(count, item, result.type, result, skips_nan))

        return along(source, axis, keepdims, of_line)

    return mean


def _spread(finish: Function, skips_nan: bool) -> Function:
    def spread(
        a: ArrayLike,
        axis: Const[Axes] = None,
        dtype: Const[_Dtype] = None,
        *,
        ddof: Number = 0,
        keepdims: Const[bool] = False,
    ) -> Number:
        source = as_array(a)
        result = chosen(dtype, inexact(source.dtype))
        working = accumulator(np.promote_types(result, np.complex64) if source.dtype.kind == "c" else result)
        skips = skips_nan and not is_integral(source.dtype)

        def of_line(count: int, item: Item) -> Number:
            centre = _average(count, item, working.type, working, skips)
            variance = _average(count, item, lambda x: squared_size(x - centre), real_type(working), skips, ddof)
            return (real_type(result) if dtype is None else result).type(finish(variance))

        return along(source, axis, keepdims, of_line)

    return spread


implements(np.mean, method="mean")(_mean(skips_nan=False))
implements(np.var, method="var")(_spread(operator.pos, skips_nan=False))
implements(np.std, method="std")(_spread(np.sqrt, skips_nan=False))
implements(np.nanmean)(_mean(skips_nan=True))
implements(np.nanvar)(_spread(operator.pos, skips_nan=True))
implements(np.nanstd)(_spread(np.sqrt, skips_nan=True))
