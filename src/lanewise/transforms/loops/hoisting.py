"""Takes loads that are the same in every pass out of their loops, where the back end's compiler would not."""

from collections.abc import Callable, Sequence

from lanewise.analysis.access import constant_buffers
from lanewise.ir import Block, Function, Op, Value, undefined
from lanewise.transforms.scalar.simplify import Simplifier


def hoist_loads(function: Function, wanted: Callable[[Op], bool]) -> Function:
    hoister = _Hoister(function, wanted)
    return hoister.run() if any(op.code == "loop" and hoister.plan(op) for op in function.body.walk()) else function


class _Hoister(Simplifier):
    def __init__(self, function: Function, wanted: Callable[[Op], bool]) -> None:
        super().__init__(function)
        self.wanted, self.constant = wanted, constant_buffers(function)
        self.hoisted: set[Op] = set()

    def plan(self, loop: Op) -> list[Op]:
        """The start of the first pass, up to the last load worth keeping. Any check in it may make that load safe."""
        ops, fixed, length, exits = loop.blocks[0].ops, self._fixed(loop), 0, 0
        for place, op in enumerate(ops):
            exits += op.code == "break_if"
            if exits > 1 or not (op.is_pure or op.code in ("check", "load", "break_if")):
                break
            if op.code == "load" and op in fixed and exits and self.wanted(op):
                length = place + 1
        return ops[:length]

    def _fixed(self, loop: Op) -> set[Op]:
        """What is the same in every pass."""
        changing, fixed = set(loop.blocks[0].params), set()
        for op in loop.blocks[0].ops:
            is_free = op.is_pure or op.code == "check" or (op.code == "load" and op.buffer in self.constant)
            if is_free and changing.isdisjoint(op.args):
                fixed.add(op)
            else:
                changing.update(op.results)
        return fixed

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.hoisted:
            return self.news(op.results)
        if op.code == "loop" and (plan := self.plan(op)):
            self._hoist(op, plan)
        return super().rewrite(op)

    def _hoist(self, loop: Op, plan: list[Op]) -> None:
        """Under the loop's own first test, since a load may be invalid if the loop makes no pass."""
        split = next(index for index, op in enumerate(plan) if op.code == "break_if")
        self.bind(loop.blocks[0].params, self.news(loop.args))
        self.inline(Block(ops=plan[:split]))
        guarded, fixed = plan[split + 1 :], self._fixed(loop)
        moved = [op for op in guarded if op in fixed and not op.is_pure]
        loads = [op.result for op in moved if op.code == "load"]
        entered = self.nested(Block(ops=guarded, yields=loads))
        skipped = Block(yields=[undefined(value.type) for value in loads])
        self.bind(loads, self.builder.branch(self.new(plan[split].args[0]), skipped, entered))
        self.hoisted.update(moved)
