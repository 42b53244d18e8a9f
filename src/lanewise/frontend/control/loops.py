"""`while` and `for`. A loop's body is compiled again until the types that it carries stop widening."""

import ast
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from lanewise.frontend.arrays.indexes import ONE, ZERO, is_rising, range_length
from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.scopes import LENT
from lanewise.frontend.values.classes import (
    NOTHING,
    UNSET,
    MaybeUnset,
    Term,
    Unusable,
    Variables,
    as_variable,
    integer,
    ir_values,
    is_plain,
)
from lanewise.frontend.values.iterables import (
    Consumer,
    Generator,
    GeneratorFrame,
    Mapped,
    Range,
    lazy_items,
    opened,
    series_of,
)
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
from .flow import Arm, Exit, Flow, Merge, Way, as_owner, go_on, keep_live, leave, redirect, run_arm, without

RunBlock = Callable[[Context, Sequence[ast.stmt]], Flow]

_REUSED = Unusable("would keep a private array past the pass that made it: make it before the loop, and copy into it")
_ONLY_CAPTURED = Unusable("is assigned in a loop and read by an inner function: give it a value before the loop")


def run_while(cx: Context, node: ast.While, run_block: RunBlock) -> Flow:
    return _finish(cx, node, run_block, _Loop(cx, node, run_block).run())


def run_for(cx: Context, node: ast.For, run_block: RunBlock) -> Flow:
    iterable = evaluate(cx, node.iter)
    cx.at(node.iter)
    source, facts = opened(cx, iterable), cx.frame.scope.loops[node]
    consumer = cx.frame.consumer if type(cx.frame) is GeneratorFrame and facts.yields else None

    def run_pass(item: Term) -> Flow:
        cx.at(node)
        assign(cx, node.target, item if consumer and cx.frame.is_library else as_variable(item))
        flow = keep_live(run_block(cx, node.body), facts.live_at_head)
        cx.at(node)
        return redirect(cx, redirect(cx, flow, Way.CONTINUE, Way.ONWARD), Way.BREAK, Way.PAST_ELSE)

    if type(source) is Generator:
        own = Consumer(facts.assigned, facts.assigned & facts.live_at_head, run_pass)
        flow = source.run(own.serving(consumer) if consumer else own)
    elif _is_unrolled(cx, source, consumer):
        flow = _unroll(cx, lazy_items(cx, source, consumer.collects_for if consumer else ""), run_pass)
    else:
        flow = _Loop(cx, node, run_block, _counter_over(cx, source)).run()
    return _finish(cx, node, run_block, flow)


def _is_unrolled(cx: Context, source: Term, consumer: Consumer | None) -> bool:
    with cx.inside(Block()):
        series = series_of(cx, source)
    if series.must_unroll or consumer is None or consumer.collects_for:
        return series.must_unroll or consumer is not None
    if not isinstance(series.length, Const):
        return False
    cx.rolled_loops += series.length.value > consumer.longest_unrolled
    return series.length.value <= consumer.longest_unrolled


def _counter_over(cx: Context, source: Term) -> "_Counter":
    if type(source) is Range:
        return _Counter(source, integer)
    if type(source) is Mapped:
        inner = _counter_over(cx, source.source)
        return _Counter(inner.range, lambda count: source.function(inner.item(count)))
    series = series_of(cx, source)
    return _Counter(Range(ZERO, series.length, ONE), series.item)


def _finish(cx: Context, node: ast.For | ast.While, run_block: RunBlock, flow: Flow) -> Flow:
    if node.orelse:
        flow = go_on(cx, flow, lambda: run_block(cx, node.orelse))
    cx.at(node)
    return redirect(cx, keep_live(flow, cx.frame.scope.live_after[node]), Way.PAST_ELSE, Way.ONWARD)


def _unroll(cx: Context, items: Iterable[Callable[[], Term]], run_pass: Callable[[Term], Flow]) -> Flow:
    flow: Flow = {Way.ONWARD: Exit(cx.frame.variables)}
    for item in items:
        cx.spend()
        flow = go_on(cx, flow, functools.partial(lambda item: run_pass(item()), item))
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
            value = self.entry.get(name, UNSET)
            if always_runs and name in self.facts.overwritten and (value is UNSET or type(value) is Unusable):
                self.initial[name] = NOTHING
            elif value is UNSET and name not in self.facts.read_later and not name.startswith(LENT):
                self.initial[name] = _ONLY_CAPTURED
            else:
                self.initial[name] = as_variable(value)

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
        if frame.parent or frame.lender or any(not is_plain(value) for value in fixed):
            return None
        known = tuple(part if isinstance(part, Const) else None for part in ir_values(values, set()))
        return "loop", frame.function, self.node, tuple(self.initial), tuple(names), layouts, known

    def _attempt(self, layouts: dict[str, Layout]) -> tuple[Block, Variables | None]:
        """The body, and the variables with which it goes round again, if it ever does."""
        cx = self.cx
        body = Block([Value(I64)] if self.counter else [])
        variables = {name: value for name, value in self.entry.items() if name not in self.facts.assigned}
        for name, layout in layouts.items():
            params = [Value(type, name=name.lstrip(LENT)) for type in part_types(layout)]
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
            leaving: Flow = {way: exit for way, exit in flow.items() if way not in (Way.ONWARD, Way.CONTINUE)}
            if leaving:
                flags = [exit.flag for exit in leaving.values()]
                flag = TRUE if len(leaving) == len(flow) else functools.reduce(functools.partial(cx.pure, "or"), flags)
                self._exit(flag, redirect(cx, leaving, Way.BREAK, Way.PAST_ELSE if self.node.orelse else Way.ONWARD))
                flow = without(flow, *leaving)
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
        for key, layout in layouts.items():
            with as_owner(cx, key) as name:
                given = flatten(cx, variables.get(key, NOTHING), layout)
                pairs = zip(given, params[len(parts) : len(parts) + len(given)], strict=True)
                cx.traps.note_join(cx.site, name, pairs, name in cx.frame.scope.doubles)
            parts += given
        return parts


def _plain_prefix(body: Sequence[ast.stmt]) -> int:
    """How many statements to run before looking for exits: up to the first that holds others."""
    return next((place + 1 for place, statement in enumerate(body) if _may_branch(statement)), len(body))


def _may_branch(statement: ast.stmt) -> bool:
    is_yield = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield)
    return is_yield or isinstance(statement, ast.If | ast.For | ast.While | ast.Match)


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
