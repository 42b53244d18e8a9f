"""Decides whether the arrays that meet at joins are copied there, so that they can live in registers.

A copy must not show: nothing may read one of two copies after a write to the other. It is all or nothing for a kernel,
since a join that refers to its arrays would see the others' copies change under it.
"""

import functools
import math
import operator
from collections import Counter
from dataclasses import dataclass

from lanewise.analysis.access import written_buffers
from lanewise.analysis.lengths import Lengths
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Block, Buffer, Function, Op, Space, Value
from lanewise.ir.operations import ORDERS, READS, WRITES

from .scratch import sampled_lengths
from .shapes import Settler

_LARGEST, _LARGEST_NEW = 64, 128
"""Elements. The second is for a loop's state, and for arrays that took as long to make as their copy will."""
Memory = Buffer | int


def settle_joins(function: Function, assumptions: Assumptions) -> Function:
    homes = {op.buffer for op in function.body.walk() if op.code == "by_value"}
    if not homes:
        return function
    copies = [
        (op.args[0].op.buffer, inner)
        for op in function.body.walk()
        if op.code == "if" and op.args[0].op is not None and op.args[0].op.code == "by_value"
        for inner in op.blocks[0].ops
        if inner.code == "map"
    ]
    paths = Counter(home for home, _ in copies)
    choices = {home: paths[home] > 1 for home in homes}  # One path is left where a condition has been settled.
    by_value = Settler(function, by_value=choices).run()
    targets = {copy.buffer for _, copy in copies}
    carried = {home for home, copy in copies if copy.buffer is not home}  # Only a loop's next pass needs a stage.
    fixed, sampled = Lengths(by_value), sampled_lengths(by_value, assumptions)

    def is_cheap(copy: Op) -> bool:
        is_new = all(op.buffer.is_new_array for op in copy.walk() if op.code == "load")
        lengths, limit = (sampled, _LARGEST_NEW) if is_new or copy.buffer in carried else (fixed, _LARGEST)
        return math.prod(map(lengths.most, copy.shape)) <= limit

    are_cheap = all(is_cheap(op) for op in by_value.body.walk() if op.attr in targets and op.blocks)
    if are_cheap and not _Copies(by_value, targets, carried).would_show:
        return by_value
    return Settler(function, by_value=dict.fromkeys(homes, False)).run()


@dataclass(frozen=True)
class _State:
    twins: frozenset[tuple[Memory, Memory]] = frozenset()
    """Pairs that stand for one array, both ways round."""
    outdated: frozenset[Memory] = frozenset()

    def __or__(self, other: "_State") -> "_State":
        return _State(self.twins | other.twins, self.outdated | other.outdated)

    def without(self, buffers: set[Buffer]) -> "_State":
        return _State(frozenset(filter(buffers.isdisjoint, self.twins)), self.outdated - buffers)

    def twins_of(self, memory: Memory) -> set[Memory]:
        return {twin for own, twin in self.twins if own == memory}


class _Copies:
    def __init__(self, function: Function, copies: set[Buffer], carried: set[Buffer]) -> None:
        self.function, self.copies, self.carried = function, copies, carried
        self.shared = [buffer for buffer in written_buffers(function) if buffer.space is not Space.PRIVATE]
        self.fillings = Counter(op.buffer for op in function.body.walk() if op.code == "map")
        self.would_show = False
        self._block(function.body, _State(), [])

    def _block(self, block: Block, state: _State, exits: list[_State]) -> _State:
        sides: dict[Value, tuple[_State, _State]] = {}  # By the last `if`'s condition, since copies precede an exit.
        for op in (op for op in block.ops if not op.is_pure):
            before, sides = sides, {}
            if op.code == "break_if":
                leaving, state = before.get(op.args[0], (state, state))
                exits.append(leaving)
            elif op.code == "if":
                starts = before.get(op.args[0], (state, state))
                then, otherwise = (self._block(*side, []) for side in zip(op.blocks, starts, strict=True))
                sides, state = {op.args[0]: (then, otherwise)}, then | otherwise
            elif op.blocks and op.code != "update":
                state = self._repeated(op, state)
            state = self._access(op, state)
        return state

    def _repeated(self, op: Op, state: _State) -> _State:
        filled = Counter(inner.buffer for block in op.blocks for inner in block.walk() if inner.code == "map")
        # What a join inside the loop gives reaches the next pass only in a home that the loop carries.
        passing = {home for home in self.copies - self.carried if filled[home] == self.fillings[home]}
        while True:
            exits: list[_State] = []
            after = state
            for block in op.blocks:
                after |= self._block(block, state, exits).without(passing)
            if after == state:
                return functools.reduce(operator.or_, exits) if exits else state
            state = after

    def _access(self, op: Op, state: _State) -> _State:
        if op.code == "map":
            return self._renewed(op, state)
        if op.has(READS) and self.function.memory_of(op.buffer) in state.outdated:
            self.would_show = True
        written = [op.buffer] if op.has(WRITES) else []
        for buffer in written + self.shared * op.has(ORDERS):
            twins = state.twins_of(self.function.memory_of(buffer))
            self.would_show |= any(not isinstance(twin, Buffer) or twin.space is not Space.PRIVATE for twin in twins)
            state = _State(state.twins, state.outdated | twins)
        return state

    def _renewed(self, op: Op, state: _State) -> _State:
        buffer = op.buffer
        loads = (inner for inner in op.walk() if inner.code == "load" and buffer in self.copies)
        sources = {self.function.memory_of(load.buffer) for load in loads}
        twins = sources.union(*map(state.twins_of, sources)) - {buffer}
        pairs = {pair for twin in twins for pair in ((buffer, twin), (twin, buffer))}
        return state.without({buffer}) | _State(frozenset(pairs))
