"""Lowers `break`, `continue` and `return` to flags, and merges the paths of a branch or a loop.

Running statements gives a `Flow`: for each way of leaving them, a flag and the variables on that way. Exactly one flag
is true for a live item. Each way keeps variables of its own, so leaving a loop costs its other paths nothing.
"""

import contextlib
import enum
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

from lanewise.frontend.context import FALSE, TRUE, Context
from lanewise.frontend.limits import MAX_NESTING
from lanewise.frontend.refusals import Refusal, Unreachable
from lanewise.frontend.source.scopes import LENT
from lanewise.frontend.values.classes import NOTHING, UNSET, Term, Unusable, Variables, ir_values
from lanewise.frontend.values.joins import Fixed, Layout, build, flatten, layout_of, leaves, unify, with_homes
from lanewise.ir import Block, Op, Value, undefined

RESULT = "<result>"
"""The variable that carries a returned value, or that of a conditional expression."""


class Way(enum.Enum):
    ONWARD = enum.auto()
    CONTINUE = enum.auto()
    BREAK = enum.auto()
    RETURN = enum.auto()
    PAST_ELSE = enum.auto()
    """A loop's `break`, while its `else` clause runs."""


@dataclass(frozen=True, slots=True)
class Escape:
    """Ends a generator, because its consumer's body has left by this way. The variables are the consumer's."""

    way: "Way | Escape"


@dataclass(slots=True)
class Exit:
    variables: Variables
    flag: Value = TRUE


Flow = dict[Way | Escape, Exit]
"""Empty if no item gets through."""


@dataclass(slots=True)
class Arm:
    """One of the paths that merge: its flow, and the block where its values are converted."""

    flow: Flow
    block: Block = field(default_factory=Block)


class Merge:
    """Works out what each arm must hand over. `columns` then maps each arm's values to the result that they feed."""

    def __init__(self, cx: Context, arms: Sequence[Arm], entry: Variables, inner: Sequence[Block]) -> None:
        self.cx = cx
        self.arms = arms
        self.entry = entry
        self.inner = {result for block in inner for op in block.ops for result in op.results}
        self.inner.update(param for block in inner for param in block.params)
        self.columns: dict[tuple[Value | None, ...], Value] = {}

    def flow(self, flag_of: Callable[[tuple[Value | None, ...]], Value] | None = None) -> Flow:
        ways = dict.fromkeys(way for arm in self.arms for way in arm.flow)
        merged = {}
        for way in ways:
            exits = [arm.flow.get(way) for arm in self.arms]
            merged[way] = Exit(self._variables(exits))
            if len(ways) > 1:
                flags = (
                    exit.flag if exit else FALSE if arm.flow else None
                    for arm, exit in zip(self.arms, exits, strict=True)
                )
                merged[way].flag = (flag_of or self.column)(tuple(flags))
        return merged

    def column(self, values: tuple[Value | None, ...], name: str = "") -> Value:
        """The result that is `values[k]` after arm k. None stands for any value."""
        given = [value for value in values if value is not None]
        first = given[0]
        if first not in self.inner and given.count(first) == len(given):
            return first
        if values not in self.columns:
            self.columns[values] = Value(first.type, None, "" if name == RESULT else name)
        return self.columns[values]

    def handed_over(self, index: int) -> list[Value]:
        return [values[index] or undefined(result.type) for values, result in self.columns.items()]

    def attach(self, op: Op) -> None:
        op.results = list(self.columns.values())
        for result in op.results:
            result.op = op

    def _variables(self, exits: list[Exit | None]) -> Variables:
        given = [exit.variables for exit in exits if exit]
        merged = {}
        for key in dict.fromkeys(key for variables in given for key in variables):
            value = self.entry.get(key, UNSET)
            if any(variables.get(key, UNSET) is not value for variables in given):
                with as_owner(self.cx, key) as name:
                    value = self._variable(key, name, exits)
            merged[key] = value
        return merged

    def _variable(self, key: str, name: str, exits: list[Exit | None]) -> Term:
        values = [exit.variables.get(key, UNSET) if exit else NOTHING for exit in exits]
        layout: Layout = NOTHING
        try:
            for value in values:
                layout = unify(layout, layout_of(value))
        except Refusal as refusal:
            return Unusable(str(refusal))
        for leaf in leaves(layout):
            # What a closure reads from this frame is merged along with it.
            if type(leaf) is Fixed and not self.inner.isdisjoint(ir_values(leaf.value, {id(self.cx.frame)})):
                return Unusable("holds a function or iterator made under a run-time condition: use it where it is made")
        if sum(value is not NOTHING for value in values) > 1:
            layout = with_homes(self.cx, layout, key)
        rows = [
            None if exit is None or value is NOTHING else self._converted(arm, exit, value, layout)
            for arm, exit, value in zip(self.arms, exits, values, strict=True)
        ]
        count = max((len(row) for row in rows if row), default=0)
        parts = [self.column(tuple(row[index] if row else None for row in rows), name) for index in range(count)]
        pairs = (pair for row in rows if row for pair in zip(row, parts, strict=True))
        self.cx.traps.note_join(self.cx.site, name, pairs, name in self.cx.frame.scope.doubles)
        return build(layout, iter(parts))

    def _converted(self, arm: Arm, exit: Exit, value: Term, layout: Layout) -> list[Value]:
        cx = self.cx
        start = len(arm.block.ops)
        with cx.inside(arm.block):
            parts = flatten(cx, value, layout)
            added = arm.block.ops[start:]
            if exit.flag is not TRUE and not all(op.is_pure for op in added):
                # A Python int must fit, and an array exist, only in the items that leave this way.
                del arm.block.ops[start:]
                parts = cx.branch(exit.flag, Block([], added, parts), Block([], [], [undefined(p.type) for p in parts]))
        self.inner.update(result for op in arm.block.ops[start:] for result in op.results)
        return parts


@contextlib.contextmanager
def as_owner(cx: Context, key: str) -> Iterator[str]:
    """Joins a borrowed variable with the checks and warnings of the function that lent it. Gives its name there."""
    frame = cx.frame
    while key.startswith(LENT) and cx.frame.lender is not None:
        cx.frame, key = cx.frame.lender, key.removeprefix(LENT)
    try:
        yield key
    finally:
        cx.frame = frame


@contextlib.contextmanager
def nested(cx: Context, block: Block) -> Iterator[None]:
    if cx.nesting >= MAX_NESTING:
        raise Refusal(
            f"With calls inlined, branches and loops are nested over {MAX_NESTING} deep here: replace a long chain of "
            "`elif` by a table, or split the kernel."
        )
    outer, cx.block = cx.block, block
    cx.nesting += 1
    try:
        yield
    finally:
        cx.block = outer
        cx.nesting -= 1


def run_arm(cx: Context, run: Callable[[], Flow], block: Block | None = None) -> Arm:
    block = block or Block()
    with nested(cx, block):
        return Arm(reachable(run), block)


def reachable(run: Callable[[], Flow]) -> Flow:
    try:
        return run()
    except Unreachable:
        return {}


def branch(cx: Context, condition: Value, then: Arm, otherwise: Arm, entry: Variables) -> Flow:
    """Emits the `if` of two arms that have been run, which started from the variables `entry`."""
    for arm, other, is_then in ((then, otherwise, True), (otherwise, then, False)):
        if not arm.flow and _only_raises(arm.block):
            arm.block.ops[-1].args[0] = cx.pure("not", condition) if is_then else condition
            cx.block.ops += arm.block.ops + other.block.ops
            return other.flow
    merge = Merge(cx, (then, otherwise), entry, (then.block, otherwise.block))

    def flag_of(flags: tuple[Value | None, ...]) -> Value:
        if flags == (TRUE, FALSE):
            return condition
        return cx.pure("not", condition) if flags == (FALSE, TRUE) else merge.column(flags)

    flow = merge.flow(flag_of)
    if merge.columns or then.block.ops or otherwise.block.ops:
        then.block.yields, otherwise.block.yields = merge.handed_over(0), merge.handed_over(1)
        merge.attach(cx.emit("if", [condition], blocks=[then.block, otherwise.block]))
    return flow


def _only_raises(block: Block) -> bool:
    ends_in_raise = bool(block.ops) and block.ops[-1].code == "check" and block.ops[-1].args[0] is FALSE
    return ends_in_raise and all(op.is_pure for op in block.ops[:-1])


def go_on(cx: Context, flow: Flow, run: Callable[[], Flow]) -> Flow:
    """Runs more statements for the items of `flow` that go onward."""
    if Way.ONWARD not in flow:
        return flow
    onward = flow[Way.ONWARD]
    cx.frame.variables = dict(onward.variables)
    if len(flow) == 1:
        return reachable(run)
    site = cx.site
    then = run_arm(cx, run)
    cx.site = site
    return branch(cx, onward.flag, then, Arm(without(flow, Way.ONWARD)), onward.variables)


def leave(cx: Context, way: Way, live: Container[str]) -> Flow:
    """The flow in which every item leaves by `way`, with the variables that are live there."""
    return keep_live({way: Exit(cx.frame.variables)}, live, way)


def keep_live(flow: Flow, live: Container[str], way: Way = Way.ONWARD) -> Flow:
    if way not in flow:
        return flow
    variables = {name: value for name, value in flow[way].variables.items() if name in live}
    return {**flow, way: Exit(variables, flow[way].flag)}


def without(flow: Flow, *ways: Way | Escape) -> Flow:
    """The flow of the items that leave by none of `ways`."""
    rest = {other: exit for other, exit in flow.items() if other not in ways}
    if len(rest) == 1:
        return {other: Exit(exit.variables) for other, exit in rest.items()}
    return rest


def redirect(cx: Context, flow: Flow, source: Way, target: Way) -> Flow:
    """Lets the items that leave by `source` leave by `target`."""
    if source not in flow:
        return flow
    rest = {way: exit for way, exit in flow.items() if way not in (source, target)}
    moved = flow[source]
    if target not in flow:
        return {**rest, target: moved}
    kept = flow[target]
    # With a third way, neither of the two is certain.
    arms = Arm({target: Exit(moved.variables)}), Arm({target: kept if rest else Exit(kept.variables)})
    united = branch(cx, moved.flag, *arms, kept.variables)[target]
    return {**rest, target: Exit(united.variables, cx.pure("or", moved.flag, kept.flag) if rest else TRUE)}


def choose(
    cx: Context, condition: bool | Value, then: Callable[[], Term], otherwise: Callable[[], Term], what: str
) -> Term:
    """A conditional expression. `condition` is a constant `bool` or an IR value. What `:=` assigns is joined too."""
    if not isinstance(condition, Value):
        return then() if condition else otherwise()
    site, frame = cx.site, cx.frame
    names = sorted(frame.scope.named) if cx.block is frame.statement_block else []
    entry = {name: frame.variables.get(name, UNSET) for name in names}

    def run(evaluate: Callable[[], Term]) -> Flow:
        cx.site = site
        frame.variables |= entry
        frame.statement_block = cx.block if names else frame.statement_block
        value = evaluate()
        return {Way.ONWARD: Exit({RESULT: value} | {name: frame.variables[name] for name in names})}

    arms = run_arm(cx, lambda: run(then)), run_arm(cx, lambda: run(otherwise))
    cx.site = site
    exit = branch(cx, condition, *arms, entry).get(Way.ONWARD)
    if exit is not None and names:
        frame.variables |= {name: exit.variables[name] for name in names}
        frame.statement_block = cx.block
    return result_of(exit, what)


def result_of(exit: Exit | None, what: str) -> Term:
    if exit is None:
        raise Unreachable
    value = exit.variables[RESULT]
    if type(value) is Unusable:
        raise Refusal(f"{what} {value.reason}.")
    return value
