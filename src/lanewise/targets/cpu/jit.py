"""LLVM IR to an object file, for any instruction set, and an object file into this process."""

import ctypes
import functools
import itertools
import mmap
import sys
from collections.abc import Callable, Iterable, Mapping

import llvmlite
import llvmlite.binding as llvm

from lanewise.compiling import COMPILING, compile_work
from lanewise.errors import DeviceError

from .isa import Isa

Optimiser = Callable[[llvm.ModuleRef, llvm.TargetMachine], object]

_LIBRARIES_FOR_A_LINKER = 32
_library_numbers = itertools.count()


def target_key(isa: Isa) -> list[str]:
    """All that an object file depends on, apart from its IR and its optimiser."""
    return [llvmlite.__version__, str(llvm.llvm_version_info), isa.triple, isa.feature_string]


@compile_work
def emit_object(text: str, isa: Isa, optimise: Optimiser | None = None) -> bytes:
    """With no optimiser, LLVM also takes its quick way to machine code, which costs a quarter as much."""
    machine = _target_machine(isa, optimise is not None)
    with _parse(text, machine, optimise) as module:
        return bytes(machine.emit_object(module))


@compile_work
def emit_assembly(text: str, isa: Isa, optimise: Optimiser) -> str:
    machine = _target_machine(isa, True)
    with _parse(text, machine, optimise) as module:
        return str(machine.emit_assembly(module))


def load(code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> llvm.ResourceTracker:
    """Links an object file. The result maps `exports` to addresses, and unloads the code when it is dropped.

    Symbols that are not in `imports` come from the process, which has the C and maths libraries because Python does.
    """
    require_executable_memory()
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    for name, address in (imports or {}).items():
        builder.import_symbol(name, address)
    with COMPILING:
        number = next(_library_numbers)
        return builder.link(_linker(number // _LIBRARIES_FOR_A_LINKER), f"lanewise{number}")


@functools.cache
def require_executable_memory() -> None:
    """Tries what the linker will do, since LLVM ends the process if it is refused."""
    size = ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        allocate = ctypes.CDLL("kernel32").VirtualAlloc
        allocate.restype = ctypes.c_void_p
        allowed = bool(allocate(None, size, 0x3000, 0x20))  # MEM_COMMIT | MEM_RESERVE, PAGE_EXECUTE_READ
    else:
        with mmap.mmap(-1, size.value, mmap.MAP_PRIVATE) as page:
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
            allowed = ctypes.CDLL(None).mprotect(address, size, mmap.PROT_READ | mmap.PROT_EXEC) == 0
    if not allowed:
        raise DeviceError(
            "this process may not make memory executable, as a compiler must (see systemd's MemoryDenyWriteExecute, "
            "SELinux's execmem, macOS's hardened runtime or Windows' code guard); allow that, or use device=\"debug\"."
        )


def _parse(text: str, machine: llvm.TargetMachine, optimise: Optimiser | None) -> llvm.ModuleRef:
    # A context of its own, since the global one keeps every constant and type for ever.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    if optimise is not None:
        optimise(module, machine)
    return module


@functools.cache
def _target_machine(isa: Isa, optimises: bool) -> llvm.TargetMachine:
    _initialise()
    target = llvm.Target.from_triple(isa.triple)
    cpu, level = "x86-64" if isa.processor == "x86_64" else "generic", 2 if optimises else 0
    reloc, model = ("pic", "small") if _has_jitlink(isa.system) else ("static", "large")
    return target.create_target_machine(cpu, isa.feature_string, opt=level, reloc=reloc, codemodel=model)


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> llvm.LLJIT:
    """It keeps 9 KB for each library that it has ever had, so it is replaced, and ends with the last of its own."""
    _initialise()
    return llvm.create_lljit_compiler(use_jit_link=_has_jitlink(sys.platform))


def _has_jitlink(system: str) -> bool:
    """JITLink keeps an object's sections together. LLVM's older linker may put them any distance apart."""
    return system != "win32"


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
