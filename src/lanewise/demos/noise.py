"""A Perlin turbulence image: helpers, a table and branches, timed on each device and on one lane."""

import hashlib
import math
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

import lanewise as lw
from lanewise.demos import Report
from lanewise.runtime.device import cpu_variant

OCTAVES = 8
TOLERANCE = 0.0002

Real = TypeVar("Real", np.floating, np.ndarray)
"""A number in the kernel, and a whole array of them in the reference."""

# Ken Perlin's permutation, twice. A tuple is a table: any index may read it.
PERMUTATION = 2 * (
    151, 160, 137, 91, 90, 15, 131, 13, 201, 95, 96, 53, 194, 233, 7, 225, 140, 36, 103, 30, 69, 142, 8, 99, 37, 240,
    21, 10, 23, 190, 6, 148, 247, 120, 234, 75, 0, 26, 197, 62, 94, 252, 219, 203, 117, 35, 11, 32, 57, 177, 33, 88,
    237, 149, 56, 87, 174, 20, 125, 136, 171, 168, 68, 175, 74, 165, 71, 134, 139, 48, 27, 166, 77, 146, 158, 231, 83,
    111, 229, 122, 60, 211, 133, 230, 220, 105, 92, 41, 55, 46, 245, 40, 244, 102, 143, 54, 65, 25, 63, 161, 1, 216,
    80, 73, 209, 76, 132, 187, 208, 89, 18, 169, 200, 196, 135, 130, 116, 188, 159, 86, 164, 100, 109, 198, 173, 186,
    3, 64, 52, 217, 226, 250, 124, 123, 5, 202, 38, 147, 118, 126, 255, 82, 85, 212, 207, 206, 59, 227, 47, 16, 58,
    17, 182, 189, 28, 42, 223, 183, 170, 213, 119, 248, 152, 2, 44, 154, 163, 70, 221, 153, 101, 155, 167, 43, 172, 9,
    129, 22, 39, 253, 19, 98, 108, 110, 79, 113, 224, 232, 178, 185, 112, 104, 218, 246, 97, 228, 251, 34, 242, 193,
    238, 210, 144, 12, 191, 179, 162, 241, 81, 51, 145, 235, 249, 14, 239, 107, 49, 192, 214, 31, 181, 199, 106, 157,
    184, 84, 204, 176, 115, 121, 50, 45, 127, 4, 150, 254, 138, 236, 205, 93, 222, 114, 67, 29, 24, 72, 243, 141, 128,
    195, 78, 66, 215, 61, 156, 180,
)  # fmt: skip


def fade(t: Real) -> Real:
    t3 = t * t * t
    t4 = t3 * t
    return 6 * t4 * t - 15 * t4 + 10 * t3


def blend(weight: Real, low: Real, high: Real) -> Real:
    return (1 - weight) * low + weight * high


def corner(i: int, j: int, k: int, x: Real, y: Real, z: Real) -> Real:
    h = PERMUTATION[PERMUTATION[PERMUTATION[i] + j] + k] & 15
    u = x if h < 8 or h in (12, 13) else y
    v = y if h < 4 or h in (12, 13) else z
    return (-u if h & 1 else u) + (-v if h & 2 else v)


def split(position: np.floating) -> tuple[int, np.floating]:
    cell = math.floor(position)
    return cell & 255, position - cell


def noise(x: Real, y: Real, z: Real, split: Callable = split, corner: Callable = corner) -> Real:
    """Perlin's noise at a point. `reference` passes a `split` and a `corner` that take whole arrays."""
    i, dx = split(x)
    j, dy = split(y)
    k, dz = split(z)

    def edge(b: int, c: int) -> Real:
        low = corner(i, j + b, k + c, dx, dy - b, dz - c)
        high = corner(i + 1, j + b, k + c, dx - 1, dy - b, dz - c)
        return blend(fade(dx), low, high)

    front = blend(fade(dy), edge(0, 0), edge(1, 0))
    back = blend(fade(dy), edge(0, 1), edge(1, 1))
    return blend(fade(dz), front, back)


@lw.kernel
def turbulence(image: np.ndarray) -> None:
    row, column = lw.global_id()
    height, width = image.shape
    x = -10 + column * (np.float32(20) / width)
    y = -10 + row * (np.float32(20) / height)
    total, frequency, amplitude = np.float32(0), np.float32(1), np.float32(1)
    for _ in range(OCTAVES):
        total += abs(amplitude * noise(frequency * x, frequency * y, frequency * 0.6))
        frequency *= 1.99
        amplitude *= 0.6
    image[row, column] = total * 0.5


def reference(size: int) -> np.ndarray:
    """The same image from NumPy's whole-array operations."""
    table = np.array(PERMUTATION, np.int32)

    def split_all(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cell = np.floor(position)
        return cell.astype(np.int32) & 255, position - cell

    def corner_all(
        i: np.ndarray, j: np.ndarray, k: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        h = table.take(table.take(table.take(i) + j) + k) & 15
        extra = (h == 12) | (h == 13)
        u, v = np.where((h < 8) | extra, x, y), np.where((h < 4) | extra, y, z)
        return np.where(h & 1, -u, u) + np.where(h & 2, -v, v)

    image = np.zeros((size, size), np.float32)
    axis = -10 + np.arange(size, dtype=np.float32) * (np.float32(20) / size)
    for top in range(0, size, 32):
        frequency = amplitude = np.float32(1)
        for _ in range(OCTAVES):
            x, y, z = frequency * axis, frequency * axis[top : top + 32, None], np.asarray(frequency * 0.6)
            image[top : top + 32] += abs(amplitude * noise(x, y, z, split_all, corner_all))
            frequency *= 1.99
            amplitude *= 0.6
    return image * 0.5


def render(
    device: lw.Device, size: int, iterations: int, group: tuple[int, ...] | None
) -> tuple[np.ndarray, float, float]:
    """The image, and the best times in seconds of the kernel alone and with the transfer to the host."""
    image = np.empty((size, size), np.float32)
    on_device = lw.empty(image.shape, image.dtype, device=device)
    kernel_times, total_times = [], []
    with lw.Queue(device, profile=True) as queue:
        for _ in range(1 + iterations):
            start = time.perf_counter()
            event = queue.launch(turbulence, image.shape, on_device, group_size=group)
            queue.copy(image, on_device).wait()
            total_times.append(time.perf_counter() - start)
            kernel_times.append(event.elapsed)
    return image, min(kernel_times[1:]), min(total_times[1:])  # the first pass compiles


def compare(image: np.ndarray, expected: np.ndarray) -> Report:
    errors = np.abs(image - expected)
    wrong = np.argwhere(~(errors <= TOLERANCE))
    if len(wrong) == 0:
        return {"passed": True, "largest_error": float(errors.max())}
    row, column = wrong[0].tolist()
    mismatch = f"pixel ({row}, {column}) is {image[row, column]}, not {expected[row, column]}"
    return {"passed": False, "mismatch": mismatch}


def run(
    devices: list[lw.Device], size: int, iterations: int, group: tuple[int, ...] | None
) -> tuple[Report, np.ndarray]:
    """The report, and the first device's image."""
    expected = reference(size)
    contenders = {device.id: device for device in devices} | {"serial": cpu_variant("serial", threads=1)}
    renders = {label: render(device, size, iterations, group) for label, device in contenders.items()}
    _, serial_seconds, _ = renders["serial"]
    results = [
        {
            "device": label,
            "name": contenders[label].name,
            "kernel_seconds": kernel_seconds,
            "total_seconds": total_seconds,
            "speedup": serial_seconds / kernel_seconds,
            "sha256": hashlib.sha256(image.astype("<f4").tobytes()).hexdigest(),
            **compare(image, expected),
        }
        for label, (image, kernel_seconds, total_seconds) in renders.items()
    ]
    return {"size": size, "iterations": iterations, "results": results}, renders[devices[0].id][0]


def show(report: Report) -> None:
    print(f"Perlin turbulence, {report['size']} x {report['size']}, best of {report['iterations']}")
    print(f"{'device':<10}{'kernel':>14}{'with transfers':>17}{'speed-up':>11}   against NumPy")
    for result in report["results"]:
        times = f"{result['kernel_seconds'] * 1e3:>11.3f} ms{result['total_seconds'] * 1e3:>14.3f} ms"
        verdict = f"largest error {result['largest_error']:g}" if result["passed"] else result["mismatch"]
        print(f"{result['device']:<10}{times}{result['speedup']:>10.1f}x   {verdict}")
    print(f"Wrote {report['out']}")
