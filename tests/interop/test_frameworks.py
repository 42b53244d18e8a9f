"""PyTorch, CuPy and JAX. Each test is skipped where its framework is not installed."""

import os

import numpy as np
import pytest

import lanewise as lw

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

pytestmark = pytest.mark.skip_on("debug", "opencl", reason="the frameworks run on the CPU and on CUDA")
cuda_only = pytest.mark.skip_on("cpu", reason="it needs streams")


@lw.kernel
def double(x, out):
    i = lw.global_id()
    out[i] = 2 * x[i]


def test_torch_tensors_pass_straight_in_and_out(backend_device):
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0, device=backend_device.id).reshape(3, 4)
    out = torch.zeros(4, 3, device=backend_device.id)
    lw.launch(double, (4, 3), x.T, out)
    assert torch.equal(out, 2 * x.T)
    array = lw.asarray(x[1:])
    assert array.device.id == backend_device.id and torch.from_dlpack(array).data_ptr() == x[1:].data_ptr()
    assert torch.equal(torch.from_dlpack(lw.asarray(x, memory="shared")), x.cpu())
    with pytest.raises(lw.LaunchError, match="`x` requires grad"):
        lw.launch(double, (3, 4), x.clone().requires_grad_(), x)
    with pytest.raises(lw.LaunchError, match="float8"):
        lw.launch(double, (3, 4), x.to(torch.float8_e5m2), x)
    with pytest.raises(lw.LaunchError, match="resolve_neg"):
        lw.launch(double, (3, 4), (1j * x).conj().imag, x)
    lw.launch(double, (0, 4), x[:0], torch.empty(0, 4, device=backend_device.id))


@cuda_only
@pytest.mark.parametrize("way", ["adopted", "own queue", "asarray", "default stream"])
def test_a_tensor_goes_from_torch_through_a_kernel_to_cupy_while_work_is_pending(backend_device, way):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    stream = torch.cuda.default_stream() if way == "default stream" else torch.cuda.Stream()
    queue = lw.Queue(backend_device) if way in ("own queue", "asarray") else lw.Queue.from_native(stream)
    out, consumer = lw.empty(1024, np.float32, device=backend_device), cupy.cuda.Stream(non_blocking=True)
    for cycles, value in [(0, 1.0), (10**9, 21.0)]:  # The first round compiles.
        with torch.cuda.stream(stream):
            x = torch.zeros(1024, device="cuda")
            torch.cuda._sleep(cycles)
            x += value
            event = queue.launch(double, 1024, lw.asarray(x) if way == "asarray" else x, out)
        with consumer:
            result = cupy.from_dlpack(out)
            assert not (cycles and event.done)
            assert (result + 0).get().tolist() == [2 * value] * 1024
    assert result.data.ptr == out.__cuda_array_interface__["data"][0] == cupy.asarray(out).data.ptr


@cuda_only
def test_cupy_arrays_and_streams(backend_device):
    cupy = pytest.importorskip("cupy")
    for stream in (cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.null):
        with stream:
            x, out = cupy.arange(10, dtype=np.float32), cupy.zeros(5, np.float32)
            lw.Queue.from_native(stream).launch(double, 5, x[::-2], out)
            assert out.get().tolist() == [18, 14, 10, 6, 2]
    pinned = lw.full(3, 4, np.float32, device=backend_device, memory="host")
    assert float(cupy.asarray(pinned).sum()) == 12


@cuda_only
def test_repeated_launches_on_cupy_arrays_follow_its_stream_and_check_each_array(backend_device):
    cupy = pytest.importorskip("cupy")
    source = 'extern "C" __global__ void nap() { for (long long s = clock64(); clock64() - s < 100000000;); }'
    nap, queue = cupy.RawKernel(source, "nap"), lw.Queue(backend_device)
    with cupy.cuda.Stream(non_blocking=True):
        for step in (1, 1, -2, 2):
            x, out = cupy.arange(10, dtype=np.float32), cupy.zeros(5, np.float32)
            nap((1,), (1,), ())
            x += 1
            queue.launch(double, 5, x[::step], out).wait()
            assert out.get().tolist() == (2 * np.arange(1, 11)[::step][:5]).tolist()
        queue.launch(double, 5, cupy.arange(5, dtype=np.int8), out).wait()
        assert out.get().tolist() == [0, 2, 4, 6, 8]
        shifted = cupy.asarray(np.frombuffer(b"\0" + np.arange(5, 10, dtype=np.float32).tobytes(), np.uint8))
        queue.launch(double, 5, cupy.ndarray(5, np.float32, shifted.data + 1), out).wait()
        assert out.get().tolist() == [10, 12, 14, 16, 18]


def test_jax_arrays_are_read_only(backend_device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(4, dtype=np.float32), jax.devices(backend_device.backend)[0]) + 1
    out = lw.empty_like(x)
    lw.launch(double, 4, x, out)
    assert out.device.id == backend_device.id and jax.numpy.from_dlpack(out).tolist() == [2, 4, 6, 8]
    with pytest.raises(lw.LaunchError, match="read-only"):
        lw.launch(double, 4, out, x)
