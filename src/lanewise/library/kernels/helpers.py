"""What a kernel calls in place of a vectorized function, which broadcasts there too."""

from collections.abc import Callable

import numpy as np

from lanewise.language.arrays.axes import common_shape
from lanewise.language.arrays.primitives import broadcast, tabulate
from lanewise.language.intrinsics import keywords_apart, with_keywords
from lanewise.library.arguments import Element

from .values import Index


def as_helper(
    function: Callable[..., Element], parameters: tuple[str, ...], constants: tuple[int, ...], ranks: tuple[int, ...]
) -> Callable[..., Element]:
    """`constants` are places among the parameters, and `ranks` the signature's numbers of core dimensions."""

    def loop_axes(values: tuple[Element, ...], places: Index, k: int) -> int:
        if not isinstance(values[k], np.ndarray) or places[k] in constants:
            return 0
        among_elements = sum(_is_element(values[j]) and places[j] < places[k] for j in range(len(values)))
        place = places[k] if len(ranks) >= len(values) else among_elements
        return max(values[k].ndim - (ranks[place] if place < len(ranks) else 0), 0)

    def vectorized(*args: Element, **keywords: Element) -> Element:
        names, named = keywords_apart(keywords)
        values = (*args, *named)
        places = (*range(len(args)), *(_place(parameters, name) for name in names))
        loops = tuple(loop_axes(values, places, k) for k in range(len(values)))
        if not any(loops):
            return function(*args, **keywords)
        shape = common_shape(
            *(value.shape[:count] if count else () for value, count in zip(values, loops, strict=True))
        )
        spread = tuple(broadcast(v, shape + v.shape[n:]) if n else v for v, n in zip(values, loops, strict=True))

        def element(index: Index) -> Element:
            taken = tuple(value[index] if count else value for value, count in zip(spread, loops, strict=True))
            return with_keywords(function, names, taken[len(args) :])(*taken[: len(args)])

        return tabulate(shape, element)

    return vectorized


def _is_element(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic, int, float, complex))


def _place(parameters: tuple[str, ...], name: str) -> int:
    return min(k if parameters[k] == name else len(parameters) for k in range(len(parameters)))
