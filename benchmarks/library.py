"""Times `gemm`, `reduce` and `scan` against NumPy, PyTorch and CuPy: python -m benchmarks.library [--device cuda]

On a GPU it needs the `cuda` extra, PyTorch and CuPy.
"""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
import typer

import lanewise as lw
from benchmarks.bandwidth import read_bandwidth
from benchmarks.tables import print_table

Call = Callable[[], Any]
SETTLE_SECONDS = {"cpu": 0.3, "cuda": 0.0}
"""A BLAS's threads spin for a while after a call, and would take the cores from the next contender."""


@dataclasses.dataclass
class Row:
    name: str
    peer: str
    seconds: float
    peer_seconds: float
    agrees: bool

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@dataclasses.dataclass
class Timer:
    repeats: int
    settle_seconds: float
    wait: Call = lambda: None

    def turn(self, call: Call, count: int) -> float:
        time.sleep(self.settle_seconds)
        call()
        self.wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        self.wait()
        return (time.perf_counter() - start) / count

    def best(self, *calls: Call, count: int = 1) -> list[float]:
        """The best seconds a call of each. They take turns: one call to warm up, then `count` calls and a wait."""
        turns = [[self.turn(call, count) for call in calls] for _ in range(self.repeats)]
        return [min(times) for times in zip(*turns, strict=True)]


def close(found: Any, expected: Any) -> bool:
    """For the arrays of any of the libraries. It is too strict for a TF32 product."""
    return bool(abs(found - expected).max() <= 5e-5 * abs(expected).max())


def cpu_rows(timer: Timer, shrink: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    side, length = 2048 // shrink, 2**28 // shrink**3

    def gemm(dtype: type, backend: str) -> Row:
        a, b, c, expected = random.standard_normal((4, side, side), dtype)
        times = timer.best(lambda: lw.blas.gemm(a, b, c, backend=backend), lambda: np.matmul(a, b, out=expected))
        return Row(f"gemm {c.dtype}, {side}, {backend}", "NumPy", *times, close(c, expected))

    for backend in lw.blas.backends("cpu"):
        yield from (gemm(dtype, backend) for dtype in (np.float32, np.float64))

    few, (a, b, c, product) = random.random(1000, np.float32), (random.random((8, 8), np.float32) for _ in range(4))
    for name, peer, ours, theirs in [
        ("reduce, 1,000", "np.sum", lambda: lw.reduce(few), lambda: np.sum(few)),
        ("reduce, 1,000", "x.sum", lambda: lw.reduce(few), lambda: few.sum()),
        ("scan, 1,000", "np.cumsum", lambda: lw.scan(few), lambda: np.cumsum(few)),
        ("gemm float32, 8", "a @ b", lambda: lw.blas.gemm(a, b), lambda: a @ b),
        ("gemm float32, 8, into c", "np.matmul", lambda: lw.blas.gemm(a, b, c), lambda: np.matmul(a, b, out=product)),
    ]:
        yield Row(name, peer, *timer.best(ours, theirs, count=2000 // shrink), close(ours(), theirs()))

    x = random.random(length, np.float32)
    (seconds,) = timer.best(lambda: lw.reduce(x))
    agrees = close(lw.reduce(x), x.sum(dtype=np.float64))
    yield Row(f"reduce, {length:,}", "read bandwidth", seconds, x.nbytes / read_bandwidth(x, timer.repeats), agrees)

    out = np.empty_like(x)
    times = timer.best(lambda: np.cumsum(x, out=out), lambda: lw.scan(x, out=out))[::-1]
    # NumPy's own running total stalls at 2**24, so sums of long runs are the reference.
    run = min(length, 1000)
    expected = np.cumsum(x[: length // run * run].reshape(-1, run).sum(axis=1, dtype=np.float64))
    yield Row(f"scan, {length:,}", "NumPy", *times, close(out[run - 1 :: run], expected))


def cuda_rows(timer: Timer, shrink: int) -> Iterator[Row]:
    import cupy
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    queue = lw.Queue("cuda")
    timer.wait = lambda: (queue.wait(), torch.cuda.synchronize())
    side, length = 8192 // shrink, 2**28 // shrink**3

    def shared(*tensors: Any) -> list[Any]:
        torch.cuda.synchronize()
        return [lw.asarray(tensor) for tensor in tensors]

    def gemm(dtype: Any, side: int, backend: str | None, count: int) -> Row:
        a, b, c, expected = torch.randn(4, side, side, dtype=dtype, device="cuda")
        left, right, result = shared(a, b, c)
        times = timer.best(
            lambda: lw.blas.gemm(left, right, result, backend=backend, queue=queue),
            lambda: torch.mm(a, b, out=expected),
            count=count,
        )
        return Row(f"gemm {result.dtype}, {side}, {backend or 'default'}", "PyTorch", *times, close(c, expected))

    for backend in lw.blas.backends("cuda"):
        yield from (gemm(dtype, side, backend, 2) for dtype in (torch.float32, torch.float64))
    for named in (None, "cublas"):
        yield from (gemm(dtype, 10, named, 2000) for dtype in (torch.float32, torch.float64))

    few = torch.rand(1000, device="cuda")
    for kind, array in (("lw.Array", *shared(few)), ("tensor", few)):
        times = timer.best(functools.partial(lw.reduce, array), lambda: few.sum().item(), count=500)
        yield Row(f"reduce, 1,000, {kind}, to the host", "PyTorch", *times, close(float(lw.reduce(array)), few.sum()))

    x, out, total = (torch.rand(count, device="cuda") for count in (length, length, 1))
    ours, our_out, our_total = shared(x, out, total)
    theirs, exact = cupy.asarray(x), x.sum(dtype=torch.float64)
    times = timer.best(lambda: lw.reduce(ours, out=our_total, queue=queue), theirs.sum, count=20)
    yield Row(f"reduce, {length:,}, queued", "CuPy", *times, close(total, exact))
    times = timer.best(lambda: lw.reduce(ours), lambda: theirs.sum().item(), count=20)
    yield Row(f"reduce, {length:,}, to the host", "CuPy", *times, close(float(lw.reduce(ours)), exact))

    expected, running = torch.empty_like(x), torch.cumsum(x, 0, dtype=torch.float64)

    def cumsum() -> Any:
        return torch.cumsum(x, 0, out=expected)

    times = timer.best(lambda: lw.scan(ours, out=our_out, queue=queue), cumsum, count=10)
    yield Row(f"scan, {length:,}, queued", "PyTorch", *times, close(out, running))
    times = timer.best(lambda: lw.scan(ours, out=our_out), lambda: (cumsum(), torch.cuda.synchronize()), count=10)
    yield Row(f"scan, {length:,}, with its wait", "PyTorch", *times, close(out, running))


def main(
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 5,
    shrink: Annotated[int, typer.Option(min=1, max=64, help="Divides the sizes, for a quick check.")] = 1,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Speed is the peer's time over Lanewise's. Exits 1 if results disagree."""
    if device not in SETTLE_SECONDS:
        raise typer.BadParameter(f"--device must be {' or '.join(SETTLE_SECONDS)}, not {device}")
    timer = Timer(repeats, SETTLE_SECONDS[device] / shrink)
    report(lw.device(device).name, list((cpu_rows if device == "cpu" else cuda_rows)(timer, shrink)), as_json)


def report(name: str, rows: list[Row], as_json: bool, note: str = "") -> None:
    if as_json:
        print(json.dumps({"device": name, "rows": [dataclasses.asdict(row) | {"ratio": row.ratio} for row in rows]}))
    else:
        cells = [
            (row.name, f"{row.seconds * 1e3:.4g}", row.peer, f"{row.peer_seconds * 1e3:.4g}")
            + (f"{row.ratio:.2f}x" if row.agrees else "DISAGREES",)
            for row in rows
        ]
        print_table(f"{name}: best times in ms{note}", ("Call", "Lanewise", "Peer", "Its time", "Speed"), cells)
    if not all(row.agrees for row in rows):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
