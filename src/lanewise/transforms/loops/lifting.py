"""Lifts loads that are safe anyway out of divergent branches, where each would take a mask.

One that is the same in every pass goes before its loop. Others go before a branch that has little else to do, which
then becomes a few selects.
"""

from collections.abc import Sequence

from lanewise.analysis.access import constant_buffers, defined_within, steps_to
from lanewise.analysis.ranges import Insets
from lanewise.analysis.safety import Safety
from lanewise.analysis.shapes import Shapes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Function, Op, Space, Value
from lanewise.transforms.scalar.simplify import Simplifier

_LIGHT_BRANCH = 16
"""The cost of its vector operations."""
_WIDEST_STRIDE = 4


def lift_loads(shapes: Shapes, assumptions: Assumptions, insets: Insets) -> Function:
    lifter = _Lifter(shapes, assumptions, insets)
    return lifter.run() if lifter.plans else shapes.function


class _Lifter(Simplifier):
    def __init__(self, shapes: Shapes, assumptions: Assumptions, insets: Insets) -> None:
        super().__init__(shapes.function)
        self.shapes, self.constant = shapes, constant_buffers(shapes.function)
        self.safety = Safety(shapes.function, assumptions, insets)
        self.plans: dict[Op, list[Op]] = {}
        """What is to be done before a loop or a branch."""
        self._lifted: set[Op] = set()
        self._plan(shapes.function.body)

    def _plan(self, block: Block) -> None:
        for op in block.ops:
            if op.code in ("if", "loop") and not op.site.routine:
                self._plan_loop(op) if op.code == "loop" else self._plan_branch(op)
                for inner in op.blocks:
                    self._plan(inner)

    def _plan_loop(self, loop: Op) -> None:
        branches = (op for op in loop.blocks[0].ops if op.code == "if")
        loads = [op for branch in branches for op in self._loads(branch) if self.shapes[op.args[0]]]
        inside = defined_within(loop) if loads else set()
        for load in loads:
            if steps := self._safe_steps(load, inside):
                self._lift(loop, steps)

    def _plan_branch(self, branch: Op) -> None:
        shapes, loads = self.shapes, self._loads(branch)
        if (
            shapes[branch.args[0]] == 0
            or not loads
            or not all(op.is_pure or op.code in ("if", "load") for op in branch.walk())
        ):
            return
        vectors = [op for op in branch.walk() if any(shapes[result] is None for result in op.results)]
        if sum(op.cost for op in vectors) > _LIGHT_BRANCH:
            return
        inside = defined_within(branch)
        plans = [self._safe_steps(load, inside) for load in loads]
        for steps in filter(None, plans) if all(plans) else ():
            self._lift(branch, steps)

    def _loads(self, branch: Op) -> list[Op]:
        return [op for op in branch.walk() if op.code == "load" and op not in self._lifted]

    def _safe_steps(self, load: Op, inside: set[Value]) -> list[Op] | None:
        stride = self.shapes[load.args[0]]
        is_plain = load.buffer.space is Space.ARGUMENT and stride is not None and abs(stride) <= _WIDEST_STRIDE
        steps = steps_to(load.args[0], inside) if is_plain and load.buffer in self.constant else None
        return [*steps, load] if steps is not None and self.safety.allows(load, inside) else None

    def _lift(self, holder: Op, steps: list[Op]) -> None:
        self.plans.setdefault(holder, []).extend(steps)
        self._lifted.add(steps[-1])

    def rewrite(self, op: Op) -> Sequence[Value]:
        self.inline(Block(ops=self.plans.get(op, [])))  # Those inside then find their values at hand.
        self.builder.site = op.site
        return super().rewrite(op)
