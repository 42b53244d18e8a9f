"""Works out an integer for some items of the launch at hand, where its bounds say too little to choose by."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.ir import Const, Op, Value
from lanewise.ir.evaluation import EVALUATED, evaluate

from .speculation import Assumptions

_ITEMS = 32
_DEEPEST = 64


class Probe(NamedTuple):
    values: NDArray[np.generic]
    slots: list[int]
    """Those that it depends on."""


def probe(assumptions: Assumptions, value: Value) -> Probe | None:
    """None if the value needs more than the item's ids and the slots."""
    steps = _steps(value)
    if steps is None or value.op is None:
        return None
    sample, known = assumptions.samples[-1], dict[Value, NDArray[np.generic]]()
    for op in steps:
        type = op.result.type
        if op.code == "slot":
            known[op.result] = np.array([sample[op.slot]]).astype(type.dtype)
        elif op.code == "global_id":
            # Irrational steps spread the items evenly, and fall in with no period of the kernel's.
            shares = np.arange(_ITEMS) * math.pi ** (op.axis + 1) % 1
            known[op.result] = (shares * sample[op.axis]).astype(type.dtype)
        else:
            args = [arg.type.dtype.type(arg.value) if isinstance(arg, Const) else known[arg] for arg in op.args]
            known[op.result] = evaluate(op.code, args, type)
    slots = [op.slot for op in steps if op.code == "slot" and op.result.type.is_integer]
    return Probe(known[value], slots)


def _steps(value: Value) -> list[Op] | None:
    """The operations that give it, in order."""
    steps: dict[Op, None] = {}

    def reach(value: Value, depth: int) -> bool:
        op = value.op
        if isinstance(value, Const) or op in steps:
            return True
        if op is None or not depth or op.code not in (*EVALUATED, "slot", "global_id"):
            return False
        is_reached = all(reach(arg, depth - 1) for arg in op.args)
        steps[op] = None
        return is_reached

    return [*steps] if reach(value, _DEEPEST) else None
