"""Finds out quickly that a kernel is over the limit of operations, by not inlining a costly call again and again.

A tree of calls doubles at each level, and inlining 200,000 operations only to refuse them takes seconds. A translation
that has skipped a call is good only for its count, and is done again in full if that is under the limit.
"""

from collections.abc import Callable, Hashable

from lanewise.frontend.context import Context
from lanewise.frontend.values.classes import Term, known_value
from lanewise.frontend.values.joins import layout_of

_COSTLY = 500
"""Operations. A cheaper call is always inlined."""
_SMALL_KERNEL = 5000
"""Nothing is skipped before this many operations, so that most kernels are translated once."""


class RepeatedCalls:
    def __init__(self, may_skip: bool) -> None:
        self.may_skip = may_skip
        self.has_skipped = False
        self._seen: dict[Hashable, dict[Hashable, list[tuple[int, Term]]]] = {}

    def inline(self, cx: Context, callee: Hashable, args: tuple[Term, ...], run: Callable[[], Term]) -> Term:
        # The second call's cost is the one that repeats: the first also found the types of its loops.
        earlier = self._seen[callee].get(_likeness(args), []) if callee in self._seen else []
        if self.may_skip and len(earlier) > 1 and cx.work > _SMALL_KERNEL:
            cost, result = earlier[-1]
            self.has_skipped = True
            cx.spend(cost)
            return result
        before = cx.work
        result = run()
        if cx.work - before >= _COSTLY:
            self._seen.setdefault(callee, {}).setdefault(_likeness(args), []).append((cx.work - before, result))
        return result


def _likeness(args: tuple[Term, ...]) -> Hashable:
    return layout_of(args), layout_of(tuple(map(known_value, args)))
