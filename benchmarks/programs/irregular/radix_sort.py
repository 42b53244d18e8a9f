"""A radix sort by bytes: an item counts a strip of keys into private cells, and after a scan it scatters them."""

import functools

import numpy as np

import lanewise as lw
from benchmarks.cases import Call, Case, Launch, integers


def my_strip(keys):
    each = -(-len(keys) // lw.global_size(0))
    first = min(lw.global_id(0) * each, len(keys))
    return keys[first : min(first + each, len(keys))]


@lw.kernel
def count(keys, shift, counts):
    tally = lw.private_array(256, np.int32)
    for key in my_strip(keys):
        tally[key >> shift & 255] += 1
    for digit in range(256):
        counts[digit, lw.global_id(0)] = tally[digit]


@lw.kernel
def scatter(keys, shift, starts, out):
    place = lw.private_array(256, np.int32)
    for digit in range(256):
        place[digit] = starts[digit, lw.global_id(0)]
    for key in my_strip(keys):
        digit = key >> shift & 255
        out[place[digit]] = key
        place[digit] += 1


def case(n: int) -> Case:
    keys, strips = integers(0, n, 2**32, np.uint32), lw.round_up(1 + n // 4096, 16)
    spare, out = np.zeros_like(keys), np.zeros_like(keys)
    counts, starts = np.zeros((256, strips), np.int32), np.zeros((256, strips), np.int32)
    scan = functools.partial(lw.scan, counts.reshape(-1), exclusive=True, dtype=np.int32, out=starts.reshape(-1))
    steps = []
    for byte, (source, target) in enumerate([(keys, spare), (spare, out), (out, spare), (spare, out)]):
        steps.append(Launch(count, (strips,), (source, 8 * byte, counts)))
        steps += [scan, Launch(scatter, (strips,), (source, 8 * byte, starts, target))]
    twins = [Call(name, (keys, spare, out, counts, n, strips)) for name in ("strip_a_lane", "strip_a_task")]
    return Case(steps, out, __file__, ispc=twins)
