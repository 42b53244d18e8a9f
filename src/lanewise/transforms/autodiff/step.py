"""Takes the derivatives that a function's marks ask for, innermost first, and leaves none of the marks."""

import math
from collections.abc import Sequence

from lanewise.analysis.access import read_buffers
from lanewise.analysis.ranges import Ranges
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import BOOL, Block, Const, Function, Op, Value, const
from lanewise.ir.algebra import number
from lanewise.ir.operations import MARKS, REPORTS, SYNCHRONISES
from lanewise.transforms.loops.unroll import unroll
from lanewise.transforms.scalar.checks import settle_conditions
from lanewise.transforms.scalar.folding import FoldingRewriter
from lanewise.transforms.scalar.promote import promote
from lanewise.transforms.scalar.simplify import Simplifier

from .activity import Activity
from .cotangents import Sweep
from .first_terms import store_first_terms
from .folds import FoldFollower
from .keeping import Keeper
from .levels import Level, is_write, levels_of, token_of, walk
from .pruning import is_bounds_check, prune
from .runs import Runs
from .tangents import Tangents


def settle_rules(function: Function) -> Function | None:
    """Rules for derivatives cost nothing in a kernel that takes none."""
    codes = {op.code for op in function.body.walk()}
    if "watch" in codes:
        return Follower(function, "push" in codes).run() if "followed" in codes else None
    return _Finisher(function).run() if codes & {"followed", "graft", "sweeping"} else None


def refuse_losses(function: Function) -> None:
    """For a device that takes its derivatives in another way."""
    for level in levels_of(function):
        Activity(level.ops, (), token=level.token).refuse_losses(function, level.is_forward)


def differentiate(function: Function, assumptions: Assumptions, room: int) -> Function | None:
    """Indexes must be flat, and new arrays sized. `room` is the bytes that an item can spare for checkpoints."""
    if not (levels := list(levels_of(function))):
        return None
    launch = levels[0].shadowing
    function = FoldFollower(function, assumptions).run()
    while any(op.code == "watch" for op in function.body.walk()):
        # Every array that becomes values, and every loop that goes, is one less to keep.
        function = promote(unroll(settle_conditions(function, assumptions)), everywhere=True)
        function = _Differentiator(function, assumptions, room).run()
    function = _Finisher(promote(unroll(function))).run()
    if launch is not None:
        unread = {buffer for place, buffer in enumerate(function.arguments) if place in launch.unread}
        assert unread.isdisjoint(read_buffers(function)), "a backward pass reads what the host was told not to keep"
        shadows = (function.arguments[place] for _, place in launch.pairs)
        function = store_first_terms(function, set(filter(function.is_alone, shadows)))
    return function


class _Differentiator(FoldingRewriter):
    def __init__(self, function: Function, assumptions: Assumptions, room: int) -> None:
        super().__init__(function)
        levels = list(levels_of(function))
        self.levels = {level.token: level for level in levels if level.is_innermost}
        self.is_last = len(levels) == len(self.levels)
        self.assumptions, self.room = assumptions, room
        has_loops = any(op.code == "loop" for level in levels if not level.is_forward for op in walk(level.ops))
        self.passes = Ranges(function, assumptions).passes if has_loops else {}
        self.sweeps: dict[Value, Sweep] = {}
        self.optional: dict[Op, None] = {}

    def run(self) -> Function:
        function = super().run()
        guards = {op: buffers for sweep in self.sweeps.values() for op, buffers in sweep.runs.guards.items()}
        return prune(function, self.optional, guards)

    def inline(self, block: Block) -> list[Value]:
        levels = (self.levels.get(op.result) for op in block.ops if op.code == "watch")
        inside = {op for level in levels if level for op in level.ops}
        return super().inline(Block(ops=[op for op in block.ops if op not in inside], yields=block.yields))

    def rewrite(self, op: Op) -> Sequence[Value]:
        start = len(self.builder.block.ops)
        if op.code == "watch" and op.result in self.levels:
            self._enter(self.levels[op.result], start)
            return op.results
        if token_of(op) not in self.levels:
            return self.copy(op)
        if op.code == "pull":
            self.sweeps[op.args[0]].pull()
            self.optional |= dict.fromkeys(filter(_has_run, walk(self.builder.block.ops[start:])))
        return self.news(op.args[2:]) if op.results else []

    def _enter(self, level: Level, start: int) -> None:
        activity = Activity(level.ops, level.shadows, token=level.token)
        activity.refuse_losses(level.function, level.is_forward)
        activity.keep_useful()
        if level.is_forward:
            Tangents(self, level, activity).push()
            return
        runs = Runs(self, activity, Keeper(level, self.passes, self.assumptions, self.room), not self.is_last)
        runs.prepare(level.ops, level.scope)
        self.sweeps[level.token] = Sweep(runs)
        if level.shadowing is not None:  # The launch has run already, and has had all its effects.
            repeated = walk(self.builder.block.ops[start:])
            self.optional |= dict.fromkeys(op for op in repeated if _has_run(op) or op.has(REPORTS) or is_write(op))


def _has_run(op: Op) -> bool:
    """Whether an earlier run has shown that it ends, passes, or finds its items together."""
    return op.code == "loop" or is_bounds_check(op) or (op.has(SYNCHRONISES) and op.code != "barrier")


class Follower(Simplifier):
    """Tells the rules that a derivative is taken, and in which mode."""

    def __init__(self, function: Function, is_pushed: bool) -> None:
        super().__init__(function)
        self.answers = {"followed": True, "pushed": is_pushed}

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [const(BOOL, self.answers[op.code])] if op.code in self.answers else super().rewrite(op)


class _Finisher(Simplifier):
    def rewrite(self, op: Op) -> Sequence[Value]:
        b, args = self.builder, self.news(op.args)
        if op.code in ("sweeping", "followed", "pushed"):
            return [const(BOOL, False)]
        if op.has(MARKS):
            return args[2:] if op.results else []
        if op.code in ("once", "last_slope"):
            return args if op.code == "once" else [const(op.result.type, 1)]
        if op.code not in ("graft", "chain"):
            return super().rewrite(op)
        first, second = args
        if op.code == "graft" or number(first) == 0:
            return [first]
        product, zero = b.pure("mul", first, second), const(first.type, 0)
        if isinstance(second, Const) and math.isfinite(second.value):
            return [product]
        earlier = op.args[0].op
        if earlier is not None and earlier.code == "chain" and self.new(earlier.args[1]) is second:
            # A factor that takes what is not zero to zero is finite, so its second use needs no test of its own.
            first = self.new(earlier.args[0])
            product = b.pure("mul", b.pure("mul", first, second), second)
        return [b.pure("select", b.pure("eq", first, zero), zero, product)]
