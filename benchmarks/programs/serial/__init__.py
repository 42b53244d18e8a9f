"""Loops that chase pointers or depend on their last pass. Lanewise and Numba's `prange` run the same function."""

from collections.abc import Callable

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch


@lw.kernel
def for_each(item, arguments):
    item(lw.global_id(0), *arguments)


def serial_case(item: Callable[..., None], count: int, *arguments: np.ndarray, **closeness: float) -> Case:
    """`item(i, *arguments)` for each `i` below `count`. The last argument is the output."""

    def compile_twin(_: object) -> Callable[..., None]:
        from benchmarks.peers.prange import under_prange

        return under_prange(item)

    twin = Call(compile_twin, (count, arguments))
    return Case([Launch(for_each, (count,), (item, arguments))], arguments[-1], numba=[twin], **closeness)
