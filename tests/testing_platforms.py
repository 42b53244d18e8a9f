"""Compiles for other platforms: what an object file leaves undefined, and what each system has to define it with."""

import dataclasses
import struct

from lanewise.analysis.speculation import Specialiser
from lanewise.drivers.host.program import Compilation
from lanewise.targets.cpu import isa
from lanewise.transforms.options import Options

_ISO_C = {"fma", "free", "getenv", "malloc", "memcpy", "memmove", "memset", "strcmp"}

SYSTEM_SYMBOLS = {
    "linux": _ISO_C | {"sched_yield"},
    "darwin": _ISO_C | {"sched_yield", "bzero", "__bzero", "memset_pattern16"},  # All in libSystem.
    "win32": _ISO_C | {"SwitchToThread", "__chkstk"},  # The last two are in kernel32, and the rest in ucrtbase.
}
"""No system is assumed to have a compiler's helpers, such as those for `float16` and for 128-bit division."""

_MACH_O = b"\xcf\xfa\xed\xfe"


def target(system, processor):
    """The narrowest instruction set of a platform, which needs the most help from libraries."""
    return dataclasses.replace(isa.ALL["neon" if processor == "aarch64" else "sse4"], system=system)


def undefined_symbols(code):
    """By their names in C."""
    if code.startswith(_MACH_O):
        return {name.removeprefix("_") for name in _undefined_in_mach_o(code)}
    return set(_undefined_in_elf(code)) - {"", "_GLOBAL_OFFSET_TABLE_"}


def assert_links_on(system, code, imports=()):
    assert code.startswith(_MACH_O if system == "darwin" else b"\x7fELF")
    missing = undefined_symbols(code) - SYSTEM_SYMBOLS[system] - set(imports)
    assert not missing, f"nothing is known to define {', '.join(sorted(missing))} on {system}"


def _undefined_in_elf(code):
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<4xI16xQQI", code, table + 64 * number) for number in range(count)]
    for kind, start, size, names in sections:
        if kind == 2:  # SHT_SYMTAB
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if section == 0:
                    yield _text_at(code, sections[names][1] + name)


def _undefined_in_mach_o(code):
    place = 32
    while (command := struct.unpack_from("<6I", code, place))[0] != 2:  # LC_SYMTAB
        place += command[1]
    _, _, start, count, names, _ = command
    for name, kind in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
        if kind == 1:  # N_UNDF | N_EXT
            yield _text_at(code, names + name)


def _text_at(code, start):
    return code[start : code.index(0, start)].decode()


def compile_for(call, instruction_set):
    """The object file that a first launch of `call` gets, for any instruction set. It runs nothing."""
    return Compilation(call.kernel.function, Specialiser().assume(call.slots), instruction_set, Options()).binary().code
