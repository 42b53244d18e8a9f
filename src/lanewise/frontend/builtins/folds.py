"""The built-in functions that go through items and give one value. Each is the loop that Python's manual shows."""

import collections
import functools
import math
import operator
from collections.abc import Callable
from functools import partial

from lanewise.frontend.arrays.indexes import ONE, ZERO
from lanewise.frontend.context import FALSE, Context
from lanewise.frontend.control.flow import RESULT, Arm, Exit, Flow, Way, branch, choose, go_on, result_of
from lanewise.frontend.limits import MAX_OPERATIONS
from lanewise.frontend.objects.structure import MISSING
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.source.scopes import Scope
from lanewise.frontend.values import operators
from lanewise.frontend.values.arithmetic import Operator
from lanewise.frontend.values.classes import NOTHING, UNSET, Frame, MaybeUnset, Term, Variables, describe, is_number
from lanewise.frontend.values.conversions import scalar
from lanewise.frontend.values.iterables import Consumer, Generator, Mapped, OneShot, Range, opened, series_of
from lanewise.frontend.values.operators import Condition, negated, truth
from lanewise.ir import Const, Value
from lanewise.language import iterators

from .registry import compiles

_LONGEST_UNROLLED = 64
_LONGEST_EXACT_RANGE = 10_000
"""Up to this length the items of a constant range are constants, so `math.prod(range(1, 100))` is exact."""


def combine(
    cx: Context,
    iterable: Term,
    step: Callable[[Term, Term], Term],
    user: str,
    start: Term = UNSET,
    prepare: Callable[[Term], Term] = lambda item: item,
    finish: Callable[[Term], Term] = lambda total: total,
    default: Term = MISSING,
) -> Term:
    """`finish(step(step(start, a), b))`, for prepared items. With no `start` and no items, it is the `default`."""
    what = f"The result of {user}"

    def body(item: Term) -> Flow:
        total, new = result_of(Exit(cx.frame.variables), what), prepare(item)
        return {Way.ONWARD: Exit({RESULT: _if_set(cx, total, lambda old: step(old, new), lambda: new, what)})}

    def if_empty() -> Term:
        if default is MISSING:
            cx.insist(FALSE, TypeError if user == "functools.reduce()" else ValueError, f"{user} of an empty sequence")
            raise Unreachable
        return default

    def run(items: Term, first: Term) -> Term:
        total = _go_through(cx, items, {RESULT: first}, body, lambda flow: result_of(flow.get(Way.ONWARD), what))
        return _if_set(cx, total, finish, if_empty, what)

    source = opened(cx, iterable)
    if start is not UNSET or type(source) is Generator or isinstance((series := series_of(cx, source)).length, Const):
        return run(source, start)
    # With the first item taken before the loop, no pass has to ask whether it is the first.
    rest = Mapped(Range(ONE, series.length, ONE), lambda place: series.item(scalar(place).value))
    return choose(cx, cx.pure("lt", ZERO, series.length), lambda: run(rest, prepare(series.item(ZERO))), if_empty, what)


def _if_set(cx: Context, value: Term, then: Callable[[Term], Term], otherwise: Callable[[], Term], what: str) -> Term:
    if type(value) is not MaybeUnset:
        return then(value)
    inner = value.value
    return choose(cx, inner is not NOTHING and truth(cx, value.is_set), lambda: then(inner), otherwise, what)


def _search(
    cx: Context, iterable: Term, test: Callable[[Term], Condition], found: Callable[[Term], Term],
    otherwise: Callable[[], Term], user: str,
) -> Term:  # fmt: skip
    """`found` of the first item that passes the test. No later item is computed."""

    def body(item: Term) -> Flow:
        passes = test(item)
        stop: Flow = {Way.RETURN: Exit({RESULT: found(item)})}
        onward: Flow = {Way.ONWARD: Exit({})}
        if isinstance(passes, Value):
            return branch(cx, passes, Arm(stop), Arm(onward), {})
        return stop if passes else onward

    def finish(flow: Flow) -> Term:
        flow = go_on(cx, flow, lambda: {Way.RETURN: Exit({RESULT: otherwise()})})
        return result_of(flow.get(Way.RETURN), f"The result of {user}")

    return _go_through(cx, iterable, {}, body, finish)


def _go_through(
    cx: Context, iterable: Term, state: Variables, body: Callable[[Term], Flow], finish: Callable[[Flow], Term]
) -> Term:
    """Runs `body` for each item, and then `finish`, in a frame whose variables are `state`."""
    source, outer = opened(cx, iterable), cx.frame
    generator = source if type(source) is Generator else opened(cx, cx.call(iterators.each, source))
    assert type(generator) is Generator
    names, scope = frozenset(state), Scope(collections.Counter(), frozenset())

    def run(longest_unrolled: int) -> Term:
        cx.frame = Frame(outer.function, outer.name, scope, state, None, outer.caller, outer.chain, outer.is_library)
        try:
            return finish(generator.run(Consumer(names, names, body, longest_unrolled)))
        finally:
            cx.frame = outer

    emitted, rolled, place = len(cx.block.ops), cx.rolled_loops, (cx.site, cx.node, cx.carried)
    try:
        return run(_LONGEST_EXACT_RANGE if type(source) is Range else _LONGEST_UNROLLED)
    except Refusal:
        if cx.rolled_loops == rolled:
            raise
    # Unrolled, the items and the totals may each have a type of their own.
    del cx.block.ops[emitted:]
    cx.site, cx.node, cx.carried = place
    return run(MAX_OPERATIONS)


def _accumulate(cx: Context, operation: Operator, iterable: Term, start: Term, user: str) -> Term:
    try:
        return combine(cx, iterable, partial(operators.binary, cx, operation), user, start)
    except Refusal as refusal:
        if not (is_number(start) and str(refusal).startswith(f"The result of {user} is {describe(start)} on one path")):
            raise
    raise Refusal(
        f"With no items, {user} gives its `start`, which is a number here, and its items are not: pass a start of "
        "their type, such as start=np.zeros(3)."
    )


@compiles(sum)
def _sum(cx: Context, iterable: Term, /, start: Term = 0) -> Term:
    return _accumulate(cx, operator.add, iterable, start, "sum()")


@compiles(math.prod)
def _prod(cx: Context, iterable: Term, /, *, start: Term = 1) -> Term:
    return _accumulate(cx, operator.mul, iterable, start, "math.prod()")


@compiles(functools.reduce)
def _reduce(cx: Context, function: Term, iterable: Term, initial: Term = UNSET, /) -> Term:
    return combine(cx, iterable, partial(cx.call, function), "functools.reduce()", initial)


@compiles(any)
def _any(cx: Context, iterable: Term, /) -> Term:
    return _search(cx, iterable, partial(truth, cx), lambda _: True, lambda: False, "any()")


@compiles(all)
def _all(cx: Context, iterable: Term, /) -> Term:
    return _search(cx, iterable, lambda item: negated(cx, truth(cx, item)), lambda _: False, lambda: True, "all()")


@compiles(next)
def _next(cx: Context, iterator: Term, default: Term = MISSING, /) -> Term:
    def exhausted() -> Term:
        if default is MISSING:
            cx.insist(FALSE, StopIteration, "next() found no item")
            raise Unreachable
        return default

    if type(iterator) is not OneShot:
        raise Refusal(f"next() needs an iterator, not {describe(iterator)}: put iter(...) around it.")
    return _search(cx, iterator, lambda _: True, lambda item: item, exhausted, "next()")
