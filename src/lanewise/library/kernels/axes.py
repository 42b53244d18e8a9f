"""Reduces many lines at once, each in the order of `tree`. An array's axes are outer lines, places and inner lines."""

from lanewise import language as lw
from lanewise.language.arrays.primitives import COLUMNS, fold
from lanewise.library.arguments import Elements

from .tree import join, passed_over
from .values import Combiner, Numbers, combined, store


def join_rows(
    combiner: lw.Const[Combiner], rows: lw.Const[int], totals: Elements, start: Numbers | None, x: Elements
) -> None:
    """Turns each block of `rows` rows into one. The last two axes are merged: a row of all inner lines is one run."""
    outer, block, column = lw.global_id()
    width, line = lw.global_size(2), x[outer]
    first = block * rows * width + column

    def value(row: int) -> Numbers:
        place = first + row * width
        return passed_over(combiner, (combiner.parts[0].dtype.type(line[place]),), start, place * COLUMNS >= width)

    def total(is_whole: bool) -> Numbers:
        return join(combiner, rows, value, lambda row: is_whole or first + row * width < len(line))

    if (block + 1) * rows * width <= len(line):
        totals[outer, block * width + column] = total(True)[0]
    elif first < len(line):
        totals[outer, block * width + column] = total(False)[0]


def reduce_lines(combiner: lw.Const[Combiner], out: Elements, start: Numbers | None, x: Elements) -> None:
    """The compiler gives a long line to a team of lanes, as for any sum in a kernel."""
    outer, inner = lw.global_id() if x.ndim == 3 else (lw.global_id(0), 0)
    line = x[outer, :, inner] if x.ndim == 3 else x[outer]
    total = fold(
        len(line),
        lambda place: passed_over(combiner, (combiner.parts[0].dtype.type(line[place]),), start, place > 0),
        lambda left, right: combined(combiner, left, right),
    )
    store((out,), (outer, inner), combiner, total if start is None else combined(combiner, start, total))
