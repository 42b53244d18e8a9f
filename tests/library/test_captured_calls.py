"""The library's queued calls in a graph give the bits that they give by themselves."""

import numpy as np
import pytest

import lanewise as lw


@pytest.mark.skip_on("debug", "opencl", reason="several passes take long to run or to compile")
def test_each_replay_reads_its_arrays_anew(backend_device):
    random, queue = np.random.default_rng(0), lw.Queue(backend_device)
    names = lw.blas.backends(backend_device)
    x, running = (lw.zeros(140_000, np.float32, device=backend_device) for _ in range(2))
    a, total = x[: 40 * 40].reshape(40, 40), lw.zeros(1, np.float32, device=backend_device)
    products = [lw.zeros_like(a) for _ in names]
    with queue.capture() as graph:
        lw.reduce(x, out=total, queue=queue)
        lw.scan(x, exclusive=True, out=running, queue=queue)
        for name, product in zip(names, products, strict=True):
            lw.blas.gemm(a, a, product, backend=name, queue=queue)
    for runner in (queue, lw.Queue(backend_device)):
        x[...] = random.random(x.size, np.float32)
        runner.replay(graph, times=2)
        assert total[0] == lw.reduce(x)
        assert np.array_equal(running.to_numpy(), lw.scan(x, exclusive=True).to_numpy())
        for name, product in zip(names, products, strict=True):
            assert np.array_equal(product.to_numpy(), lw.blas.gemm(a, a, backend=name).to_numpy())


def test_a_total_for_the_host_cannot_be_captured(backend_device):
    x, queue = lw.full(8, 2, np.float32, device=backend_device), lw.Queue(backend_device)
    with pytest.raises(lw.LaunchError, match="captur"), queue.capture():
        lw.reduce(x, queue=queue)
    assert lw.reduce(x, queue=queue) == 16
