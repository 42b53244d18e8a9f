"""An OpenMP library that pins the main thread, as PyTorch's does, must not take the pool's cores away."""

import ctypes.util
import importlib.util
import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.linux(reason="only there does OpenMP pin the thread that loads it")

SCRIPT = """
import contextlib, ctypes

@lw.kernel
def roots(x):
    i = lw.global_id(0)
    x[i] = x[i] ** 0.5

library, order, given = sys.argv[1], sys.argv[2], set(map(int, sys.argv[3:]))
os.sched_setaffinity(0, given)  # As taskset does.
if order == "lanewise first":
    lw.launch(roots, 1, np.ones(1))
ctypes.CDLL(library)
assert len(os.sched_getaffinity(0)) == 1
others = set(os.listdir("/proc/self/task"))

x = np.ones(2**20)
for _ in range(500):
    lw.launch(roots, x.size, x)
    with contextlib.suppress(ProcessLookupError):  # The compiler's thread may be just ending.
        helpers = [os.sched_getaffinity(int(task)) for task in set(os.listdir("/proc/self/task")) - others]
        if helpers == [given] * (len(given) - 1):
            break
print(lw.device("cpu").compute_units, [sorted(cores) for cores in helpers], len(os.sched_getaffinity(0)))
"""


@pytest.fixture(scope="module")
def openmp():
    """PyTorch's own copy if there is one, without the seconds that importing it takes."""
    torch = importlib.util.find_spec("torch")
    copies = list(Path(torch.origin).parent.glob("lib/libgomp*")) if torch else []
    return next(iter(copies), None) or ctypes.util.find_library("gomp") or pytest.skip("there is no libgomp")


@pytest.mark.parametrize("order", ["openmp first", "lanewise first"])
@pytest.mark.parametrize("count", [1, 2])
def test_the_pool_runs_on_the_cores_that_the_process_was_given(scripts, openmp, order, count):
    given = sorted(os.sched_getaffinity(0))[-count:]
    if len(given) < count:
        pytest.skip("there is only one core")
    settings = {"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "", "LANEWISE_THREADS": ""}
    assert scripts.run(SCRIPT, openmp, order, *given, **settings) == f"{count} {[given] * (count - 1)} 1"
