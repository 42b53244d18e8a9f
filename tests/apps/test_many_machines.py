"""The stencil over MPI ranks, Dask workers and spawned processes has the bits of one process."""

import hashlib
import importlib
import inspect
import json
import linecache
import multiprocessing
import os
import shutil
import subprocess
import sys
import types
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.demos import stencil, stencil_mpi

pytestmark = pytest.mark.slow

SIZE, ITERATIONS = 7, 4  # Four ranks get slabs of one and two planes; two get three and four.
OPTIONS = ["demo", "stencil", "--size", str(SIZE), "--iterations", str(ITERATIONS), "--json"]
LANEWISE = "from lanewise.cli import app; app()"
LOOPBACK = dict.fromkeys(("HYDRA_IFACE", "FI_TCP_IFACE", "UCX_NET_DEVICES"), "lo") if sys.platform == "linux" else {}
# Open MPI, unlike MPICH, has to be told that a container runs as root and may have few cores.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


@pytest.fixture(scope="module")
def alone():
    interior, _, _ = stencil.iterate(lw.device("cpu"), SIZE, ITERATIONS, (16, 4, 4))
    return interior


@pytest.fixture
def notebook_kernel(monkeypatch):
    """The stencil as a cell defines it: no other process can import it, or read its source from a file."""
    name, source = "<cell 1>", inspect.getsource(stencil)
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(keepends=True), name))
    namespace = {"__name__": "__main__"}
    exec(compile(source, name, "exec"), namespace)
    return namespace["stencil"]


def mpiexec(ranks, *arguments, program=LANEWISE):
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None:
        pytest.skip('there is no mpiexec; pip install ".[mpi]" brings one')
    command = [launcher, "-n", str(ranks), sys.executable, "-c", program, *arguments]
    environment = os.environ | LOOPBACK | OPEN_MPI | {"MPIEXEC_TIMEOUT": "100"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_mpi_ranks(ranks, alone):
    # Two ranks try every back end, and the others only the CPU.
    run = mpiexec(ranks, *OPTIONS, *([] if ranks == 2 else ["--device", "cpu"]))
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    digests = {result["sha256"] for result in report["results"] if lw.device(result["device"]).exact}
    assert (report["ranks"], digests) == (ranks, {hashlib.sha256(alone.tobytes()).hexdigest()})


def test_mpi4py_sends_and_receives_arrays():
    program = """
import lanewise as lw
from mpi4py import MPI
world, field = MPI.COMM_WORLD, lw.zeros((2, 1000), "f4")
lw.Queue("cpu").fill(field[0], world.rank + 1)
world.Sendrecv(field[0], dest=1 - world.rank, recvbuf=field[1])
assert (field.to_numpy().T == [world.rank + 1, 2 - world.rank]).all()
"""
    run = mpiexec(2, program=program)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(("option", "words"), [("--size=1", "too small for 2 ranks"), ("--device=abacus", "abacus")])
def test_a_bad_argument_is_reported_once(option, words):
    run = mpiexec(2, "demo", "stencil", option)
    assert (run.returncode, run.stderr.count("Error"), words in run.stderr) == (2, 1, True)


def test_no_rank_hangs_when_another_fails():
    sabotage = "import mpi4py.MPI, lanewise.demos.stencil_mpi as m\nif mpi4py.MPI.COMM_WORLD.rank: del m.prepare\n"
    run = mpiexec(2, *OPTIONS, "--device", "cpu", program=sabotage + LANEWISE)
    assert run.returncode != 0 and "NameError" in run.stderr


def test_mpiexec_without_mpi4py_names_the_extra():
    program = f"import sys; sys.modules['mpi4py'] = None; {LANEWISE}"
    command = [sys.executable, "-c", program, *OPTIONS]
    run = subprocess.run(command, env=os.environ | {"PMI_SIZE": "2"}, capture_output=True, text=True)
    assert run.returncode == 2 and 'pip install "lanewise[mpi]"' in run.stderr


@pytest.mark.parametrize(
    ("others", "preset", "threads"),
    [
        ([range(8)] * 3, {}, "2"),
        ([range(8, 16)], {}, "8"),
        ([range(8)] * 20, {}, "1"),
        ([range(8)], {"LANEWISE_THREADS": "3"}, "3"),
        ([range(8)], {"OMP_NUM_THREADS": "3"}, None),
    ],
)
def test_ranks_share_the_cores_that_they_may_run_on(monkeypatch, others, preset, threads):
    monkeypatch.setattr(os, "environ", dict(preset))
    monkeypatch.setattr(stencil_mpi, "given", lambda: set(range(8)))
    stencil_mpi.share_cores(types.SimpleNamespace(allgather=lambda mine: [mine, *map(set, others)]))
    assert os.environ.get("LANEWISE_THREADS") == threads


def test_ranks_take_a_node_s_gpus_in_turn(monkeypatch):
    gpus = {f"cuda:{n}": types.SimpleNamespace(id=f"cuda:{n}", backend="cuda", platform="", kind="gpu") for n in (0, 1)}
    devices = [lw.device("cpu"), *gpus.values()]
    monkeypatch.setattr(lw, "devices", lambda: devices)
    monkeypatch.setattr(lw, "device", lambda name: gpus.get(name, gpus["cuda:0"]))
    assert [stencil_mpi.own_device("gpu", rank).id for rank in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [stencil_mpi.own_device("cuda:1", rank).id for rank in range(2)] == ["cuda:1", "cuda:1"]


def advanced(kernel, cube):
    out = cube.copy()
    lw.launch(kernel, cube[stencil.INTERIOR].shape, cube, stencil.COEFFICIENTS, out)
    return out


def test_a_spawned_process(alone, notebook_kernel, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    task = importlib.import_module(Path(__file__).stem).advanced  # by a name that the worker can import
    cube = stencil.initial_slab(SIZE, range(SIZE))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for _ in range(ITERATIONS):
            cube = pool.submit(task, notebook_kernel, cube).result()
    assert cube[stencil.INTERIOR].tobytes() == alone.tobytes()


def test_dask_workers(alone, notebook_kernel, tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask.array

    ghost, coefficients = stencil.GHOST, stencil.COEFFICIENTS

    def step(block):
        out = block.copy()
        lw.launch(notebook_kernel, tuple(side - 2 * ghost for side in block.shape), block, coefficients, out)
        return out

    # Each slab borrows enough planes that its own are the kernel's interior; the cube's ghost cells stay fixed.
    start = stencil.initial_slab(SIZE, range(SIZE))
    cube = dask.array.from_array(start, chunks=((ghost + 3, ghost + SIZE - 3), -1, -1))
    for _ in range(ITERATIONS):
        cube = dask.array.map_overlap(step, cube, depth={0: ghost}, boundary="none", meta=start[:0])
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    options |= {"n_workers": 2, "threads_per_worker": 1, "death_timeout": 60}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client() as client:
        result = client.compute(cube).result(timeout=120)
    np.testing.assert_array_equal(result[stencil.INTERIOR].view(np.uint32), alone.view(np.uint32))
