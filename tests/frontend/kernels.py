"""Kernels from text, so that a test can be one row of a table."""

import itertools
import linecache
import textwrap

import numpy as np

import lanewise as lw
from lanewise import ir
from lanewise.runtime.binding.arguments import bind

PRELUDE = """
import cmath, collections, dataclasses, enum, functools, itertools, math, operator, random, sys
from typing import NamedTuple
import numpy as np
import lanewise as lw

class Vec(NamedTuple):
    x: float
    y: float
    def __add__(self, other): return Vec(self.x + other.x, self.y + other.y)
    def __mul__(self, factor): return Vec(self.x * factor, self.y * factor)
    __rmul__ = __mul__
    def __neg__(self): return Vec(-self.x, -self.y)
    def __matmul__(self, other): return self.x * other.x + self.y * other.y
    def __abs__(self): return np.sqrt(self @ self)
    @property
    def swapped(self): return type(self)(self.y, self.x)
    @staticmethod
    def unit(): return Vec(1, 0)
    @classmethod
    def both(cls, value): return cls(value, value)

@dataclasses.dataclass(frozen=True, order=True)
class Span:
    low: int
    high: int = 100
    SCALE = 3
    def __post_init__(self): assert self.low > -1000
    def __contains__(self, value): return self.low <= value < self.high
    def __len__(self): return int(abs(self.high - self.low))
    def __call__(self, t): return self.low + t * self.SCALE

class Colour(enum.IntEnum):
    RED = 1
    BLUE = 4

def frozen(values, dtype=None):
    array = np.array(values, dtype)
    array.flags.writeable = False
    return array

SQUARES = tuple(k * k for k in range(300))
GRID = tuple(tuple(10 * row + column for column in range(4)) for row in range(3))
MATRIX = frozen(GRID, np.int16)
WEIGHTS = (0.1, 0.2, 0.4, 0.2, 0.1)
LIST, DICT, WRITABLE = [1, 2], {0: 1}, np.zeros(3)
"""

_NUMBERS = itertools.count()


def run_text(text, namespace):
    """Runs `text` as a notebook runs a cell: under a made-up file name, whose lines are in `linecache`."""
    filename = f"<cell-{next(_NUMBERS)}>"
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), namespace)
    return namespace


_NAMES = run_text(PRELUDE, {"__name__": __name__})


def define(body, before=""):
    """`kernel(x, n, m, out)`, with `i` its id, `v` a float32, `k` an int32, and `body` from line 3."""
    start = "def kernel(x, n, m, out):\n    i = lw.global_id(0); v = x[i]; k = n[i]\n"
    text = start + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"
    return run_text(text, run_text(textwrap.dedent(before), dict(_NAMES)))["kernel"]


def arguments(size=12, width=40):
    x = np.resize(np.array([0, 1, -1, 0.5, 2.5, -2.5, 3.25, 7, -0.75, 100, 1.5, 0.1], np.float32), size)
    n = np.resize(np.array([3, 0, 1, -1, 7, 2, -9, 12, 5, 4, -2, 255], np.int32), size)
    return x, n, np.arange(size * 3, dtype=np.int64).reshape(size, 3) % 11, np.zeros((size, width))


def translated(function, *args, size=12, group_size=None):
    """The verified IR of a plain function. No back end sees it."""
    result = bind(lw.kernel(function), size, args or arguments(), group_size, None).kernel.function
    ir.verify(result)
    return result
