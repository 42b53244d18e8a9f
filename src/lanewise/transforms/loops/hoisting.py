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
        """The start of the first pass, up to the last load worth keeping, without what later passes would change."""
        body = loop.blocks[0]
        changing, plan, length, exits = set(body.params), [], 0, 0
        for op in body.ops:
            is_free = op.is_pure or op.code == "check" or (op.code == "load" and op.buffer in self.constant)
            is_fixed = is_free and changing.isdisjoint(op.args)
            if is_fixed or (not exits and (op.is_pure or op.code == "break_if")):
                plan.append(op)
                length = len(plan) if op.code == "load" and exits and self.wanted(op) else length
                exits += op.code == "break_if"
            elif not (op.is_pure or op.code == "load") or not exits:
                break
            if not is_fixed:
                changing.update(op.results)
        return plan[:length]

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
        guarded = plan[split + 1 :]
        loads = [op.result for op in guarded if op.code == "load"]
        entered = self.nested(Block(ops=guarded, yields=loads))
        skipped = Block(yields=[undefined(value.type) for value in loads])
        self.bind(loads, self.builder.branch(self.new(plan[split].args[0]), skipped, entered))
        self.hoisted.update(op for op in guarded if not op.is_pure)
