"""In CUDA C, with CuPy's sort and scan."""

from pathlib import Path

import cupy as cp
import numpy as np

from benchmarks.applications.molecular_dynamics import CUTOFF, LIFE, MOST_NEIGHBOURS, REACH, REPORT, SHIFT, TIME_STEP

CONSTANTS = {"CUTOFF": CUTOFF, "REACH": REACH, "SHIFT": SHIFT, "TIME_STEP": TIME_STEP}
OPTIONS = "--use_fast_math", *(f"-D{name}=({value}f)" for name, value in CONSTANTS.items())
MODULE = cp.RawModule(code=Path(__file__).with_name("kernels.cu").read_text(), options=OPTIONS)
KERNELS = {name: MODULE.get_function(name) for name in "count_cells list_neighbours kick drift energies".split()}


def run(position, velocity, side, steps, device):
    n, cells, side, history = len(position), int(side / REACH), np.float32(side), []

    def launch(name, *arguments):
        KERNELS[name](((n + 127) // 128,), (128,), (np.int32(n), *arguments))

    x, v = cp.zeros((n, 4), np.float32), cp.zeros((n, 4), np.float32)
    x[:, :3], v[:, :3] = cp.asarray(position), cp.asarray(velocity)
    lists = cp.empty((MOST_NEIGHBOURS, n), np.int32), cp.empty(n, np.int32)
    cell, shares = cp.empty(n, np.int32), cp.empty((2, n), np.float32)
    for step in range(steps + 1):
        if step:
            launch("kick", side, x, v, *lists)
            launch("drift", x, v)
        if step % LIFE == 0:
            crowd = cp.zeros(cells**3 + 1, np.int32)
            launch("count_cells", side, np.int32(cells), x, cell, crowd)
            order = cp.argsort(cell)
            x, v = x[order], v[order]
            launch("list_neighbours", side, np.int32(cells), x, cp.cumsum(crowd, dtype=np.int32), *lists)
        if step % REPORT == 0:
            launch("energies", side, x, v, *lists, shares)
            history.append(cp.stack([shares[0].sum(), shares[1].sum()]))
    return cp.stack(history).get()
