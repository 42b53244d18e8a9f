"""Times the stencil under mpiexec, with one thread a rank: python -m benchmarks.scaling [RANKS...] [--json]"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.machine import THREADS
from benchmarks.tables import print_table

SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def stencil(ranks: int, size: int, iterations: int) -> dict[str, Any]:
    mpiexec, lanewise = (shutil.which(name, path=SEARCH_PATH) for name in ("mpiexec", "lanewise"))
    if not (mpiexec and lanewise):
        raise typer.BadParameter('mpiexec is missing: pip install ".[mpi]"')
    options = f"--size {size} --iterations {iterations} --device cpu --json".split()
    command = [mpiexec, "-n", str(ranks), lanewise, "demo", "stencil", *options]
    (result,) = json.loads(subprocess.check_output(command, env=os.environ | {"LANEWISE_THREADS": "1"}))["results"]
    return result


def main(
    ranks: Annotated[list[int] | None, typer.Argument(help="Default: powers of two, up to the core count.")] = None,
    size: Annotated[int, typer.Option(min=1)] = 256,
    iterations: Annotated[int, typer.Option(min=1)] = 20,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Exits 1 unless every run has the same bits."""
    counts = sorted({1, *(ranks or (2**power for power in range(THREADS.bit_length())))})
    turns = [{count: stencil(count, size, iterations) for count in counts} for _ in range(repeats)]
    seconds = {count: min(turn[count]["wall_seconds_per_iteration"] for turn in turns) for count in counts}
    same_bits = len({result["sha256"] for turn in turns for result in turn.values()}) == 1
    if as_json:
        print(json.dumps({"size": size, "cores": THREADS, "seconds": seconds, "same_bits": same_bits}, indent=2))
    else:
        rows = []
        for count, taken in seconds.items():
            speedup = seconds[1] / taken
            rows.append([str(count), f"{taken * 1e3:.2f}", f"{speedup:.2f}x", f"{speedup / count:.0%}"])
        print_table(f"{size} cubed, {THREADS} cores", ["Ranks", "ms an iteration", "Speed-up", "Efficiency"], rows)
        print("Every run has the same bits." if same_bits else "The runs DISAGREE.")
    if not same_bits:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
