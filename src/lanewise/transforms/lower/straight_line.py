"""Writes plain float arithmetic as a Python function, which is many times quicker than `interpret`."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from lanewise.ir import F32, F64, Block, Const, Op, Undefined, Value

_FORMULAS = {
    "add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}",
    "neg": "-{}", "abs": "abs({})", "sqrt": "sqrt({})", "cast": "float({})",
}  # fmt: skip
_FLOAT32 = struct.Struct("<f")

Evaluate = Callable[[Sequence[Any]], Sequence[Any]]


def quickened(block: Block, general: Evaluate) -> Evaluate:
    """What the block yields, given the slots. `general` does the same, and gets what Python's floats cannot do."""
    if not all(map(_is_plain, block.ops)):
        return general
    namespace: dict[str, Any] = {"sqrt": math.sqrt, "pack": _FLOAT32.pack, "unpack": _FLOAT32.unpack}
    names: dict[Value, str] = {}

    def name(value: Value) -> str:
        text = names.setdefault(value, f"v{len(names)}")
        if isinstance(value, Const):
            namespace[text] = value.type.dtype.type(value.value).item()
        return text

    lines = []
    for op in block.ops:
        formula = f"slots[{op.attr}]" if op.code == "slot" else _FORMULAS[op.code].format(*map(name, op.args))
        # A float64 has so many more digits that rounding twice does no harm.
        lines.append(f"{name(op.result)} = {f'unpack(pack({formula}))[0]' if op.result.type is F32 else formula}")
    lines.append(f"return [{', '.join(map(name, block.yields))}]")
    refusal = "except (ArithmeticError, ValueError): return general(slots)"
    namespace["general"] = general
    exec(f"def evaluate(slots):\n try: {'; '.join(lines)}\n {refusal}", namespace)
    evaluate: Evaluate = namespace["evaluate"]
    return evaluate


def _is_plain(op: Op) -> bool:
    if op.code == "slot":
        return True
    if op.code not in _FORMULAS or op.result.type not in (F32, F64):
        return False
    # An integer may have more digits than a float64, and so would be rounded twice on its way to a float32.
    is_exact = op.result.type is F64 or op.args[0].type.is_float
    return is_exact and not any(isinstance(arg, Undefined) for arg in op.args)
