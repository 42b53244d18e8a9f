"""Constants and pure operations as C expressions that have no undefined behaviour.

Every expression has the C type of its value, or `int` where C promotes a narrower one.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from lanewise.ir import BOOL, F32, F64, I32, I64, U32, U64, Const, Op, Type, Value, integer_type

from .dialects import Dialect
from .hazards import has_negative_factor, may_be_negation, negated

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
}  # fmt: skip
_LOGICAL = {"and": "&&", "or": "||", "xor": "!="}
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


def c_type(type: Type) -> str:
    return {F32: "float", F64: "double"}.get(type, type.name)


def word_type(type: Type) -> Type:
    """The unsigned type, of 32 bits or more, that holds a value's bits."""
    return U64 if type.bits == 64 else U32


def in_words(type: Type, width: int) -> bool:
    """Whether a wide access moves its cells as 32-bit words. A compiler would move small ones singly."""
    return type.size < 4 <= width * type.size


def operand(text: str) -> str:
    """An expression, in brackets unless it binds as tightly as a cast."""
    bare, count = text, 1
    while count:
        bare, count = _BRACKETS.subn("", bare)
    return f"({text})" if " " in bare or text.startswith("-") else text


def convert(text: str, type: Type) -> str:
    return f"({c_type(type)}){operand(text)}"


class Expressions:
    def __init__(self, dialect: Dialect, hides: bool) -> None:
        self.dialect = dialect
        self.hides = hides
        """Whether the compiler has the faults that `hazards` lists."""
        self.helpers: dict[str, str] = {}
        """The definitions of the functions and types that have been asked for, by name."""
        self.zeros: dict[str, Type] = {}
        """The zeros that the kernel must define, and that no compiler knows to be zero: see `hazards`."""

    def helper(self, result: str, name: str, parameters: str, *body: str, is_shared: bool = False) -> str:
        if name not in self.helpers:
            kind = self.dialect.routine if is_shared else self.dialect.helper
            lines = [f"{kind} {result} {name}({parameters}) {{", *(f"    {line}" for line in body), "}"]
            self.helpers[name] = "\n".join(lines)
        return name

    def call(self, code: str, source: Type, result: Type, arg: str) -> str:
        """An operation that the dialect spells as the body of a function."""
        body = self.dialect.operations[code].format("v").splitlines()
        return f"{self.helper(c_type(result), f'lw_{code}', f'{c_type(source)} v', *body)}({arg})"

    def vector(self, type: Type, width: int) -> str:
        name = f"lw_{type}x{width}"
        aligned = self.dialect.aligned.format(width * type.size)
        cells = f"{c_type(type)} cell[{width}];"
        if in_words(type, width):
            self.helpers[name] = f"typedef union {aligned} {{ u32 word[{width * type.size // 4}]; {cells} }} {name};"
        else:
            self.helpers[name] = f"typedef struct {aligned} {{ {cells} }} {name};"
        return name

    def builtin(self, code: str, type: Type, *args: str) -> str:
        template = self.dialect.operations.get(f"{code}.{type}") or self.dialect.operations[code]
        return template.format(*(map(operand, args) if "){" in template else args))

    def literal(self, type: Type, value: int | float) -> str:
        if type is BOOL:
            return "true" if value else "false"
        if type.is_float:
            return self._float_literal(type, float(value))
        suffix = ("u" if type in (U32, U64) else "") + (self.dialect.long_suffix if type.bits == 64 else "")
        # The minimum's magnitude does not fit the type.
        return f"{value + 1}{suffix} - 1" if value == type.min and type in (I32, I64) else f"{value}{suffix}"

    def _float_literal(self, type: Type, value: float) -> str:
        number = type.dtype.type(value)
        if not np.isfinite(number) or 0 < abs(number) < np.finfo(type.dtype).tiny:
            bits = int(number.view(word_type(type).dtype))
            return self.builtin("from_bits", type, f"{bits:#x}u{self.dialect.long_suffix * (type is F64)}")
        digits = np.format_float_positional if number == 0 or 1e-4 <= abs(number) < 1e16 else np.format_float_scientific
        text = digits(number, trim="0")
        # A compiler may read the shortest digits of a float through a double, which rounds twice.
        if type.dtype.type(float(text)) != number:
            text = value.hex()
        return text + "f" * (type is F32)

    def to_word(self, text: str, type: Type) -> str:
        """A value's bits, in its `word_type`."""
        if type.is_float:
            return self.builtin("to_bits", type, text)
        return text if type is word_type(type) else convert(text, word_type(type))

    def from_word(self, text: str, type: Type) -> str:
        if type.is_float:
            return self.builtin("from_bits", type, text)
        return text if type is word_type(type) else convert(text, type)

    def pure(self, op: Op, args: Sequence[str]) -> str:
        source, result = op.args[-1].type, op.result.type
        parts = [operand(arg) for arg in args]
        match op.code:
            case "select":
                return f"{parts[0]} ? {parts[1]} : {parts[2]}"
            case "cast" if source.is_float and result.is_integer and not op.exact:
                return self._saturate(args[0], source, result)
            case "cast" if source.is_integer and source.bits > result.bits:
                return self._wrapped(args[0], op.result)
            case "cast":
                return convert(args[0], result)
            case "bitcast":
                return self.from_word(self.to_word(args[0], source), result)
            case "from_half" | "to_half":
                return self.call(op.code, source, result, args[0])
            case "eq" | "ne" | "lt" | "le":
                return f"{parts[0]} {_INFIX[op.code]} {parts[1]}"
        if source is BOOL:
            return f"!{parts[0]}" if op.code == "not" else f"{parts[0]} {_LOGICAL[op.code]} {parts[1]}"
        if source.is_integer:
            return self._integer(op, parts)
        if op.code in _INFIX:
            return f"{parts[0]} {_INFIX[op.code]} {parts[1]}"
        return f"-{parts[0]}" if op.code == "neg" else self.builtin(op.code, source, *args)

    def _integer(self, op: Op, parts: list[str]) -> str:
        type = op.args[0].type
        word = word_type(type)
        narrow = type.bits < 32
        unsigned = [
            self.literal(word, word.wrap(arg.value)) if isinstance(arg, Const) else self.to_word(part, type)
            for arg, part in zip(op.args, parts, strict=True)
        ]
        # Signed arithmetic tells the compiler that nothing overflows, which lets it fold offsets into addresses.
        wraps = type is not word and (narrow or not op.exact)
        match op.code:
            case "within":
                return f"{unsigned[0]} < {unsigned[1]}"
            case "neg" | "sub" | "mul" if type.bits <= 32 and (which := negated(op)) is not None:
                return convert(self.disguised(f"0u - {unsigned[which]}"), type)
            case "mul" if type.bits <= 32 and has_negative_factor(op):
                return convert(self.disguised(f"{unsigned[0]} * {unsigned[1]}"), type)
            case "add" | "sub" | "mul" if wraps:
                return self._wrapped(f"{unsigned[0]} {_INFIX[op.code]} {unsigned[1]}", op.result)
            case "neg":
                return convert(f"0u - {unsigned[0]}", type) if wraps else f"-{parts[0]}"
            case "not":
                return convert(f"~{parts[0]}", type) if narrow else f"~{parts[0]}"
            case "shl" | "shr":
                count = op.args[1]
                mask = type.bits - 1
                places = str(count.value & mask) if isinstance(count, Const) else f"({parts[1]} & {mask})"
                if op.code == "shr":
                    return f"{parts[0]} >> {places}"
                return self.from_word(f"{unsigned[0]} << {places}", type)
            case "min" | "max":
                for index, arg in enumerate(op.args):
                    if self.hides and type is I32 and may_be_negation(arg):
                        parts[index] = self.opaque(parts[index], I32)
                return f"{op.code}({', '.join(convert(part, I32) if narrow else part for part in parts)})"
            case "mul_high" if narrow:
                wide = integer_type(32, type.is_signed)
                return convert(f"({convert(parts[0], wide)} * {convert(parts[1], wide)}) >> {type.bits}", type)
            case "mul_high":
                return self.builtin(op.code, type, *parts)
            case "clz" | "popcount":
                bits = f"{unsigned[0]} & {(1 << type.bits) - 1}u" if narrow else unsigned[0]
                padding = f" - {32 - type.bits}" if narrow and op.code == "clz" else ""
                return convert(self.builtin(op.code, word, bits) + padding, type)
        return f"{parts[0]} {_INFIX[op.code]} {parts[1]}"

    def _wrapped(self, text: str, value: Value) -> str:
        is_risky = self.hides and value.type.bits == 16 and may_be_negation(value)
        return self.opaque(text, value.type) if is_risky else convert(text, value.type)

    def disguised(self, text: str) -> str:
        """The sum usually merges with the instruction before it."""
        return f"{self.hidden_zero(U32)} + {convert(text, U32)}" if self.hides else text

    def opaque(self, text: str, type: Type) -> str:
        """An integer that no algebra can take apart."""
        return convert(f"{self.hidden_zero(U32)} ^ {convert(text, U64 if type.bits == 64 else U32)}", type)

    def hidden_zero(self, type: Type, sign: float = 1) -> str:
        name = f"lw_zero_{type}" if type.is_float else "lw_zero"
        self.zeros.update({"lw_zero": U32, name: type})
        return "-" * (math.copysign(1, sign) < 0) + name

    def define_zeros(self, size: str) -> list[str]:
        """From a size of the launch, which is never negative. Alone, it could be half of a false rotation."""
        values = {
            U32: f"(u32)(({size} + 1000003) >> 63)",
            F32: self.from_word("lw_zero", F32),
            F64: self.from_word("(u64)lw_zero", F64),
        }
        return [f"{c_type(type)} {name} = {values[type]};" for name, type in self.zeros.items()]

    def _saturate(self, text: str, source: Type, result: Type) -> str:
        if result.bits < 32:
            converted = convert(f"min(max({self._saturate('v', source, I32)}, {result.min}), {result.max})", result)
        elif f"to_{result}.{source}" in self.dialect.operations:
            converted = self.builtin(f"to_{result}", source, "v")
        else:
            low, high = self.literal(source, result.min), self.literal(source, result.max + 1)
            least, most = self.literal(result, result.min), self.literal(result, result.max)
            converted = f"v >= {high} ? {most} : v <= {low} ? {least} : v == v ? {convert('v', result)} : 0"
        name = self.helper(c_type(result), f"lw_{source}_to_{result}", f"{c_type(source)} v", f"return {converted};")
        return f"{name}({text})"
