"""How Lanewise and each peer run a case on the CPU. Each offers its configurations, and is timed at the best."""

import ctypes
import dataclasses
import functools
import importlib.metadata
import importlib.util
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

import lanewise as lw
from benchmarks import ispc
from benchmarks.cases import Case, Launch, c_arguments
from benchmarks.machine import PEERS

INSTALL = "run benchmarks/install-peers.sh"

Run = Callable[[], object]
Configurations = dict[str, Run]
"""By label, functions that run the case once and wait."""


def in_turn(runs: Iterable[Run]) -> Run:
    steps = list(runs)

    def run() -> None:
        for step in steps:
            step()

    return steps[0] if len(steps) == 1 else run


@dataclass(frozen=True)
class Contender:
    name: str
    fast: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    import_path: tuple[str, ...] = ()
    """Goes ahead of its process's `sys.path`."""

    def missing(self) -> str | None:
        """Why it cannot run here."""
        return None

    def version(self) -> str:
        raise NotImplementedError

    def configurations(self, case: Case) -> Configurations:
        """Empty where it has no twin of the case."""
        raise NotImplementedError

    def result(self, case: Case, run: Run, start: np.ndarray) -> np.ndarray:
        """The output after one run, if it was `start` before."""
        case.output[...] = start
        run()
        return case.output


@dataclass(frozen=True)
class Lanewise(Contender):
    checked: bool = True

    def version(self) -> str:
        return f"from {lw.__path__[0]}" if self.import_path else ""

    def configurations(self, case: Case) -> Configurations:
        options = functools.cache(lambda kernel: kernel.options(checked=self.checked, fast_math=self.fast))

        def bound(launch: Launch) -> Run:
            arguments = options(launch.kernel), launch.size, *launch.arguments
            return functools.partial(lw.launch, *arguments, group_size=launch.group_size, device="cpu")

        return {"": in_turn(bound(step) if isinstance(step, Launch) else step for step in case.steps)}


@dataclass(frozen=True)
class Ispc(Contender):
    targets: tuple[str, ...] = ()
    """Default: the processor's best."""

    def missing(self) -> str | None:
        if not ispc.COMPILER.exists():
            return None if ispc.LIBRARIES.exists() else f"there is no ispc in {PEERS}; {INSTALL}"
        return None if shutil.which("cc") else "its task runtime needs a C compiler with OpenMP"

    def version(self) -> str:
        return ispc.version()

    def configurations(self, case: Case) -> Configurations:
        flag_sets = {"": ()} | ({"fast": ispc.FAST_FLAGS} if self.fast else {})
        return {
            _label(twin.function if len(case.ispc) > 1 else "", target, label): functools.partial(
                ispc.library(case.source(".ispc"), target, flags)[twin.function], *map(_to_ctypes, c_arguments(twin))
            )
            for twin in case.ispc
            for target in self.targets or ispc.targets()
            for label, flags in flag_sets.items()
        }


def _label(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _to_ctypes(argument: np.ndarray | np.generic) -> object:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


def regrouped(
    twins: Sequence[Sequence[Launch]], shapes: Callable[[tuple[int, ...]], list[tuple[int, ...] | None]]
) -> dict[str, list[Launch]]:
    """Each twin in each shape of group that its largest launch can have. The shapes of a size come in NumPy's order.

    A launch keeps a group that it names, and takes its own first shape where it cannot have the one that is tried.
    """
    forms = {}
    for twin in twins:
        others = {launch.kernel for other in twins if other is not twin for launch in other}
        name = next(launch.kernel for launch in twin if launch.kernel not in others) if others else ""
        free = [launch.size for launch in twin if not launch.group_size]
        for shape in shapes(max(free, key=np.prod)) if free else [twin[0].group_size]:
            label = _label(name, "x".join(map(str, (shape or ["auto"])[::-1])))
            forms[label] = [
                launch
                if launch.group_size
                else dataclasses.replace(
                    launch, group_size=shape if shape in shapes(launch.size) else shapes(launch.size)[0]
                )
                for launch in twin
            ]
    return forms


def dividing(size: tuple[int, ...], shapes: Iterable[tuple[int, ...]]) -> list[tuple[int, ...]]:
    padded = dict.fromkeys((1,) * (len(size) - len(shape)) + shape for shape in shapes if len(shape) <= len(size))
    return [shape for shape in padded if not np.mod(size, shape).any()]


@dataclass(frozen=True)
class IntelOpenCL(Contender):
    environment: dict[str, str] = field(
        default_factory=lambda: {
            "OCL_ICD_VENDORS": str(PEERS / "etc" / "OpenCL" / "vendors"),
            "LD_LIBRARY_PATH": str(PEERS / "lib"),
        }
    )

    def missing(self) -> str | None:
        if not (PEERS / "etc" / "OpenCL" / "vendors" / "intel-ocl-cpu.icd").exists():
            return f"there is no intel-opencl-rt in {PEERS}; {INSTALL}"
        return None if importlib.util.find_spec("pyopencl") else f"PyOpenCL is not installed; {INSTALL}"

    def version(self) -> str:
        return _opencl_context().devices[0].driver_version

    def configurations(self, case: Case) -> Configurations:
        import pyopencl as cl

        if not case.opencl:
            return {}
        queue = cl.CommandQueue(_opencl_context())
        launches = [launch for twin in case.opencl for launch in twin]
        arrays = {id(a): a for launch in launches for a in launch.arguments if isinstance(a, np.ndarray)}
        buffers = {key: _to_opencl(array) for key, array in arrays.items()}

        def bound(program: cl.Program, launch: Launch) -> Run:
            kernel = cl.Kernel(program, launch.kernel)
            kernel.set_args(*(buffers.get(id(argument), argument) for argument in c_arguments(launch)))
            group = launch.group_size and launch.group_size[::-1]
            return functools.partial(cl.enqueue_nd_range_kernel, queue, kernel, launch.size[::-1], group)

        configurations: Configurations = {}
        for flags, options in ({"": ""} | ({"fast": "-cl-fast-relaxed-math"} if self.fast else {})).items():
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program = cl.Program(_opencl_context(), case.source(".cl")).build(options)
            for label, twin in regrouped(case.opencl, _work_groups).items():
                run = in_turn([*(bound(program, launch) for launch in twin), queue.finish])
                configurations[_label(label, flags)] = _OpenCLRun(run, queue, buffers)
        return configurations

    def result(self, case: Case, run: "_OpenCLRun", start: np.ndarray) -> np.ndarray:  # type: ignore[override]
        import pyopencl as cl

        cl.enqueue_copy(run.queue, run.buffers[id(case.output)], start)
        run()
        cl.enqueue_copy(run.queue, case.output, run.buffers[id(case.output)])
        return case.output


@dataclass(frozen=True)
class _OpenCLRun:
    run: Run
    queue: object
    buffers: dict[int, object]
    """By the `id` of the array that each copies."""

    def __call__(self) -> None:
        self.run()


def _work_groups(size: tuple[int, ...]) -> list[tuple[int, ...] | None]:
    row, limit = size[-1], _opencl_context().devices[0].max_work_group_size
    shapes = [(64,), (256,), (1024,), (4096,), (row,), (16, 16), (4, 64), (8, row), (4, 4, 64), (4, 4, row)]
    return [None, *(shape for shape in dividing(size, shapes) if np.prod(shape) <= limit)]


def _to_opencl(array: np.ndarray) -> object:
    """A buffer on a page of NumPy's memory, so that it has huge pages wherever the other contenders' arrays do."""
    import pyopencl as cl

    memory = np.empty(array.nbytes + 4096, np.uint8)
    aligned = memory[-memory.ctypes.data % 4096 :][: array.nbytes]
    aligned[:] = array.reshape(-1).view(np.uint8)
    return cl.Buffer(_opencl_context(), cl.mem_flags.USE_HOST_PTR, hostbuf=aligned)


@functools.cache
def _opencl_context():
    import pyopencl as cl

    platform = next(platform for platform in cl.get_platforms() if "Intel" in platform.vendor)
    return cl.Context(platform.get_devices(cl.device_type.CPU))


@dataclass(frozen=True)
class Numba(Contender):
    def missing(self) -> str | None:
        return None if importlib.util.find_spec("numba") else f"it is not installed; {INSTALL}"

    def version(self) -> str:
        return importlib.metadata.version("numba")

    def configurations(self, case: Case) -> Configurations:
        # Numba fixes a function's flags when it is decorated.
        os.environ["BENCHMARK_FAST"] = str(int(self.fast))
        from benchmarks.peers import numba_kernels

        return {
            f"form {number}" if len(case.numba) > 1 else "": functools.partial(
                twin.function(numba_kernels), *c_arguments(twin)
            )
            for number, twin in enumerate(case.numba, 1)
        }


@dataclass(frozen=True)
class PyTorch(Contender):
    def missing(self) -> str | None:
        return None if importlib.util.find_spec("torch") else "it is not installed; pip install torch"

    def version(self) -> str:
        return importlib.metadata.version("torch")

    def configurations(self, case: Case) -> Configurations:
        import torch

        return {
            f"form {number}" if len(case.torch) > 1 else "": functools.partial(
                twin.function, torch, *(torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in twin.arguments)
            )
            for number, twin in enumerate(case.torch, 1)
        }

    def result(self, case: Case, run: Run, start: np.ndarray) -> np.ndarray:
        case.output[...] = start
        return np.asarray(run()).reshape(start.shape)
