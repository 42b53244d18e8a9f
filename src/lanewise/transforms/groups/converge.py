"""Makes the control flow around barriers and collectives uniform, and turns a mismatch into a `BarrierError`.

Items may disagree on a condition as long as no barrier is then reached by only some of them. So where a condition
around a barrier is not provably uniform, every item takes the path that any of them takes, under a *flag* that says
whether it is really there:

    if c:                       if any(c):
        work()                      if c: work()
        if d:                       if any(c and d):
            barrier()                   check(c and d); barrier()

Where the path is certain to reach a barrier, disagreement is already the error, and no flag is needed:

    if c:                       t = any(c); check(c == t)
        work(); barrier()       if t: work(); barrier()

Operations on runs of ids (sub-groups) can be treated in the same way, and *entered* by a wider set of items than
their own: a warp, or the whole group where they go through local memory. Each run is then checked on its own.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from lanewise.analysis.uniformity import varying_values
from lanewise.errors import BarrierError
from lanewise.ir import BOOL, Block, Fault, Function, Message, Op, Undefined, Value, const, undefined
from lanewise.ir.operations import SYNCHRONISES
from lanewise.transforms.rewriter import Rewriter
from lanewise.transforms.scalar.dead_code import remove_dead_code

_TRUE, _FALSE = const(BOOL, True), const(BOOL, False)
_ADVICE = "reach this barrier or collective: let none of them return, leave the loop or take another branch before it"
_GROUP_MISMATCH = Fault(BarrierError, Message((f"not all items of the group {_ADVICE}",)))
_RUN_MISMATCH = Fault(BarrierError, Message((f"not all items of the group or sub-group {_ADVICE}",)))


def converge(function: Function, widen: int | None = None) -> Function:
    """`widen` is how many consecutive items enter each operation on a run together. None leaves those alone."""
    if function.group_size is None:
        return function
    items = math.prod(function.group_size)
    for scope in (None, widen) if widen and widen < items else (None,):
        # Flags can hide from the analysis that a later condition is uniform, which then takes another round.
        while (converger := _Converger(function, scope, widen)).is_needed():
            function = remove_dead_code(converger.run())
    return function


def entered_by(function: Function, scope: int | None, widen: int | None) -> list[Op]:
    """The operations that all items of the group (None) or of a run of `widen` (any other scope) enter together."""
    whole_group = widen is not None and widen >= math.prod(function.group_size or ())
    syncs = (op for op in function.body.walk() if op.has(SYNCHRONISES))
    return [op for op in syncs if (op.scope is None or whole_group) == (scope is None)]


def holding(block: Block, targets: set[Op]) -> set[Op]:
    """The targets in a block, and the branches and loops around them."""
    found: set[Op] = set()
    for op in block.ops:
        inside = [holding(inner, targets) for inner in op.blocks]
        if op in targets or any(inside):
            found.update([op], *inside)
    return found


def _exits(loop: Op) -> list[Op]:
    return [op for op in loop.blocks[0].ops if op.code == "break_if"]


def _after(loop: Op, exit: Op) -> list[Op]:
    """What an item that stays in the loop goes through next, until it is back at `exit`."""
    ops = loop.blocks[0].ops
    position = ops.index(exit) + 1
    return ops[position:] + ops[:position]


class _Converger(Rewriter):
    def __init__(self, function: Function, scope: int | None, widen: int | None) -> None:
        super().__init__(function)
        self.scope = scope
        self.width = scope or math.prod(function.group_size or ())
        self.holding = holding(function.body, set(entered_by(function, scope, widen)))
        self.varying = varying_values(function, scope) if any(op.blocks for op in self.holding) else set()
        self.voted_exits: dict[Op, Op] = {}
        """For each exit that is decided by a vote, the barrier that a mismatch is reported at."""

    def is_needed(self) -> bool:
        return any(self._diverges(op) for op in self.holding)

    def _diverges(self, op: Op) -> bool:
        deciders = _exits(op) if op.code == "loop" else [op] if op.code == "if" else []
        return any(decider.args[0] in self.varying for decider in deciders)

    # Where all items are present.

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.voted_exits:
            stays = self._agree(self.builder.pure("not", self.new(op.args[0])), self.voted_exits[op])
            return self.builder.emit("break_if", [self.builder.pure("not", stays), *self.news(op.args[1:])]).results
        if op not in self.holding or not self._diverges(op):
            return self.copy(op)
        if op.code == "loop":
            exits = [exit for exit in _exits(op) if exit.args[0] in self.varying]
            barriers = {exit: barrier for exit in exits if (barrier := self._certain_barrier(_after(op, exit)))}
            if len(barriers) < len(exits):
                return self._flagged_loop(op, _TRUE)
            self.voted_exits.update(barriers)
            return self.copy(op)
        for taken, other in (op.blocks, op.blocks[::-1]):
            barrier = self._certain_barrier(taken.ops)
            # An item that raises on the other side has not missed the barrier, and its own error must come first.
            if barrier and not any(inner.code == "check" for inner in other.walk()):
                condition = self._agree(self.new(op.args[0]), barrier)
                return self.builder.branch(condition, *map(self.nested, op.blocks))
        return self._flagged_branch(op, _TRUE)

    def _certain_barrier(self, ops: Iterable[Op]) -> Op | None:
        """The first operation that all items must enter, if there is no way through `ops` that avoids it."""
        first = self._first_stop(ops)
        if first and first.code == "loop":
            return self._certain_barrier(first.blocks[0].ops)
        return first if first and first.has(SYNCHRONISES) and self._spans_scope(first) else None

    def _first_stop(self, ops: Iterable[Op]) -> Op | None:
        return next((op for op in ops if op in self.holding or op.code == "break_if"), None)

    def _spans_scope(self, sync: Op) -> bool:
        return sync.scope is None or sync.scope >= self.width

    def _agree(self, condition: Value, barrier: Op) -> Value:
        vote = self._any(condition, self.scope)
        self._require(self.builder.pure("eq", condition, vote), barrier)
        return vote

    def _any(self, condition: Value, scope: int | None) -> Value:
        return self.builder.emit("any", [condition], [BOOL], scope).result

    def _require(self, condition: Value, sync: Op) -> None:
        if self.source.signature.checked:
            site, self.builder.site = self.builder.site, sync.site
            self.builder.check(condition, _GROUP_MISMATCH if sync.scope is None else _RUN_MISMATCH)
            self.builder.site = site

    # Under a flag, which is true for some item wherever a barrier is entered.

    def _flagged(self, ops: Iterable[Op], flag: Value) -> None:
        checked_scopes: set[int | None] = set()
        for holds, stretch in itertools.groupby(ops, self.holding.__contains__):
            if not holds:
                self._predicated(list(stretch), flag)
                continue
            for op in stretch:
                self.builder.site = op.site
                if op.code == "if":
                    self.bind(op.results, self._flagged_branch(op, flag))
                elif op.code == "loop":
                    self.bind(op.results, self._flagged_loop(op, flag))
                else:
                    if op.scope not in checked_scopes:
                        self._require_all_or_none(flag, op)
                        checked_scopes.add(op.scope)
                    self.bind(op.results, self.copy(op))

    def _require_all_or_none(self, flag: Value, sync: Op) -> None:
        if self._spans_scope(sync):
            self._require(flag, sync)
        elif self.source.signature.checked:
            self._require(self.builder.pure("eq", flag, self._any(flag, sync.scope)), sync)

    def _predicated(self, ops: list[Op], flag: Value) -> None:
        # Every result is given out. Those that nothing reads are removed afterwards.
        results = [result for op in ops for result in op.results]
        self.builder.site = ops[0].site
        self.bind(results, self._when(flag, self.nested(Block(ops=ops, yields=results))))

    def _when(self, condition: Value, block: Block) -> list[Value]:
        return self.builder.branch(condition, block, Block(yields=[undefined(value.type) for value in block.yields]))

    def _both(self, flag: Value, condition: Value) -> Value:
        # Not `and`: where the flag is off, the condition is undefined.
        return condition if flag is _TRUE else self.builder.pure("select", flag, condition, _FALSE)

    def _choose(self, condition: Value, chosen: Sequence[Value], others: Sequence[Value]) -> list[Value]:
        return [
            a if isinstance(b, Undefined) else self.builder.pure("select", condition, a, b)
            for a, b in zip(chosen, others, strict=True)
        ]

    def _flagged_branch(self, op: Op, flag: Value) -> list[Value]:
        condition = self.new(op.args[0])
        flags = [self._both(flag, condition), self._both(flag, self.builder.pure("not", condition))]
        synchronises = [any(inner in self.holding for inner in block.ops) for block in op.blocks]
        results: dict[int, list[Value]] = {}
        # A side without barriers goes first, so that its faults are not reported as a mismatch on the other.
        for side in sorted((0, 1), key=synchronises.__getitem__):
            block = op.blocks[side]
            if not synchronises[side]:
                results[side] = self._when(flags[side], self.nested(block))
                continue
            entered = self._any(flags[side], self.scope)
            with self.builder.inside(Block()) as copy:
                self._flagged(block.ops, flags[side])
                copy.yields = self.news(block.yields)
            self.builder.site = op.site
            results[side] = self._when(entered, copy)
        return self._choose(condition, results[0], results[1])

    def _flagged_loop(self, op: Op, flag: Value) -> list[Value]:
        """An item that leaves the loop clears its flag, keeps its results, and goes round until all have left."""
        body = op.blocks[0]
        carried = [Value(param.type, name=param.name) for param in body.params]
        active = Value(BOOL, name="active")
        results = [Value(result.type, name=result.name) for result in op.results]
        self.bind(body.params, carried)
        with self.builder.inside(Block([*carried, active, *results])) as copy:
            start = 0
            for exit in _exits(op):
                end = body.ops.index(exit)
                self._flagged(body.ops[start:end], active)
                start = end + 1
                self.builder.site = exit.site
                leaves = self.new(exit.args[0])
                results = self._choose(self._both(active, leaves), self.news(exit.args[1:]), results)
                active = self._both(active, self.builder.pure("not", leaves))
                # Of several exits with no barrier between them, only the last needs a vote.
                if self._first_stop(_after(op, exit)) in self.holding:
                    self.builder.emit("break_if", [self.builder.pure("not", self._any(active, self.scope)), *results])
            self._flagged(body.ops[start:], active)
            copy.yields = [*self.news(body.yields), active, *results]
        self.builder.site = op.site
        initial = [*self.news(op.args), flag, *(undefined(result.type) for result in op.results)]
        return self.builder.emit("loop", initial, [result.type for result in op.results], op.attr, [copy]).results
