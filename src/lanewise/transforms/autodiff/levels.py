"""A level is one derivative that is being taken: the operations between a `watch` and its `unwatch` or `push`."""

import functools
from collections.abc import Container, Iterable, Iterator, Sequence

from lanewise.ir import Buffer, Function, Op, Space, Value
from lanewise.ir.operations import ACCESSES, MARKS, WRITES

EDGES = ("source", "sink")
ELEMENT = "array index"
"""It names the counter of a loop that stands for an array operation, forward or back. No variable has such a name."""


class Level:
    def __init__(self, function: Function, ops: Sequence[Op]) -> None:
        """`ops` run from the `watch` to the end of its block."""
        self.function, self.token, self.shadowing = function, ops[0].result, ops[0].shadowing
        ends = (place for place, op in enumerate(ops) if op.code in ("unwatch", "push") and self.owns(op))
        end = next(ends, len(ops))  # It has none if the function always raises.
        self.ops = ops[1:end]
        self.is_forward = end < len(ops) and ops[end].code == "push"
        self._rest = ops[1:]

    @functools.cached_property
    def scope(self) -> Sequence[Op]:
        """All that may run before the last sweep back."""
        pulls = (place for place, op in enumerate(self._rest) if any(map(self._is_pull, op.walk())))
        return self._rest[: max(pulls, default=len(self.ops)) + 1]

    @functools.cached_property
    def is_pulled_again(self) -> bool:
        return [op for op in walk(self.scope) if self._is_pull(op)] != [*self.scope[-1:]]

    @property
    def is_innermost(self) -> bool:
        return all(op.code not in ("watch", "pull") for op in walk(self.ops))

    @functools.cached_property
    def shadows(self) -> dict[Buffer, Buffer]:
        """Those that the host supplies."""
        arguments = self.function.arguments
        return {arguments[own]: arguments[shadow] for own, shadow in self.shadowing.pairs} if self.shadowing else {}

    @functools.cached_property
    def spared(self) -> set[Buffer]:
        return {self.function.arguments[place] for place in self.shadowing.spared} if self.shadowing else set()

    @functools.cached_property
    def frozen(self) -> set[Buffer]:
        """The arguments whose writes a launch's backward pass leaves out."""
        plan = self.shadowing
        return {buffer for place, buffer in enumerate(self.function.arguments) if plan and place not in plan.spoils}

    def _is_pull(self, op: Op) -> bool:
        return op.code == "pull" and self.owns(op)

    def owns(self, op: Op) -> bool:
        """Whether it is one of this level's marks."""
        return token_of(op) is self.token


def token_of(op: Op) -> Value | None:
    """What a mark belongs to: the result of a `watch`, or of the `sweeping` of a custom rule."""
    return op.args[0] if op.has(MARKS) and op.args else None


def is_rule_token(value: Value | None) -> bool:
    return value is not None and value.op is not None and value.op.code == "sweeping"


def is_rule(op: Op) -> bool:
    """Whether it is a branch that holds a custom rule, which only a sweep back enters."""
    return op.code == "if" and is_rule_token(op.args[0])


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    return (inner for op in ops for inner in op.walk())


def running(ops: Iterable[Op]) -> Iterator[Op]:
    """These and all inside them, but for the rules."""
    for op in ops:
        if not is_rule(op):
            yield op
            for block in op.blocks:
                yield from running(block.ops)


def levels_of(function: Function) -> Iterator[Level]:
    for block in (function.body, *(block for op in function.body.walk() for block in op.blocks)):
        yield from (Level(function, block.ops[place:]) for place, op in enumerate(block.ops) if op.code == "watch")


def is_backward_pass(function: Function) -> bool:
    """Whether it is that of a whole launch."""
    return any(level.shadowing is not None and not level.is_forward for level in levels_of(function))


def is_access(op: Op) -> bool:
    return op.has(ACCESSES) and not op.has(MARKS)


def is_write(op: Op) -> bool:
    return op.has(WRITES) and not op.has(MARKS)


def is_shared(op: Op) -> bool:
    """Whether it accesses memory that other items see."""
    return is_access(op) and op.buffer.space in (Space.ARGUMENT, Space.LOCAL)


def written_value(write: Op) -> list[Value]:
    """What it stores or adds; nothing for a `clear`."""
    return write.blocks[0].yields if write.blocks else write.args[1:]


class Order:
    """Which operations may run after which, as far as their places in the text say."""

    def __init__(self, function: Function, ops: Sequence[Op], frozen: Container[Buffer] = ()) -> None:
        self._memory_of = function.memory_of
        self.places: dict[Op, int] = {}
        self._starts: dict[Op, int] = {}
        """The place of the outermost loop around each, else its own."""
        self._number(ops, None)
        writes = (op for op in self.places if is_write(op) and op.buffer not in frozen)
        self._last_writes = {self._memory_of(op.buffer): self.places[op] for op in writes}

    def _number(self, ops: Sequence[Op], start: int | None) -> None:
        for op in ops:
            place = self.places[op] = len(self.places)
            self._starts[op] = place if start is None else start
            for inner in op.blocks:
                self._number(inner.ops, self._starts[op] if op.code == "loop" else start)

    def may_follow(self, later: Op, earlier: Op) -> bool:
        return self.places[later] > self._starts[earlier]

    def is_overwritten(self, buffer: Buffer, after: Op) -> bool:
        return self._last_writes.get(self._memory_of(buffer), -1) > self._starts[after]
