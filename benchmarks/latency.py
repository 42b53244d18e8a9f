"""Times a small launch, a cold compile, and a new process with a warm cache: python -m benchmarks.latency [--json]"""

import compileall
import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Annotated

import typer

import lanewise as lw
from benchmarks.machine import ROOT, THREADS
from benchmarks.tables import print_table

CONTENDERS = {"Lanewise": "lanewise", "Numba": "numba", "Taichi": "taichi"}
MEASURES = {
    "small_launch": ("A small launch, against a serial loop, µs", 1e6),
    "parallel_launch": ("The same, against a parallel loop, µs", 1e6),
    "cold_compile": ("First noise from a cold cache, ms", 1e3),
    "warm_process": ("A new process until noise is drawn, ms", 1e3),
}


def probe(module: str, task: str, cache: str) -> tuple[float, float]:
    """Runs one probe in a new process. Gives the seconds that it reports, and those until it did."""
    caches = dict.fromkeys(("LANEWISE_CACHE", "NUMBA_CACHE_DIR", "TI_OFFLINE_CACHE_FILE_PATH"), cache)
    threads = dict.fromkeys(("LANEWISE_THREADS", "NUMBA_NUM_THREADS"), str(THREADS))
    command = [sys.executable, "-m", "benchmarks.probes", module, task]
    start = time.time()
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | caches | threads, text=True)
    seconds, finished = map(float, output.splitlines()[-1].split())
    return seconds, finished - start


def one_turn(module: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        cold_compile, _ = probe(module, "noise", cache)
        _, warm_process = probe(module, "noise", cache)
        launches = {task: probe(module, task, cache)[0] for task in ("small_launch", "parallel_launch")}
    return launches | {"cold_compile": cold_compile, "warm_process": warm_process}


def main(
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 3,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    for folder in (*lw.__path__, ROOT / "benchmarks"):
        compileall.compile_dir(folder, quiet=1)  # pip has done this for the peers, but not for a checkout
    present = {name: module for name, module in CONTENDERS.items() if importlib.util.find_spec(module)}
    turns = [{name: one_turn(module) for name, module in present.items()} for _ in range(repeats)]
    best = {measure: {name: min(turn[name][measure] for turn in turns) for name in present} for measure in MEASURES}
    missing = [name for name in CONTENDERS if name not in present]
    versions = {name: importlib.metadata.version(module) for name, module in present.items() if name != "Lanewise"}
    if as_json:
        print(json.dumps({"seconds": best, "versions": versions, "missing": missing}, indent=2))
        return
    rows = []
    for measure, (label, scale) in MEASURES.items():
        ours = best[measure]["Lanewise"]
        rows.append([label, *(f"{seconds * scale:.2f} ({seconds / ours:.2f}×)" for seconds in best[measure].values())])
    peers = "".join(f"; {name} {version}" for name, version in versions.items())
    print_table(f"Best of {repeats}, with each time over Lanewise's{peers}", ["", *present], rows)
    for name in missing:
        print(f"{name} is missing: pip install {CONTENDERS[name]}")


if __name__ == "__main__":
    typer.run(main)
