"""Lets new arrays pass joins as cheaply as numbers do.

Where paths meet, a variable refers to whichever array its path had. That is always right, and keeps the elements in
memory. So each path also copies its array into the join's *home*, and the variable refers to that instead if `by_value`
holds. A pass makes that true where the arrays are short and no store could tell the difference.
"""

from lanewise.frontend.context import Context
from lanewise.frontend.values.classes import Array
from lanewise.frontend.values.joins import View
from lanewise.frontend.values.kinds import part_count
from lanewise.ir import BOOL, I64, Block, Value, const

from .access import element_at, load
from .indexes import ZERO, times
from .spaces import cells_of


def taken_home(cx: Context, array: Array, view: View) -> Array:
    """What a path hands over for `array`."""
    home = view.stage or view.home
    assert home is not None
    by_value = cx.pure("by_value", type=BOOL, attr=view.home)
    with cx.inside(Block()) as copying:
        with cx.inside(Block([Value(I64) for _ in array.shape])) as block:
            block.yields = cells_of(cx, load(cx, element_at(cx, array, block.params)), array.kind)
        cx.emit("map", array.shape, [I64] * (len(array.shape) + 1), home, [block])
    cx.branch(by_value, copying, Block())
    strides: list[Value] = [const(I64, part_count(array.kind))]
    for length in array.shape[:0:-1]:
        strides.insert(0, times(cx, length, strides[0]))
    pairs = zip((cx.selector_of(home), ZERO, *strides), (array.selector, array.offset, *array.strides), strict=False)
    selector, offset, *steps = (cx.pure("select", by_value, *pair) for pair in pairs)
    steps = steps[: len(array.shape)]
    return Array(array.name, array.kind, (home, *array.buffers), selector, offset, array.shape, tuple(steps))
