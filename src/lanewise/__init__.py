"""Lanewise: write one work-item in plain Python, and run it on every SIMD lane, core and GPU."""

import copyreg as _copyreg
import functools as _functools
import pkgutil as _pkgutil
import typing as _typing

from .errors import (
    BarrierError,
    CompileError,
    DeviceError,
    Error,
    GradientError,
    KernelError,
    KernelWarning,
    LaunchError,
    RaceError,
)
from .frontend.source.generated import define
from .language import (
    Const,
    atomic,
    barrier,
    bitcast,
    count_leading_zeros,
    fma,
    global_id,
    global_size,
    group,
    group_count,
    group_id,
    group_size,
    local_array,
    local_id,
    local_linear_id,
    mul_high,
    private_array,
    round_up,
    sub_group,
)
from .language import derivatives as _derivatives
from .language import tracking as _tracking
from .language.derivatives import custom_vjp, grad, jvp, stop_gradient, value_and_grad, vjp
from .runtime.device import Device, device, devices
from .runtime.explain import explain
from .runtime.interop.module import Module
from .runtime.kernel.definition import Kernel as _Kernel
from .runtime.kernel.definition import kernel
from .runtime.launch import launch
from .runtime.memory.array import Array
from .runtime.memory.creation import asarray, empty, empty_like, full, zeros, zeros_like
from .runtime.reducing import Library as _Library
from .runtime.schedule.event import Event
from .runtime.schedule.graph import Graph
from .runtime.schedule.queue import Queue

__all__ = [
    "Array", "BarrierError", "CompileError", "Const", "Device", "DeviceError", "Error", "Event", "GradientError",
    "Graph", "KernelError", "KernelWarning", "LaunchError", "Module", "Queue", "RaceError", "apply", "argsort",
    "asarray", "atomic", "barrier", "bitcast", "blas", "count_leading_zeros", "custom_vjp", "define", "device",
    "devices", "empty", "empty_like", "explain", "flatnonzero", "fma", "full", "global_id", "global_size", "grad",
    "group", "group_count", "group_id", "group_size", "jvp", "kernel", "launch", "local_array", "local_id",
    "local_linear_id", "mul_high", "out", "private_array", "random", "reduce", "round_up", "scan", "sort",
    "stop_gradient", "sub_group", "value_and_grad", "vectorize", "vjp", "zeros", "zeros_like",
]  # fmt: skip

if _typing.TYPE_CHECKING:
    from .frameworks.interface import apply
    from .frameworks.outputs import out
    from .language import random
    from .library import blas
    from .library.compaction import flatnonzero
    from .library.reduction import reduce
    from .library.scanning import scan
    from .library.sorting.interface import argsort, sort
    from .library.vectorizing.interface import vectorize
else:
    _ON_FIRST_USE = {
        "apply": "lanewise.frameworks.interface:apply",
        "out": "lanewise.frameworks.outputs:out",
        "random": "lanewise.language.random",
        "blas": "lanewise.library.blas",
        "reduce": "lanewise.library.reduction:reduce",
        "scan": "lanewise.library.scanning:scan",
        "sort": "lanewise.library.sorting.interface:sort",
        "argsort": "lanewise.library.sorting.interface:argsort",
        "flatnonzero": "lanewise.library.compaction:flatnonzero",
        "vectorize": "lanewise.library.vectorizing.interface:vectorize",
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'lanewise' has no attribute {name!r}")
        return globals().setdefault(name, _pkgutil.resolve_name(_ON_FIRST_USE[name]))


def __dir__() -> list[str]:
    return __all__


def _reduce_kernel(kernel: _Kernel) -> tuple[_typing.Callable[..., _Kernel], tuple[object, ...]]:
    from .runtime.kernel import pickling

    return pickling.unpack, pickling.pack(kernel)


_copyreg.pickle(_Kernel, _reduce_kernel)
_derivatives.Host.load = _functools.cache(lambda: _pkgutil.resolve_name("lanewise.gradients.interface"))
_tracking.Rules.load = _functools.cache(lambda: _pkgutil.resolve_name("lanewise.gradients.rules"))
_Library.load = _functools.cache(lambda: _pkgutil.resolve_name("lanewise.library.launches:launch_and_reduce"))
_Library.load_first_launch = lambda: _pkgutil.resolve_name("lanewise.library.launches:first_launch")
