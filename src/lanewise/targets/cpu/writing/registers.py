"""Cuts a gang's vectors to the size of one register and joins them again, for a processor's own instructions."""

from collections.abc import Callable, Sequence

from .assembler import Assembler


def by_registers(
    asm: Assembler, element: str, width: int, lanes: int, instruction: Callable[..., str], *vectors: str
) -> str:
    """Calls `instruction(type, *parts)` for each `lanes` of the vectors' `width`, and joins the results."""
    whole, part = f"<{width} x {element}>", f"<{lanes} x {element}>"
    results = []
    for first in range(0, width, lanes):
        order = [min(first + lane, width) for lane in range(lanes)]
        parts = vectors if width == lanes else [asm.shuffle(whole, v, "zeroinitializer", order) for v in vectors]
        results.append(instruction(part, *parts))
    return (
        join(asm, element, lanes, results) if width >= lanes else asm.shuffle(part, results[0], "poison", range(width))
    )


def join(asm: Assembler, element: str, lanes: int, parts: Sequence[str]) -> str:
    """One vector from a power of two of them."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [asm.shuffle(f"<{lanes} x {element}>", a, b, range(2 * lanes)) for a, b in pairs]
        lanes *= 2
    return parts[0]
