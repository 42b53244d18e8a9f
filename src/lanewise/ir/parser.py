"""Reads what `printer.py` writes, so that a pass can be tested as text in and text out."""

import ast
import builtins
import re
import string
import struct
import textwrap

import numpy as np

from lanewise import errors

from .bounds import LIMIT, Passes
from .builder import Builder
from .messages import Fault, Field, Message, Site
from .nodes import (
    Atomic,
    Attribute,
    Block,
    Buffer,
    Callee,
    Function,
    Op,
    Routine,
    Shadowing,
    Space,
    Value,
    const,
    undefined,
)
from .operations import ARRAY_LOOPS
from .signature import ArraySpec, ScalarSpec, Signature, Slot
from .types import TYPES

_OPERATION = re.compile(
    r"(?:(?P<results>%.*) = )?(?P<code>\w+)(?P<exact>\.exact)?(?:\[(?P<attribute>.*)\])?(?P<args>.*?)"
    r"(?: as \((?P<params>.*)\))?"
)
_DECLARATION = re.compile(r"(argument|table|local|private|fault|message|slot) (\S+): (.*)")


def parse(text: str) -> Function:
    head, *lines = textwrap.dedent(text).strip().splitlines()
    parser = _Parser(_kernel(head), lines)
    parser.block(parser.function.body, 2)
    return parser.function


def _kernel(head: str) -> Function:
    name, parameters, words = re.split(r"[()]", head.removeprefix("kernel "), maxsplit=2)
    facts = {key: ast.literal_eval(value or "True") for key, value in re.findall(r"(\w+)(?:=(\(.*?\)|\d+))?", words)}
    leaves = re.findall(r"(\w+): (>?\w+(?:\[\d*[a-zA-Z]+\])?)(?:\[(\d+)\](?:/(\d))?)?", parameters)
    specs = [_spec(*leaf[1:]) for leaf in leaves]
    options = "unsafe" not in facts, "fast_math" in facts, facts.get("sub_group", 32), facts.get("axes")
    signature = Signature(tuple(leaf[0] for leaf in leaves), tuple(specs), facts["ndim"], facts.get("hint"), *options)
    function = Builder.start(name, Site("<ir>", 0), signature).function
    function.group_size, function.tile = facts.get("group"), facts.get("tile", ())
    function.team = facts.get("team", 0)
    return function


def _spec(dtype: str, ndim: str, grain: str) -> ArraySpec | ScalarSpec:
    """The fields of a structured array stand behind it, as arrays of their own."""
    element = np.dtype([("bytes", dtype)] if dtype.startswith("V") else dtype)
    return ArraySpec(element, int(ndim), grain=int(grain or 0)) if ndim else ScalarSpec(element)


def _message(literal: str) -> Message:
    parts: list[str | Field] = []
    for text, kind, spec, conversion in string.Formatter().parse(ast.literal_eval(literal)):
        parts += [text] * bool(text)
        if kind:
            holder, name = np if kind.startswith("np.") else builtins, kind.removeprefix("np.")
            parts.append(Field(getattr(holder, name, None) or np.dtype(name), spec or "", conversion or ""))
    return Message(tuple(parts))


class _Parser:
    def __init__(self, function: Function, lines: list[str]) -> None:
        self.function = function
        self.lines = [line for line in reversed(lines) if line.strip()]
        self.values: dict[str, Value] = {}
        self.declared: dict[str, Buffer | Fault | Message] = {f"@{b.name}": b for b in function.arguments}
        self.routines: dict[str, Routine] = {}
        self.arguments = iter(function.arguments)

    def block(self, block: Block, indent: int) -> Block:
        while self.lines and self.lines[-1].startswith(" " * indent):
            line = self.lines.pop().strip()
            if declaration := _DECLARATION.fullmatch(line):
                self.declare(*declaration.groups())
                continue
            line, _, remark = line.partition("#")
            if not (parts := _OPERATION.fullmatch(line.strip())):
                raise ValueError(f"{line!r} is no operation")
            if parts["code"] == "yield":
                block.yields = self.uses(parts["args"])
            elif parts["code"] == "routine":
                name, body = parts["args"].strip(), Block(self.define(parts["params"]))
                self.routines[name] = Routine(name[1:].partition(".")[0], self.block(body, indent + 2))
            else:
                block.ops.append(self.operation(parts, Site("<ir>", int(remark.removeprefix(" line ") or 0)), indent))
        return block

    def operation(self, parts: re.Match[str], site: Site, indent: int) -> Op:
        code, attribute = parts["code"], self.attribute(parts["attribute"])
        op = Op(code, self.uses(parts["args"]), (), attribute, site, exact=bool(parts["exact"]))
        if code in ("if", "loop", "items", "update", *ARRAY_LOOPS):
            op.blocks.append(self.block(Block(self.define(parts["params"])), indent + 2))
        if code in ("if", "fold"):
            head = self.lines and self.lines[-1].startswith(" " * indent + "else") and self.lines.pop()
            op.blocks.append(self.block(Block(self.define(head)), indent + 2) if head else Block())
        op.results = self.define(parts["results"], op)
        return op

    def declare(self, kind: str, name: str, rest: str) -> None:
        if kind == "argument":
            buffer = self.declared[name] = next(self.arguments)
            self.function.alias_classes = {**self.function.alias_classes, buffer: int(rest.split()[-1])}
        elif kind == "slot":
            self.function.slots.append(Slot("scalar", TYPES[rest], name))
        elif kind == "message":
            self.declared[name] = _message(rest)
        elif kind == "fault":
            error, literal = rest.removeprefix("explicit ").split(" ", 1)
            exception = getattr(errors, error, None) or getattr(builtins, error)
            self.declared[name] = Fault(exception, _message(literal), rest.startswith("explicit "))
        else:
            type, length, cells = re.split(r"\[|\](?: = )?", rest)
            data = np.frombuffer(bytes.fromhex(cells), TYPES[type].dtype) if cells else None
            self.declared[name] = Buffer(name[1:].partition(".")[0], TYPES[type], Space(kind), int(length), data)

    def attribute(self, text: str | None) -> Attribute:
        match (text or "").split():
            case []:
                return None
            case ["near", "zero"]:
                return True
            case ["bounded"]:
                return Passes(LIMIT)
            case ["at", "most", count]:
                return Passes(int(count))
            case [first, *_] if first.startswith("Shadowing("):
                return Shadowing(*map(ast.literal_eval, re.findall(r"=(\(.*?\))(?=, [a-z]|\)$)", text or "")))
            case [name, result] if name in self.routines:
                return Callee(self.routines[name], int(result))
            case [name, kind] if isinstance(buffer := self.declared.get(name), Buffer):
                return Atomic(buffer, kind)
            case words:
                return self.declared[words[0]] if words[0].startswith("@") else int(words[0])

    def define(self, text: str | None, op: Op | None = None) -> list[Value]:
        found = re.findall(r"(%[\w.]+): (\w+)", text or "")
        self.values |= {name: Value(TYPES[type], op, name[1:].rpartition(".")[0]) for name, type in found}
        return [self.values[name] for name, _ in found]

    def uses(self, text: str) -> list[Value]:
        return [self.values.get(word) or _constant(word) for word in text.replace(",", " ").split()]


def _constant(word: str) -> Value:
    number, _, type = word.rpartition(":")
    if number == "undefined":
        return undefined(TYPES[type])
    if number.startswith("0x"):
        return const(TYPES[type], struct.unpack(">d", bytes.fromhex(number[2:]))[0])
    return const(TYPES[type], float(number) if TYPES[type].is_float else ast.literal_eval(number))
