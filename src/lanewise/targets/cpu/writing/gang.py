"""The state of writing code for a gang: the items that run together, one on each SIMD lane.

A value that is uniform or linear (`analysis.shapes`) is one scalar, that of lane 0; only the others are vectors. Code
that touches memory or branches on a scalar runs only while some lane is on. Lanes that are off hold any value, but
never LLVM's poison.
"""

import contextlib
from collections.abc import Hashable, Iterable, Iterator

from lanewise.analysis.shapes import Shapes
from lanewise.ir import BOOL, I32, Const, Number, Type, Undefined, Value

from .assembler import Assembler, is_literal, literal, scalar_type
from .frame import Frame


class Gang:
    def __init__(self, frame: Frame, shapes: Shapes, width: int) -> None:
        self.frame, self.shapes, self.width = frame, shapes, width
        self.asm: Assembler = frame.asm
        self.isa = frame.isa
        self.mask: str | None = None
        """The lanes that are on; None for all."""
        self.occupied: str | None = None
        """The lanes that have an item at all."""
        types = (value.type for value, stride in shapes.strides.items() if stride is None and value.type is not BOOL)
        self.widest_bits = max((type.bits for type in types), default=32)
        self.texts: dict[Value, str] = {}
        self.ids: dict[tuple[str, int | None], str] = {}
        """Lane 0's ids, by operation and axis."""
        self.offsets: dict[int, list[int]] = {}
        """For an axis whose ids vary, each lane's distance from lane 0's."""
        self.cache: dict[Hashable, str] = {}
        """What has been derived from values, in the blocks that lead here, oldest first."""

    @contextlib.contextmanager
    def scope(self, mask: str | None) -> Iterator[None]:
        """For code that later code cannot count on having run."""
        outer, size = self.mask, len(self.cache)
        self.mask = mask
        yield
        self.mask = outer
        while len(self.cache) > size:
            self.cache.popitem()

    # Types and values.

    def vector_of(self, element: Type | str) -> str:
        return f"<{self.width} x {element if isinstance(element, str) else scalar_type(element)}>"

    def varies(self, value: Value) -> bool:
        return self.shapes[value] is None

    def type_of(self, value: Value) -> str:
        return self.vector_of(value.type) if self.varies(value) else scalar_type(value.type)

    def scalar(self, value: Value) -> str:
        if isinstance(value, Const | Undefined):
            return literal(value.type, value.value if isinstance(value, Const) else 0)
        return self.texts[value]

    def vector(self, value: Value) -> str:
        if isinstance(value, Const | Undefined):
            return f"splat ({scalar_type(value.type)} {self.scalar(value)})"
        stride = self.shapes[value]
        if stride is None:
            return self.texts[value]
        if value not in self.cache:
            self.cache[value] = self.ramp(value.type, self.texts[value], stride)
        return self.cache[value]

    def like(self, value: Value, model: Value) -> str:
        """`value` in the form that `model` has."""
        return self.vector(value) if self.varies(model) else self.scalar(value)

    def phi_type(self, value: Value) -> str:
        return self.held_type if value.type is BOOL and self.varies(value) else self.type_of(value)

    def to_phi(self, value: Value, model: Value) -> str:
        """`value` as it passes between blocks on its way to becoming `model`."""
        text = self.like(value, model)
        return self.hold(text) if model.type is BOOL and self.varies(model) else text

    def from_phi(self, model: Value, text: str) -> None:
        self.texts[model] = self.flags(text) if model.type is BOOL and self.varies(model) else text

    def ramp(self, type: Type, first: str, stride: int = 0) -> str:
        vector = self.vector_of(type)
        single = self.asm.let(f"insertelement {vector} poison, {scalar_type(type)} {first}, i32 0")
        splat = self.asm.let(f"shufflevector {vector} {single}, {vector} poison, <{self.width} x i32> zeroinitializer")
        if not stride:
            return splat
        return self.asm.let(f"add {vector} {splat}, {self.constants(type, range(0, stride * self.width, stride))}")

    def constants(self, type: Type, numbers: Iterable[Number]) -> str:
        return f"<{', '.join(f'{scalar_type(type)} {literal(type, number)}' for number in numbers)}>"

    def splat(self, type: Type, number: Number) -> str:
        return f"splat ({scalar_type(type)} {literal(type, number)})"

    def select(self, condition: str, type: Type, a: str, b: str) -> str:
        vector = self.vector_of(type)
        return self.asm.let(f"select {self.vector_of(BOOL)} {condition}, {vector} {a}, {vector} {b}")

    def lane(self, value: Value, lane: str) -> str:
        """The scalar that one lane, an i64, holds."""
        if self.shapes[value] == 0:
            return self.scalar(value)
        if stride := self.shapes[value]:
            word, step = scalar_type(value.type), self.asm.i64("mul", lane, stride)
            step = step if value.type.bits == 64 else self.asm.let(f"trunc i64 {step} to {word}")
            return self.asm.let(f"add {word} {self.texts[value]}, {step}")
        return self.asm.let(f"extractelement {self.vector_of(value.type)} {self.vector(value)}, i64 {lane}")

    # Masks.

    @property
    def on(self) -> str:
        return self.mask or "splat (i1 true)"

    def among_on(self, condition: str, truth: bool = True) -> str:
        """The lanes that are on and whose condition is `truth`."""
        if self.mask is None and truth and is_literal(condition):
            return condition
        chosen = self.hold(condition)
        if not truth:
            chosen = self.asm.let(f"xor {self.held_type} {chosen}, {self.hold('splat (i1 true)')}")
        if self.mask is not None:
            chosen = self.asm.let(f"and {self.held_type} {self.hold(self.mask)}, {chosen}")
        return self.flags(chosen)

    @property
    def held_type(self) -> str:
        """Without mask registers, LLVM packs a vector of i1 wherever it is combined or outlives a block. So there a
        mask is *held* as lanes of all ones or zeros, behind a fence that keeps LLVM from narrowing them again."""
        return self.vector_of(f"i{self._held_bits}")

    @property
    def _held_bits(self) -> int:
        if self.isa.has("avx512f") or self.width < 4:
            return 1
        return min(max(self.widest_bits, self.isa.vector_bits // self.width), 32)

    def hold(self, flags: str) -> str:
        held, floats = self.held_type, f"<{self.width * self._held_bits // 32} x float>"
        if self._held_bits == 1:
            return flags
        if flags == "splat (i1 true)":
            return f"splat (i{self._held_bits} -1)"
        if ("held", flags) not in self.cache:
            wide = self.asm.let(f"sext {self.vector_of(BOOL)} {flags} to {held}")
            fenced = self.asm.intrinsic("arithmetic.fence", floats, self.asm.let(f"bitcast {held} {wide} to {floats}"))
            self.cache["held", flags] = self.asm.let(f"bitcast {floats} {fenced} to {held}")
        return self.cache["held", flags]

    def flags(self, held: str) -> str:
        if self.held_type == self.vector_of(BOOL):
            return held
        flags = self.asm.let(f"icmp slt {self.held_type} {held}, zeroinitializer")
        self.cache["held", flags] = held
        return flags

    def blend(self, type: Type, new: str, old: str) -> str:
        return new if self.mask is None else self.select(self.mask, type, new, old)

    def bits(self, mask: str) -> str:
        """A mask as an i64."""
        packed = self.asm.let(f"bitcast {self.vector_of(BOOL)} {mask} to i{self.width}")
        return packed if self.width == 64 else self.asm.let(f"zext i{self.width} {packed} to i64")

    def any(self, mask: str) -> str:
        return self._every_register(mask, "or", "ne", 0)

    def all(self, mask: str) -> str:
        return self._every_register(mask, "and", "eq", -1)

    def _every_register(self, mask: str, combine: str, test: str, bits: int) -> str:
        asm, width = self.asm, self.width
        if (size := self._held_bits) > 1:
            held = self.hold(mask)
            while size * width > self.isa.vector_bits:
                halves = (range(width // 2), range(width // 2, width))
                low, high = (asm.shuffle(f"<{width} x i{size}>", held, "poison", half) for half in halves)
                width //= 2
                held = asm.let(f"{combine} <{width} x i{size}> {low}, {high}")
            mask = asm.let(f"icmp slt <{width} x i{size}> {held}, zeroinitializer")
        return asm.let(f"icmp {test} i{width} {asm.let(f'bitcast <{width} x i1> {mask} to i{width}')}, {bits}")

    def first_lane(self, mask: str | None) -> str:
        return "0" if mask is None else self.asm.call("i64", "llvm.cttz.i64", f"i64 {self.bits(mask)}", "i1 true")

    def first_lanes(self, count: str, places: Iterable[int] | None = None) -> str:
        """The mask of the lanes whose number, or place, is below `count`, a positive i64."""
        limits = self.ramp(I32, self.asm.let(f"trunc i64 {self.asm.i64('smin', count, self.width)} to i32"))
        numbers = self.constants(I32, places or range(self.width))
        below = self.asm.let(f"icmp slt {self.vector_of(I32)} {numbers}, {limits}")
        return self.flags(self.hold(below))

    # One lane at a time.

    @contextlib.contextmanager
    def each_lane(self) -> Iterator[str]:
        """A loop over the lanes that are on, of which there must be one."""
        loop = self.asm.count(0, self.width) if self.mask is None else self.asm.each_bit(self.bits(self.mask))
        with loop as lane, self.scope(self.mask):
            yield lane

    @contextlib.contextmanager
    def several_lanes(self, count: int) -> Iterator[list[str]]:
        """The same, `count` of them at a time, of which some may repeat."""
        with self.asm.several_bits(self.bits(self.on), count) as lanes, self.scope(self.mask):
            yield lanes

    def stage(self, number: int, type: Type, vector: str = "zeroinitializer") -> "Staged":
        """Puts a vector in memory, where its lanes are cheap to reach. Each `number` has one place."""
        staged = Staged(self, self.frame.staging(number), type)
        self.asm.do(f"store {self.vector_of(type)} {vector}, ptr {staged.pointer}, align 64")
        return staged


class Staged:
    def __init__(self, gang: Gang, pointer: str, type: Type) -> None:
        self.gang, self.pointer, self.type, self.element = gang, pointer, type, scalar_type(type)

    def _place(self, lane: object) -> str:
        return self.gang.asm.let(f"getelementptr {self.element}, ptr {self.pointer}, i64 {lane}")

    def get(self, lane: object) -> str:
        # Volatile, or LLVM turns it back into an extraction, which takes several shuffles.
        return self.gang.asm.let(f"load volatile {self.element}, ptr {self._place(lane)}")

    def set(self, lane: object, value: str) -> None:
        self.gang.asm.do(f"store {self.element} {value}, ptr {self._place(lane)}")

    def vector(self) -> str:
        return self.gang.asm.let(f"load {self.gang.vector_of(self.type)}, ptr {self.pointer}, align 64")
