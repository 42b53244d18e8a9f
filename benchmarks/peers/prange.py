"""Runs a function that was written for Lanewise under Numba's `prange`."""

import functools
import inspect
import os

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

import lanewise as lw

OPTIONS = {"fastmath": os.environ.get("BENCHMARK_FAST") == "1", "error_model": "numpy"}


@overload(lw.private_array, prefer_literal=True, inline="always")
def private_array(shape, dtype):
    """On the stack: `np.zeros` would cost each item a call to the heap."""
    length, element = shape.literal_value, dtype.dtype

    @intrinsic
    def zeros(typing_context):
        def generate(context, builder, signature, arguments):
            memory = cgutils.alloca_once(builder, context.get_data_type(element), size=length)
            cgutils.memset(builder, memory, context.get_constant(numba.intp, length * element.bitwidth // 8), 0)
            return memory

        return numba.types.CPointer(element)(), generate

    return lambda shape, dtype: zeros()


@functools.cache
def inline(function):
    """Lets Numba call a plain function, and those of the benchmarks that it calls."""
    for helper in inspect.getclosurevars(function).globals.values():
        if inspect.isfunction(helper):
            inline(helper)
    register_jitable(forceinline=True, **OPTIONS)(function)


def under_prange(item):
    inline(item)

    @numba.njit(parallel=True, **OPTIONS)
    def loop(count, arguments):
        for i in numba.prange(count):
            item(np.int64(i), *arguments)

    return loop
