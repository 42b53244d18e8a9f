"""Times whole applications against their twins: python -m benchmarks.applications [--device D] [NAMES]"""

import importlib
import importlib.util
import multiprocessing
import pkgutil
import statistics
import tempfile
import time
import traceback
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import lanewise as lw
from benchmarks.applications import worker
from benchmarks.machine import THREADS
from benchmarks.tables import print_table

NAMES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.ispkg]
OURS = "lanewise"
_SETTLE_SECONDS = 0.05
"""The last contender's threads spin for a while."""

Times = dict[str, float]


class Contest:
    """One application's contenders. Each has a process, and they take turns."""

    def __init__(self, name: str, device: str, tiny: bool, cpu_time: bool) -> None:
        self.name, self.device, self.kind = name, device, "gpu" if lw.device(device).kind == "gpu" else "cpu"
        self.application = importlib.import_module(f"benchmarks.applications.{name}")
        self.size, self.clock = "tiny" if tiny else self.kind, time.process_time if cpu_time else time.perf_counter
        peers = self.application.PEERS[self.kind]
        self.libraries = [OURS, *filter(importlib.util.find_spec, peers)]
        if missing := [peer for peer in peers if peer not in self.libraries]:
            print(f"{name}: {' and '.join(missing)} missing")

    def _process(self, cache: str | None = None) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), worker.configure, (self.kind, cache))

    def _start(self, process: ProcessPoolExecutor, library: str) -> Future[tuple[float, object]]:
        time.sleep(_SETTLE_SECONDS)
        device = self.device if library == OURS else self.kind
        return process.submit(worker.timed_run, self.name, library, self.size, device, self.clock)

    def warm(self, repeats: int) -> tuple[Times, list[str]]:
        """The best of each one's later runs, and the peers whose results differ from ours."""
        with ExitStack() as stack:
            processes = {library: stack.enter_context(self._process()) for library in self.libraries}
            runs = {library: partial(self._start, process, library) for library, process in processes.items()}
            first = {library: run() for library, run in runs.items()}  # They compile side by side.
            ours, *theirs = (future.result()[1] for future in first.values())
            turns = [{library: run().result()[0] for library, run in runs.items()} for _ in range(repeats)]
        peers = zip(self.libraries[1:], theirs, strict=True)
        differing = [peer for peer, result in peers if not self.application.agrees(ours, result)]
        return {library: min(turn[library] for turn in turns) for library in runs}, differing

    def first_run(self, cache: str) -> Times:
        times = {}
        for library in self.libraries:
            with self._process(cache) as process:
                times[library] = self._start(process, library).result()[0]
        return times


def show(title: str, results: dict[str, Times]) -> None:
    libraries = list(dict.fromkeys(library for times in results.values() for library in times))
    rows, ratios = [], []
    for name, times in results.items():
        rows.append([name, *(f"{times[library]:.3f}" if library in times else "" for library in libraries)])
        if theirs := [seconds for library, seconds in times.items() if library != OURS]:
            ratios.append(min(theirs) / times[OURS])
            rows[-1].append(f"{ratios[-1]:.2f}×")
    if len(ratios) > 1:
        rows.append(["Geometric mean", *[""] * len(libraries), f"{statistics.geometric_mean(ratios):.2f}×"])
    print_table(title, ["Application", *libraries, "Best peer over ours"], rows)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Among {', '.join(NAMES)}.")] = None,
    device: str = "cpu",
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 3,
    cold: Annotated[bool, typer.Option(help="Also times a new process, with an empty cache and a full one.")] = False,
    tiny: Annotated[bool, typer.Option(help="Small inputs, to see that the twins agree.")] = False,
    cpu_time: Annotated[bool, typer.Option(help="Counts the process's CPU time, for a busy machine.")] = False,
) -> None:
    if unknown := set(names or ()) - set(NAMES):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: the applications are {', '.join(NAMES)}.")
    warm, emptied, filled, problems = {}, {}, {}, []
    for name in names or NAMES:
        contest = Contest(name, device, tiny, cpu_time)
        try:
            warm[name], differing = contest.warm(repeats)
            problems += [f"{name}: {peer} disagrees" for peer in differing]
            if cold:
                with tempfile.TemporaryDirectory() as cache:
                    emptied[name], filled[name] = contest.first_run(cache), contest.first_run(cache)
        except Exception:
            problems.append(f"{name} failed: {traceback.format_exc()}")
    show(
        f"Seconds of a warm run, from the host's arrays and back, on {lw.device(device).name}; {THREADS} threads", warm
    )
    if cold:
        show("A new process's first run, with its imports and a full cache", filled)
        show("The same with an empty cache", emptied)
    print(*problems or ["The twins agree."], sep="\n")
    raise typer.Exit(bool(problems))


if __name__ == "__main__":
    typer.run(main)
