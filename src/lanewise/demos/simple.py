"""One computation twice on one queue and one allocation: by a Lanewise kernel, and by the device's own toolchain."""

import math

import numpy as np

import lanewise as lw
from lanewise.demos import Report

COUNT = 16
TOLERANCE = 0.01

CUDA_SOURCE = """
extern "C" __global__ void transform(const float *x, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = x[i] < 3 ? x[i] * x[i] : sqrtf(x[i]);
}
"""
OPENCL_SOURCE = """
kernel void transform(global const float *x, global float *out) {
    size_t i = get_global_id(0);
    out[i] = x[i] < 3 ? x[i] * x[i] : sqrt(x[i]);
}
"""


@lw.kernel
def transform(x: np.ndarray, out: np.ndarray) -> None:
    i = lw.global_id(0)
    v = x[i]
    out[i] = v * v if v < 3 else math.sqrt(v)


def transform_in_numpy(x: np.ndarray, out: np.ndarray) -> None:
    out[:] = np.where(x < 3, x * x, np.sqrt(x))


def transform_natively(device: lw.Device, queue: lw.Queue, x: lw.Array, out: lw.Array) -> str:
    """Queues the other toolchain's version, and names it."""
    if device.backend == "cuda":
        module = lw.Module.from_source(CUDA_SOURCE, device)
        queue.launch(module["transform"], COUNT, x, out, group_size=COUNT)
        return "CUDA C"
    if device.backend == "opencl":
        import pyopencl

        program = pyopencl.Program(queue.native.context, OPENCL_SOURCE).build()
        program.transform(queue.native, (COUNT,), None, x.native, out.native).wait()
        return "PyOpenCL"
    queue.call(transform_in_numpy, x, out)
    return "NumPy"


def run_on(device: lw.Device) -> Report:
    values = np.arange(COUNT, dtype=np.float32)
    x = lw.asarray(values, device=device)
    ours, theirs = lw.empty_like(x), lw.empty_like(x)
    with lw.Queue(device) as queue:
        queue.launch(transform, COUNT, x, ours)
        toolchain = transform_natively(device, queue, x, theirs)
    expected = np.empty_like(values)
    transform_in_numpy(values, expected)
    columns = ours.to_numpy(), theirs.to_numpy()
    return {
        "device": device.id,
        "name": device.name,
        "toolchain": toolchain,
        "lanewise": columns[0].tolist(),
        "native": columns[1].tolist(),
        "passed": all(np.allclose(columns[0], other, rtol=0, atol=TOLERANCE) for other in (columns[1], expected)),
    }


def run(devices: list[lw.Device]) -> Report:
    return {"results": [run_on(device) for device in devices]}


def show(report: Report) -> None:
    for result in report["results"]:
        print(f"{result['device']}: {result['name']}")
        print(f"{'value':>7}{'Lanewise':>12}{result['toolchain']:>12}")
        for value, (ours, theirs) in enumerate(zip(result["lanewise"], result["native"], strict=True)):
            print(f"{value:>7}{ours:>12.6f}{theirs:>12.6f}")
        print("Validation passed!" if result["passed"] else "Validation FAILED")
