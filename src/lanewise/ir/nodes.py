"""Values, operations, blocks, buffers and functions."""

import enum
import functools
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from .bounds import Bound, Passes
from .messages import Fault, Message, Site
from .operations import ACCESSES, OPERATIONS, ORDERS, READS
from .signature import Signature, Slot
from .types import BOOL, F32, Number, Type

_T = TypeVar("_T")
NEAR_ZERO = 1 << 30


class Value:
    """A scalar, assigned once: a result of `op`, or a parameter of a loop's body if `op` is None."""

    __slots__ = ("type", "op", "name")

    def __init__(self, type: Type, op: "Op | None" = None, name: str = "") -> None:
        self.type = type
        self.op = op
        self.name = name  # The user's variable, if any, for readable output.


class Const(Value):
    """Made by `const`. It belongs to no block."""

    __slots__ = ("value",)

    def __init__(self, type: Type, value: Number) -> None:
        super().__init__(type)
        self.value = value


class Undefined(Value):
    """Made by `undefined`: a placeholder on a path where nothing reads the value. Any value will do for it."""

    __slots__ = ()


_CONSTANTS: dict[tuple[Type, int | bytes], Const] = {}


def const(type: Type, value: Number) -> Const:
    """The one `Const` with these bits. Integers wrap, floats round, and `.value` is a Python number."""
    key: int | bytes
    if type.is_float:
        with np.errstate(all="ignore"):
            value = float(np.float32(value)) if type is F32 else float(value)
        key = struct.pack("d", value)
    else:
        key = value = bool(value) if type is BOOL else type.wrap(int(value))
    return _CONSTANTS.get((type, key)) or _CONSTANTS.setdefault((type, key), Const(type, value))


@functools.cache
def undefined(type: Type) -> Undefined:
    return Undefined(type)


class Op:
    """One operation; `operations.py` says what each `code` means, and which property gives its attribute.

    `attr` is that attribute for code that only copies or compares it.
    """

    __slots__ = ("code", "args", "results", "attr", "blocks", "site", "exact", "traits")

    def __init__(
        self,
        code: str,
        args: Sequence[Value],
        types: Sequence[Type],
        attr: "Attribute",
        site: Site,
        blocks: Sequence["Block"] = (),
        exact: bool = False,
    ) -> None:
        self.code = code
        self.args = list(args)
        self.results = [Value(type, self) for type in types]
        self.attr = attr
        self.blocks = list(blocks)
        self.site = site
        self.exact = exact  # The mathematical result is known to fit its integer type wherever it is used.
        self.traits = READS | ORDERS if type(attr) is Atomic and attr.kind == "load" else OPERATIONS[code].traits

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def is_pure(self) -> bool:
        return not self.traits

    def has(self, traits: int) -> bool:
        """Whether it has any of them."""
        return bool(self.traits & traits)

    @property
    def cost(self) -> float:
        return self.callee.routine.cost if self.code == "call" else OPERATIONS[self.code].cost

    def _attribute(self, kind: type[_T]) -> _T:
        assert isinstance(self.attr, kind), f"`{self.code}` has no {kind.__name__}"
        return self.attr

    @property
    def slot(self) -> int:
        return self._attribute(int)

    @property
    def axis(self) -> int:
        return self._attribute(int)

    @property
    def scope(self) -> int | None:
        """None for the group, or a power of two for runs of that many linear ids. A group's last run may be short."""
        return None if self.attr is None else self._attribute(int)

    @property
    def buffer(self) -> "Buffer":
        return self.attr.buffer if isinstance(self.attr, Atomic) else self._attribute(Buffer)

    @property
    def atomic(self) -> "Atomic":
        return self._attribute(Atomic)

    @property
    def callee(self) -> "Callee":
        return self._attribute(Callee)

    @property
    def fault(self) -> Fault:
        return self._attribute(Fault)

    @property
    def message(self) -> Message:
        return self._attribute(Message)

    @property
    def passes(self) -> Bound | None:
        """For a loop that is known to end, the most whole passes that it makes."""
        return None if self.attr is None else self._attribute(Passes).most

    @property
    def shadowing(self) -> "Shadowing | None":
        return None if self.attr is None else self._attribute(Shadowing)

    @property
    def shape(self) -> list[Value]:
        """The index space of a `map`, an `each` or a `fold`."""
        return self.args[: len(self.blocks[0].params)]

    @property
    def is_near_zero(self) -> bool:
        """A cast's argument is known to be within `NEAR_ZERO` of zero."""
        return self.attr is True

    def walk(self) -> Iterator["Op"]:
        """This operation and all inside it, in program order."""
        yield self
        for block in self.blocks:
            yield from block.walk()


@dataclass(eq=False, slots=True)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


class Space(enum.Enum):
    ARGUMENT = "argument"
    TABLE = "table"
    LOCAL = "local"
    PRIVATE = "private"
    SCRATCH = "scratch"
    """A GPU's own memory, for arrays that are too large for the last two."""


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory of one cell type, never `BOOL`."""

    name: str
    type: Type
    space: Space
    length: int = 0
    """In cells; unknown, and 0, for an argument, and for the array of a `map` until a pass sizes it."""
    data: np.ndarray | None = None
    """A table's cells."""
    slot: int = -1
    """An argument's address slot, which points at element zero: a negative stride gives negative offsets."""
    ndim: int = 0
    cells: int = 1
    """Cells in one element of an argument or a new array: 2 if it is complex, and more if it is unaligned."""
    is_swapped: bool = False
    """An argument's numbers have their bytes in reverse."""
    is_bfloat16: bool = False
    """An argument's `u16` cells are not `float16`s, if they hold derivatives."""
    is_unaligned: bool = False
    """An argument's numbers lie across several cells, so an `update` only marks where one is updated plainly."""
    is_stack: bool = False
    """Whether it is filled in order and read back once, so that it need not fit the nearest cache."""
    is_workspace: bool = False
    """Whether it serves one fold, which starts without it and leaves nothing in it."""

    @property
    def is_new_array(self) -> bool:
        """Whether it is made by a `map`, and has no size yet."""
        return self.space in (Space.PRIVATE, Space.LOCAL) and not self.length


class Atomic(NamedTuple):
    buffer: Buffer
    kind: str
    """One of `ATOMIC_KINDS`."""


@dataclass(eq=False)
class Routine:
    """A function from its block's parameters to what that yields. It ends for any input, and reads only tables."""

    name: str
    body: Block
    slopes: Callable[[], Block] | None = None
    """Gives a block from its arguments and results to the partial derivative of each result for each argument."""

    @functools.cached_property
    def cost(self) -> float:
        """Without its branches and loops, which are for rare inputs."""
        return sum(op.cost for op in self.body.ops)

    @functools.cached_property
    def tables(self) -> list[Buffer]:
        return list(dict.fromkeys(op.buffer for op in self.body.walk() if op.has(READS)))

    @functools.cached_property
    def size(self) -> int:
        return sum(1 for _ in self.body.walk())


class Callee(NamedTuple):
    routine: Routine
    result: int


@dataclass(frozen=True, slots=True)
class Shadowing:
    """For the derivative of a whole launch. Each number is a place in `Function.arguments`."""

    pairs: tuple[tuple[int, int], ...]
    """Each argument that has a derivative, with the one that holds it."""
    spared: tuple[int, ...]
    """Those whose shadows a backward pass only reads."""
    spoils: tuple[int, ...]
    """Those that it may write."""
    unread: tuple[int, ...]
    """Those whose contents it does not get."""


Attribute = int | Buffer | Atomic | Callee | Fault | Message | Passes | Shadowing | None


@dataclass(eq=False)
class Function:
    """One work-item of a kernel, with its helpers inlined. Passes return a new one and leave their input alone."""

    name: str
    site: Site
    signature: Signature
    slots: list[Slot]
    arguments: list[Buffer]
    """One for each array leaf of the signature, in order."""
    body: Block
    group_size: tuple[int, ...] | None = None
    """Set for a group kernel only. For any other, `signature.group_size` is a hint."""
    tile: tuple[int, ...] = ()
    """If set, the body computes this many items along each axis, and `global_id` takes only multiples of it.

    The body itself copes with a last tile that is not full. In a group kernel, `group_size` then counts tiles.
    """
    alias_classes: Mapping[Buffer, int] = field(default_factory=dict)
    """A write to an argument shows only in those of its class, and one that is left out is in class 0."""
    team: int = 0
    """Where a pass made the groups: how many of `group_size`, along the last axis, share one item. Otherwise 0."""
    remarks: tuple[tuple[Site, str], ...] = ()
    """What passes have to tell `explain`."""
    sizes: tuple[Bound, ...] = ()
    """Where a pass has cut the launch into other axes: their lengths, for which the last `slots` stand."""

    @property
    def group_span(self) -> tuple[int, ...]:
        """How many ids along each axis a group covers, without its tiles. A pass's last group may reach past."""
        *outer, last = self.group_size or (1,) * self.ndim
        return *outer, last // (self.team or 1)

    @property
    def ndim(self) -> int:
        return len(self.sizes) or self.signature.ndim

    def size_slot(self, axis: int) -> int:
        return axis + (len(self.slots) - len(self.sizes) if self.sizes else 0)

    def formula(self, slot: int) -> Bound | None:
        """That of a slot which no launch supplies."""
        axis = slot - self.size_slot(0)
        return self.sizes[axis] if self.sizes and axis >= 0 else None

    def buffers(self, *spaces: Space) -> list[Buffer]:
        """The buffers in use, in these spaces or in all, in order of first use."""
        used = dict.fromkeys(op.buffer for op in self.body.walk() if op.has(ACCESSES))
        return [buffer for buffer in used if not spaces or buffer.space in spaces]

    def memory_of(self, buffer: Buffer) -> Buffer | int:
        """Equal for two buffers if a write to one may show in the other."""
        return self.alias_classes.get(buffer, 0) if buffer.space is Space.ARGUMENT else buffer

    def is_alone(self, buffer: Buffer) -> bool:
        """Whether it is the only buffer of its memory."""
        return all(other is buffer or self.memory_of(other) != self.memory_of(buffer) for other in self.arguments)
