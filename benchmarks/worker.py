"""Runs one contender in a process of its own, which is idle whenever another is being timed."""

import multiprocessing
import os
import sys
import time
from concurrent.futures import Future, ProcessPoolExecutor
from unittest import mock

import numpy as np

from benchmarks.cases import Case
from benchmarks.contenders import Configurations, Contender, Run
from benchmarks.machine import THREADS
from benchmarks.suites import CASES

_THREAD_VARIABLES = ("LANEWISE_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_HOPELESS = 2
"""A configuration that takes this many times as long as the best is not tried again."""

# In a worker's process: the case, which owns the memory that the configurations point into, and its first output.
_loaded: tuple[Case, np.ndarray, Configurations]
_chosen: Run


class Worker:
    def __init__(self, contender: Contender) -> None:
        self.contender = contender
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        environment = dict.fromkeys(_THREAD_VARIABLES, str(THREADS)) | contender.environment
        path = [*contender.import_path, *sys.path]
        with mock.patch.dict(os.environ, environment), mock.patch.object(sys, "path", path):
            self.version = self._process.submit(contender.version)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()

    def load(self, name: str) -> Future[bool]:
        """Builds and compiles a case, which all workers may do at once. False if there is no twin."""
        return self._process.submit(_load, self.contender, name)

    def choose(self, rounds: int) -> tuple[str, np.ndarray]:
        """Picks the fastest configuration, and gives its label and result."""
        return self._process.submit(_choose, self.contender, rounds).result()

    def time(self, budget: float) -> float:
        """The seconds of the best run, in a turn of about `budget` seconds."""
        return self._process.submit(_take_turn, budget).result()


def best_time(run: Run, budget: float) -> float:
    """The best of at least two runs, unless one is long: the first may find its threads asleep and its caches cold."""
    times: list[float] = []
    while sum(times) < budget or (len(times) < 2 and sum(times) < 0.05):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def _load(contender: Contender, name: str) -> bool:
    global _loaded
    case = CASES[name]()
    start, configurations = case.output.copy(), contender.configurations(case)
    _loaded = case, start, configurations
    for run in list(configurations.values())[:1]:
        run()
    _fall_idle()
    return bool(configurations)


def _choose(contender: Contender, rounds: int) -> tuple[str, np.ndarray]:
    global _chosen
    case, start, configurations = _loaded
    best = dict.fromkeys(configurations, float("inf"))
    for _ in range(rounds):
        if len(best) > 1:
            best = {label: min(seconds, best_time(configurations[label], 0.01)) for label, seconds in best.items()}
            best = {label: seconds for label, seconds in best.items() if seconds < _HOPELESS * min(best.values())}
    label = min(best, key=best.__getitem__)
    _chosen = configurations[label]
    result = contender.result(case, _chosen, start)
    _fall_idle()
    return label, result


def _take_turn(budget: float) -> float:
    seconds = best_time(_chosen, budget)
    _fall_idle()
    return seconds


def _fall_idle(step: float = 0.01) -> None:
    """Returns once this process's threads have stopped spinning."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 10:
            return
    raise RuntimeError("a contender's threads keep spinning, which would slow the others")
