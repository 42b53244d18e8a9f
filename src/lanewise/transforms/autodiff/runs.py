"""Runs a level's operations forward: first with their effects, and again wherever the sweep back needs their values."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from lanewise.errors import GradientError
from lanewise.ir import BOOL, I64, U8, Atomic, Block, Buffer, Fault, Message, Op, Value, const, undefined
from lanewise.ir.algebra import number, operands
from lanewise.ir.operations import ACCESSES, WRITES
from lanewise.ir.refusals import gradient_error
from lanewise.transforms.scalar.folding import FoldingRewriter

from .activity import Activity
from .keeping import Keeper, Kept, Tape, like
from .levels import Order, is_rule, is_rule_token, is_shared, token_of
from .pruning import is_bounds_check
from .shadows import for_cells

_COSTLY = 4
"""A pure operation of a branch that costs more is handed out of it, rather than computed again."""
ZERO, ONE = const(I64, 0), const(I64, 1)


class Runs(FoldingRewriter):
    def __init__(self, outer: FoldingRewriter, activity: Activity, keeper: Keeper, keeps_rules: bool) -> None:
        """`keeps_rules` if another level may differentiate what this one emits."""
        self.builder, self.mapping = outer.builder, outer.mapping
        self.activity, self.level, self.keeper = activity, keeper.level, keeper
        self.keeps_rules = keeps_rules
        self.carriers = {buffer: like(buffer, "own") for buffer in keeper.of_rules}
        """This level's own copies of the buffers in which custom rules work."""
        self.kept: dict[Op, Kept] = {}
        self.guards: dict[Op, list[Buffer]] = {}
        """The checks that matter only if one of these buffers does."""
        self.places: dict[Op, Value] = {}
        """The number of each loop's current pass."""
        self._is_first, self._has_checks = True, True
        self._order: Order | None = None
        """Set where the sweep back will use this very run, and not a later one."""
        self._scope = Order(self.level.function, self.level.scope, self.level.frozen)
        self._names: dict[Buffer, Buffer] = {}
        self._recording: dict[Op, Tape] = {}
        self._playing: dict[Op, Tape] = {}

    @contextlib.contextmanager
    def _having(self, **changes: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        yield
        vars(self).update(before)

    @property
    def is_in_loop(self) -> bool:
        """Whether the sweep back is inside one."""
        return not self._is_first

    def prepare(self, ops: Sequence[Op], scope: Sequence[Op]) -> None:
        """Runs them, and keeps what the sweep back over them needs. `scope` is all that runs until then."""
        with self._having(_order=Order(self.level.function, scope, self.level.frozen)):
            self.inline(Block(ops=list(ops)))

    def again(self, op: Op) -> contextlib.AbstractContextManager[None]:
        """For running the inside of a loop that has been prepared."""
        kept = self.kept[op]
        names = self._names | kept.copies | kept.twins
        return self._having(_is_first=False, _names=names, _playing=self._playing | kept.tapes)

    def apply_rule(self, op: Op) -> None:
        with self._having(_is_first=True, _names=self._names | self.kept[op].copies | self.carriers):
            self.inline(op.blocks[0])

    def recall(self, block: Block) -> None:
        """Computes the values of a branch that has been prepared, as far as it did not hand them out."""
        self.inline(Block(ops=[op for op in block.ops if _is_cheap(op) or is_bounds_check(op)]))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code == "sweeping" and not self.keeps_rules:
            return [const(BOOL, False)]
        if self.level.owns(op) or (is_rule_token(token_of(op)) and not self.keeps_rules):
            return self.news(op.args[2:]) if op.results else []
        if is_rule(op):
            return self._pass_over(op)
        if op.code == "loop":
            return self._loop(op)
        if op.code == "if" and self._order is not None:
            return self._branch(op)
        if not self._is_first and self._is_done_with(op):
            return [undefined(result.type) for result in op.results]
        return self._access(op) if op.has(ACCESSES) else self.copy(op)

    def _pass_over(self, rule: Op) -> Sequence[Value]:
        if self._order is not None and self.activity.takes(rule):
            self._plan(rule, self._order)
        for op in rule.walk() if self.activity.takes(rule) else ():
            if is_shared(op) and (op.has(WRITES) or self._scope.is_overwritten(op.buffer, op)):
                problem = f"The rule of an lw.custom_vjp runs later, and `{op.buffer.name}` changes in this kernel"
                raise gradient_error(f"{problem}: let the rule use only numbers, and arrays of its own.", op.site)
        if not self.keeps_rules:
            return self.news(rule.blocks[1].yields)
        with self._having(_order=None, _is_first=True):
            return self.copy(rule)

    def _is_done_with(self, op: Op) -> bool:
        if op.code == "check":
            return not (self._has_checks and is_bounds_check(op))
        return op.code in ("print", "barrier", "fence") or (is_shared(op) and op.has(WRITES))

    def _access(self, op: Op) -> Sequence[Value]:
        b = self.builder
        if op in self._playing:
            return [b.load(self._playing[op].buffer, self._cell(self._playing[op]))]
        if op.has(WRITES) and op.buffer in self.level.frozen:
            return [undefined(result.type) for result in op.results]
        buffer = self._names.get(op.buffer, op.buffer)
        results = self.copy(op)
        b.block.ops[-1].attr = Atomic(buffer, op.atomic.kind) if op.code == "atomic" else buffer
        if (tape := self._recording.get(op)) is not None:
            for loop, length in tape.loops:
                problem = (
                    f"This reads `{op.buffer.name}` in a loop, and it is overwritten later. A gradient has room to "
                    f"keep that for {length:,} passes: hold the value in a variable, and store it after the loop; or "
                    "write to another array"
                )
                self._require(b.pure("within", self.places[loop], const(I64, length)), problem, [tape.buffer])
            b.store(tape.buffer, self._cell(tape), results[0])
        return results

    def _cell(self, tape: Tape) -> Value:
        b = self.builder
        cell: Value = ZERO
        for loop, length in tape.loops:
            cell = b.pure("add", b.pure("mul", cell, const(I64, length)), self.places[loop])
        return cell

    def _require(self, condition: Value, problem: str, buffers: list[Buffer]) -> None:
        self.builder.check(condition, Fault(GradientError, Message((problem,)), explicit=True))
        self.guards[self.builder.block.ops[-1]] = buffers

    def _branch(self, op: Op) -> Sequence[Value]:
        """It also gives what is not cheap to compute again."""
        sides = []
        for source in op.blocks:
            block = self.nested(source)
            sides.append((block, {value: self.new(value) for value in self._handed_out(source)}))
        values = [value for _, own in sides for value in own]
        for block, own in sides:
            block.yields += [own.get(value, undefined(value.type)) for value in values]
        results = self.builder.branch(self.new(op.args[0]), sides[0][0], sides[1][0])
        self.bind(values, results[len(op.results) :])
        return results[: len(op.results)]

    def _handed_out(self, block: Block) -> Iterator[Value]:
        for op in block.ops:
            if not (_is_cheap(op) or op.code == "sweeping"):
                sides = op.blocks if op.code == "if" and not is_rule(op) else ()
                yield from op.results
                yield from (value for inner in sides for value in self._handed_out(inner))
                if op.code == "loop" and op in self.kept:
                    yield self.kept[op].passes

    def _plan(self, op: Op, order: Order) -> Kept:
        if op not in self.kept:
            self.kept[op] = self.keeper.plan(op, order, self._playing, self._is_first)
        for buffer, copy in self.kept[op].copies.items():
            self._copy(self._names.get(buffer, buffer), ZERO, copy, ZERO, buffer.length)
        return self.kept[op]

    def _loop(self, op: Op) -> Sequence[Value]:
        """It counts its passes."""
        b, source = self.builder, op.blocks[0]
        kept = self._plan(op, self._order) if self._order is not None and self.activity.touches(op) else None
        place = self.places[op] = Value(I64, name="pass")
        recording = self._recording | (kept.tapes if kept else {})
        body = Block([*(Value(param.type, name=param.name) for param in source.params), place])
        with b.inside(body), self._having(_order=None, _recording=recording):
            self.bind(source.params, body.params[:-1])
            if kept:
                self._save(op, place)
            body.yields = [*self.inline(source), b.pure("add", place, ONE)]
        for exit in body.ops:
            exit.args += [place] * (exit.code == "break_if")
        b.site, types = op.site, [*(result.type for result in op.results), I64]
        *results, passes = b.emit("loop", [*self.news(op.args), ZERO], types, op.attr, [body]).results
        if kept:
            self.mapping[kept.passes] = self._counted(op, kept) or passes
        return results

    def _counted(self, loop: Op, kept: Kept) -> Value | None:
        """The passes of a plain `range`, which the loop then need not run for."""
        b, body = self.builder, loop.blocks[0]
        exits = [op for op in body.ops if op.code == "break_if"]
        stop, counter = (len(exits) == 1 and operands(exits[0].args[0], "le")) or (ZERO, ZERO)
        is_fixed = stop not in body.params and stop.op not in body.ops
        if not (is_fixed and counter.type is I64 and number(kept.steps.get(counter, ZERO)) == 1):
            return None
        start = self.new(loop.args[body.params.index(counter)])
        return b.pure("sub", b.pure("max", self.new(stop), start), start)

    def _save(self, loop: Op, place: Value) -> None:
        b, kept = self.builder, self.kept[loop]
        if not kept.is_bounded:
            most = kept.base**kept.digits
            problem = f"A gradient can follow a loop for {most:,} passes: split this one over several launches"
            self._require(b.pure("within", place, const(I64, most)), problem, kept.checkpoints)
        slot = kept.slot(b, place)
        for param, buffer in kept.variables.items():
            b.store(buffer, slot, b.cast(self.new(param), buffer.type))
        for array, buffer in kept.arrays.items():
            first = b.pure("mul", slot, const(I64, array.length))
            self._copy(self._names.get(array, array), ZERO, buffer, first, array.length)

    def restore(self, loop: Op, place: Value) -> None:
        """Puts back the state in which this pass started."""
        b, kept = self.builder, self.kept[loop]
        slot = kept.slot(b, place)
        for param, buffer in kept.variables.items():
            cell = b.load(buffer, slot)
            self.mapping[param] = b.pure("ne", cell, const(U8, 0)) if param.type is BOOL else cell
        for array, buffer in kept.arrays.items():
            self._copy(buffer, b.pure("mul", slot, const(I64, array.length)), self._names[array], ZERO, array.length)
        self._count_to(loop, place)

    def _count_to(self, loop: Op, place: Value) -> None:
        b, self.places[loop] = self.builder, place
        for param, start in zip(loop.blocks[0].params, self.news(loop.args), strict=True):
            if (step := self.kept[loop].steps.get(param)) is not None:
                self.mapping[param] = b.pure("add", start, b.pure("mul", b.cast(place, param.type), self.new(step)))

    def refill(self, loop: Op, first: Value, last: Value) -> None:
        """Runs the passes between two checkpoints again, for those in between."""
        b, source, variables = self.builder, loop.blocks[0], list(self.kept[loop].variables)
        self.restore(loop, first)
        initial, body = [first, *self.news(variables)], Block([Value(I64), *(Value(p.type) for p in variables)])
        with b.inside(body), self._having(_has_checks=False):
            place = body.params[0]
            self.bind(variables, body.params[1:])
            self._count_to(loop, place)
            self._save(loop, place)
            b.emit("break_if", [b.pure("le", last, place)])
            following = dict(zip(source.params, self.inline(whole_pass(loop)), strict=True))
            body.yields = [b.pure("add", place, ONE), *(following[param] for param in variables)]
        b.site = loop.site
        b.loop(initial, body, [])

    def _copy(self, source: Buffer, start: Value, target: Buffer, first: Value, length: int) -> None:
        b = self.builder
        plus = functools.partial(b.pure, "add")
        for_cells(
            b, ZERO, length, 1, lambda cell: b.store(target, plus(first, cell), b.load(source, plus(start, cell)))
        )


def whole_pass(loop: Op) -> Block:
    body = loop.blocks[0]
    return Block(ops=[op for op in body.ops if op.code != "break_if"], yields=body.yields)


def _is_cheap(op: Op) -> bool:
    return op.is_pure and op.cost <= _COSTLY
