"""Which accesses stay inside their argument even for the items that branches keep from them."""

import functools
from collections.abc import Callable, Container

from lanewise.ir import Buffer, Function, Op, Space, Undefined, Value
from lanewise.ir.bounds import Bound

from .access import defined_within
from .intervals import Interval
from .lengths import flows
from .ranges import Insets, Ranges
from .shapes import Shapes
from .speculation import Assumptions


class Safety:
    """It works nothing out until it is asked."""

    def __init__(self, function: Function, assumptions: Assumptions, insets: Insets | None = None) -> None:
        self.function, self.assumptions, self.insets = function, assumptions, insets

    @functools.cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self.function, self.assumptions, self.insets)

    @functools.cached_property
    def _partial(self) -> set[Value]:
        """The values that only some items have, and whose ranges say nothing of the others."""
        ops, sources = list(self.function.body.walk()), flows(self.function)
        sources |= {op.result: op.args for op in ops if op.is_pure}
        users: dict[Value, list[Value]] = {}
        for value, own in sources.items():
            for source in own:
                users.setdefault(source, []).append(value)
        pending: list[Value] = [value for value in users if isinstance(value, Undefined)]
        pending += (op.result for op in ops if op.code == "item_id")
        found = set(pending)
        while pending:
            pending += (new := set(users.get(pending.pop(), ())) - found)
            found |= new
        return found

    def allows(self, access: Op, guarded: Container[Value], shared: Container[Value] = ()) -> bool:
        """`guarded` are the values whose ranges may owe something to those branches.

        Of the `shared` values, all that is known where they are used holds for those items too.
        """
        function, assumptions, buffer, ranges = self.function, self.assumptions, access.buffer, self._ranges
        known: dict[Value, Interval | None] = {}

        def interval(value: Value) -> Interval | None:
            op = value.op
            if not value.type.is_integer or (value in guarded and (op is None or not op.is_pure)):
                return None
            if op is None or value not in guarded or not op.args:
                return ranges.here(value)
            if value not in known:
                pairs = zip(op.args, ranges.operands.get(op, ()), strict=False)
                args = [own for arg, there in pairs if (own := there if arg in shared else interval(arg)) is not None]
                known[value] = ranges.fit(ranges.unwrapped(op, args), value.type) if len(args) == len(op.args) else None
            return known[value]

        offsets, span = interval(access.args[0]), extent(function, assumptions, buffer)
        if offsets is None or span is None or access.args[0] in self._partial:
            return False
        lengths = (assumptions.slot(function, buffer.slot + 1 + axis) or 0 for axis in range(buffer.ndim))
        return assumptions.suppose(offsets[0] - span[0], span[1] - offsets[1], *(length - 1 for length in lengths))


def needing_no_mask(shapes: Shapes, assumptions: Assumptions, insets: Insets, wanted: Callable[[Op], bool]) -> set[Op]:
    """The `wanted` loads, in divergent code, that the whole gang may make."""
    function = shapes.function
    branches = (op for op in function.body.walk() if op.code == "if" and shapes[op.args[0]] != 0)
    inside = {inner for op in (*branches, *shapes.divergent_loops) for inner in op.walk()}
    loads = [
        op
        for op in function.body.walk()
        if op in inside and op.code == "load" and op.buffer.space is Space.ARGUMENT and wanted(op)
    ]
    if not loads:
        return set()
    nested = set[Value]().union(*map(defined_within, function.body.ops))
    shared = {arg for op in function.body.walk() for arg in op.args if shapes[arg] == 0}
    safety, guarded = Safety(function, assumptions, insets), nested - shared
    return {op for op in loads if safety.allows(op, guarded, shared)}


def extent(function: Function, assumptions: Assumptions, buffer: Buffer) -> tuple[Bound, Bound] | None:
    """The least and greatest offsets in an argument, or None if they are too large to reason about."""
    low: Bound = 0
    high: Bound = buffer.cells - 1
    for axis in range(buffer.ndim):
        length = assumptions.slot(function, buffer.slot + 1 + axis)
        stride = assumptions.slot(function, buffer.slot + 1 + buffer.ndim + axis)
        span = None if length is None or stride is None else assumptions.product(length - 1, stride)
        if span is None or stride is None:
            return None
        if assumptions.suppose(stride):
            high += span
        else:
            low, high = low + assumptions.minimum(span, 0), high + assumptions.maximum(span, 0)
    return low, high
