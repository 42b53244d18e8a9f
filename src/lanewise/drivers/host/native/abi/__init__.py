"""All that native code knows of a platform: C's types, the system's calls, and the layout of Python's objects.

The `.ll` file here for each processor wraps its clock, pause and floating-point mode. Native code is LLVM IR with
four additions, which `expand` resolves for one platform:

    $long, $yield   what `SYSTEMS` says. C's other types are the same on every 64-bit system
    $NAME, $Record  an `int` in capitals, or the size of a `ctypes.Structure`, from the declaring Python modules
    %job->tasks     the address of that field of the record that the variable is named after
    @name           needs no declaration: what no file defines comes from CPython or the system

A call of a variadic function must spell out its type, since Apple passes the extra arguments on the stack.
"""

import ctypes
import re
import string
import sys
from collections.abc import Iterable
from ctypes import c_int32, c_int64, c_void_p
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lanewise.targets.cpu.isa import Isa

_POSIX = {"long": "i64", "yield": "sched_yield"}
SYSTEMS = {"linux": _POSIX, "darwin": _POSIX, "win32": {"long": "i32", "yield": "SwitchToThread"}}

_FIELD = re.compile(r"%(\w+)->(\w+)")
_USE = re.compile(r"@(?!llvm\.)(\w+)")
_DEFINITION = re.compile(r"^(?:define .*?)?@(\w+).*", re.MULTILINE)


class Object(ctypes.Structure):
    """A Python object, with or without the GIL. Floats, complex numbers and NumPy's scalars keep `contents`."""

    _fields_ = [("counts", ctypes.c_byte * (object.__basicsize__ - 8)), ("type", c_void_p), ("contents", c_int64)]


class Array(ctypes.Structure):
    """The start of a NumPy array, as NumPy's C interface fixes it."""

    _fields_ = [
        ("header", ctypes.c_byte * object.__basicsize__),
        ("data", c_void_p),
        ("ndim", c_int32),
        *((name, c_void_p) for name in ("shape", "strides", "base", "dtype")),
        ("flags", c_int32),
    ]


class Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = [("name", ctypes.c_char_p), ("function", c_void_p), ("flags", c_int32), ("doc", ctypes.c_char_p)]


class Module(NamedTuple):
    text: str
    imports: list[str]
    exports: list[str]


def expand(files: Iterable[Path], declarations: Iterable[ModuleType], target: Isa) -> Module:
    """The files as one module of plain LLVM IR. It exports what they define, unless that is internal or private."""
    names = {name: value for module in declarations for name, value in vars(module).items()}
    records = {name: kind for name, kind in names.items() if isinstance(kind, type(ctypes.Structure))}
    values = {name: int(value) for name, value in names.items() if name.isupper() and isinstance(value, int)}
    values |= {name: ctypes.sizeof(record) for name, record in records.items()}
    records = {name.lower(): record for name, record in records.items()}
    source = "".join(file.read_text("utf-8") for file in (Path(__file__).with_name(f"{target.processor}.ll"), *files))
    lines: list[str] = []

    def field_address(field: re.Match[str]) -> str:
        name, offset = f"%{field[1]}.{field[2]}.{len(lines)}", getattr(records[field[1]], field[2]).offset
        lines.append(f"  {name} = getelementptr i8, ptr %{field[1]}, i64 {offset}")
        return name

    for line in string.Template(source).substitute(values | SYSTEMS[target.system]).splitlines():
        lines.append(_FIELD.sub(field_address, line.partition(";")[0]))
    text = "\n".join(lines)
    defined = {found[1]: found[0].split() for found in _DEFINITION.finditer(text)}
    imports = sorted(set(_USE.findall(text)) - set(defined))
    exports = [name for name, words in defined.items() if {"internal", "private"}.isdisjoint(words)]
    # Each call and load has its own type, so a declaration has only to give an address.
    return Module(text + "".join(f"\ndeclare void @{name}()" for name in imports), imports, exports)


def address_of(name: str) -> int:
    """Of a symbol of CPython or the system. Windows has several C libraries, and only Python's sees its environment."""
    system = map(ctypes.CDLL, ("ucrtbase", "kernel32")) if sys.platform == "win32" else ()
    library = next(library for library in (ctypes.pythonapi, *system) if hasattr(library, name))
    return ctypes.addressof(ctypes.c_char.in_dll(library, name))
