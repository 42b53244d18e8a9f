"""How fast this machine's cores read memory, by other people's code: python -m benchmarks.bandwidth"""

import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.machine import THREADS


def read_bandwidth(values: np.ndarray, repeats: int = 5) -> float:
    """Bytes a second over a `float32` vector: the better of NumPy's `max` on every core and its BLAS's `dot`."""
    parts = np.array_split(values.view(np.int32), THREADS)
    half = len(values) // 2
    with ThreadPoolExecutor(THREADS) as threads:
        readers = (lambda: list(threads.map(np.max, parts)), lambda: values[:half] @ values[-half:])
        return values.nbytes / min(min(timeit.repeat(read, number=1, repeat=repeats)) for read in readers)


if __name__ == "__main__":
    print(f"{THREADS} threads read 1 GiB at {read_bandwidth(np.ones(2**28, np.float32)) / 1e9:.1f} GB/s")
