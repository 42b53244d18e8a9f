"""Tells which library's arrays a call has, and imports the file for a framework when its first array arrives."""

import functools
import importlib
import re
import sys
from collections.abc import Iterable
from types import ModuleType

from lanewise.errors import LaunchError
from lanewise.runtime.memory.view import View

from .outputs import Out

_TITLES = {"torch": "PyTorch", "jax": "JAX", "cupy": "CuPy", "lanewise": "Lanewise"}
_FRAMEWORKS = {"torch": ("pytorch.eager", (2, 10)), "jax": ("jax.functions", (0, 10))}
"""Each one's file here, and its oldest release that will do."""


def library_of(values: Iterable[object]) -> str | None:
    """The package of the arrays among them. NumPy's go with any other, and alone give None."""
    found = None
    for value in values:
        library = _library_of_type(type(value.source if type(value) is Out else value))  # type: ignore[arg-type]
        if library and library != found:
            if found:
                raise LaunchError(
                    f"This call has arrays of both {_TITLES[found]} and {_TITLES[library]}; convert them to one "
                    "library first, as with its from_dlpack."
                )
            found = library
    return found


@functools.lru_cache(maxsize=256)
def _library_of_type(kind: type) -> str | None:
    torch, jax, cupy = map(sys.modules.get, ("torch", "jax", "cupy"))
    if torch and issubclass(kind, torch.Tensor):
        return "torch"
    if jax and issubclass(kind, (jax.Array, jax.core.Tracer)):
        return "jax"
    return "cupy" if cupy and issubclass(kind, cupy.ndarray) else "lanewise" if issubclass(kind, View) else None


def framework_among(values: Iterable[object]) -> ModuleType | None:
    """The file for the first one that has an array among them. It refuses those of any other library."""
    for value in values:
        if framework := _framework_of_type(type(value.source if type(value) is Out else value)):  # type: ignore[arg-type]
            return framework
    return None


@functools.lru_cache(maxsize=256)
def _framework_of_type(kind: type) -> ModuleType | None:
    return framework_of(_library_of_type(kind))


def framework_of(library: str | None) -> ModuleType | None:
    if library not in _FRAMEWORKS:
        return None
    file, oldest = _FRAMEWORKS[library]
    version = sys.modules[library].__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        raise LaunchError(
            f"Lanewise needs {_TITLES[library]} {oldest[0]}.{oldest[1]} or later to be one of its operations, and this "
            f"is {version}; run pip install --upgrade {library}, or use lw.launch."
        )
    return importlib.import_module(f"{__package__}.{file}")
