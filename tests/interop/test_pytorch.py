"""Tensors that have no memory, and what PyTorch must hear of a launch."""

import numpy as np
import pytest

import lanewise as lw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skip_on("debug", "opencl", reason="PyTorch runs on the CPU and on CUDA")


@lw.kernel
def double(x, out):
    i = lw.global_id()
    out[i] = 2 * x[i]


def shrunk(where, nbytes):
    tensor = torch.ones(2**20, device=where)
    view = tensor[2**19 :]
    tensor.untyped_storage().resize_(nbytes)
    return view


def fake(where):
    with torch._subclasses.FakeTensorMode():
        return torch.ones(2**20, device=where)[2**19 :]


class Wrapper(torch.Tensor):
    """As a DTensor is."""

    @classmethod
    def __torch_dispatch__(cls, *_, **__):
        raise NotImplementedError


WITHOUT_MEMORY = {
    "freed": lambda where: shrunk(where, 0),
    "short": lambda where: shrunk(where, 2**21 + 8),
    "fake": fake,
    "wrapper": lambda where: torch.Tensor._make_wrapper_subclass(
        Wrapper, (8,), (1,), storage_offset=2**19, device=where
    ),
    "zeros": lambda where: torch._efficientzerotensor(8, device=where),
    "functional": lambda where: torch._to_functional_tensor(torch.ones(8, device=where)),
    "meta": lambda where: torch.ones(8, device="meta"),
    "sparse": lambda where: torch.ones(8, device=where).to_sparse(),
}


@pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")
@pytest.mark.parametrize("kind", WITHOUT_MEMORY)
def test_a_tensor_without_memory_is_refused(backend_device, kind):
    empty, good = WITHOUT_MEMORY[kind](backend_device.id), torch.ones(8, device=backend_device.id)
    queue = lw.Queue(backend_device)
    for _ in range(3):  # A launch like an earlier one is checked too.
        lw.launch(double, 1, good, good)
        queue.launch(double, 1, good, good).wait()
    for use in (
        lambda: lw.launch(double, 1, empty, good),
        lambda: queue.launch(double, 1, good, empty),
        lambda: queue.fill(empty, 1),
        lambda: lw.reduce(empty),
        lambda: lw.asarray(empty),
    ):
        with pytest.raises(lw.LaunchError, match="Argument `(x|out|array|obj)`"):
            use()


def test_a_dtensor_is_refused_and_its_local_part_is_not():
    distributed = pytest.importorskip("torch.distributed.tensor")
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
    try:
        x = distributed.DTensor.from_local(torch.ones(4), distributed.init_device_mesh("cpu", (1,)))
        with pytest.raises(lw.LaunchError, match=r"`x` is a DTensor.*to_local\(\)"):
            lw.launch(double, 4, x, x)
        lw.launch(double, 4, x.to_local(), x.to_local())
        assert x.to_local().tolist() == [2] * 4
    finally:
        torch.distributed.destroy_process_group()


WRITES = {
    "launch": lambda queue, source, target: lw.launch(double, 4, source, target),
    "queued": lambda queue, source, target: queue.launch(double, 4, source, target),
    "copy": lambda queue, source, target: queue.copy(target, source),
    "scan": lambda queue, source, target: lw.scan(source, out=target),
    "gemm": lambda queue, source, target: lw.blas.gemm(
        source.reshape(2, 2), source.reshape(2, 2), target.reshape(2, 2)
    ),
}


@pytest.mark.parametrize("wrap", [torch.Tensor.detach, lw.asarray])
@pytest.mark.parametrize("write", WRITES)
def test_autograd_hears_of_each_write_and_of_no_read(backend_device, write, wrap):
    weights = torch.ones(4, device=backend_device.id, requires_grad=True)
    read, written, queue = torch.ones_like(weights), torch.ones_like(weights), lw.Queue(backend_device)
    source, target = wrap(read), wrap(written)
    for _ in range(4):
        fine, spoilt = (weights * read).sum(), (weights * written).sum()
        WRITES[write](queue, source, target)
        queue.wait()
        assert lw.asarray(source).to_numpy().tolist() == torch.autograd.grad(fine, weights)[0].tolist() == [1] * 4
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            spoilt.backward()


def test_inference_tensors_and_subclasses_are_written(backend_device):
    class Labelled(torch.Tensor):
        pass

    with torch.inference_mode():
        x = torch.ones(4, device=backend_device.id)
    for out in (x.clone().as_subclass(Labelled), torch.nn.Parameter(x.clone(), False), x, x):
        expected = (2 * x).tolist()
        lw.launch(double, 4, x, out)
        assert out.tolist() == expected


def jit_trace(function, x):
    return torch.jit.trace(function, x)


def fx_trace(function, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(x)


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("trace", [jit_trace, fx_trace])
def test_a_trace_is_refused_and_a_custom_op_is_traced(trace):
    def doubled(x: torch.Tensor) -> torch.Tensor:
        out = torch.zeros_like(x)
        lw.launch(double, 4, x, out)
        return out

    x = torch.ones(4)
    assert doubled(x).tolist() == doubled(x).tolist() == [2] * 4
    with pytest.raises(lw.LaunchError, match="would leave this work out.*custom_op"):
        trace(doubled, x)
    operation = torch.library.custom_op(f"lanewise_tests::{trace.__name__}", doubled, mutates_args=())
    operation.register_fake(torch.empty_like)
    assert trace(lambda x: operation(x), x)(3 * x).tolist() == [6] * 4


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_tangent_is_not_lost():
    x, forward_ad = torch.ones(4), torch.autograd.forward_ad
    with forward_ad.dual_level():
        for _ in range(2):
            lw.launch(double, 4, x, torch.ones(4))
        dual = forward_ad.make_dual(x, x)
        with pytest.raises(lw.LaunchError, match="`x` has a tangent"):
            lw.launch(double, 4, dual, torch.ones(4))
        lw.launch(double, 4, dual.detach(), torch.ones(4))


@pytest.mark.parametrize("move", [lambda t: t.resize_(2**22), lambda t: t.untyped_storage().resize_(0)])
def test_an_array_knows_that_its_tensor_has_moved(backend_device, move):
    tensor, queue = torch.ones(2**16, device=backend_device.id), lw.Queue(backend_device)
    array = lw.asarray(tensor)
    view = array[4:]
    uses = [
        lambda: lw.launch(double, 4, array, array),
        lambda: queue.launch(double, 4, view, view).wait(),
        lambda: torch.from_dlpack(view),
        lambda: lw.reduce(array),
        array.to_numpy,
    ]
    for use in 3 * uses:
        use()
    move(tensor)
    for use in uses:
        with pytest.raises(lw.LaunchError, match="has since moved or freed it"):
            use()


def test_an_array_keeps_the_memory_that_its_tensor_lets_go():
    tensor = torch.ones(2**20)
    array = lw.asarray(tensor)
    tensor.set_(torch.zeros(1))
    assert np.all(array.to_numpy() == 1)


def test_the_library_takes_tensors(backend_device):
    x = torch.arange(300_000, device=backend_device.id)
    for view in (x, x[5:50:3], x[:0], x[:12].reshape(3, 4).T, x > 7):
        assert lw.reduce(view) == lw.reduce(view, queue=lw.Queue(backend_device)) == view.sum().item()
    assert lw.scan(x[:4], exclusive=True).to_numpy().tolist() == [0, 0, 1, 3]
    with pytest.raises(lw.LaunchError, match="`x` requires grad"):
        lw.reduce(x.float().requires_grad_())
