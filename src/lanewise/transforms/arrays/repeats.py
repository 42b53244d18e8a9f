"""Reuses a fold that was just made of the same elements, as `x.var()` repeats `x.mean()`."""

from collections.abc import Hashable, Sequence

from lanewise.ir import Function, Op, Value
from lanewise.transforms.scalar.simplify import Simplifier


def share_folds(function: Function) -> Function:
    return _Sharer(function).run() if sum(op.code == "fold" for op in function.body.walk()) > 1 else function


class _Sharer(Simplifier):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.numbers: dict[Hashable, int] = {}
        """Of the folds' descriptions, which are long."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code != "fold" or not all(inner.is_pure or inner.code in ("fold", "load") for inner in op.walk()):
            return super().rewrite(op)
        number, known = self.numbers.setdefault(self._description(op), len(self.numbers)), self.builder.known
        keys = [("fold", number, place) for place in range(len(op.results))]
        if keys[0] not in known:
            for key, result in zip(keys, super().rewrite(op), strict=True):
                known[key] = result
        return [known[key] for key in keys]

    def _description(self, fold: Op) -> Hashable:
        """Its own values are numbered in order, and a load names the state of its memory."""
        made = (
            value for op in fold.walk() for values in (op.results, *(b.params for b in op.blocks)) for value in values
        )
        own = {value: number for number, value in enumerate(made)}

        def named(values: Sequence[Value]) -> Hashable:
            return tuple((own[value], value.type) if value in own else self.new(value) for value in values)

        def described(op: Op) -> Hashable:
            version = self.versions.get(self._memory(op.buffer), 0) if op.code == "load" else None
            blocks = tuple((len(block.ops), named(block.yields)) for block in op.blocks)
            return op.code, op.attr, op.exact, version, named(op.args), named(op.results), blocks

        return tuple(map(described, fold.walk()))
