"""What `explain` says about the lines of an optimised kernel."""

from lanewise.ir import F64, Function, Op, Site, Space
from lanewise.ir.messages import RETRY

from .shapes import Shapes

_MOVES = ("slot", "select", "cast", "bitcast")
ARRAY_LOOP = "array loop in each item"
"""A remark that the final code may not bear out."""


def notes(function: Function, shapes: Shapes, side_by_side: bool = True) -> list[tuple[Site, str]]:
    """`shapes` compares neighbouring items, which may run side by side: as lanes of a vector, or threads of a warp."""
    found = ((op.site, _note(function, op, shapes, side_by_side)) for op in function.body.walk())
    looping = {op.site for op in function.body.walk() if op.code == "loop"}
    remarks = (
        (site, "array unrolled" if text is ARRAY_LOOP and site not in looping else text)
        for site, text in function.remarks
    )
    return list(dict.fromkeys((site, note) for site, note in (*remarks, *found) if note))


def _note(function: Function, op: Op, shapes: Shapes, side_by_side: bool) -> str | None:
    if op.is_pure and op.result.type is F64 and op.code not in ("slot", "select"):
        return "float64 arithmetic"
    if op.site.routine or op.site.is_seldom:  # That code is for rare inputs, and is not the user's to change.
        return None
    match op.code:
        case "if" if side_by_side and shapes[op.args[0]] != 0:
            return "divergent branch"
        case "break_if" if side_by_side and shapes[op.args[0]] != 0:
            return "divergent loop"
        case "check" if op.fault is not RETRY:
            return f"check stayed ({op.fault.kind.__name__})"
        case "load" | "store" if op.buffer.ndim and op.buffer.space is not Space.ARGUMENT:
            is_named = op.code == "store" and op.buffer.name.startswith("array of")
            size = op.buffer.length * op.buffer.type.size
            return f"{op.buffer.name} kept in {size:,} bytes of scratch" if is_named else None
        case "load" | "store" if op.buffer.space is not Space.PRIVATE:
            return f"{_pattern(function, op, shapes, side_by_side)} {op.code} of {op.buffer.name}"
        case "atomic":
            if op.site.is_update:
                return f"atomic update of {op.buffer.name}: other items may update the same element"
            return f"atomic {op.atomic.kind} on {op.buffer.name}"
    is_wide = op.is_pure and op.code not in _MOVES and op.result.type.is_integer and op.result.type.bits == 64
    return "64-bit integer lanes" if side_by_side and is_wide and shapes[op.result] is None else None


def _pattern(function: Function, op: Op, shapes: Shapes, side_by_side: bool) -> str:
    stride = shapes[op.args[0]]
    if stride is None:
        return "indexed" if not side_by_side else "gather" if op.code == "load" else "scatter"
    if stride == 0:
        return "uniform"
    items = function.tile[-1] if function.tile else 1
    return "contiguous" if abs(stride) == op.buffer.cells * items else "strided"
