"""Integer division, by a constant and by an argument."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, integers


def scramble(h):
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return h ^ h >> 16


@lw.kernel
def hash_digits(keys, buckets: np.uint32, out):
    """Adds up the decimal digits of the four buckets that a key hashes to."""
    i = lw.global_id(0)
    h, total = keys[i], 0
    for _ in range(4):
        h = scramble(h)
        bucket = h % buckets
        while bucket > 0:
            total += bucket % 10
            bucket //= 10
    out[i] = total


def case(n: int, twin: str = "hash_digits") -> Case:
    buckets, out = np.uint32(1_000_003), np.zeros(n, np.uint32)
    ours = (integers(0, n, 2**32, np.uint32), buckets, out)
    theirs = (*ours, np.uint32(2**32 - 1) // buckets, n)
    return Case(
        [Launch(hash_digits, (n,), ours)],
        out,
        __file__,
        ispc=[Call(twin, theirs)],
        opencl=[[Launch(twin, (n,), theirs)]],
    )
