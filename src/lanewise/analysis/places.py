"""What the range analysis knows at some accesses: intervals, comparisons that hold, and the loops around."""

import contextlib
from collections.abc import Container, Iterator
from typing import NamedTuple

from lanewise.ir import Block, Const, Function, Op, Value
from lanewise.ir.algebra import operands

from .intervals import Interval, whole
from .ranges import Ranges
from .speculation import Assumptions


class Place(NamedTuple):
    op: Op
    block: Block
    position: int
    defined: dict[Value, Interval]
    refined: dict[Value, Interval]
    comparisons: tuple[tuple[str, Value, Value], ...]
    loops: tuple[Op, ...]

    def interval(self, value: Value) -> Interval:
        if isinstance(value, Const):
            return int(value.value), int(value.value)
        return self.refined.get(value) or self.defined.get(value) or whole(value.type)


class Places(Ranges):
    def __init__(self, function: Function, assumptions: Assumptions, accesses: Container[Op]) -> None:
        self._accesses = accesses
        self.places: dict[Op, Place] = {}
        self._comparisons: list[tuple[str, Value, Value]] = []
        self._loops: list[Op] = []
        wishes = dict(assumptions.wishes)
        super().__init__(function, assumptions)
        assumptions.wishes = wishes  # The step that removes checks makes its own, of the code as it is by then.

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._comparisons)
        with super().scope():
            yield
        del self._comparisons[mark:]

    def learn(self, condition: Value, truth: bool) -> None:
        super().learn(condition, truth)
        # Such as the test of a range whose step is a variable.
        if (args := operands(condition, "select")) and (choice := self.here(args[0])) in ((0, 0), (1, 1)):
            self.learn(args[1] if choice[0] else args[2], truth)

    def _learn_comparison(self, code: str, left: Value, right: Value) -> None:
        self._comparisons.append((code, left, right))
        super()._learn_comparison(code, left, right)

    def _check(self, op: Op) -> None:
        super()._check(op)
        self.learn(op.args[0], True)

    def _loop(self, op: Op) -> None:
        self._loops.append(op)
        super()._loop(op)
        self._loops.pop()

    def _block(self, block: Block) -> None:
        start = 0
        for index, op in enumerate(block.ops):
            if op in self._accesses:
                super()._block(Block(ops=block.ops[start:index]))
                known = self.defined, dict(self._refined), tuple(self._comparisons), tuple(self._loops)
                self.places[op] = Place(op, block, index, *known)
                start = index
        super()._block(Block(ops=block.ops[start:]))
