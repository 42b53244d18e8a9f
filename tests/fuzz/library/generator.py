"""From a seed to a function of elements, and the shapes of the arrays that the library is called on."""

import math
import random

from fuzz.program import Program
from fuzz.tree import INTEGERS, Block, statement, typed

_TYPES = (*INTEGERS, "np.float32", "np.float64", "np.float32", "np.float64")
_FORMS = ("({0} + {1})", "({0} - {1})", "({0} * {1})", "np.where({0} < {1}, {0}, -{1})", "abs({0})")
"""NumPy gives the same for whole arrays as for each element."""
_SHORT, _LONG = (0, 1, 1, 2, 2, 3, 3, 5, 16, 17, 31, 32, 33, 70), (255, 513, 1024, 1025, 2100, 9000, 33_000, 70_001)
_MOST_ELEMENTS = 300_000


def generate(seed, brief=False):
    rng = random.Random(f"library {seed}")
    type = rng.choice(_TYPES)

    def value(depth):
        if not depth:
            return typed(type, rng.choice(["a", "b", "c", f"{type}(3)"]))
        return typed(type, rng.choice(_FORMS), value(depth - 1), value(rng.randrange(depth)))

    return Program(
        [(_shape(rng), rng.randrange(2**32)) for _ in range(1 if brief else 3)],
        None,
        parameters=dict.fromkeys("abc", f"data.operand({type})"),
        body=Block([statement("return a + {0}", value(3))]),
        settings={"KIND": "library"},
    )


def _shape(rng):
    while True:
        shape = tuple(rng.choice(_LONG if rng.random() < 0.25 else _SHORT) for _ in range(rng.randint(1, 4)))
        if math.prod(filter(None, shape)) <= _MOST_ELEMENTS:
            return shape
