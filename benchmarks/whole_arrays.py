"""Times calls on whole arrays against PyTorch, NumPy and Numba: python -m benchmarks.whole_arrays [--device cuda]

Each side makes its own result, and a GPU's calls are queued back to back where they can be.
"""

import functools
import importlib.util
import math
import operator
import statistics
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import typer

import lanewise as lw
from benchmarks.library import Call, Row, Timer, close, report

SETTLE_SECONDS = {"cpu": 0.03, "cuda": 0.0}
"""Each library's threads spin for a while after a call."""


@lw.kernel
def dot(x, y):
    i = lw.global_id(0)
    return x[i] * y[i]


@lw.vectorize
def damped(x, y):
    return x * y + math.exp(-x * x)


def leaky(x, y):
    return x * y if x > 0 else y * (math.exp(x) - 1)


def torch_rows(timer: Timer, device: str, shrink: int) -> Iterator[Row]:
    import torch

    queue = lw.Queue(device) if device == "cuda" else None
    side = (16384 if queue else 8192) // shrink
    x, y = torch.randn(2, side * side, device=device)
    mask, keys = x > 0, x[: side * side // (4 if queue else 8)]
    if queue:
        timer.wait = lambda: (queue.wait(), torch.cuda.synchronize())
        torch.cuda.synchronize()
    a, b, flags, few = (lw.asarray(each) if queue else each.numpy() for each in (x, y, mask, keys))
    square, matrix, cell = a.reshape(side, side), x.reshape(side, side), lw.empty((), np.float32, device=device)

    def our_dot() -> Any:
        (queue or lw).launch(dot, len(a), a, b, reduce=operator.add, into=cell)
        return cell

    def row(name: str, ours: Call, theirs: Call) -> Row:
        times, found, expected = timer.best(ours, theirs, count=10 if queue else 1), ours(), theirs()
        timer.wait()
        found = torch.from_dlpack(found)
        agrees = close(found, expected) if found.is_floating_point() else torch.equal(found, expected)
        return Row(name, "PyTorch", *times, agrees)

    yield row("dot product by reduce=", our_dot, lambda: torch.dot(x, y))
    yield row("x * y + exp(-x * x)", lambda: damped(a, b, queue=queue), lambda: x * y + torch.exp(-x * x))
    for axis in (0, 1):
        ours = functools.partial(lw.reduce, square, axis=axis, queue=queue)
        yield row(f"sum along axis {axis}", ours, functools.partial(matrix.sum, axis))
    yield row("scan along rows", lambda: lw.scan(square, axis=1, queue=queue), lambda: matrix.cumsum(1))
    yield row("stable argsort", lambda: lw.argsort(few, queue=queue), lambda: keys.argsort(stable=True))
    yield row("flatnonzero", lambda: lw.flatnonzero(flags), lambda: mask.nonzero()[:, 0])


def formula_rows(timer: Timer, shrink: int) -> Iterator[Row]:
    x, y = np.random.default_rng(0).standard_normal((2, 2**24 // shrink**2), np.float32)
    ours, a, b = lw.vectorize(leaky), x[:100], y[:100]
    times = timer.best(lambda: ours(a, b), lambda: np.add(a, b), count=2000 // shrink)
    yield Row("vectorize, 100", "np.add", *times, close(ours(a, b), np.vectorize(leaky)(a, b)))
    if importlib.util.find_spec("numba"):
        import numba

        theirs = numba.vectorize(["float32(float32, float32)"], target="parallel")(leaky)
        times = timer.best(lambda: ours(x, y), lambda: theirs(x, y))
        yield Row(f"vectorize, {len(x):,}", "Numba", *times, close(ours(x, y), theirs(x, y)))


def sort_rows(timer: Timer, dtype: str, longest: int) -> Iterator[Row]:
    for length in (10**power for power in range(3, len(str(longest)))):
        random = np.random.default_rng(0).standard_normal(length, dtype)
        for kind, x in [("random", random), ("sorted", np.sort(random)), ("equal", np.ones_like(random))]:
            ours, theirs = functools.partial(lw.sort, x), functools.partial(np.sort, x)
            times = timer.best(ours, theirs, count=max(10**6 // length, 1))
            yield Row(f"sort, {length:,} {dtype}, {kind}", "NumPy", *times, np.array_equal(ours(), theirs()))


def main(
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 5,
    shrink: Annotated[int, typer.Option(min=1, max=64, help="Divides the sizes, for a quick check.")] = 1,
    most_keys: Annotated[int, typer.Option(help="The longest array to sort against NumPy.")] = 10**8,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Speed is the peer's time over Lanewise's. Exits 1 if results disagree."""
    if device not in SETTLE_SECONDS:
        raise typer.BadParameter(f"--device must be {' or '.join(SETTLE_SECONDS)}, not {device}")
    timer = Timer(repeats, SETTLE_SECONDS[device] / shrink)
    rows = list(torch_rows(timer, device, shrink))
    note = f"; against PyTorch, the geometric mean is {statistics.geometric_mean(row.ratio for row in rows):.2f}x"
    if device == "cpu":
        rows += formula_rows(timer, shrink)
        rows += (row for dtype in ("float32", "float64") for row in sort_rows(Timer(repeats, 0), dtype, most_keys))
    report(lw.device(device).name, rows, as_json, note)


if __name__ == "__main__":
    typer.run(main)
