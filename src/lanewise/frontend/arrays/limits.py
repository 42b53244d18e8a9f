"""Refuses a new array whose length has no limit that is known when the kernel is launched."""

import math

from lanewise.analysis.lengths import Lengths
from lanewise.frontend.context import Context
from lanewise.frontend.refusals import Refusal


def check_lengths(cx: Context) -> None:
    """The whole kernel must be translated, since a loop's variable depends on the end of its body."""
    if not cx.made:
        return
    lengths = Lengths(cx.function, lambda slots: 1000 * sum(map(abs, slots.values())))
    for op in cx.function.body.walk():
        if op.code == "map" and math.inf in map(lengths.most, op.shape):
            cx.site = op.site
            raise Refusal(
                "The length of a new array may come from constants, shapes, integer arguments, or a slice or mask of "
                "another array. This one is read from an array, grows in a loop or is computed otherwise: make the "
                "array as long as it can get, and slice it, as in `np.zeros(most)[: counts[i]]`."
            )
