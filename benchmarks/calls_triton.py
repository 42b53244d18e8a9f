"""Triton's twins of the small kernels in `calls`."""

import triton
import triton.language as tl


@triton.jit
def triton_add(x, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(y + i, i < count) + tl.load(x + i, i < count), i < count)


@triton.jit
def triton_twice(x, out, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < count)
    tl.store(out + i, value + value, i < count)
