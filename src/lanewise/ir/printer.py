"""The IR as text, which `parser.py` reads back. It holds all that a function's code depends on.

kernel scaled(x: float32[1], s: float32) ndim=1
  argument @x: f32 class 0
  %0: i64 = global_id[0]
  %1: f32 = load[@x] %0
  %2: f32 = mul %1, 2.0:f32
"""

import hashlib
import re
import struct
from collections.abc import Callable

import numpy as np

from .bounds import LIMIT, Passes
from .messages import Fault, Field, Message, Site
from .nodes import Atomic, Block, Buffer, Callee, Const, Function, Op, Routine, Space, Undefined, Value
from .operations import ARRAY_LOOPS
from .signature import ArraySpec, ScalarSpec

_LONGEST_TABLE = 1024
"""Of a longer one, only a digest is shown."""


def show(function: Function, remark: Callable[[Site], str] = lambda site: f"line {site.lineno}") -> str:
    """`remark` gives the comment behind each operation."""
    return _Printer(function, remark).text()


def _word(name: str) -> str:
    return re.sub(r"\W+", "_", name)


def _parameter(name: str, spec: ScalarSpec | ArraySpec) -> str:
    dtype = f"V{spec.dtype.itemsize}" if spec.dtype.names else str(spec.dtype)
    if isinstance(spec, ScalarSpec):
        return f"{_word(name)}: {dtype}"
    return f"{_word(name)}: {dtype}[{spec.ndim}]" + f"/{spec.grain}" * bool(spec.grain)


def _kind(kind: type | np.dtype) -> str:
    if isinstance(kind, type) and kind.__module__ == "builtins":
        return kind.__name__
    return f"np.{kind.__name__ if isinstance(kind, type) else kind}"


def _template(message: Message) -> str:
    def spelled(part: str | Field) -> str:
        if isinstance(part, str):
            return part.replace("{", "{{").replace("}", "}}")
        return f"{{{_kind(part.kind)}{'!' * bool(part.conversion)}{part.conversion}{':' * bool(part.spec)}{part.spec}}}"

    return ascii("".join(map(spelled, message.parts)))


class _Printer:
    def __init__(self, function: Function, remark: Callable[[Site], str]) -> None:
        self.function, self.remark = function, remark
        self.values: dict[Value, str] = {}
        self.declared: dict[Buffer | Routine | Fault | Message, str] = {}
        self.declarations: list[str] = []

    def text(self) -> str:
        function, signature = self.function, self.function.signature
        facts = {
            "ndim": function.ndim,
            "hint": signature.group_size,
            "group": function.group_size,
            "tile": function.tile,
            "team": function.team,
            "sub_group": function.group_size and signature.sub_group_size,
        }
        words = [f"{name}={value}" for name, value in facts.items() if value]
        words += [f"axes={signature.axes}"] * (signature.axes is not None)
        words += ["unsafe"] * (not signature.checked) + ["fast_math"] * signature.fast_math
        parameters = ", ".join(_parameter(*leaf) for leaf in signature.leaves())
        for buffer in function.arguments:
            self.declare(buffer)
        self.declarations += [f"  slot {_word(s.name)}: {s.type}" for s in function.slots[len(signature.slots()) :]]
        body = self.block(function.body, "  ")
        head = f"kernel {_word(function.name)}({parameters}) {' '.join(words)}"
        return "\n".join([head, *self.declarations, *body, ""])

    def declare(self, thing: Buffer | Routine | Fault | Message) -> str:
        if thing in self.declared:
            return self.declared[thing]
        name = f"@{_word(thing.name)}" if isinstance(thing, Buffer | Routine) else "@report"
        name = self.declared[thing] = f"{name}.{len(self.declared)}" if name in self.declared.values() else name
        match thing:
            case Buffer(space=Space.ARGUMENT):
                lines = [f"  argument {name}: {thing.type} class {self.function.memory_of(thing)}"]
            case Buffer():
                lines = [f"  {thing.space.value} {name}: {thing.type}[{thing.length}]{self.cells(thing)}"]
            case Routine():
                lines = [
                    f"  routine {name} as ({self.definitions(thing.body.params)})",
                    *self.block(thing.body, "    "),
                ]
            case Fault():
                kind = f"{'explicit ' * thing.explicit}{thing.kind.__name__}"
                lines = [f"  fault {name}: {kind} {_template(thing.message)}"]
            case Message():
                lines = [f"  message {name}: {_template(thing)}"]
        self.declarations += lines
        return name

    def cells(self, table: Buffer) -> str:
        if table.data is None:
            return ""
        content = table.data.tobytes()
        return (
            f" = {content.hex()}"
            if table.length <= _LONGEST_TABLE
            else f" sha256 {hashlib.sha256(content).hexdigest()}"
        )

    def block(self, block: Block, indent: str) -> list[str]:
        lines = [line for op in block.ops for line in self.operation(op, indent)]
        return lines + [f"{indent}yield {self.uses(block.yields)}"] * bool(block.yields)

    def operation(self, op: Op, indent: str) -> list[str]:
        results = f"{self.definitions(op.results)} = " if op.results else ""
        attribute = "" if op.attr is None else f"[{self.attribute(op)}]"
        text = f"{indent}{results}{op.code}{'.exact' * op.exact}{attribute} {self.uses(op.args)}".rstrip()
        if op.code in ("loop", "update", *ARRAY_LOOPS):
            text += f" as ({self.definitions(op.blocks[0].params)})"
        lines = [f"{text:<80} # {remark}" if (remark := self.remark(op.site)) else text]
        for index, block in enumerate(op.blocks):
            head = f"{indent}else" + f" as ({self.definitions(block.params)})" * bool(block.params)
            lines += [head] * bool(index and (block.ops or block.yields)) + self.block(block, indent + "  ")
        return lines

    def attribute(self, op: Op) -> str:
        match op.attr:
            case Buffer() | Fault() | Message():
                return self.declare(op.attr)
            case Atomic(thing, detail) | Callee(thing, detail):
                return f"{self.declare(thing)} {detail}"
            case Passes(most):
                return f"at most {most}" if isinstance(most, int) and most < LIMIT else "bounded"
            case True:
                return "near zero"
        if op.code != "slot":
            return str(op.attr)
        slot = self.function.slots[op.slot]
        roles = ("start", "step", "shape", "stride")
        return f"{op.slot} {_word(slot.name)}" + f" {slot.role} {slot.axis}" * (slot.role in roles)

    def definitions(self, values: list[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {value.type}" for value in values)

    def uses(self, values: list[Value]) -> str:
        return ", ".join(map(self.name, values))

    def name(self, value: Value) -> str:
        if isinstance(value, Const):
            number = value.value
            return f"{number if number == number else '0x' + struct.pack('>d', number).hex()}:{value.type}"
        if isinstance(value, Undefined):
            return f"undefined:{value.type}"
        return self.values.setdefault(value, f"%{_word(value.name)}{'.' * bool(value.name)}{len(self.values)}")
