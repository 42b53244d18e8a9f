"""Which reads a launch's backward pass must make again, and which writes those need first.

The host is told before any variant is compiled, so this errs towards too many. `pruning.py` finds the exact ones.
"""

from collections import defaultdict

from lanewise.ir import Buffer, Op, Space, Value
from lanewise.ir.operations import READS
from lanewise.transforms.autodiff.activity import Activity, transfers
from lanewise.transforms.autodiff.levels import is_access, is_rule, is_write, running, written_value
from lanewise.transforms.autodiff.partials import needed_by

from .cells import Cells


def find_needs(activity: Activity, cells: Cells) -> tuple[set[Buffer], set[Buffer]]:
    """The arguments that it reads, and those that it writes."""
    needed = [op for op in _Needs(activity, cells).needed if isinstance(op, Op) and is_access(op)]
    accesses = [op for op in needed if op.buffer.space is Space.ARGUMENT]
    return {op.buffer for op in accesses}, {op.buffer for op in accesses if is_write(op)}


class _Needs:
    def __init__(self, activity: Activity, cells: Cells) -> None:
        self.cells = cells
        self.sources: dict[Value, list[Value | Op]] = defaultdict(list)
        for op, around in cells.around.items():
            for sources, targets in transfers(op, around[-1][0] if around else None):
                for source, target in zip(sources, targets, strict=True):
                    self.sources[target].append(source)
            for param in (param for block in op.blocks for param in block.params):
                self.sources[param].append(op)
        self.needed: set[Value | Op] = set()
        pending = [need for op in running(activity.ops) if activity.is_involved(op) for need in self._for(op, activity)]
        pending += [inner for op in cells.around if is_rule(op) and activity.takes(op) for inner in op.walk()]
        if any(op.code == "watch" for op in cells.around):  # What an inner derivative needs is not known yet.
            pending += [op for op in cells.around if op.code == "load"]
        while pending:
            if (need := pending.pop()) not in self.needed:
                self.needed.add(need)
                pending += self._to_run(need) if isinstance(need, Op) else self._to_have(need)

    def _for(self, op: Op, activity: Activity) -> list[Value | Op]:
        """What the sweep back over it uses."""
        if op.code in ("if", "loop", "fold", "map"):
            return [*self._steering(op), *self._owner(op)]
        if op.is_pure:
            return [*needed_by(op, activity.values), *self._owner(op)]
        return [*(op.args[1:2] if op.code in ("shuffle", "source", "sink") else op.args[:1]), *self._owner(op)]

    def _owner(self, op: Op) -> list[Value | Op]:
        """It stands for whether the operation runs."""
        return [value for owner, _ in self.cells.around[op] for value in self._steering(owner)]

    def _steering(self, op: Op) -> list[Value]:
        if op.code == "loop":
            return [exit.args[0] for exit in op.blocks[0].ops if exit.code == "break_if"]
        return op.args[:1] if op.code in ("if", "fold") else op.args

    def _to_have(self, value: Value) -> list[Value | Op]:
        if value.op is not None and value.op.code == "map":
            return [*value.op.args]
        return [*self.sources[value], *([value.op] if value.op else ())]

    def _to_run(self, op: Op) -> list[Value | Op]:
        needs: list[Value | Op] = [*self._steering(op), *self._owner(op)]
        if is_write(op):
            needs += written_value(op)
            # An argument that is written again gets all of its writes, whichever cells they go to.
            needs += self.cells.writes_to(op.buffer) if op.buffer.space is Space.ARGUMENT else ()
        if is_access(op) and op.has(READS):
            needs += self.cells.seen_by(op)
        return needs
