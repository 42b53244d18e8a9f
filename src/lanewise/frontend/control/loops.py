"""`while` and `for`. A loop's body is compiled again until the types that it carries stop widening."""

import ast
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from lanewise.frontend.arrays.indexes import ONE, ZERO, is_rising, range_length
from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.objects.variables import UNSET
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.values.classes import (
    NOTHING,
    MaybeUnset,
    Term,
    Unusable,
    Variables,
    as_variable,
    integer,
    ir_values,
    is_plain,
)
from lanewise.frontend.values.iterables import Range, Series, series_of
from lanewise.frontend.values.joins import (
    Fixed,
    Layout,
    View,
    arrays_in,
    build,
    flatten,
    layout_of,
    leaves,
    part_types,
    staged,
    unify,
    with_homes,
)
from lanewise.ir import I64, Block, Buffer, Const, Op, Value, const, undefined

from .expressions import assign, condition, evaluate
from .flow import Arm, Exit, Flow, Merge, Way, go_on, keep_live, leave, redirect, run_arm, without

RunBlock = Callable[[Context, Sequence[ast.stmt]], Flow]

_REUSED = Unusable("would keep a private array past the pass that made it: make it before the loop, and copy into it")


def run_while(cx: Context, node: ast.While, run_block: RunBlock) -> Flow:
    return _finish(cx, node, run_block, _Loop(cx, node, run_block).run())


def run_for(cx: Context, node: ast.For, run_block: RunBlock) -> Flow:
    source = evaluate(cx, node.iter)
    cx.at(node.iter)
    if type(source) is Range:
        counter = _Counter(source, integer)
    else:
        series = series_of(cx, source)
        if series.must_unroll:
            return _finish(cx, node, run_block, _unroll(cx, node, run_block, series))
        counter = _Counter(Range(ZERO, series.length, ONE), series.item)
    return _finish(cx, node, run_block, _Loop(cx, node, run_block, counter).run())


def _finish(cx: Context, node: ast.For | ast.While, run_block: RunBlock, flow: Flow) -> Flow:
    if node.orelse:
        flow = go_on(cx, flow, lambda: run_block(cx, node.orelse))
    cx.at(node)
    return redirect(cx, keep_live(flow, cx.frame.scope.live_after[node]), Way.PAST_ELSE, Way.ONWARD)


def _unroll(cx: Context, node: ast.For, run_block: RunBlock, series: Series) -> Flow:
    assert isinstance(series.length, Const)
    live = cx.frame.scope.loops[node].live_at_head

    def run_pass(place: int) -> Flow:
        cx.at(node)
        assign(cx, node.target, series.item(const(I64, place)))
        flow = keep_live(run_block(cx, node.body), live)
        cx.at(node)
        return redirect(cx, redirect(cx, flow, Way.CONTINUE, Way.ONWARD), Way.BREAK, Way.PAST_ELSE)

    flow: Flow = {Way.ONWARD: Exit(cx.frame.variables)}
    cx.spend(series.length.value)
    for place in range(series.length.value):
        flow = go_on(cx, flow, functools.partial(run_pass, place))
    return flow


@dataclass(frozen=True, slots=True)
class _Counter:
    range: Range
    item: Callable[[Value], Term]

    def is_done(self, cx: Context, count: Value) -> Value:
        return self._by_direction(
            cx, lambda: cx.pure("le", self.range.stop, count), lambda: cx.pure("le", count, self.range.stop)
        )

    def would_overflow(self, cx: Context, count: Value) -> Value:
        stop, step = self.range.stop, self.range.step
        if isinstance(step, Const):
            if abs(step.value) == 1 or (isinstance(stop, Const) and I64.min <= stop.value + step.value <= I64.max):
                return FALSE
        return self._by_direction(
            cx,
            lambda: cx.pure("lt", cx.pure("sub", const(I64, I64.max), step), count),
            lambda: cx.pure("lt", count, cx.pure("sub", const(I64, I64.min), step)),
        )

    def _by_direction(self, cx: Context, up: Callable[[], Value], down: Callable[[], Value]) -> Value:
        rising = is_rising(cx, self.range.step)
        if isinstance(rising, Const):
            return up() if rising.value else down()
        return cx.pure("select", rising, up(), down())


class _Loop:
    def __init__(
        self, cx: Context, node: ast.For | ast.While, run_block: RunBlock, counter: _Counter | None = None
    ) -> None:
        self.cx, self.node, self.run_block, self.counter = cx, node, run_block, counter
        self.facts = cx.frame.scope.loops[node]
        self.entry = cx.frame.variables
        self.exits: list[tuple[Op, Arm]] = []
        self.initial: Variables = {}
        """What the loop carries. A variable that starts as `NOTHING` is only read after the loop."""
        always_runs = self._always_runs()
        for name in sorted(self.facts.assigned & self.facts.live_at_head):
            if name in self.entry and not (always_runs and type(self.entry[name]) is Unusable):
                self.initial[name] = as_variable(self.entry[name])
            elif always_runs and name in self.facts.live_before_else:
                self.initial[name] = NOTHING
            elif name in self.facts.targets:
                self.initial[name] = MaybeUnset(False, NOTHING)

    def run(self) -> Flow:
        cx = self.cx
        key = self._memo_key()
        layouts = cx.memo.get(key) or {name: layout_of(value) for name, value in self.initial.items()}
        suspects, buffers, made = len(cx.traps.suspects), len(cx.private_buffers), len(cx.made)
        while True:
            cx.at(self.node)
            housed = {name: self._housed(name, layout) for name, layout in layouts.items()}
            body, staying = self._attempt(housed)
            fresh = set(cx.private_buffers[buffers:])
            wider = {name: _widened(layout, staying, name, fresh) for name, layout in layouts.items()}
            if wider == layouts:
                break
            layouts = wider
            del cx.traps.suspects[suspects:], cx.private_buffers[buffers:], cx.made[made:]
        if key is not None:
            cx.memo[key] = layouts
        return self._emit(body, housed, staying)

    def _housed(self, name: str, layout: Layout) -> Layout:
        starts_unset = self.initial[name] is NOTHING or type(self.initial[name]) is MaybeUnset
        return with_homes(self.cx, layout, name, least=1 if starts_unset else 2)

    def _always_runs(self) -> bool:
        if self.counter is None:
            return False
        with self.cx.inside(Block()):
            length = range_length(self.cx, self.counter.range.start, self.counter.range.stop, self.counter.range.step)
        return isinstance(length, Const) and length.value > 0

    def _memo_key(self) -> Hashable:
        """All that the types depend on. Without the memo, each level of nested loops could double the work."""
        frame = self.cx.frame
        names = sorted(self.facts.mentioned & self.entry.keys())
        values = [*(self.entry[name] for name in names), *self.initial.values()]
        layouts = tuple(map(layout_of, values))
        fixed = (leaf.value for layout in layouts for leaf in leaves(layout) if type(leaf) is Fixed)
        if frame.parent or any(not is_plain(value) for value in fixed):
            return None
        known = tuple(part if isinstance(part, Const) else None for part in ir_values(values, set()))
        return "loop", frame.function, self.node, tuple(self.initial), tuple(names), layouts, known

    def _attempt(self, layouts: dict[str, Layout]) -> tuple[Block, Variables | None]:
        """The body, and the variables with which it goes round again, if it ever does."""
        cx = self.cx
        body = Block([Value(I64)] if self.counter else [])
        variables = {name: value for name, value in self.entry.items() if name not in self.facts.assigned}
        for name, layout in layouts.items():
            params = [Value(type, name=name) for type in part_types(layout)]
            body.params += params
            variables[name] = build(layout, iter(params))
        cx.frame.variables = variables
        self.exits = []
        outer = cx.carried
        cx.carried = [*outer, *(array for name in layouts for array in arrays_in(variables[name]))]
        flow = run_arm(cx, lambda: self._run_pass(body), body).flow
        cx.carried = outer
        return body, flow[Way.ONWARD].variables if flow else None

    def _run_pass(self, body: Block) -> Flow:
        cx, node = self.cx, self.node
        cx.at(node)
        if isinstance(node, ast.While):
            cx.frame.statement_block = cx.block
            test = condition(cx, node.test)
            cx.at(node)
            if test is not True:
                self._exhaust(TRUE if test is False else cx.pure("not", test))
            if test is False:
                return {}
            return self._run_body()
        assert self.counter is not None
        count = body.params[0]
        self._exhaust(self.counter.is_done(cx, count))
        for name, value in self.initial.items():
            if value is NOTHING:
                del cx.frame.variables[name]
        assign(cx, node.target, self.counter.item(count))
        flow = self._run_body()
        if flow and (overflows := self.counter.would_overflow(cx, count)) is not FALSE:
            cx.frame.variables = flow[Way.ONWARD].variables
            self._exhaust(overflows)
        return flow

    def _run_body(self) -> Flow:
        """Items leave after the very statement in which they break, unless a `continue` may have come first."""
        cx, pending = self.cx, self.node.body
        flow: Flow = {Way.ONWARD: Exit(cx.frame.variables)}
        while pending and Way.ONWARD in flow:
            count = len(pending) if Way.CONTINUE in flow else _plain_prefix(pending)
            flow = go_on(cx, flow, functools.partial(self.run_block, cx, pending[:count]))
            cx.at(pending[count - 1])
            pending = pending[count:]
            leaving: Flow = {way: flow[way] for way in (Way.BREAK, Way.RETURN) if way in flow}
            if leaving:
                flags = [exit.flag for exit in leaving.values()]
                flag = TRUE if len(leaving) == len(flow) else functools.reduce(functools.partial(cx.pure, "or"), flags)
                self._exit(flag, redirect(cx, leaving, Way.BREAK, Way.PAST_ELSE if self.node.orelse else Way.ONWARD))
                flow = without(flow, Way.BREAK, Way.RETURN)
        cx.at(self.node)
        return redirect(cx, keep_live(flow, self.facts.live_at_head), Way.CONTINUE, Way.ONWARD)

    def _exhaust(self, flag: Value) -> None:
        flow = leave(self.cx, Way.ONWARD, self.facts.live_before_else)
        flow[Way.ONWARD].flag = flag
        self._exit(flag, flow)

    def _exit(self, flag: Value, flow: Flow) -> None:
        self.exits.append((self.cx.emit("break_if", [flag]), Arm(flow)))

    def _emit(self, body: Block, layouts: dict[str, Layout], staying: Variables | None) -> Flow:
        cx = self.cx
        cx.at(self.node)
        params = body.params[bool(self.counter) :]
        initial = self._flattened(self.initial, layouts, params)
        with cx.inside(body):
            following = {
                name: staged(cx, value, layouts[name]) for name, value in (staying or {}).items() if name in layouts
            }
            body.yields = self._flattened(following, layouts, params)
            if self.counter:
                initial.insert(0, self.counter.range.start)
                count = cx.pure("add", body.params[0], self.counter.range.step, exact=True)
                body.yields.insert(0, undefined(I64) if staying is None else count)
        arms = [arm for _, arm in self.exits]
        merge = Merge(cx, arms, self.entry, [body])

        def flag_of(flags: tuple[Value | None, ...]) -> Value:
            pairs = zip(flags, arms, strict=True)
            return merge.column(
                tuple(TRUE if len(arm.flow) == 1 and flag is not FALSE else flag for flag, arm in pairs)
            )

        flow = merge.flow(flag_of)
        conversions = {}
        for index, (exit, arm) in enumerate(self.exits):
            exit.args += merge.handed_over(index)
            conversions[exit] = arm.block.ops
        body.ops = [inner for op in body.ops for inner in (*conversions.get(op, ()), op)]
        merge.attach(cx.emit("loop", initial, blocks=[body]))
        return flow

    def _flattened(self, variables: Variables, layouts: dict[str, Layout], params: list[Value]) -> list[Value]:
        cx = self.cx
        parts: list[Value] = []
        for name, layout in layouts.items():
            given = flatten(cx, variables.get(name, NOTHING), layout)
            pairs = zip(given, params[len(parts) : len(parts) + len(given)], strict=True)
            cx.traps.note_join(cx.site, name, pairs, name in cx.frame.scope.doubles)
            parts += given
        return parts


def _plain_prefix(body: Sequence[ast.stmt]) -> int:
    """How many statements to run before looking for exits: up to the first that holds others."""
    compound = (
        place + 1 for place, statement in enumerate(body) if isinstance(statement, ast.If | ast.For | ast.While)
    )
    return next(compound, len(body))


def _widened(layout: Layout, staying: Variables | None, name: str, fresh_buffers: set[Buffer]) -> Layout:
    if staying is None or (type(layout) is Fixed and type(layout.value) is Unusable):
        return layout
    found = layout_of(staying.get(name, UNSET))
    if any(type(leaf) is View and not fresh_buffers.isdisjoint(leaf.buffers) for leaf in leaves(found)):
        return layout_of(_REUSED)
    try:
        return unify(layout, found)
    except Refusal as refusal:
        return layout_of(Unusable(str(refusal)))
