"""Finds the speed of sound inside a body from recordings around it: `lw.value_and_grad` drives `scipy.optimize`."""

import operator
from pathlib import Path

import numpy as np
import scipy.optimize
import typer
from PIL import Image
from rich.progress import Progress

import lanewise as lw

SHOTS, MICROPHONES = 8, 64
WATER = 0.4  # cells that sound crosses in a step
PERIOD = 24  # steps
SPONGE = 12  # cells at the border that absorb


@lw.kernel
def advance(speed, damping, now, other, sources, pulse: np.float32):
    """One leapfrog step of every shot. The new field replaces `other`."""
    shot, y, x = lw.global_id()
    field = now[shot]
    laplacian = field[y - 1, x] + field[y + 1, x] + field[y, x - 1] + field[y, x + 1] - 4 * field[y, x]
    drive = pulse if y == sources[shot, 0] and x == sources[shot, 1] else 0
    velocity = (field[y, x] - other[shot, y, x]) * damping[y, x]
    other[shot, y, x] = field[y, x] + velocity + speed[y, x] ** 2 * laplacian + drive


@lw.kernel
def listen(now, microphones, heard):
    shot, k = lw.global_id()
    heard[shot, k] = now[shot, microphones[k, 0], microphones[k, 1]]


@lw.kernel
def squared_error(heard, recorded):
    own = lw.global_id()
    return (heard[own] - recorded[own]) ** 2


def ring(side, count):
    angles = np.arange(count) * 2 * np.pi / count
    return np.rint(side / 2 + (side / 2 - SPONGE) * np.stack([np.sin(angles), np.cos(angles)], 1)).astype(np.int32)


def record(speed):
    """What each microphone hears of each shot, step by step."""
    side, device = len(speed), speed.device
    depth = np.maximum(SPONGE - np.minimum(np.arange(side), np.arange(side)[::-1]), 0) / SPONGE
    damping = lw.asarray(1 - 0.3 * np.maximum(depth, depth[:, None]) ** 2, np.float32, device=device, copy=True)
    sources, microphones = (lw.asarray(ring(side, count), device=device, copy=True) for count in (SHOTS, MICROPHONES))
    now, other = (lw.zeros((SHOTS, side, side), np.float32, device=device) for _ in range(2))
    heard = lw.empty((round(side / WATER), SHOTS, MICROPHONES), np.float32, device=device)
    inside = range(1, side - 1)
    with lw.Queue(device) as queue:
        for step in range(len(heard)):
            phase = (np.pi * (step / PERIOD - 1)) ** 2
            pulse = (1 - 2 * phase) * np.exp(-phase)
            queue.launch(advance, (SHOTS, inside, inside), speed, damping, now, other, sources, pulse)
            now, other = other, now
            queue.launch(listen, (SHOTS, MICROPHONES), now, microphones, heard[step])
    return heard


def misfit(speed, recorded):
    return lw.launch(squared_error, recorded.shape, record(speed), recorded, reduce=operator.add)


def body(side):
    y, x = np.indices((side, side)) / side - 0.5
    lumps = [(0, 0, 0.27, 0.04), (-0.1, -0.08, 0.09, 0.08), (0.1, 0.1, 0.07, -0.12), (0.12, -0.1, 0.04, 0.08)]
    return WATER * (1 + sum(gain * (np.hypot(y - down, x - across) < size) for down, across, size, gain in lumps))


def recover(truth, iterations, device=None):
    """Starts from plain water, and sees only the recordings of `truth`."""
    recorded, with_gradient = record(lw.asarray(truth, np.float32, device=device)), lw.value_and_grad(misfit)

    def objective(flat):
        loss, slope = with_gradient(lw.asarray(flat.reshape(truth.shape), np.float32, device=device), recorded)
        return float(loss), slope.to_numpy().ravel().astype(float)

    with Progress(transient=True) as progress:
        task = progress.add_task("Fitting", total=iterations)
        result = scipy.optimize.minimize(
            objective,
            np.full(truth.size, WATER),
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(0.8 * WATER, 1.2 * WATER),
            options={"maxiter": iterations},
            callback=lambda _: progress.advance(task),
        )
    return result.x.reshape(truth.shape)


def main(side: int = 128, iterations: int = 40, out: Path = Path("wave_speed.png"), device: str = "cpu"):
    found = recover(truth := body(side), iterations, device)
    change = np.clip((np.hstack([truth, found]) / WATER - 1) / 0.13, -1, 1)[..., None]
    colours = np.where(change > 0, [-40, -150, -200], [220, 130, 60]) * change + 250
    for half in (0, side):
        colours[tuple((ring(side, MICROPHONES) + [0, half]).T)] = 0
    Image.fromarray(colours.astype(np.uint8)).resize((640, 320), Image.Resampling.NEAREST).save(out)
    error = np.linalg.norm(found - truth) / np.linalg.norm(WATER - truth)
    print(f"Wrote {out}: the truth, and what was found. {error:.0%} of the first guess's error is left.")


if __name__ == "__main__":
    typer.run(main)
