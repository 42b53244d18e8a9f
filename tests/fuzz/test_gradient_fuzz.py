"""A seeded slice of the gradients' fuzzers, and proof that they can find bugs in the rules."""

import contextlib

import pytest
import testing_devices

from fuzz.check import Target
from fuzz.kinds import GENERATORS
from fuzz.workers import Worker

pytestmark = pytest.mark.slow

PLANTED_BUGS = {
    "a product's partial derivatives change places": """
from lanewise.transforms.autodiff import cotangents, partials
cotangents.partials = lambda b, op, *rest: partials.partials(b, op, *rest)[:: -1 if op.code == "mul" else 1]
""",
    "what a store overwrites keeps its cotangent": """
from lanewise.transforms.autodiff import cotangents
cotangents.Sweep._forget_cell = lambda self, store, offset: None
""",
    "the sweep back skips a loop's whole passes": """
from lanewise.transforms.autodiff import cotangents
cotangents.Sweep._whole_passes = lambda self, loop, passes: None
""",
}


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """With a cache of its own, which a planted bug may spoil."""
    monkeypatch.setenv("LANEWISE_CACHE", str(tmp_path))
    with contextlib.closing(Worker(patience=120)) as worker:
        yield worker


@pytest.mark.needs("float64", "exact")
def test_random_gradients_agree_with_debug(compiled_device, worker):
    name = next(n for n in testing_devices.choose() if testing_devices.open_device(n) == compiled_device)
    for kind in ("derivatives", "gradients"):
        for seed in range(1 if compiled_device.backend == "opencl" else 2):
            failure = worker.check(str(GENERATORS[kind](seed, brief=True)), Target(name))
            assert not failure, f"{kind}, seed {seed}: {failure.details}"


@pytest.mark.parametrize("bug", PLANTED_BUGS)
def test_a_planted_bug_is_caught(bug, worker):
    """To be quick, it tries first the kernels that are short and have a loop and a product."""
    sources = (str(GENERATORS["gradients"](seed, brief=True)) for seed in range(400))
    likely = sorted((text for text in sources if all(word in text for word in ("vjp", "    for ", " * "))), key=len)
    target = Target(testing_devices.names_in("cpu")[0])
    failures = (worker.check(PLANTED_BUGS[bug] + source, target) for source in likely)
    assert next(filter(None, failures)).kind == "wrong vjp"
