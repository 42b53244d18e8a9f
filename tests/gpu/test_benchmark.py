"""Both sides of the GPU benchmark compile, which needs no GPU."""

import pytest
from gpu.printing import generated, ptx_of

from benchmarks.gpu import compile_twin
from benchmarks.suites import CASES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", [name for name, program in CASES.items() if program.gpu and program.in_mean])
def test_a_kernel_and_its_twins(name):
    pytest.importorskip("cuda.core")
    case = CASES[name](CASES[name].tiny)
    for launch in {launch.kernel: launch for launch in case.launches}.values():
        kernel = generated(launch.kernel, launch.size, *launch.arguments, group_size=launch.group_size)
        assert f".entry {kernel.entry}" in ptx_of(kernel)
    if case.opencl:
        cubin = compile_twin(case, "sm_90", fast=False)
        assert all(launch.kernel.encode() in cubin for twin in case.opencl for launch in twin)
