"""`lw.Module`: CUDA and OpenCL code that launches like a kernel."""

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.skip_on("cpu", "debug", reason="it loads no modules")

SOURCES = {
    "cuda": """
        extern "C" __global__ void ramp(float *out, char step, long long width, float start) {
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
            out[y * width + x] = start + step * (100 * y + x);
        }
        __global__ void idle() {}
    """,
    "opencl": """
        kernel void ramp(global float *out, char step, long width, float start) {
            int x = get_global_id(0), y = get_global_id(1);
            out[y * width + x] = start + step * (100 * y + x);
        }
        kernel void idle() {}
    """,
}
SCALARS = np.int8(2), np.int64(6), np.float32(0.5)
EXPECTED = 0.5 + 2 * (100 * np.arange(4)[:, None] + np.arange(6))


def load(device):
    return lw.Module.from_source(SOURCES[device.backend], device)


@pytest.mark.parametrize("group_size", [None, (2, 3)])
@pytest.mark.parametrize("memory", ["device", "host", "shared", "numpy"])
def test_a_modules_kernel_launches_like_any_other(backend_device, memory, group_size):
    out = np.zeros((5, 6), np.float32)
    out = out if memory == "numpy" else lw.asarray(out, device=backend_device, memory=memory)
    lw.launch(load(backend_device)["ramp"], (4, 6), out, *SCALARS, group_size=group_size)
    assert np.array_equal(np.asarray(out), [*EXPECTED, [0] * 6])


def test_a_file_loads_with_its_includes(backend_device, tmp_path):
    (tmp_path / "ramp.h").write_text(SOURCES[backend_device.backend])
    (tmp_path / "main.c").write_bytes('\ufeff// café\r\n#include "ramp.h"\r\n'.encode())
    module = lw.Module(tmp_path / "main.c", backend_device)
    out = lw.zeros(256 + 24, np.float32, device=backend_device)
    with lw.Queue(backend_device) as queue:
        queue.launch(module["idle"], 1)
        queue.launch(module["ramp"], (4, 6), out[256:], *SCALARS)
        del module
    assert np.array_equal(out.to_numpy()[256:], EXPECTED.ravel())


@pytest.mark.skip_on("opencl", reason="they are CUDA's")
@pytest.mark.parametrize("output", ["CUBIN", "PTX"])
def test_cubins_and_ptx_load_and_broken_ones_do_not(backend_device, tmp_path, output):
    from lanewise.drivers.cuda import nvrtc

    code = nvrtc.compile_source(SOURCES["cuda"].encode(), [], backend_device._backend.architecture, output=output)
    (tmp_path / "ramp").write_bytes(code)
    out = np.zeros((4, 6), np.float32)
    lw.launch(lw.Module(tmp_path / "ramp", backend_device)["ramp"], out.shape, out, *SCALARS)
    assert np.array_equal(out, EXPECTED)
    with pytest.raises(lw.CompileError):
        lw.Module.from_source(code[:-40], backend_device)


def test_source_that_does_not_compile_shows_the_log(backend_device):
    with pytest.raises(lw.CompileError, match="no_such_name"):
        lw.Module.from_source(SOURCES[backend_device.backend].replace("start +", "no_such_name +"), backend_device)


def test_mistakes_never_reach_the_driver(backend_device, tmp_path):
    module, out = load(backend_device), np.zeros((4, 6), np.float32)
    ramp = module["ramp"]
    for mistake, words in [
        (lambda: module["slope"], "no kernel 'slope'.*'ramp'"),
        (lambda: lw.launch(ramp, (4, 6), out), "takes 4 arguments, not 1"),
        (lambda: lw.launch(ramp, (4, 6), out, 2, *SCALARS[1:]), "NumPy scalars"),
        (lambda: lw.launch(ramp, (4, 6), out, np.int32(2), *SCALARS[1:]), "args"),
        (lambda: lw.launch(ramp, (4, 6), out[:, ::2], *SCALARS), "contiguous"),
        (lambda: lw.launch(ramp, (4, 6), out, *SCALARS, group_size=(3, 3)), "does not divide"),
        (lambda: lw.launch(ramp, (128, 128), out, *SCALARS, group_size=(128, 128)), "group_size"),
        (lambda: lw.launch(ramp, (4, 6), out, *SCALARS, device="cpu"), "was loaded on"),
        (lambda: lw.Module(tmp_path / "absent.cu", backend_device), "cannot be read"),
        (lambda: lw.Module.from_source("", "cpu"), "CUDA or OpenCL"),
    ]:
        with pytest.raises(lw.LaunchError, match=words):
            mistake()
    assert not out.any()


def test_a_repeated_launch_sees_its_scalars(backend_device):
    ramp, queue = load(backend_device)["ramp"], lw.Queue(backend_device)
    out, expected = lw.zeros((4, 6), np.float32, device=backend_device), np.zeros((4, 6), np.float32)
    for step in np.float32([0.5, 0.5, 0.5, 2, 2, 0.5]):
        queue.launch(ramp, (4, 6), out, *SCALARS[:2], step)
        lw.launch(ramp, (4, 6), expected, *SCALARS[:2], step)
        assert np.array_equal(out.to_numpy(), expected)
