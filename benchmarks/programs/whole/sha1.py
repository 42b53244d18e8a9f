"""SHA-1's compression of one block for each item, whose words it builds from its own row of bytes."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, integers

START = tuple(map(np.uint32, (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)))


def rotated(word, bits):
    return word << bits | word >> 32 - bits


@lw.kernel
def compress(blocks, digests):
    i = lw.global_id(0)
    w = lw.private_array(80, np.uint32)
    for t in range(16):
        for k in range(4):
            w[t] = w[t] << 8 | blocks[i, 4 * t + k]
    for t in range(16, 80):
        w[t] = rotated(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1)
    a, b, c, d, e = START
    for t in range(80):
        if t < 20:
            mixed = (b & c | ~b & d) + 0x5A827999
        elif t < 40:
            mixed = (b ^ c ^ d) + 0x6ED9EBA1
        elif t < 60:
            mixed = (b & c | b & d | c & d) + 0x8F1BBCDC
        else:
            mixed = (b ^ c ^ d) + 0xCA62C1D6
        a, b, c, d, e = rotated(a, 5) + mixed + e + w[t], a, rotated(b, 30), c, d
    for k, word in enumerate((a, b, c, d, e)):
        digests[i, k] = START[k] + word


def case(n: int) -> Case:
    ours = integers(0, (n, 64), 256, np.uint8), np.zeros((n, 5), np.uint32)
    return Case([Launch(compress, (n,), ours)], ours[1], __file__, opencl=[[Launch("compress", (n,), ours)]])
