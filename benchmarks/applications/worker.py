"""One contender's run of one application, in a process of its own."""

import importlib
import os
from collections.abc import Callable
from functools import cache

from benchmarks.machine import THREADS

_CACHES = "LANEWISE_CACHE NUMBA_CACHE_DIR TI_OFFLINE_CACHE_FILE_PATH JAX_COMPILATION_CACHE_DIR CUPY_CACHE_DIR".split()


def configure(kind: str, cache_folder: str | None) -> None:
    os.environ |= dict.fromkeys(("LANEWISE_THREADS", "NUMBA_NUM_THREADS", "TI_CPU_MAX_NUM_THREADS"), str(THREADS))
    os.environ["JAX_PLATFORMS"] = "cpu" if kind == "cpu" else "cuda"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The others share its GPU.
    if cache_folder:
        os.environ |= {name: os.path.join(cache_folder, name) for name in (*_CACHES, "CUDA_CACHE_PATH")}
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@cache
def _inputs(application: str, size: str) -> tuple[object, ...]:
    module = importlib.import_module(f"{__package__}.{application}")
    return module.inputs(module.SIZES[size])


def timed_run(
    application: str, library: str, size: str, device: str, clock: Callable[[], float]
) -> tuple[float, object]:
    """The seconds and the result. A process's first run also imports the library, and compiles or reads its cache."""
    inputs = _inputs(application, size)
    start = clock()
    result = importlib.import_module(f"{__package__}.{application}.with_{library}").run(*inputs, device=device)
    return clock() - start, result
