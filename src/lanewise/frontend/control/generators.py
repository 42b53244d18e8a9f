"""Runs a generator function by compiling its consumer's body at each `yield`, so no iterator exists at run time.

The generator's loops and branches must then carry the consumer's variables. So it borrows them, under names that start
with `LENT`, and hands them back at each `yield` and at its end.
"""

import ast
import contextlib
import functools
from collections.abc import Iterator

from lanewise.frontend.context import Context
from lanewise.frontend.source.generators import with_plain_yields
from lanewise.frontend.source.scopes import LENT, scope_of
from lanewise.frontend.values.classes import UNSET, Frame, Term, Unusable, Variables
from lanewise.frontend.values.iterables import Consumer, Generator, GeneratorFrame, OneShot

from .flow import Escape, Exit, Flow, Way, keep_live, reachable, redirect
from .statements import run_block

_Calls = list[tuple[Term, ...] | None]

_GONE = Unusable("belongs to a generator that a loop left early: yield its value, not a function that reads it")


def start_generator(cx: Context, node: ast.FunctionDef, call: Frame) -> OneShot:
    """`call` has the arguments. Nothing runs until something consumes it."""
    run = functools.partial(_run, cx, with_plain_yields(node), call, list(cx.active_calls))
    return OneShot(Generator(run), cx.block)


def _run(cx: Context, node: ast.FunctionDef, call: Frame, calls: _Calls, consumer: Consumer) -> Flow:
    loan = _Loan(cx, consumer)
    lent = loan.lent(cx.frame.variables)
    scope = scope_of(node, frozenset(lent))
    frame = GeneratorFrame(
        call.function, call.name, scope, call.variables | lent, call.parent, call.caller, call.chain, call.is_library,
        lender=loan.lender, consumer=consumer, on_yield=loan.run_body,
    )  # fmt: skip
    with _running(cx, frame, calls), _borrowed(loan.lender, frame):
        flow = keep_live(reachable(lambda: run_block(cx, node.body)), scope.captured)
        flow = redirect(cx, keep_live(flow, scope.captured, Way.RETURN), Way.RETURN, Way.ONWARD)
    # A function that was yielded may still read them.
    frame.variables = (
        flow[Way.ONWARD].variables if flow.keys() == {Way.ONWARD} else dict.fromkeys(scope.captured, _GONE)
    )
    return loan.ended(flow)


class _Loan:
    def __init__(self, cx: Context, consumer: Consumer) -> None:
        self.cx, self.consumer = cx, consumer
        self.lender, self.calls, self.place = cx.frame, cx.active_calls, (cx.site, cx.node)
        self.kept = {name: value for name, value in cx.frame.variables.items() if name not in consumer.assigned}
        self.kept_by_way: dict[Way | Escape, Variables] = {}
        """Those that are live after each way out of the body. They need not pass the generator's joins."""

    def lent(self, variables: Variables) -> Variables:
        return {LENT + name: variables.get(name, UNSET) for name in sorted(self.consumer.carried)}

    def returned(self, variables: Variables) -> Variables:
        return self.kept | {name: variables[LENT + name] for name in sorted(self.consumer.carried)}

    def run_body(self, item: Term) -> Flow:
        """The flow is the generator's: any way out of the body but onward ends it."""
        cx, own = self.cx, self.cx.frame.variables
        with _running(cx, self.lender, self.calls), _borrowed(self.lender, None):
            cx.site, cx.node = self.place
            self.lender.variables = self.returned(own)
            flow = reachable(lambda: self.consumer.body(item))
        result: Flow = {}
        for way, exit in flow.items():
            if way is Way.ONWARD:
                result[way] = Exit(own | self.lent(exit.variables), exit.flag)
            else:
                kept = self.kept_by_way.setdefault(way, {})
                kept |= {
                    name: exit.variables[name] for name in self.kept if name in exit.variables and type(way) is Way
                }
                result[Escape(way)] = Exit({n: v for n, v in exit.variables.items() if n not in kept}, exit.flag)
        return result

    def ended(self, flow: Flow) -> Flow:
        """The consumer's flow, from the generator's."""
        result: Flow = {}
        for way, exit in flow.items():
            if isinstance(way, Escape):
                result[way.way] = Exit(self.kept_by_way[way.way] | exit.variables, exit.flag)
            else:
                result[way] = Exit(self.returned(exit.variables), exit.flag)
        return result


@contextlib.contextmanager
def _running(cx: Context, frame: Frame, calls: _Calls) -> Iterator[None]:
    """A refusal keeps its place."""
    outer, place = (cx.frame, cx.active_calls), (cx.site, cx.node)
    cx.frame, cx.active_calls = frame, list(calls)
    try:
        yield
    finally:
        cx.frame, cx.active_calls = outer
    cx.site, cx.node = place


@contextlib.contextmanager
def _borrowed(lender: Frame, borrower: Frame | None) -> Iterator[None]:
    previous = lender.borrower, lender.variables
    lender.borrower = borrower
    try:
        yield
    finally:
        lender.borrower, lender.variables = previous
