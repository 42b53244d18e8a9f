"""Prints the operations that own no blocks. A value that is used once, on its own line, is printed in place."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from lanewise.ir import BOOL, F32, U32, U64, Block, Const, Function, Op, Space, Undefined, Value, const
from lanewise.ir.algebra import as_extreme, operands

from .atomics import atomic, blind_sum
from .byte_sums import Byte, in_fours, long_sums
from .expressions import Expressions, c_type, convert, in_words, operand, word_type
from .groups import Groups
from .hazards import compared_clamps, false_rotations, orders_floats, scaled_factors
from .kernel import PRINT_WORDS
from .limits import WARP
from .memory import Memory
from .plan import Plan
from .unrolling import loop_hints
from .wide import WideAccess
from .writer import Names, Writer

_LONGEST_INLINE = 72
_MOST_INLINE_REPORTS = 64
"""More take long to compile. Fewer are not worth a call, which constrains the registers around it."""
_ID_NAMES = {"global_id": "global_id", "group_id": "group_id", "local_id": "local_id", "local_index": "item"}


def _as_clamp(select: Op) -> tuple[str, Value, Value] | None:
    """`min(x, 1)` or `max(x, 0)`: with a number in second place, Python's keep a NaN as NumPy's do."""
    test, limit, x = select.args
    compared = operands(test, "lt")
    code = "min" if compared == [limit, x] else "max" if compared == [x, limit] else None
    return (code, x, limit) if code and isinstance(limit, Const) and not math.isnan(limit.value) else None


class StatementPrinter:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.function = function = plan.function
        self.dialect = dialect = plan.dialect
        self.names = Names()
        self.out = Writer()
        self.expressions = Expressions(dialect, plan.limits.nvidia_compiler)
        self.groups = Groups(plan, self.expressions, self.out)
        self.memory = Memory(plan, self.names)
        self.reports: list[Op] = []
        self.escape = self.groups.leave
        """How an item leaves after a fault."""
        self._has_many_checks = sum(op.code == "check" for op in function.body.walk()) > _MOST_INLINE_REPORTS
        self._start(function)

    def _start(self, function: Function) -> None:
        """Forgets all values, to print this function's."""
        self._hides_zeros = orders_floats(function)
        self._loop_hints = loop_hints(function, self.plan.layout.limits)
        self._hidden, self._false_rotations = set[Value](), set[Op]()
        if self.expressions.hides:
            self._hidden = scaled_factors(function, self.plan.layout.steps) | compared_clamps(function)
            self._false_rotations = false_rotations(function)
        self._texts: dict[Value, str] = {}
        self._uses: Counter[Value] = Counter()
        self._used_nearby: set[Value] = set()
        self._count_uses(function.body)
        self._bytes: dict[Value, Byte] = {}
        blocks = (function.body, *(block for op in function.body.walk() for block in op.blocks))
        self._sums = {op: terms for block in blocks for op, terms in long_sums(block, self._uses).items()}

    def _count_uses(self, block: Block) -> None:
        own = set(block.ops)
        self._uses.update(block.yields)
        self._used_nearby.update(value for value in block.yields if value.op in own)
        for op in block.ops:
            self._uses.update(op.args)
            self._used_nearby.update(arg for arg in op.args if arg.op in own and arg.op and arg.op.site == op.site)
            for inner in op.blocks:
                self._count_uses(inner)

    def text(self, value: Value) -> str:
        if isinstance(value, Const):
            if self._hides_zeros and value.type.is_float and value.value == 0:
                return self.expressions.hidden_zero(value.type, value.value)
            return self.expressions.literal(value.type, value.value)
        if isinstance(value, Undefined):
            return self.expressions.literal(value.type, 0)
        return self._texts[value]

    def name(self, value: Value, default: str = "") -> str:
        self._texts[value] = self.names.fresh(value.name or default)
        return self._texts[value]

    def define(self, value: Value, expression: str, default: str = "") -> None:
        self.out.define(c_type(value.type), self.name(value, default), expression)

    def statement(self, op: Op) -> None:
        args = [self.text(arg) for arg in op.args]
        if op in self._false_rotations:
            args[0] = self.expressions.opaque(args[0], op.result.type)
        match op.code:
            case "slot":
                name = self.memory.slot(op.slot)
                is_whole = op.result.type is self.function.slots[op.slot].type
                self._texts[op.result] = name if is_whole else convert(name, op.result.type)
            case code if code in _ID_NAMES:
                self.define(op.result, self._hide(op.result, convert(self._id(op), op.result.type)), _ID_NAMES[code])
            case "load" | "store" if op in self.plan.wide:
                if op is self.plan.wide[op].leader:
                    self._wide(op, self.plan.wide[op], args[0])
            case "load":
                self.define(op.result, f"{self.memory.arrays[op.buffer]}[{args[0]}]")
            case "store":
                self.out.line(f"{self.memory.arrays[op.buffer]}[{args[0]}] = {args[1]};")
            case "lanes_with" if op.args[0] is const(BOOL, True):
                self.define(op.result, convert(self.dialect.active_threads, op.result.type))
            case "clear":
                array, zero = self.memory.arrays[op.buffer], self.text(const(op.buffer.type, 0))
                self.out.line(f"for (i32 k = 0; k < {op.buffer.length}; k++) {array}[k] = {zero};")
            case "atomic":
                self._effect(op, self._atomic(op, args))
            case "fence":
                fence = self.dialect.fences[self.plan.limits.fence]
                self.out.line(f"{self.expressions.helper('void', 'lw_fence', 'void', fence)}();")
            case "check":
                self._check(op)
            case "print":
                self._print(op)
            case "barrier":
                self.groups.barrier(op.scope)
            case "any":
                self.define(op.result, self.groups.any(args[0], op.scope))
            case "ballot":
                self.define(op.result, self.groups.ballot(args[0], op.scope or WARP))
            case "shuffle":
                self.define(op.result, self.groups.shuffle(args[0], op.result.type, args[1], op.scope or WARP))
            case "add" if op in self._sums and (total := self._sum_in_fours(op)):
                self.define(op.result, total)
            case "div" if root := self._fused_root(op):
                self._pure(op.result, self.expressions.call("reciprocal_root", F32, F32, self.text(root)))
            case "select" if extreme := self._fast_extreme(op):
                self._pure(op.result, extreme)
            case _:
                self._pure(op.result, self._hide(op.result, self.expressions.pure(op, args)))

    def _hide(self, value: Value, text: str) -> str:
        return convert(self.expressions.disguised(text), value.type) if value in self._hidden else text

    def _pure(self, value: Value, expression: str) -> None:
        is_passing = self._uses[value] == 1 and value in self._used_nearby and not value.name
        if is_passing and len(expression) <= _LONGEST_INLINE:
            self._texts[value] = expression
        else:
            self.define(value, expression)

    def _fused_root(self, op: Op) -> Value | None:
        """The x of `1 / sqrt(x)`, if the dialect has a faster way to the same bits."""
        numerator, root = op.args
        is_alone = numerator is const(F32, 1) and self._uses[root] == 1 and "reciprocal_root" in self.dialect.operations
        return next(iter(operands(root, "sqrt")), None) if is_alone else None

    def _fast_extreme(self, op: Op) -> str | None:
        """`np.minimum`, `np.maximum` or a clamp by an instruction that chooses between 0.0 and -0.0 in its own way."""
        if not (self.function.signature.fast_math and op.result.type is F32 and "extreme" in self.dialect.operations):
            return None
        if (extreme := as_extreme(op.result) or _as_clamp(op)) is None:
            return None
        code, *values = extreme
        body = self.dialect.operations["extreme"].format(code).splitlines()
        name = self.expressions.helper("float", f"lw_{code}imum", "float a, float b", *body)
        return f"{name}({', '.join(map(self.text, values))})"

    def _wide(self, op: Op, access: WideAccess, offset: str) -> None:
        """Prints a whole wide access, at its leader."""
        type, place = op.buffer.type, access.cells[op]
        members = sorted(access.cells, key=access.cells.__getitem__)
        first = operand(offset) + f" - {place}" * (place > 0)
        each = 4 // type.size
        if op.code == "store":
            values = [convert(self.text(member.args[1]), type) for member in members]
            if in_words(type, access.width):
                parts = [
                    f"({convert(v, U32)} & {(1 << type.bits) - 1}u) << {k % each * type.bits}"
                    for k, v in enumerate(values)
                ]
                values = [" | ".join(parts[start : start + each]) for start in range(0, len(parts), each)]
            vector, cells = self._cells(op, access.width, first)
            self.out.line(f"{{ {vector} cells = {{{{{', '.join(values)}}}}}; {cells} = cells; }}")
            return
        if access.is_aligned:
            name = self._load_cells(op, access.width, first)
            words = [f"{name}.word[{index}]" for index in range(access.width)]
        else:
            words = self._straddling_words(op, access.width // 4, first)
        for member in members:
            cell = access.cells[member]
            if not in_words(type, access.width):
                self.define(member.result, f"{name}.cell[{cell}]")
                continue
            self.define(member.result, convert(f"{words[cell // each]} >> {cell % each * type.bits}", type))
            if type.size == 1:
                self._bytes[member.result] = Byte(words[cell // each], cell % each, type)

    def _cells(self, op: Op, width: int, first: str) -> tuple[str, str]:
        """The type of `width` cells of an access's array, and those from the offset `first` on."""
        vector = self.expressions.vector(op.buffer.type, width)
        pointer = f"{self.dialect.spaces[Space.ARGUMENT]}{'const ' * (op.code == 'load')}{vector}*"
        return vector, f"*({pointer})({self.memory.arrays[op.buffer]} + {first})"

    def _load_cells(self, op: Op, width: int, first: str) -> str:
        vector, cells = self._cells(op, width, first)
        return self._temporary(vector, cells, op.buffer.name)

    def _temporary(self, type: str, expression: str, stem: str = "") -> str:
        name = self.names.fresh(stem)
        self.out.define(type, name, expression)
        return name

    def _straddling_words(self, op: Op, count: int, first: str) -> list[str]:
        """Words that start at any byte, from the aligned ones that hold them."""
        skew = self._temporary("i32", f"(i32)({first}) & 3", "skew")
        steps = [*(f"{4 * index}" for index in range(count)), f"({skew} ? {4 * count} : 0)"]
        aligned = [f"{self._load_cells(op, 4, f'({first} - {skew}) + {step}')}.word[0]" for step in steps]
        joined = (
            self.expressions.builtin("straddle", U32, *pair, f"(8 * {skew})") for pair in itertools.pairwise(aligned)
        )
        return [self._temporary("u32", word) for word in joined]

    def _sum_in_fours(self, op: Op) -> str | None:
        fours, left = in_fours(self._sums[op], self._bytes)
        if not fours or any(four.code not in self.dialect.operations for four in fours):
            return None
        total, word = "0", word_type(op.result.type)
        for code, first, second in fours:
            name = f"lw_{code.replace('.', '_')}"
            self.expressions.helper("i32", name, "u32 a, u32 b, i32 sum", self.dialect.operations[code])
            total = self._temporary("i32", f"{name}({first}, {second}, {total})")
        return convert(" + ".join(convert(term, word) for term in (total, *map(self.text, left))), op.result.type)

    def _effect(self, op: Op, expression: str) -> None:
        if self._uses[op.result]:
            self.define(op.result, expression)
        else:
            self.out.line(f"(void){operand(expression)};")

    def _id(self, op: Op) -> str:
        if op.code == "local_index":
            return "lw_item"
        if op.code != "local_id":
            return f"lw_id{op.axis}"
        size = self.function.group_size or ()
        inner, outer = math.prod(size[op.axis + 1 :]), math.prod(size[: op.axis])
        return "lw_item" + f" / {inner}" * (inner > 1) + f" % {size[op.axis]}" * (outer > 1)

    def _atomic(self, op: Op, args: list[str]) -> str:
        buffer, kind = op.atomic
        pointer = f"&{self.memory.arrays[buffer]}[{args[0]}]"
        if self.memory.is_volatile(buffer):
            pointer = f"({self.dialect.spaces[buffer.space]}{c_type(buffer.type)}*){pointer}"
        if kind == "add" and buffer.type.is_float and not self._uses[op.result]:
            return blind_sum(self.expressions, buffer.type, buffer.space, pointer, args[1])
        return atomic(self.expressions, kind, buffer.type, buffer.space, pointer, args[1:])

    def _check(self, op: Op) -> None:
        space = self.dialect.spaces[Space.ARGUMENT]
        numbers = range(1, len(op.args))
        report = self.expressions.helper(
            "void",
            f"lw_report{len(numbers)}",
            ", ".join([f"{space}u64* fault, u32 number", *(f"u64 word{number}" for number in numbers)]),
            f"if (*(volatile {space}u32*)fault != 0) return;",
            f"if ({self.dialect.atomics['compare_exchange.u32']}(({space}u32*)fault, 0u, number) != 0) return;",
            *(f"fault[{number}] = word{number};" for number in numbers),
            is_shared=self._has_many_checks,
        )
        self.reports.append(op)
        with self.out.braces(f"if (__builtin_expect(!{operand(self.text(op.args[0]))}, 0))"):
            self.out.site = None
            words = "".join(f", {self._word(value)}" for value in op.args[1:])
            self.out.line(f"{report}(lw_fault, lw_tag + {len(self.reports)}{words});")
            self.out.line(self.escape)

    def _print(self, op: Op) -> None:
        space = self.dialect.spaces[Space.ARGUMENT]
        reserve = self.expressions.helper(
            f"{space}u64*",
            "lw_reserve",
            f"{space}u64* buffer, u32 number, u32 words",
            "// Testing first keeps the count from wrapping, however much is printed.",
            f"if (*(volatile {space}u32*)buffer >= {PRINT_WORDS}) return 0;",
            f"u32 start = 1 + {self.dialect.atomics['add.u32']}(({space}u32*)buffer, words);",
            f"bool fits = start + words <= {PRINT_WORDS};",
            f"if (start < {PRINT_WORDS}) buffer[start] = fits ? number : 0;",
            "return fits ? buffer + start : 0;",
        )
        self.reports.append(op)
        record = f"{space}u64* record = {reserve}(lw_print, {len(self.reports)}, {1 + len(op.args)});"
        self.out.line(f"{{ {record} if (record) {{ {self._words('record', op.args)} }} }}")

    def _words(self, record: str, values: Sequence[Value]) -> str:
        return " ".join(f"{record}[{index}] = {self._word(value)};" for index, value in enumerate(values, 1))

    def _word(self, value: Value) -> str:
        if isinstance(value, Const) and value.type.is_float:
            return self.expressions.literal(U64, int(value.type.dtype.type(value.value).view(f"u{value.type.size}")))
        return self.expressions.to_word(self.text(value), value.type) if value.type.is_float else self.text(value)
