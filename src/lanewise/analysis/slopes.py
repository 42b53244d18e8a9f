"""By how much each value grows when some variables grow by one. It is a guide for schedules, and proves nothing."""

from collections.abc import Set

from lanewise.ir import Function, Op, Value
from lanewise.ir.algebra import number


class Slopes:
    """A slope is 0 for a value that does not depend on them, and None for one that is not linear in them."""

    def __init__(self, function: Function, variables: Set[Value], within: Op | None = None) -> None:
        self._slopes: dict[Value, int | None] = dict.fromkeys(variables, 1)
        body = function.body if within is None else within.blocks[0]
        for op in body.walk():
            # A loop's variables are taken to change alike everywhere, so they keep the slopes that they start with.
            if op.code == "loop":
                self._slopes.update(zip(op.blocks[0].params, map(self.__getitem__, op.args), strict=True))
            if op.blocks and op.results:
                is_fixed = all(self[arg] == 0 for inner in op.walk() for arg in inner.args)
                self._slopes.update(dict.fromkeys(op.results, 0 if is_fixed else None))
            elif op.results and op.result not in variables:
                self._slopes[op.result] = self._slope(op)

    def __getitem__(self, value: Value) -> int | None:
        return self._slopes.get(value, 0)

    def _slope(self, op: Op) -> int | None:
        slopes = [self[arg] for arg in op.args]
        if not any(slope != 0 for slope in slopes):
            return 0
        match op.code, slopes:
            case "add", [int(a), int(b)]:
                return a + b
            case "sub", [int(a), int(b)]:
                return a - b
            case "mul", [int(a), 0] if op.result.type.is_integer and (factor := number(op.args[1])) is not None:
                return int(a * factor)
            case "cast", [a] if op.result.type.is_integer:
                return a
        return None
