"""Unrolls short loops whose number of passes is a constant, which makes their indexes and table reads constant too."""

from collections.abc import Container, Sequence

from lanewise.ir import BOOL, I64, Block, Const, Function, Op, Space, Value, const
from lanewise.ir.bounds import Passes
from lanewise.transforms.scalar.simplify import Simplifier

_MOST_PASSES = 64
_LARGEST = 260
"""The size, by `_size`, that a loop may grow to."""
_LARGEST_WITH_PRIVATE_ARRAYS = 900
"""Constant indexes move a private array into registers, and a table into the code, which is worth more code."""
_LONGEST_SEARCH = 16
_ROUNDS = 4
_MOST_GANGS = 4
"""LLVM would hold an unrolled row in registers through the loop around it, and a longer one spills."""


def unroll(function: Function, is_gang: bool = False) -> Function:
    """`is_gang` says that each value is several vectors of a CPU."""
    # An inner loop's bounds may only become constant once the loop around it is unrolled, and the reverse for size.
    for _ in range(_ROUNDS):
        if not any(op.code == "loop" for op in function.body.walk()):
            break
        unroller = _Unroller(function, is_gang)
        function = unroller.run()
        if not unroller.changed:
            break
    return function


def unroll_searches(function: Function, searches: Container[Op]) -> Function:
    """Each of these loops becomes one pass that holds them all, if they are few, with its early exits."""
    return _Unroller(function, False, searches).run()


class _Unroller(Simplifier):
    def __init__(self, function: Function, is_gang: bool, searches: Container[Op] = ()) -> None:
        super().__init__(function)
        self.is_gang, self.searches, self.changed = is_gang, searches, False

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "loop":
            return super().rewrite(op)
        body = op.blocks[0]
        private = [inner for inner in body.walk() if inner.code == "load" and inner.buffer.space is Space.PRIVATE]
        folds = private or any(inner.code == "load" and inner.buffer.space is Space.TABLE for inner in body.ops)
        most = int((_LARGEST_WITH_PRIVATE_ARRAYS if folds else _LARGEST) / self._size(body))
        if self.is_gang and any(inner.code == "store" and inner.buffer.space is Space.ARGUMENT for inner in body.ops):
            most = min(most, _MOST_GANGS)
        if self._count_passes(op, min(max(most, 1), _MOST_PASSES)) is not None:
            self.changed = True
            return self._expand(op, body.ops, _MOST_PASSES)[1]
        is_short = op in self.searches or any(
            load.buffer.length <= _LONGEST_SEARCH and not isinstance(load.args[0], Const) for load in private
        )
        if not is_short or self._count_passes(op, min(most, _LONGEST_SEARCH), keeps_exits=True) is None:
            return super().rewrite(op)
        # A search of a short array: one pass of a loop that holds them all, and that items may leave early.
        self.changed = True
        with self.builder.inside(Block()) as once:
            self.builder.emit("break_if", [const(BOOL, True), *self._expand(op, body.ops, _LONGEST_SEARCH, True)[1]])
        return self.builder.emit("loop", [], [result.type for result in op.results], Passes(0), [once]).results

    def _size(self, block: Block) -> float:
        """Roughly the instructions that are left once index arithmetic has folded and checks have gone."""
        size = 0.1
        for op in block.ops:
            is_index = op.code in ("check", "break_if") or (op.is_pure and op.result.type in (I64, BOOL))
            inner_size = sum(map(self._size, op.blocks))
            if op.code == "loop":
                inner_size *= self._count_passes(op, _MOST_PASSES) or 6
            size += op.callee.routine.size if op.code == "call" else inner_size + (0.15 if is_index else 1)
        return size

    def _count_passes(self, loop: Op, most: int, keeps_exits: bool = False) -> int | None:
        """Tries the operations that decide when the loop ends, in a block that is then thrown away."""
        body = loop.blocks[0]
        following = dict(zip(body.params, body.yields, strict=True))
        inside = set(body.ops)
        deciding = {op for op in body.ops if op.code == "break_if"}
        pending, seen = [op.args[0] for op in deciding], set()
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            if value in following:
                pending.append(following[value])
            elif value.op in inside and value.op.is_pure:
                deciding.add(value.op)
                pending += value.op.args
            elif value.op in inside and keeps_exits and value.op.code == "if":  # As in `k > 0 and a[k - 1] > x`.
                deciding.add(value.op)
                pending += (arg for op in value.op.walk() for arg in op.args)
                pending += (result for op in value.op.walk() for block in op.blocks for result in block.yields)
        return self._try(loop, [op for op in body.ops if op in deciding], most, keeps_exits)

    def _try(self, loop: Op, ops: list[Op], most: int, keeps_exits: bool) -> int | None:
        site, mapping, body = self.builder.site, self.mapping, loop.blocks[0]
        # A value that an earlier copy of this loop computed must not pass for this copy's.
        self.mapping = _Trial(mapping, {result for op in body.ops for result in op.results})
        with self.builder.inside(Block()):
            passes = self._expand(loop, ops, most, keeps_exits)[0]
        self.builder.site, self.mapping = site, mapping
        return passes if passes or not keeps_exits else None

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        if isinstance(self.mapping, _Trial):
            self.mapping.update(zip(old, new, strict=True))
        else:
            super().bind(old, new)

    def _expand(self, loop: Op, ops: list[Op], most: int, keeps_exits: bool = False) -> tuple[int | None, list[Value]]:
        """Emits `ops` for each pass. Gives the count of whole passes, or None if it is unknown or over `most`."""
        body, carried = loop.blocks[0], self.news(loop.args)
        for passes in range(most + 1):
            self.bind(body.params, carried)
            for op in ops:
                self.builder.site = op.site
                if op.code != "break_if":
                    self.bind(op.results, self.rewrite(op))
                elif not isinstance(condition := self.new(op.args[0]), Const):
                    if not keeps_exits:
                        return None, []
                    self.copy(op)
                elif condition.value:
                    return passes, self.news(op.args[1:])
            carried = self.news(body.yields)
        return None, []


class _Trial(dict[Value, Value]):
    """A mapping laid over another, which it leaves untouched."""

    def __init__(self, outer: dict[Value, Value], hidden: set[Value]) -> None:
        self.outer, self.hidden = outer, hidden

    def get(self, key: Value, default: Value) -> Value:  # type: ignore[override]
        if key in self or key in self.hidden:
            return super().get(key, default)
        return self.outer.get(key, default)
