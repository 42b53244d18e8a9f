"""Times cold compiles of long kernels, against Numba: python -m benchmarks.long_kernels [LINES...]"""

import os
import runpy
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numba
import numpy as np
import typer

import lanewise as lw
from benchmarks.tables import print_table

ITEMS, NUMBA_LINES = 1 << 13, 200
KINDS = {
    "A gather": "v += x[places[i] + {k}]",
    "A divergent `if` with a load": "if v > {k}.5: v -= x[places[i] + {k}]",
    "A `sin` and an `exp`": "v = np.sin(v + np.float32({k})) + np.exp(-v * v)",
    "A scatter": "out[places[i] + {k}] = v",
    "A short loop": "for j in range(places[i] & 3): v += x[j + {k}]",
}
HEADS = {
    "Lanewise": "def run(x, places, out):\n    i = lw.global_id(0)\n    if True:\n",
    "Numba": f"def run(x, places, out):\n    for i in numba.prange({ITEMS}):\n",
}


def seconds(contender: str, line: str, count: int, folder: Path) -> float:
    lines = ["v = x[i]", *(line.format(k=k) for k in range(count)), "out[i] = v"]
    path = folder / f"kernel{time.monotonic_ns()}.py"
    path.write_text(HEADS[contender] + "".join(f"        {line}\n" for line in lines))
    run = runpy.run_path(str(path), {"np": np, "lw": lw, "numba": numba})["run"]
    x, out = np.ones((2, ITEMS + count + 3), np.float32)
    start = time.process_time()
    if contender == "Numba":
        numba.njit(parallel=True)(run)(x, np.arange(ITEMS, dtype=np.int32), out)
    else:
        lw.launch(lw.kernel(run), ITEMS, x, np.arange(ITEMS, dtype=np.int32), out, device="cpu")
    return time.process_time() - start


def main(lengths: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    lengths = lengths or [50, NUMBA_LINES, 500, 1000]
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["LANEWISE_CACHE"] = Path(name), name
        for contender in HEADS:
            seconds(contender, "v += 1", 1, folder)
        rows = []
        for kind, line in KINDS.items():
            times = [seconds("Lanewise", line, count, folder) for count in lengths]
            rows.append([kind, *(f"{each:.2f}" for each in (*times, seconds("Numba", line, NUMBA_LINES, folder)))])
    header = ["Each line has", *map(str, lengths), f"Numba {numba.__version__}, {NUMBA_LINES}"]
    print_table("Seconds of CPU time to the end of a first launch, by lines", header, rows)


if __name__ == "__main__":
    typer.run(main)
