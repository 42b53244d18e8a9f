"""Writes LLVM IR as text, which is several times quicker than building it as objects."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence

from lanewise.ir import BOOL, F32, Number, Type

Side = Callable[[], Sequence[str] | None]
RARELY = '!{!"branch_weights", i32 1, i32 2000}'


def scalar_type(type: Type) -> str:
    return f"i{type.bits}" if not type.is_float else "float" if type is F32 else "double"


def literal(type: Type, number: Number) -> str:
    if type.is_float:
        return f"0x{struct.pack('>d', number).hex()}"
    return str(bool(number)).lower() if type is BOOL else str(type.wrap(int(number)))


def is_literal(vector: str) -> bool:
    return vector.startswith("<")


def indexes(numbers: Sequence[int]) -> str:
    """A typed constant vector of i32."""
    return f"<{len(numbers)} x i32> <{', '.join(f'i32 {number}' for number in numbers)}>"


def suffix(llvm_type: str) -> str:
    """A type as the names of intrinsics spell it."""
    words = llvm_type.strip("<>").split(" x ")
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(words[-1], words[-1])
    return element if len(words) == 1 else f"v{words[0]}{element}"


class Phi:
    def __init__(self, name: str, type: str) -> None:
        self.name, self.type = name, type
        self.sources: list[tuple[str, str]] = []

    def __str__(self) -> str:
        return f"  {self.name} = phi {self.type} " + ", ".join(f"[{value}, %{block}]" for value, block in self.sources)


class Assembler:
    """The body of one function. Values are text, such as `%v7` or `3`; "typed" text has the type in front."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        self.prologue: list[str | Phi] = []
        self.lines: list[str | Phi] = []
        self.block = "entry"
        self._count = 0

    def fresh(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"  %v{self._count} = {instruction}")
        return f"%v{self._count}"

    @contextlib.contextmanager
    def in_prologue(self) -> Iterator["Assembler"]:
        """For straight-line code that runs first, wherever it is asked for."""
        lines, self.lines = self.lines, self.prologue
        yield self
        self.lines = lines

    def at_entry(self, instruction: str) -> str:
        with self.in_prologue():
            return self.let(instruction)

    def call(self, result: str, name: str, *typed_args: str) -> str:
        if name not in self.declarations:
            types = (arg[: arg.index(">") + 1] if arg[0] == "<" else arg.split()[0] for arg in typed_args)
            self.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        instruction = f"call {result} @{name}({', '.join(typed_args)})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.let(instruction)

    def intrinsic(self, name: str, type: str, *args: str) -> str:
        """One whose arguments and result all have the type that it is overloaded on."""
        return self.call(type, f"llvm.{name}.{suffix(type)}", *(f"{type} {arg}" for arg in args))

    def i64(self, code: str, a: object, b: object) -> str:
        if code in ("smin", "smax"):
            return self.intrinsic(code, "i64", str(a), str(b))
        return self.let(f"{code} i64 {a}, {b}")

    def prefetch(self, pointer: str, ahead: int, nearness: int = 3) -> None:
        """Asks for the line that many bytes on. A nearness of 3 is the first cache, and 2 the second."""
        line = self.let(f"getelementptr i8, ptr {pointer}, i64 {ahead}")
        self.call("void", "llvm.prefetch.p0", f"ptr {line}", "i32 0", f"i32 {nearness}", "i32 1")

    def shuffle(self, type: str, a: str, b: str, order: Sequence[int]) -> str:
        return self.let(f"shufflevector {type} {a}, {type} {b}, {indexes(order)}")

    # Control flow.

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, then: str, otherwise: str, rare: bool = False) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}{f', !prof {RARELY}' * rare}")

    def phi(self, type: str, *sources: tuple[str, str]) -> Phi:
        phi = Phi(f"%{self.fresh()}", type)
        phi.sources += sources
        self.lines.append(phi)
        return phi

    @contextlib.contextmanager
    def when(self, condition: str, rare: bool = False) -> Iterator[None]:
        then, after = self.fresh("then"), self.fresh("after")
        self.branch(condition, then, after, rare)
        self.start(then)
        yield
        self.jump(after)
        self.start(after)

    def either(
        self, condition: str, types: Sequence[str], then: Side, otherwise: Side, rare: bool = False
    ) -> list[str]:
        """A branch whose sides are written by two functions, each of which gives a value for each of `types`."""
        labels, after = (self.fresh("then"), self.fresh("else")), self.fresh("after")
        self.branch(condition, *labels, rare)
        outcomes = []
        for label, side in zip(labels, (then, otherwise), strict=True):
            self.start(label)
            values = side() or ()
            outcomes.append([(value, self.block) for value in values])
            self.jump(after)
        self.start(after)
        return [self.phi(type, *sources).name for type, *sources in zip(types, *outcomes, strict=True)]

    @contextlib.contextmanager
    def count(self, first: object, end: object, step: int = 1) -> Iterator[str]:
        """A loop over a range of i64 that is not empty."""
        head, after, before = self.fresh("count"), self.fresh("after"), self.block
        self.jump(head)
        self.start(head)
        counter = self.phi("i64", (str(first), before))
        yield counter.name
        following = self.i64("add nsw", counter.name, step)
        counter.sources.append((following, self.block))
        self.branch(self.i64("icmp slt", following, end), head, after)
        self.start(after)

    @contextlib.contextmanager
    def each_bit(self, bits: str) -> Iterator[str]:
        """A loop over the places of the ones in an i64 that is not zero."""
        with self.several_bits(bits, 1) as (place,):
            yield place

    @contextlib.contextmanager
    def several_bits(self, bits: str, count: int) -> Iterator[list[str]]:
        """The same, `count` at a time. The highest fills up the last pass."""
        highest = self.i64("lshr", -(1 << 63), self.call("i64", "llvm.ctlz.i64", f"i64 {bits}", "i1 true"))
        head, after, before = self.fresh("bits"), self.fresh("after"), self.block
        self.jump(head)
        self.start(head)
        left = self.phi("i64", (bits, before))
        rest = left.name
        places: list[str] = []
        for _ in range(count):
            ones = self.i64("or", rest, highest) if places else rest
            places.append(self.call("i64", "llvm.cttz.i64", f"i64 {ones}", "i1 true"))
            rest = self.i64("and", rest, self.i64("sub", rest, 1))
        yield places
        left.sources.append((rest, self.block))
        self.branch(self.i64("icmp ne", rest, 0), head, after)
        self.start(after)

    def define(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "entry:", *map(str, self.prologue + self.lines), "}", ""])
