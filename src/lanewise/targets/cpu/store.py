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

from lanewise.ir import Fault, Function, Message, Number, Site, show
from lanewise.targets import cache
from lanewise.transforms.options import Options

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
    samples: list[Sequence[Number]]
    keeps_wishes: bool
    """With `samples`, the `Assumptions` that give this variant again."""


class Store:
    def __init__(self, function: Function, isa: Isa, options: Options) -> None:
        # Lines are numbered by first use, so that code is still found after its file or notebook cell has moved.
        places = self._places = {(function.site.filename, function.site.lineno): 0}
        text = show(function, lambda site: str(places.setdefault((site.filename, site.lineno), len(places))))
        digest = hashlib.sha256(text.encode()).digest()
        self._key: list[str | bytes] = [compiler_digest(), *jit.target_key(isa), isa.name, repr(options), digest]
        # A user's exception may not be one that pickle can find, so an entry holds its place in the function.
        faults = [op.fault for op in function.body.walk() if op.code == "check"]
        self._makers = {place: (fault.kind, fault.make) for place, fault in enumerate(faults) if fault.make}
        self._key.append(repr(list(self._makers)))

    def entries(self, row: str) -> Iterator[tuple[int, Binary]]:
        sites = [Site(*place) for place in self._places]
        for number in range(ENTRIES_IN_A_ROW):
            if (payload := cache.read("cpu", [*self._key, row, str(number)])) is not None:
                binary, reports = pickle.loads(payload)
                yield number, replace(binary, reports=[(self._thawed(*attr), sites[place]) for attr, place in reports])

    def add(self, row: str, taken: set[int], binary: Binary) -> None:
        """Writes an entry whose number is not `taken`, or over any if all are."""
        free = sorted(set(range(ENTRIES_IN_A_ROW)) - taken)
        number = free[0] if free else os.urandom(1)[0] % ENTRIES_IN_A_ROW
        reports = [(self._frozen(attr), self._places[site.filename, site.lineno]) for attr, site in binary.reports]
        payload = pickle.dumps((replace(binary, reports=[]), reports))
        cache.write("cpu", [*self._key, row, str(number)], payload)

    def _frozen(self, attr: Fault | Message) -> tuple[Fault | Message, int | None]:
        if isinstance(attr, Message) or attr.make is None:
            return attr, None
        place = next(place for place, (_, make) in self._makers.items() if make is attr.make)
        return replace(attr, kind=Exception, make=None), place

    def _thawed(self, attr: Fault | Message, place: int | None) -> Fault | Message:
        if isinstance(attr, Message) or place is None:
            return attr
        kind, make = self._makers[place]
        return replace(attr, kind=kind, make=make)


@functools.cache
def compiler_digest() -> bytes:
    """Changes with the source of everything from the IR to machine code."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for part in ("ir", "analysis", "transforms", "targets/cpu", "drivers/host"):
        for path in sorted(path for path in (package / part).rglob("*") if path.suffix in (".py", ".ll")):
            digest.update(path.read_bytes())
    return digest.digest()
