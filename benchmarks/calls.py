"""Times small calls against what a user would otherwise write: python -m benchmarks.calls [--json] [--no-gpu]"""

import importlib.util
import json
import time
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
import typer

import lanewise as lw
from benchmarks.tables import print_table

COUNT = 1000
SIDE, ITERATIONS = 32, 50
GRAPH_LAUNCHES = 100


class Contender(NamedTuple):
    name: str
    call: Callable[[], object]
    finish: Callable[[], object] = lambda: None
    """Waits for the work of the calls so far. It is timed with them."""
    parts: int = 1
    """The launches or iterations in one call."""


Row = tuple[str, Contender, Contender, float | None]
"""What is measured, Lanewise, what it is held against, and the ratio of times that it should stay under."""


@lw.kernel
def add(x, y):
    i = lw.global_id(0)
    y[i] += x[i]


@lw.kernel
def twice(x, out):
    i = lw.global_id(0)
    out[i] = x[i] + x[i]


def scale_by(factor: float, x: np.ndarray, y: np.ndarray) -> None:
    @lw.kernel
    def scale(x, y):
        i = lw.global_id(0)
        y[i] = factor * x[i]

    lw.launch(scale, len(x), x, y)


# Conjugate gradients for Poisson's equation. The vectors are grids with a border of zeros, and each dot product goes
# to a cell of its own, so that no step has to come back to the host.


@lw.kernel
def apply_operator(p, q, p_dot_q):
    i, j = lw.global_id(0) + 1, lw.global_id(1) + 1
    q[i, j] = 4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]
    lw.atomic.add(p_dot_q, 0, p[i, j] * q[i, j])


@lw.kernel
def descend(x, r, p, q, r_dot_r, p_dot_q, next_r_dot_r):
    i, j = lw.global_id(0) + 1, lw.global_id(1) + 1
    step = r_dot_r[0] / p_dot_q[0]
    x[i, j] += step * p[i, j]
    r[i, j] -= step * q[i, j]
    lw.atomic.add(next_r_dot_r, 0, r[i, j] * r[i, j])


@lw.kernel
def turn(p, r, r_dot_r, next_r_dot_r):
    i, j = lw.global_id(0) + 1, lw.global_id(1) + 1
    p[i, j] = r[i, j] + next_r_dot_r[0] / r_dot_r[0] * p[i, j]


class ConjugateGradients:
    def __init__(self) -> None:
        self.b = np.random.default_rng(0).random((SIDE, SIDE))
        self.x, self.r, self.p, self.q = np.zeros((4, SIDE + 2, SIDE + 2))
        self.dots = np.zeros((2, ITERATIONS + 1, 1))
        line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
        self.matrix = scipy.sparse.csr_array(scipy.sparse.kronsum(line, line))
        self.queue = lw.Queue("cpu")
        with self.queue.capture() as self.graph:
            self._iterate(self.queue.launch)
        for ours in (self.plain, self.replayed):
            np.testing.assert_allclose(ours().ravel(), self.scipy(), rtol=1e-6)

    def scipy(self) -> np.ndarray:
        return scipy.sparse.linalg.cg(self.matrix, self.b.ravel(), rtol=0, maxiter=ITERATIONS)[0]

    def plain(self) -> np.ndarray:
        self._start()
        self._iterate(lw.launch)
        return self.x[1:-1, 1:-1]

    def replayed(self) -> np.ndarray:
        self._start()
        self.queue.replay(self.graph).wait()
        return self.x[1:-1, 1:-1]

    def _start(self) -> None:
        self.x[:] = self.dots[:] = 0
        self.r[1:-1, 1:-1] = self.p[1:-1, 1:-1] = self.b
        self.dots[0, 0] = np.vdot(self.b, self.b)

    def _iterate(self, launch: Callable[..., object]) -> None:
        x, r, p, q, (r_dot_r, p_dot_q), size = self.x, self.r, self.p, self.q, self.dots, self.b.shape
        for k in range(ITERATIONS):
            launch(apply_operator, size, p, q, p_dot_q[k])
            launch(descend, size, x, r, p, q, r_dot_r[k], p_dot_q[k], r_dot_r[k + 1])
            launch(turn, size, p, r, r_dot_r[k], r_dot_r[k + 1])


def cpu_rows() -> Iterator[Row]:
    x, y = np.zeros((2, COUNT), np.float32)
    queue, ours = lw.Queue("cpu"), (lw.asarray(x, copy=True), lw.asarray(y, copy=True))
    blocking = Contender("a blocking launch", lambda: lw.launch(add, COUNT, x, y))
    yield "A queued launch", Contender("", lambda: queue.launch(add, COUNT, x, y), queue.wait), blocking, 3
    yield "The same on lw.Arrays", Contender("", lambda: queue.launch(add, COUNT, *ours), queue.wait), blocking, 3
    yield "A kernel that is defined at each call", Contender("", lambda: scale_by(2.0, x, y)), blocking, 20
    if importlib.util.find_spec("torch"):
        import torch

        a, b = torch.zeros(COUNT), torch.zeros(COUNT)
        on_tensors = Contender("", lambda: lw.launch(add, COUNT, a, b))
        yield "A launch on two tensors", on_tensors, Contender("add_", lambda: b.add_(a)), 2
    yield "lw.reduce", Contender("", lambda: lw.reduce(x)), Contender("np.sum", lambda: np.sum(x)), 1
    yield "lw.scan", Contender("", lambda: lw.scan(x)), Contender("np.cumsum", lambda: np.cumsum(x)), 1
    m = np.ones((8, 8))
    yield "gemm of 8", Contender("", lambda: lw.blas.gemm(m, m)), Contender("NumPy's @", lambda: m @ m), 3
    solver = ConjugateGradients()
    plain = Contender("plain launches", solver.plain, parts=ITERATIONS)
    yield "A step of conjugate gradients on 32²", plain, Contender("SciPy", solver.scipy, parts=ITERATIONS), 1
    yield "The same as a graph", Contender("", solver.replayed, parts=ITERATIONS), plain, 1


def gpu_rows() -> Iterator[Row]:
    import torch

    from benchmarks.calls_triton import triton_add, triton_twice

    x, y = torch.zeros(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
    wait, grid = torch.cuda.synchronize, (-(-COUNT // 256),)
    for title, queue in (
        ("", lw.Queue("cuda")),
        (", on PyTorch's stream", lw.Queue.from_native(torch.cuda.current_stream())),
    ):
        yield (
            f"A queued launch on tensors{title}",
            Contender("", lambda queue=queue: queue.launch(add, COUNT, x, y), queue.wait),
            Contender("Triton", lambda: triton_add[grid](x, y, COUNT, 256), wait),
            1,
        )
        yield (
            "The same with a new output each time",
            Contender("", lambda queue=queue: queue.launch(twice, COUNT, x, torch.empty_like(x)), queue.wait),
            Contender("Triton", lambda: triton_twice[grid](x, torch.empty_like(x), COUNT, 256), wait),
            1,
        )
    queue, ours = lw.Queue("cuda"), [lw.zeros(COUNT, np.float32, device="cuda") for _ in range(2)]
    on_ours = Contender("", lambda: queue.launch(add, COUNT, *ours), queue.wait)
    yield (
        "A queued launch on lw.Arrays",
        on_ours,
        Contender("Triton", lambda: triton_add[grid](x, y, COUNT, 256), wait),
        1,
    )
    if importlib.util.find_spec("cupy"):
        yield from cupy_rows(queue, on_ours)
    small, m = lw.asarray(np.ones((8, 8), np.float32), device="cuda"), torch.ones(8, 8, device="cuda")
    product, their_product = lw.empty_like(small), torch.empty_like(m)
    yield (
        "A queued gemm of 8",
        Contender("", lambda: lw.blas.gemm(small, small, product, queue=queue), queue.wait),
        Contender("torch.mm", lambda: torch.mm(m, m, out=their_product), wait),
        None,
    )
    to_host = Contender("PyTorch", lambda: x.sum().item())
    yield "lw.reduce of a tensor, to the host", Contender("", lambda: lw.reduce(x)), to_host, 1
    yield "The same of an lw.Array", Contender("", lambda: lw.reduce(ours[0])), to_host, 1

    with queue.capture() as graph:
        for _ in range(GRAPH_LAUNCHES):
            queue.launch(add, COUNT, *ours)
    with torch.cuda.graph(theirs := torch.cuda.CUDAGraph()):
        for _ in range(GRAPH_LAUNCHES):
            y.add_(x)
    replayed = Contender("", lambda: queue.replay(graph), queue.wait, GRAPH_LAUNCHES)
    yield "A replayed launch", replayed, Contender("PyTorch's graph", theirs.replay, wait, GRAPH_LAUNCHES), 1


def cupy_rows(queue: lw.Queue, on_ours: Contender) -> Iterator[Row]:
    import cupy

    x, y = cupy.zeros(COUNT, np.float32), cupy.zeros(COUNT, np.float32)
    body = "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] += x[i];"
    raw = cupy.RawKernel(f'extern "C" __global__ void add(const float *x, float *y, int n) {{ {body} }}', "add")
    grid, arguments = (-(-COUNT // 256),), (x, y, np.int32(COUNT))
    theirs = Contender("CuPy's RawKernel", lambda: raw(grid, (256,), arguments), cupy.cuda.Device().synchronize)
    yield "The same", on_ours, theirs, None
    yield "The same on CuPy's arrays", Contender("", lambda: queue.launch(add, COUNT, x, y), queue.wait), theirs, None


def seconds(contender: Contender, calls: int) -> float:
    """For each of its parts."""
    call, start = contender.call, time.perf_counter()
    for _ in range(calls):
        call()
    contender.finish()
    return (time.perf_counter() - start) / calls / contender.parts


def measure(ours: Contender, theirs: Contender, repeats: int) -> tuple[float, float]:
    """They take turns of about 10 ms, and the best turn of each counts."""
    pair = ours, theirs
    for contender in pair:
        seconds(contender, 3)
    calls = [max(round(0.01 / seconds(contender, 20) / contender.parts), 1) for contender in pair]
    turns = [list(map(seconds, pair, calls)) for _ in range(repeats)]
    return min(turn[0] for turn in turns), min(turn[1] for turn in turns)


def print_calls(title: str, found: list[tuple[str, str, float, float, float | None]]) -> None:
    print_table(
        title,
        ["Call", "µs", "Against", "µs", "Lanewise's time over that", "Goal"],
        [
            [call, f"{a * 1e6:.2f}", name, f"{b * 1e6:.2f}", f"{a / b:.2f}×", f"≤ {goal}" if goal else ""]
            for call, name, a, b, goal in found
        ],
    )


def main(
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 15,
    gpu: Annotated[bool, typer.Option(help="Also on CUDA, if there is a device, PyTorch and Triton.")] = True,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    tables = {"cpu": cpu_rows}
    if gpu and any(device.backend == "cuda" for device in lw.devices()) and importlib.util.find_spec("triton"):
        tables["cuda"] = gpu_rows
    results = {}
    for device, rows in tables.items():
        found = [(title, theirs.name, *measure(ours, theirs, repeats), goal) for title, ours, theirs, goal in rows()]
        results[device] = [
            dict(zip(("call", "against", "seconds", "theirs", "goal"), row, strict=True)) for row in found
        ]
        if not as_json:
            print_calls(f"{lw.device(device).name}, on {COUNT:,} elements; best of {repeats}", found)
    if as_json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
