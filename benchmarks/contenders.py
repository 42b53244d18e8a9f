"""How Lanewise and each peer run a case. Each offers its configurations, and is timed at the best of them."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import lanewise as lw
from benchmarks.cases import Case

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "benchmarks" / "peers"
PEERS = Path(os.environ.get("LANEWISE_PEERS", ROOT / ".peers")).resolve()
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
INSTALL = "run benchmarks/install-peers.sh"

Configurations = dict[str, Callable[[], object]]
"""By label, functions that run the case once, wait, and leave the result in `case.output`."""


@dataclass(frozen=True)
class Contender:
    name: str
    fast: bool = False
    environment: dict[str, str] = field(default_factory=dict)

    def missing(self) -> str | None:
        """Why it cannot run here."""
        return None

    def configurations(self, case: Case) -> Configurations:
        """Empty where it has no twin of the case."""
        raise NotImplementedError

    def result(self, case: Case, run: Callable[[], object]) -> np.ndarray:
        case.output[...] = 0
        run()
        return case.output


@dataclass(frozen=True)
class Lanewise(Contender):
    checked: bool = True

    def configurations(self, case: Case) -> Configurations:
        kernel = case.kernel.options(checked=self.checked, fast_math=self.fast)
        launch = functools.partial(lw.launch, kernel, case.size, *case.arguments)
        return {"": functools.partial(launch, group_size=case.group_size, device="cpu")}


@dataclass(frozen=True)
class Ispc(Contender):
    widest: str = "avx512"

    def missing(self) -> str | None:
        if not (PEERS / "bin" / "ispc").exists():
            return f"there is no ispc in {PEERS}; {INSTALL}"
        return None if shutil.which("cc") else "its task runtime needs a C compiler with OpenMP"

    def configurations(self, case: Case) -> Configurations:
        if case.group_size:
            return {}
        arguments = [_to_ctypes(argument) for argument in case.twin_arguments]
        flag_sets = {"": ()} | (_ISPC_FAST_FLAGS if self.fast else {})
        return {
            f"{target} {label}".strip(): functools.partial(_ispc_library(target, flags)[case.twin], *arguments)
            for target in self._targets()
            for label, flags in flag_sets.items()
        }

    def _targets(self) -> list[str]:
        from lanewise.targets.cpu import isa

        usable = [name for name in _ISPC_TARGETS if name in isa.available()]
        if self.widest != "avx512":
            usable = [self.widest]
        return [target for name in usable[:2] for target in _ISPC_TARGETS[name]]


_ISPC_TARGETS = {
    "avx512": ("avx512skx-i32x16", "avx512skx-i32x8"),
    "avx2": ("avx2-i32x8", "avx2-i32x16"),
    "sse4": ("sse4-i32x4", "sse4-i32x8"),
    "neon": ("neon-i32x4", "neon-i32x8"),
}
_ISPC_FAST_FLAGS = {"fast": ("--opt=fast-math", "--math-lib=fast", "-DUNMASKED", "-DINV_SQRT=rsqrt")}


def _to_ctypes(argument: np.ndarray | np.generic) -> object:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item())


@functools.cache
def _ispc_library(target: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    sources, tasks = sorted(SOURCES.glob("*.ispc")), SOURCES / "ispc_tasks.c"
    command = [
        str(PEERS / "bin" / "ispc"),
        "-O3",
        "--pic",
        "--woff",
        f"--target={target}",
        f"-DTHREADS={THREADS}",
        *flags,
    ]
    key = hashlib.sha256(repr((command, [path.read_bytes() for path in (*sources, tasks)])).encode()).hexdigest()
    library = ROOT / "build" / "ispc" / f"{target}-{key[:12]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            objects = [Path(folder, f"{source.stem}.o") for source in sources]
            for source, compiled in zip(sources, objects, strict=True):
                subprocess.run([*command, source, "-o", compiled], check=True)
            linked = Path(folder, library.name)
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-fopenmp", tasks, *objects, "-o", linked], check=True)
            linked.replace(library)
    return ctypes.CDLL(str(library))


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

    def configurations(self, case: Case) -> Configurations:
        import pyopencl as cl

        queue = cl.CommandQueue(_opencl_context())
        arguments = [_to_opencl(argument) for argument in case.twin_arguments]
        output = arguments[[argument is case.output for argument in case.twin_arguments].index(True)]
        option_sets = {"": ""} | ({"fast": "-cl-fast-relaxed-math"} if self.fast else {})
        configurations: Configurations = {}
        for label, options in option_sets.items():
            kernel = cl.Kernel(_opencl_program(options), case.twin)
            kernel.set_args(*arguments)
            for group in _work_groups(case):
                run = _OpenCLRun(queue, kernel, case.size[::-1], group, arguments, output)
                configurations[f"{'x'.join(map(str, group or ['auto']))} {label}".strip()] = run
        return configurations

    def result(self, case: Case, run: "_OpenCLRun") -> np.ndarray:  # type: ignore[override]
        import pyopencl as cl

        cl.enqueue_copy(run.queue, run.output, np.zeros_like(case.output))
        run()
        cl.enqueue_copy(run.queue, case.output, run.output)
        return case.output


class _OpenCLRun:
    def __init__(self, queue, kernel, size, group, arguments, output):
        import pyopencl as cl

        self.enqueue = functools.partial(cl.enqueue_nd_range_kernel, queue, kernel, size, group)
        self.queue, self.arguments, self.output = queue, arguments, output

    def __call__(self) -> None:
        self.enqueue()
        self.queue.finish()


def _work_groups(case: Case) -> list[tuple[int, ...] | None]:
    if case.group_size:
        return [case.group_size[::-1]]
    size = case.size[::-1]
    shapes = [(64,), (256,), (1024,), (4096,), (size[0],), (16, 16), (64, 4), (size[0], 8), (64, 4, 4), (size[0], 4, 4)]
    padded = dict.fromkeys(shape + (1,) * (len(size) - len(shape)) for shape in shapes if len(shape) <= len(size))
    limit = _opencl_context().devices[0].max_work_group_size
    return [None, *(group for group in padded if np.prod(group) <= limit and not np.mod(size, group).any())]


def _to_opencl(argument: np.ndarray | np.generic) -> object:
    """A buffer on a page of NumPy's memory, so that it has huge pages wherever the other contenders' arrays do."""
    import pyopencl as cl

    if not isinstance(argument, np.ndarray):
        return argument
    memory = np.empty(argument.nbytes + 4096, np.uint8)
    aligned = memory[-memory.ctypes.data % 4096 :][: argument.nbytes]
    aligned[:] = argument.reshape(-1).view(np.uint8)
    return cl.Buffer(_opencl_context(), cl.mem_flags.USE_HOST_PTR, hostbuf=aligned)


@functools.cache
def _opencl_context():
    import pyopencl as cl

    platform = next(platform for platform in cl.get_platforms() if "Intel" in platform.vendor)
    return cl.Context(platform.get_devices(cl.device_type.CPU))


@functools.cache
def _opencl_program(options: str):
    import pyopencl as cl

    source = "\n".join(path.read_text() for path in sorted(SOURCES.glob("*.cl")))
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        return cl.Program(_opencl_context(), source).build(options)


@dataclass(frozen=True)
class Numba(Contender):
    def missing(self) -> str | None:
        return None if importlib.util.find_spec("numba") else f"it is not installed; {INSTALL}"

    def configurations(self, case: Case) -> Configurations:
        # Numba fixes a function's flags when it is decorated.
        os.environ["BENCHMARK_FAST"] = str(int(self.fast))
        from benchmarks.peers import numba_kernels

        twin = getattr(numba_kernels, case.twin, None)
        return {"": functools.partial(twin, *case.twin_arguments)} if twin else {}
