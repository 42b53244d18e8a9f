"""Compiled variants in the disk cache, found from the front end's IR alone: a warm process runs no pass and no LLVM.

A kernel has a row of numbered entries. Each variant carries its own guard, so whoever needs one tries them in turn.
"""

import functools
import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lanewise.ir import Block, Buffer, Const, Fault, Function, Message, Site, Undefined, Value
from lanewise.targets import cache

from . import jit
from .isa import Isa

ENTRIES_IN_A_ROW = 24


@dataclass(frozen=True, slots=True)
class Binary:
    """One variant's object file, and what it takes to run it."""

    code: bytes
    scratch_bytes: int
    bounded: bool
    reports: list[tuple[Fault | Message, Site]]
    samples: list[Sequence[Any]]
    keeps_wishes: bool
    """With `samples`, the `Assumptions` that give this variant again."""


class Store:
    def __init__(self, function: Function, isa: Isa, disabled_passes: frozenset[str]) -> None:
        outline = _Outline(function)
        self._places = outline.places
        settings = [*jit.target_key(isa), isa.name, repr(sorted(disabled_passes))]
        self._key: list[str | bytes] = [compiler_digest(), *settings, outline.digest]

    def entries(self, row: str) -> Iterator[tuple[int, Binary]]:
        sites = [Site(*place) for place in self._places]
        for number in range(ENTRIES_IN_A_ROW):
            if (payload := cache.read("cpu", [*self._key, row, str(number)])) is not None:
                binary, reports = pickle.loads(payload)
                yield number, replace(binary, reports=[(attr, sites[place]) for attr, place in reports])

    def add(self, row: str, taken: set[int], binary: Binary) -> None:
        """Writes an entry whose number is not `taken`, or over any if all are."""
        free = sorted(set(range(ENTRIES_IN_A_ROW)) - taken)
        number = free[0] if free else os.urandom(1)[0] % ENTRIES_IN_A_ROW
        reports = [(attr, self._places[site.filename, site.lineno]) for attr, site in binary.reports]
        payload = pickle.dumps((replace(binary, reports=[]), reports))
        cache.write("cpu", [*self._key, row, str(number)], payload)


class _Outline:
    """All of a function that its machine code depends on.

    Lines are numbered by first use, so that code is still found after its file or notebook cell has moved.
    """

    def __init__(self, function: Function) -> None:
        self.places = {(function.site.filename, function.site.lineno): 0}
        self._numbers: dict[Value | Buffer, int] = {}
        signature = function.signature
        self._parts: list[Any] = [
            (signature.ndim, signature.group_size, signature.checked, signature.fast_math, signature.sub_group_size),
            (function.group_size, [(slot.role, slot.type, slot.axis) for slot in function.slots]),
            [self._attribute(buffer) for buffer in function.arguments],
        ]
        self._add(function.body)
        self.digest = hashlib.sha256(repr(self._parts).encode()).digest()

    def _add(self, block: Block) -> None:
        self._parts.append((len(block.ops), self._define(block.params)))
        for op in block.ops:
            place = self.places.setdefault((op.site.filename, op.site.lineno), len(self.places))
            attr = None if op.attr is None else self._attribute(op.attr)
            self._parts.append((op.code, op.exact, place, attr, self._use(op.args), self._define(op.results)))
            for inner in op.blocks:
                self._add(inner)
        self._parts.append(self._use(block.yields))

    def _define(self, values: list[Value]) -> list[str]:
        for value in values:
            self._numbers[value] = len(self._numbers)
        return [value.type.name for value in values]

    def _use(self, values: list[Value]) -> list[Any]:
        return [self._numbers[value] if value in self._numbers else _literal(value) for value in values]

    def _attribute(self, attr: Any) -> Any:
        if isinstance(attr, tuple):
            return tuple(map(self._attribute, attr))
        if not isinstance(attr, Buffer):
            return attr
        if attr in self._numbers:
            return self._numbers[attr]
        self._numbers[attr] = len(self._numbers)
        cells = None if attr.data is None else hashlib.sha256(attr.data.tobytes()).digest()
        return attr.type, attr.space.value, attr.length, cells, attr.slot, attr.ndim, attr.cells


def _literal(value: Value) -> tuple[str, bytes | None]:
    assert isinstance(value, Const | Undefined)
    # `repr` would hide the sign of a NaN.
    return value.type.name, pickle.dumps(value.value) if isinstance(value, Const) else None


@functools.cache
def compiler_digest() -> bytes:
    """Changes with the source of everything from the IR to machine code."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for part in ("ir", "analysis", "transforms", "targets/cpu", "drivers/host"):
        for path in sorted(path for path in (package / part).rglob("*") if path.suffix in (".py", ".ll")):
            digest.update(path.read_bytes())
    return digest.digest()
