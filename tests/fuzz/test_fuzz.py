"""A seeded slice of the fuzzer, the kernels with which it has found bugs, and proof that it can find them."""

import contextlib
from pathlib import Path

import pytest
import testing_devices

from fuzz import idioms
from fuzz.check import Target, target_for
from fuzz.elements import generator as elements
from fuzz.generator import generate
from fuzz.library import generator as library
from fuzz.python_forms import FORMS
from fuzz.shrink import shrink
from fuzz.workers import Worker

KERNELS = {"cpu": 24, "opencl": 6, "cuda": 24}
REGRESSIONS = sorted(Path(__file__).with_name("regressions").glob("*.txt"))

PLANTED_BUGS = {
    "narrowing takes every integer to fit 32 bits": """
from lanewise.transforms.lower import narrow
narrow.Narrower._fitting = lambda self, *intervals: narrow.I32
""",
    "the ranges take every clamp and remainder to be idle": """
from lanewise.analysis import ranges
ranges.Ranges._unchanged = lambda self, op, x, y: 0
""",
    "simplifying reuses a load after a store": """
from lanewise.transforms.scalar import simplify
forget = simplify.Simplifier._forget
simplify.Simplifier._forget = lambda self, ops: forget(self, [op for op in ops if op.code != "store"])
""",
}


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """With a cache of its own, which a planted bug may spoil."""
    monkeypatch.setenv("LANEWISE_CACHE", str(tmp_path))
    with contextlib.closing(Worker(patience=120)) as worker:
        yield worker


def names_like(device, request):
    names = testing_devices.choose(request.config.getoption("--devices"))
    return [name for name in names if testing_devices.backend_of(name) == device.backend]


@pytest.mark.needs("float64", "exact")
def test_random_kernels_agree_with_cpython(compiled_device, worker, request):
    for seed in range(KERNELS[compiled_device.backend]):
        target = target_for(seed, names_like(compiled_device, request))
        failure = worker.check(str(generate(seed)), target)
        assert not failure, f"seed {seed} on {target}: {failure.details}"


@pytest.mark.needs("float64", "exact")
def test_random_structures_agree_with_numpy(compiled_device, worker, request):
    for seed in range(3):
        target = target_for(seed, names_like(compiled_device, request))
        failure = worker.check(str(elements.generate(seed, brief=True)), target)
        assert not failure, f"seed {seed} on {target}: {failure.details}"


def test_random_generators_and_patterns_agree_with_cpython(worker):
    target = Target(testing_devices.names_in("cpu")[0])
    for seed in range(6):
        failure = worker.check(str(generate(seed, brief=True, more=FORMS)), target)
        assert not failure, f"seed {seed}: {failure.details}"


def test_random_idioms_agree_with_cpython(worker):
    for seed in range(6):
        program = idioms.generate(seed, brief=True)
        failure = worker.check(str(program), Target(testing_devices.names_in("cpu")[0], forced=program.favoured))
        assert not failure, f"seed {seed}: {failure.details}"


def test_random_calls_of_the_library_agree_with_numpy(worker):
    target = Target(testing_devices.names_in("cpu")[0])
    for seed in range(2):
        failure = worker.check(str(library.generate(seed, brief=True)), target)
        assert not failure, f"seed {seed}: {failure.details}"


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_a_kernel_that_once_failed(path, worker, request):
    source = path.read_text()
    target = Target.of_saved(source)
    if target.device not in testing_devices.choose(request.config.getoption("--devices")):
        pytest.skip(f"it failed on {target.device}")
    assert worker.check(source, target) is None


@pytest.mark.slow
@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(bug, worker):
    """To be quick, it tries only kernels with overlapping arguments, which can show all three."""
    target = Target(testing_devices.names_in("cpu")[0])
    sources = (source for source in map(str, map(generate, range(200))) if "data.alias" in source)
    failures = (worker.check(PLANTED_BUGS[bug] + source, target) for source in sources)
    assert next(filter(None, failures)).kind in ("wrong result", "wrong fault", "missed fault", "stray store", "crash")


def test_a_crash_and_a_hang_are_reported(worker):
    target, sound = Target("debug"), str(generate(0))
    assert worker.check("import os; os._exit(3)", target).kind == "crash"
    assert worker.check(sound, target) is None
    worker.patience = 0.1
    assert worker.check("import time; time.sleep(60)", target).kind == "hang"


def test_shrinking_keeps_the_failure_and_little_else():
    program = next(program for program in map(generate, range(100)) if "lw.barrier()" in str(program))
    before = str(program.body)
    after = str(shrink(program, lambda source: "lw.barrier()" in source).body)
    assert "lw.barrier()" in after and len(after) < len(before) / 3
