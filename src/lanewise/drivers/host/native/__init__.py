"""The pool and the launcher: LLVM IR in this folder, compiled once for each machine and kept in the disk cache.

The files are plain LLVM IR with two additions. `$NAME` is a constant from this file, or the size of a record in
`records`. `%job->tasks` is the address of that field of the record that the variable is named after.
"""

import ctypes
import functools
import itertools
import re
import string
import sys
from collections.abc import Callable
from pathlib import Path

from lanewise.targets import cache
from lanewise.targets.cpu import isa, jit
from lanewise.targets.lock import COMPILING

from . import records

DECLINED, NEXT, DONE, FAILED, CANCELLED = range(5)

_CONSTANTS = {
    "DECLINED": DECLINED,
    "NEXT": NEXT,
    "DONE": DONE,
    "FAILED": FAILED,
    "CANCELLED": CANCELLED,
    **{state: number for number, state in enumerate(("UNSTARTED", "IDLE", "ASLEEP", "OFFERED", "WORKING", "AWAITED"))},
    **{record.__name__: ctypes.sizeof(record) for record in records.ALL},
    "PY_EQ": 2,
    "YIELD": "SwitchToThread" if sys.platform == "win32" else "sched_yield",
    # A thread must have this much to do to be worth inviting.
    "CYCLES_FOR_A_THREAD": 10_000,
    # A chunk is this fraction of what is left of a share, and at least a grain.
    "CHUNK_DIVISOR": 8,
    "CYCLES_FOR_A_GRAIN": 3_000,
    "GRAINS_FOR_A_THREAD": 64,
    "CYCLES_BETWEEN_POLLS": 20_000_000,
    # A waiting thread spins, then spins but gives way to others, then sleeps.
    "EAGER_MICROSECONDS": 20,
    "SPIN_MICROSECONDS": 300,
    # Looking for signals takes the GIL, which another thread may keep for 5 ms.
    "SIGNAL_MICROSECONDS": 50_000,
}

_RECORDS = {record.__name__.lower(): record for record in records.ALL}


def source(target: isa.Isa) -> str:
    """All the native code as one LLVM module."""
    processor = "aarch64" if target.has("neon") else "x86_64"
    files = [Path(__file__).with_name(f"{name}.ll") for name in (processor, "job", "pool", "launcher")]
    text = re.sub(r" *;.*", "", "".join(file.read_text() for file in files))
    return _expand_fields(string.Template(text).substitute(_CONSTANTS))


def _expand_fields(text: str) -> str:
    numbers = itertools.count()
    lines: list[str] = []

    def address(match: re.Match[str]) -> str:
        variable, field = match.groups()
        name = f"%{variable}.{field}.{next(numbers)}"
        lines.append(f"  {name} = getelementptr i8, ptr %{variable}, i64 {getattr(_RECORDS[variable], field).offset}")
        return name

    for line in text.splitlines():
        lines.append(re.sub(r"%(\w+)->(\w+)", address, line) if "->" in line else line)
    return "\n".join(lines)


def symbols() -> dict[str, int]:
    """The address of everything that the native code exports."""
    with COMPILING:
        return _load()


@functools.cache
def _load() -> dict[str, int]:
    target = list(isa.available().values())[-1]
    text = source(target)
    code = cache.cached("pool", [*jit.target_key(target), text], lambda: jit.emit_object(text, target))
    exports = ["main_thread", *re.findall(r"^define \w+ @(\w+)", text, re.MULTILINE)]
    python_names = set(re.findall(r"@(Py\w+)", text))
    imports = {name: ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name)) for name in python_names}
    library = jit.load(code, exports, imports)
    keep_for_ever(library)
    return {name: library[name] for name in exports}


@functools.cache
def execute_function() -> Callable[[int, int, bytes, int | None], int]:
    """`execute` of job.ll. It raises what stopped the launch."""
    address = ctypes.c_void_p
    return ctypes.PYFUNCTYPE(ctypes.c_int32, address, address, ctypes.c_char_p, address)(symbols()["execute"])


def keep_for_ever(thing: object) -> None:
    """Leaks an object that the pool's threads use, since they outlive the interpreter."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
