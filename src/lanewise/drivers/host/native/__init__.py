"""The pool and the launcher: LLVM IR in this folder, compiled once for each machine and kept in the disk cache.

Every `.ll` file here is part of one module. The names that they use come from the Python files here; see `abi`.
"""

import ctypes
import functools
import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path

from lanewise.compiling import COMPILING
from lanewise.targets import cache
from lanewise.targets.cpu import isa, jit

from . import abi

METH_VARARGS, METH_FASTCALL = 0x1, 0x80

_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def module_for(target: isa.Isa) -> abi.Module:
    declarations = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return abi.expand(sorted(Path(__file__).parent.glob("*.ll")), declarations, target)


def symbols() -> dict[str, int]:
    """The address of everything that the native code exports."""
    with COMPILING:
        return _load()


@functools.cache
def _load() -> dict[str, int]:
    target = isa.chosen("serial")
    module = module_for(target)
    code = cache.cached("pool", [*jit.target_key(target), module.text], lambda: jit.emit_object(module.text, target))
    library = jit.load(code, module.exports, {name: abi.address_of(name) for name in module.imports})
    keep_for_ever(library)
    return {name: library[name] for name in module.exports}


def builtin(name: str, bound: object, convention: int = METH_FASTCALL) -> Callable[..., object]:
    """A native function as one that Python calls, with `bound` for its `self`."""
    function: Callable[..., object] = _new_builtin(_method_address(name, convention), bound, None)
    return function


@functools.cache
def _method_address(name: str, convention: int) -> int:
    method = abi.Method(name.encode(), symbols()[name], convention)
    keep_for_ever(method)
    return ctypes.addressof(method)


def keep_for_ever(thing: object) -> None:
    """Leaks an object that the pool's threads use, since they outlive the interpreter."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
