"""The kernels of `lw.vectorize`: an item calls the function for one element."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lanewise import language as lw
from lanewise.language.intrinsics import announce, as_item, with_keywords
from lanewise.library.arguments import Element, Elements
from lanewise.library.folds import check_shape
from lanewise.runtime.memory.layout import DType

from .values import Index, unravel

Axes = tuple[int, ...]
"""The axes of a nest along which an array moves. With none, it has one axis of length 1 in their place."""


class Mapping(NamedTuple):
    function: Callable[..., object]
    keywords: tuple[str, ...]
    """The names of the last inputs."""
    inputs: tuple[Axes | None, ...]
    """None for one that is passed whole."""
    results: tuple[DType, ...] = ()
    """The types that the function returns."""
    depth: int = 1
    """The nest's number of axes."""
    order: str = "C"


def announce_element(mapping: lw.Const[Mapping], *inputs: object) -> None:
    announce(_call(mapping, _elements(mapping, (), inputs)))


def map_elements(mapping: lw.Const[Mapping], shape: Index, *arrays: Element) -> None:
    """`arrays` are the results and then the inputs. `shape` is the call's, by which a fault names its element."""
    outs, inputs = arrays[: len(mapping.results)], arrays[len(mapping.results) :]
    lengths = outs[0].shape[: mapping.depth]
    index = index_in(lengths)
    elements = _elements(mapping, index, inputs)
    place = _place(index, lengths)
    named = unravel(place, shape) if mapping.order == "C" else unravel(place, shape[::-1])[::-1]
    results = as_item(named, shape, lambda: _results(mapping, elements, outs))
    for out, result in zip(outs, results, strict=True):
        out[index] = result.astype(out.dtype, copy=False) if isinstance(result, np.ndarray) else out.dtype.type(result)


def index_in(lengths: Index) -> Index:
    """This item's, in a launch of the size that `nests.size_of` gives."""
    ids = lw.global_id()
    own = ids if isinstance(ids, tuple) else (ids,)
    return unravel(own[0], lengths[: len(lengths) - len(own) + 1]) + own[1:]


def _place(index: Index, lengths: Index) -> int:
    last = len(index) - 1
    return _place(index[:last], lengths) * lengths[last] + index[last] if last else index[0]


def _elements(mapping: Mapping, index: Index, inputs: tuple[Element, ...]) -> tuple[Element, ...]:
    return tuple(_element(inputs[k], mapping.inputs[k], index) for k in range(len(inputs)))


def _element(array: Elements, axes: Axes | None, index: Index) -> Element:
    return array if axes is None else array[tuple(index[axis] for axis in axes) or (0,)]


def _call(mapping: Mapping, elements: tuple[Element, ...]) -> Element:
    count = len(elements) - len(mapping.keywords)
    return with_keywords(mapping.function, mapping.keywords, elements[count:])(*elements[:count])


def _results(mapping: Mapping, elements: tuple[Element, ...], outs: tuple[Elements, ...]) -> tuple[Element, ...]:
    value = _call(mapping, elements)
    results = tuple(part for part in value) if isinstance(value, tuple) else (value,)
    return tuple(_fitted(results[k], mapping.results[k], outs[k].shape[mapping.depth :]) for k in range(len(outs)))


def _fitted(result: Element, dtype: DType, core: Index) -> Element:
    if not core:
        return dtype.type(result)
    check_shape(result, core)
    return result
