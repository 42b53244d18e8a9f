"""How each value differs between neighbouring items: not at all, by a constant step, or in any way.

A value's *stride* is 0 if it is uniform, k if the next item's is k greater (wrapping in its type), and None if it
varies otherwise. Only the items that are active where a value is defined count, so a loop counter is uniform inside a
loop that items leave at different times, and varying after it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from lanewise.ir import BOOL, Block, Buffer, Const, Function, Op, Space, Undefined, Value
from lanewise.ir.algebra import number
from lanewise.ir.operations import ACCESSES, WRITES

Stride = int | None
_Variable = TypeVar("_Variable", Value, Buffer)
ID_CODES = frozenset({"global_id", "local_id", "local_index"})
_LARGEST_STRIDE = 1 << 16
_LONG_RUN_BITS = 5


@dataclass
class Neighbours:
    """Which items are compared."""

    id_stride: Callable[[Op], Stride]
    """The stride of each `ID_CODES` operation."""
    width: int | None = None
    """They are an aligned run of this many ids: linear ones, in a group kernel. None for any other set."""
    in_lockstep: bool = False
    """They run as one, so a value that only some of them compute is at hand for all."""
    spills: frozenset[Buffer] = field(default_factory=frozenset)
    """Private cells that all of them write at once, and that therefore keep the stride of what they hold."""
    apart: frozenset[Op] = frozenset()
    """Loops in which each of them may be at another pass."""


class Shapes:
    def __init__(self, function: Function, neighbours: Neighbours) -> None:
        self.function, self.neighbours = function, neighbours
        self.strides: dict[Value, Stride] = dict.fromkeys(function.body.params)
        self.strides.update((param, None) for loop in neighbours.apart for param in loop.blocks[0].params)
        self.spill_strides: dict[Buffer, Stride] = {}
        self.divergent_loops: set[Op] = set(neighbours.apart)
        self.uniform_arrays = set(function.buffers(Space.PRIVATE)) - neighbours.spills
        """The private arrays that all the neighbours fill alike, such as the stack of a packet of rays."""
        self._homes: dict[Buffer, tuple[Block, ...]] = {}
        self._around: tuple[Block, ...] = ()
        """The blocks around the operation at hand that only some of the neighbours may run."""
        self._settled = False
        while not self._settled:
            self._settled, self._homes = True, {}
            self._block(function.body)

    def __getitem__(self, value: Value) -> Stride:
        return self.strides.get(value, 0)

    @property
    def ragged_loops(self) -> list[Op]:
        """The divergent loops that count for a schedule. Those of the math library are for rare inputs."""
        return [loop for loop in self.divergent_loops if not loop.site.routine]

    @functools.cached_property
    def scattered_buffers(self) -> set[Buffer]:
        """Those in which the neighbours store at different offsets."""
        return {op.buffer for op in self.function.body.walk() if op.code == "store" and self[op.args[0]] != 0}

    @functools.cached_property
    def likely(self) -> "Shapes":
        return LikelyShapes(self.function, self.neighbours)

    def apart(self, loops: Iterable[Op]) -> "Shapes":
        return Shapes(self.function, dataclasses.replace(self.neighbours, apart=frozenset(loops)))

    def _block(self, block: Block, diverges: bool = False) -> None:
        outer = self._around
        self._around += (block,) * diverges
        for op in block.ops:
            if op.has(ACCESSES) and op.buffer in self.uniform_arrays:
                self._access(op)
            if op.code == "if":
                self._branch(op)
            elif op.code == "loop":
                self._loop(op)
            elif op.code == "items":
                self._block(op.blocks[0], diverges=bool(op.args))
            elif op.code == "store" and op.buffer in self.neighbours.spills:
                self._lower(self.spill_strides, op.buffer, [op.args[1]])
            elif op.results:
                self.strides[op.result] = self._stride(op)
        self._around = outer

    def _access(self, op: Op) -> None:
        """An array stays uniform while all who made it write it alike, and no others read it."""
        home = self._homes.setdefault(op.buffer, self._around)
        if op.has(WRITES):
            is_alike = self._around == home and all(self[arg] == 0 for arg in op.args)
        else:
            is_alike = self._around[: len(home)] == home
        if not is_alike:
            self.uniform_arrays.remove(op.buffer)
            self._settled = False

    def _branch(self, op: Op) -> None:
        for block in op.blocks:
            self._block(block, diverges=self[op.args[0]] != 0)
        for result, *sources in zip(op.results, *(block.yields for block in op.blocks), strict=True):
            one_sided = self.neighbours.in_lockstep and any(isinstance(source, Undefined) for source in sources)
            self.strides[result] = self._join(sources) if self[op.args[0]] == 0 or one_sided else None

    def _loop(self, op: Op) -> None:
        body = op.blocks[0]
        for param, initial in zip(body.params, op.args, strict=True):
            self._lower(self.strides, param, [initial])
        self._block(body, diverges=op in self.divergent_loops)
        for param, following in zip(body.params, body.yields, strict=True):
            self._lower(self.strides, param, [following])
        exits = [inner for inner in body.ops if inner.code == "break_if"]
        if op not in self.divergent_loops and any(self[exit.args[0]] != 0 for exit in exits):
            self.divergent_loops.add(op)
            self._settled &= not self.uniform_arrays
        for index, result in enumerate(op.results, 1):
            self.strides[result] = None if op in self.divergent_loops else self._join(e.args[index] for e in exits)

    def _lower(self, table: dict[_Variable, Stride], key: _Variable, sources: list[Value]) -> None:
        """Meets what is known of a variable with more of its sources; a change calls for another round."""
        strides = {self[source] for source in sources if not isinstance(source, Undefined)}
        if key in table:
            if strides - {table[key]} and table[key] is not None:
                table[key] = None
                self._settled = False
        elif strides:
            table[key] = strides.pop()
            # Unless it is new to this round, it has already been read as uniform.
            self._settled &= table[key] == 0

    def _join(self, sources: Iterable[Value]) -> Stride:
        strides = {self[source] for source in sources if not isinstance(source, Undefined)} or {0}
        return strides.pop() if len(strides) == 1 else None

    def _stride(self, op: Op) -> Stride:
        strides = [self.strides.get(arg, 0) for arg in op.args]
        if op.code in ID_CODES:
            return self.neighbours.id_stride(op)
        if op.code == "load" and op.buffer.space is Space.PRIVATE:
            if op.buffer in self.neighbours.spills:
                return self.spill_strides.get(op.buffer, 0)
            return 0 if op.buffer in self.uniform_arrays and strides[0] == 0 else None
        if op.code in ("atomic", "leader", "lanes_with", "least", "few_runs"):
            return None if op.code == "atomic" else 0
        if op.code in ("any", "ballot", "shuffle"):
            shared = op.scope is None or op.scope >= (
                self.neighbours.width or math.prod(self.function.group_size or ())
            )
            if op.code == "shuffle":
                return 0 if strides[0] == 0 or (shared and strides[1] == 0) else None
            return 0 if shared else None
        if all(stride == 0 for stride in strides):
            return 0
        if None in strides or not op.result.type.is_integer:
            return None
        stride = self._linear(op, strides)  # type: ignore[arg-type]
        return stride if stride is not None and abs(stride) <= _LARGEST_STRIDE else None

    def _linear(self, op: Op, strides: list[int]) -> Stride:
        factor = op.args[-1].value if isinstance(op.args[-1], Const) else None
        match op.code:
            case "add":
                return strides[0] + strides[1]
            case "sub":
                return strides[0] - strides[1]
            case "neg" | "not":
                return -strides[0]
            case "mul" if factor is not None:
                return strides[0] * factor
            case "shl" if factor is not None and 0 <= factor < 16:
                return strides[0] << factor
            case "select" if strides[0] == 0 and strides[1] == strides[2]:
                return strides[1]
            case "cast" if op.result.type.bits >= 32 and (
                op.result.type.bits <= op.args[0].type.bits or op.is_near_zero
            ):
                return strides[0]
            case "shr" if factor is not None and 0 <= factor < 31 and self._stays_in_run(op.args[0], 1 << factor):
                return 0
            case "and" if (
                factor is not None and factor & -factor == -factor and self._stays_in_run(op.args[0], -factor)
            ):
                return 0
            case "and" if (
                factor is not None and factor & factor + 1 == 0 and self._stays_in_run(op.args[0], factor + 1)
            ):
                return 1
        return None

    def _stays_in_run(self, value: Value, length: int) -> bool:
        """Whether `value` counts up through the neighbours without passing a multiple of `length`."""
        width, op = self.neighbours.width, value.op
        if not width or length < width or op is None or self[value] != 1:
            return False
        if op.code == "add":
            return any(
                self._stays_in_run(counter, length) and _is_multiple(offset, width)
                for counter, offset in (op.args, op.args[::-1])
            )
        return op.code in ID_CODES or (op.code == "cast" and self._stays_in_run(op.args[0], length))


def _is_multiple(value: Value, factor: int) -> bool:
    if isinstance(value, Const):
        return bool(value.value % factor == 0)
    return value.op is not None and value.op.code == "mul" and any(_is_multiple(a, factor) for a in value.op.args)


@functools.lru_cache(4)  # One step after another asks about the same function.
def along_axis(function: Function, axis: int, run: int | None = None) -> Shapes:
    """For items that are next to each other along `axis`: any, or else an aligned `run` of them."""
    step = function.tile[axis] if function.tile else 1
    return Shapes(function, Neighbours(lambda op: step * (op.attr == axis), run, in_lockstep=True))


def in_patch(function: Function, axes: tuple[int, int]) -> Shapes:
    """For items that are near each other along both axes."""
    return Shapes(function, Neighbours(lambda op: None if op.axis in axes else 0, in_lockstep=True))


def run_strides(group_size: tuple[int, ...], width: int | None) -> Callable[[Op], Stride]:
    """The strides of a group's ids over aligned runs of `width` linear ids."""

    def id_stride(op: Op) -> Stride:
        if op.code == "local_index":
            return 1
        if group_size[op.axis] == 1:
            return 0
        inner = math.prod(group_size[op.axis + 1 :])
        if width and inner % width == 0:
            return 0
        never_wraps = math.prod(group_size[: op.axis]) == 1 or (width and group_size[op.axis] % width == 0)
        return 1 if inner == 1 and never_wraps else None

    return id_stride


class LikelyShapes(Shapes):
    """The strides that most neighbours have, if no row ends and no clamp bites among them. They need testing."""

    def _stride(self, op: Op) -> Stride:
        strides = [self[arg] for arg in op.args]
        if op.is_pure and op.args and None not in strides and any(strides):
            if not op.result.type.is_integer:
                return 0 if op.result.type is BOOL else None
            match op.code, strides:
                case "quot", [_, 0]:
                    return 0
                case "shr", [_, 0] if (number(op.args[1]) or 0) >= _LONG_RUN_BITS:
                    return 0
                case "and", [stride, 0] if ((number(op.args[1]) or -1) + 1) % (1 << _LONG_RUN_BITS) == 0:
                    return stride
                case ("min" | "max" | "xor", [stride, 0] | [0, stride]) | ("select", [0, stride, 0] | [0, 0, stride]):
                    return stride
                case "cast", [stride] if op.result.type.bits >= 32:
                    return stride
        return super()._stride(op)


class OneLane(Shapes):
    """For an item that has no neighbours, so that everything is a scalar."""

    def __init__(self, function: Function) -> None:
        super().__init__(dataclasses.replace(function, body=Block()), Neighbours(lambda op: 0))
        self.function, self.likely = function, self
