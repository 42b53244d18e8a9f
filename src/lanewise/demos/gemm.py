"""A matrix product through a BLAS, on padded column-major matrices in shared memory."""

import statistics
import time

import numpy as np

import lanewise as lw
from lanewise.demos import Report

DTYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
TRANSPOSE_CODES = {"N": 0, "T": 1, "C": 3}


def padded_rows(rows: int, dtype: np.dtype) -> int:
    """Whole cache lines, but not a multiple of 512 bytes: such columns would compete for the same cache sets."""
    length = lw.round_up(rows * dtype.itemsize, 64)
    return (length + 64 if length % 512 == 0 else length) // dtype.itemsize


def matrix(name: str, shape: tuple[int, int], leading: int, dtype: np.dtype, device: lw.Device) -> lw.Array:
    rows, columns = shape
    if leading == -1:
        leading = padded_rows(rows, dtype)
    elif leading < rows:
        raise lw.LaunchError(f"LD{name} is {leading}, but {name} has {rows} rows: give at least that, or -1")
    array = lw.empty((leading, columns), dtype, device=device, memory="shared", order="F")[:rows]
    random = np.random.default_rng(ord(name))
    with array.host() as view:
        view[...] = random.uniform(-0.5, 0.5, shape)
        if dtype.kind == "c":
            view.imag = random.uniform(-0.5, 0.5, shape)
    return array


def transposed(array: np.ndarray, how: str) -> np.ndarray:
    if how == "N":
        return array
    return array.T if how == "T" else array.conj().T


def run(
    device: lw.Device,
    precision: str,
    transposes: tuple[str, ...],
    sizes: tuple[int, ...],
    iterations: int,
    leading: tuple[int, ...],
    backend: str | None,
) -> Report:
    dtype, (trans_a, trans_b), (m, n, k) = np.dtype(DTYPES[precision]), transposes, sizes
    a = matrix("A", (m, k) if trans_a == "N" else (k, m), leading[0], dtype, device)
    b = matrix("B", (k, n) if trans_b == "N" else (n, k), leading[1], dtype, device)
    c = matrix("C", (m, n), leading[2], dtype, device)

    backend = backend or lw.blas.backends(device)[0]
    times = []
    with lw.Queue(device) as queue:
        for _ in range(1 + iterations):
            start = time.perf_counter()
            lw.blas.gemm(a, b, c, alpha=1, beta=0, trans_a=trans_a, trans_b=trans_b, backend=backend, queue=queue)
            queue.wait()
            times.append(time.perf_counter() - start)
    best, mean = min(times[1:]), statistics.fmean(times[1:])  # the first call warms up

    expected = transposed(a.to_numpy(), trans_a) @ transposed(b.to_numpy(), trans_b)
    error = float(np.abs(c.to_numpy() - expected).max())
    operations = 2 * m * n * k * (4 if dtype.kind == "c" else 1)
    result = {
        "device": device.id,
        "name": device.name,
        "backend": backend,
        "bw": (m * k + k * n + m * n) * dtype.itemsize / best / 1e9,
        "gflopmax": operations / best / 1e9,
        "gflopmean": operations / mean / 1e9,
        "smin": best,
        "smean": mean,
        "largest_error": error,
        "passed": error <= 4 * k * float(np.finfo(dtype.name).eps),
    }
    problem = {"precision": precision, "transposes": transposes, "sizes": sizes, "leading_dimensions": leading}
    return {**problem, "iterations": iterations, "results": [result]}


def show(report: Report) -> None:
    (result,) = report["results"]
    print(f"{result['device']}: {result['name']}, {result['backend']} back end, {report['iterations']} iterations")
    print(f"largest error against NumPy: {result['largest_error']:.3g}{'' if result['passed'] else '  MISMATCH'}")
    codes = [TRANSPOSE_CODES[how] for how in report["transposes"]]
    figures = [f"{result[name]:g} ({name})" for name in ("bw", "gflopmax", "gflopmean", "smin", "smean")]
    print(f"{report['precision']}GEMM", *codes, *report["sizes"], *report["leading_dimensions"], *figures, sep=",")
