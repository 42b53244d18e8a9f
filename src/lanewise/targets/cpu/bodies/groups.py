"""Group kernels: a task is one group, whose regions each loop over its gangs."""

import functools
import math
from collections import Counter
from dataclasses import dataclass

from lanewise.analysis.cost import Cost, cost_of
from lanewise.analysis.shapes import Neighbours, OneLane, Shapes, run_strides
from lanewise.ir import I64, Buffer, Function, Op, Space
from lanewise.ir.operations import ACCESSES, SYNCHRONISES
from lanewise.targets.cpu.planning.draft import CpuDraft
from lanewise.targets.cpu.planning.lanes import Lanes
from lanewise.targets.cpu.planning.pricing import Pricer
from lanewise.targets.cpu.writing.assembler import Assembler
from lanewise.targets.cpu.writing.frame import Frame
from lanewise.targets.cpu.writing.gang import Gang
from lanewise.transforms.groups.regions import cut_into_regions
from lanewise.transforms.scalar.layout import is_large

from .control import Walker

_WIDEST = 32


@dataclass
class Groups(CpuDraft):
    width: int = 1
    spills: frozenset[Buffer] = frozenset()

    def schedules(self) -> list["Groups"]:
        return [self]

    def __str__(self) -> str:
        if self.function.team > 1:
            return f"one item at a time on each thread, over {self.function.team} lanes"
        return f"{Lanes(0, self.width)} at a time on each thread"

    def choose_width(self) -> None:
        self.width = _width(self.function, self.pricer)

    def cut(self) -> None:
        self.function, self.spills = cut_into_regions(self.function, self.width)

    @property
    def extents(self) -> tuple[int, ...]:
        return self.function.group_size or ()

    @property
    def items_per_task(self) -> int:
        return math.prod(self.extents)

    @property
    def gangs(self) -> int:
        return -(-self.items_per_task // self.width)

    @functools.cached_property
    def shapes(self) -> Shapes:
        return group_shapes(self.function, self.width, self.spills)

    @property
    def neighbours(self) -> Shapes:
        return group_shapes(self.function, max(self.width, 2), self.spills)

    def task_cost(self, pricer: Pricer) -> Cost:
        price = pricer.prices(self.shapes, self.width)
        return cost_of(self.function.body, lambda op: price(op) * self.gangs)

    def count_tasks(self, asm: Assembler, sizes: list[str]) -> str:
        tasks = "1"
        for size, extent in zip(sizes, self.function.group_span, strict=True):
            tasks = asm.i64("mul", tasks, asm.i64("udiv", size, extent))
        return tasks

    def write(self, frame: Frame) -> None:
        asm = frame.asm
        frame.pitch, frame.gangs, frame.items = self.width, self.gangs, self.items_per_task
        frame.spills, frame.lasting = self.spills, _lasting(self.function)
        gang = Gang(frame, self.shapes, self.width)
        with asm.count("%first", "%last") as rest:
            for axis in reversed(range(1, len(self.extents))):
                count = asm.i64("udiv", frame.slot(axis, I64), self.function.group_span[axis])
                gang.ids["group_id", axis], rest = asm.i64("urem", rest, count), asm.i64("udiv", rest, count)
            gang.ids["group_id", 0] = rest
            Walker(gang, self.function).block(self.function.body)


def group_shapes(function: Function, width: int, spills: frozenset[Buffer] = frozenset()) -> Shapes:
    if width == 1:
        return OneLane(function)
    strides = run_strides(function.group_size or (), width)
    return Shapes(function, Neighbours(strides, width, in_lockstep=True, spills=spills))


def _lasting(function: Function) -> set[Buffer]:
    """The private buffers that are not both cleared and used within one region."""

    def uses(region: Op) -> list[Op]:
        return [op for op in region.walk() if op.has(ACCESSES) and op.buffer.space is Space.PRIVATE]

    regions = [uses(op) for op in function.body.walk() if op.code == "items"]
    counts = Counter(buffer for ops in regions for buffer in {op.buffer for op in ops})
    cleared = {op.buffer for ops in regions for op in ops if op.code == "clear"}
    return {buffer for buffer, count in counts.items() if count > 1 or buffer not in cleared}


def _width(function: Function, pricer: Pricer) -> int:
    """The cheapest for each item, of those that hold whole sub-groups. A narrow one may keep to a row of the group."""
    items, natural = math.prod(function.group_size or ()), pricer.isa.lanes
    run = max((op.scope or 1 for op in function.body.walk() if op.has(SYNCHRONISES)), default=1)
    if function.team > 1:
        return items
    widest = natural
    if pricer.assumptions.worthwhile(is_large(function, pricer.assumptions)):
        widest = min(pricer.best_width(group_shapes(function, natural)), _WIDEST)
    options = {max(width, run) for width in (4, 8, 16, 32, widest) if width <= widest}

    def cost(width: int) -> tuple[float, int]:
        gangs = -(-items // width)
        return gangs * pricer.gang_cost(group_shapes(function, width), width), width

    return min(options, key=cost)
