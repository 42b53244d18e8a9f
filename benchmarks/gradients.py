"""Times gradients against JAX under `jit`, and against the value alone: python -m benchmarks.gradients"""

import statistics
import time
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer

import lanewise as lw
from benchmarks.programs.differentiated import LOSSES, Loss, wave
from benchmarks.tables import print_table

_SETTLE_SECONDS = 0.05
"""The other side's threads spin for a while after a call."""


def best(*calls: Callable[[], object], rounds: int = 3, count: int = 3) -> list[float]:
    """The best seconds of each. They take turns, and each turn starts with a call that does not count."""

    def turn(call: Callable[[], object]) -> float:
        time.sleep(_SETTLE_SECONDS)
        ends = [(call(), time.perf_counter())[1] for _ in range(count + 1)]
        return float(np.diff(ends).min())

    return [min(times) for times in zip(*([turn(call) for call in calls] for _ in range(rounds)), strict=True)]


def on(device: lw.Device, loss: Loss) -> list[lw.Array]:
    return [lw.asarray(array, device=device, copy=True) for array in loss.arguments]


def against_jax(loss: Loss, device: lw.Device) -> tuple[list[float], float]:
    """The seconds of the value, of both, and of both in JAX; and the largest relative difference of a result."""
    import jax

    ours, theirs = on(device, loss), jax.device_put(loss.arguments, jax.devices(device.kind)[0])
    both, twin = lw.value_and_grad(loss.ours, loss.chosen), jax.jit(jax.value_and_grad(loss.twin(jax), loss.chosen))
    pairs = zip(*(jax.tree.leaves(results) for results in (both(*ours), twin(*theirs))), strict=True)
    error = max(np.linalg.norm(np.asarray(a) - np.asarray(b)) / np.linalg.norm(np.asarray(b)) for a, b in pairs)
    return best(lambda: loss.ours(*ours), lambda: both(*ours), lambda: jax.block_until_ready(twin(*theirs))), error


def checkpoints(device: lw.Device, side: int, steps: int, states: int) -> list[float]:
    """The seconds of a long wave's value, of its gradient with all the memory that it wants, and under a cap."""
    arguments = on(device, loss := wave(side, steps))
    free, capped = (lw.grad(loss.ours, memory=count * arguments[0].nbytes) for count in (2 * steps, states))
    assert np.array_equal(free(*arguments).to_numpy(), capped(*arguments).to_numpy())
    calls = lambda: loss.ours(*arguments), lambda: free(*arguments), lambda: capped(*arguments)
    return best(*calls, rounds=1, count=2)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Among {', '.join(LOSSES)}, and `long`.")] = None,
    device: str = "cpu",
    shrink: Annotated[int, typer.Option(help="Divides each size.")] = 1,
) -> None:
    chosen, rows, ratios = lw.device(device), [], []
    for name, (make, sizes) in LOSSES.items():
        if name in (names or LOSSES):
            size = sizes[chosen.kind] // shrink
            (value, both, theirs), error = against_jax(make(size), chosen)
            ratios.append((theirs / both, both / value))
            times = (f"{seconds * 1e3:.3g}" for seconds in (value, both, theirs))
            rows.append([f"{name}, {size:,}", *times, *(f"{ratio:.2f}×" for ratio in ratios[-1]), f"{error:.0e}"])
    if rows:
        means = (f"{statistics.geometric_mean(column):.2f}×" for column in zip(*ratios, strict=True))
        titles = "Loss", "Value, ms", "With gradient", "JAX", "JAX over ours", "Over the value", "Difference"
        print_table(f"Gradients on {chosen.name}", titles, [*rows, ["Geometric mean", "", "", "", *means, ""]])
    if not names or "long" in names:
        steps, rows = 10_000 // shrink, []
        for side in (8, 100) if chosen.kind == "cpu" else (8, 512):
            value, free, capped = checkpoints(chosen, max(side // shrink, 8), steps, 50)
            times = (f"{seconds / steps * 1e6:.1f}" for seconds in (value, free, capped))
            rows.append([f"{steps:,} steps of {max(side // shrink, 8)}²", *times, f"{capped / free:.2f}×"])
        print_table("Many steps", ("Wave", "Value, µs a step", "With gradient", "In 50 states", "Over no cap"), rows)


if __name__ == "__main__":
    typer.run(main)
