"""The benchmark's five losses against their JAX twins, and a seeded slice of the fuzzer's chains of launches."""

import contextlib

import numpy as np
import pytest
import testing_devices
from fuzz.check import Target
from fuzz.gradients import chains
from fuzz.workers import Worker

import lanewise as lw
from benchmarks.programs.differentiated import LOSSES

PLANTED_BUG = """
from lanewise.gradients.reverse.tape import Tape
Tape._set_aside = lambda self, store, queue: self._current.pop(store)
"""


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_agrees_with_jax(name):
    jax = pytest.importorskip("jax")
    make, sizes = LOSSES[name]
    ours, twin, arguments, chosen = make(sizes["tiny"])
    value, slopes = lw.value_and_grad(ours, chosen)(*arguments)
    expected = jax.jit(jax.value_and_grad(twin(jax), chosen))(*arguments)
    for found, right in zip((value, *slopes), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(found - right) < 1e-4 * np.linalg.norm(right)


def test_random_chains_agree_with_one_tape_of_numbers_and_a_planted_bug_does_not():
    target, sources = Target(testing_devices.names_in("cpu")[0]), [str(chains.generate(s, True)) for s in range(3)]
    with contextlib.closing(Worker(patience=120)) as worker:
        assert [worker.check(source, target) for source in sources] == [None] * len(sources)
        assert any(worker.check(PLANTED_BUG + source, target) for source in sources)
