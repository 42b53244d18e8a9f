"""What `explain` says about the lines of an optimised kernel."""

from lanewise.ir import F64, Function, Op, Site, Space

from .shapes import Shapes


def notes(function: Function, shapes: Shapes) -> list[tuple[Site, str]]:
    """`shapes` compares the items that run side by side: the lanes of a vector, or the threads of a warp."""
    found = ((op.site, _note(function, op, shapes)) for op in function.body.walk())
    return list(dict.fromkeys((site, note) for site, note in found if note))


def _note(function: Function, op: Op, shapes: Shapes) -> str | None:
    match op.code:
        case "if" if shapes[op.args[0]] != 0:
            return "divergent branch"
        case "break_if" if shapes[op.args[0]] != 0:
            return "divergent loop"
        case "check":
            return f"check stayed ({op.attr.kind.__name__})"
        case "load" | "store" if op.buffer.space is not Space.PRIVATE:
            return f"{_pattern(function, op, shapes)} {op.code} of {op.buffer.name}"
        case "atomic":
            return f"atomic {op.attr[1]} on {op.buffer.name}"
    if op.is_pure and op.code not in ("slot", "select") and any(value.type is F64 for value in op.results):
        return "float64 arithmetic"
    return None


def _pattern(function: Function, op: Op, shapes: Shapes) -> str:
    stride = shapes[op.args[0]]
    if stride is None:
        return "gather" if op.code == "load" else "scatter"
    if stride == 0:
        return "uniform"
    items = function.tile[-1] if function.tile else 1
    return "contiguous" if abs(stride) == op.buffer.cells * items else "strided"
