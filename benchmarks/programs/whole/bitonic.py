"""A bitonic sort, with a launch for each round of exchanges."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, integers


@lw.kernel
def copy(source, target):
    target[lw.global_id(0)] = source[lw.global_id(0)]


@lw.kernel
def exchange(keys, run, stride):
    i = lw.global_id(0)
    partner = i ^ stride
    if partner > i:
        a, b = keys[i], keys[partner]
        if (a > b) == (i & run == 0):
            keys[i], keys[partner] = b, a


def case(n: int) -> Case:
    keys, out = integers(0, n, 2**31), np.zeros(n, np.int32)
    rounds = [(out, 2**level, 2**step) for level in range(1, n.bit_length()) for step in reversed(range(level))]

    def launches(first: object, each: object) -> list[Launch]:
        return [Launch(first, (n,), (keys, out)), *(Launch(each, (n,), arguments) for arguments in rounds)]

    return Case(launches(copy, exchange), out, __file__, opencl=[launches("copy", "exchange")])
