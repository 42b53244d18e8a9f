"""What is printed for a device follows its limits, and a fence reaches other groups or is refused."""

import numpy as np
import pytest
from gpu.printing import generated

import lanewise as lw

ROUNDING = "-cl-fp32-correctly-rounded-divide-sqrt"


@lw.kernel
def publish(data, ready):
    i = lw.global_id(0)
    data[i] = 1 / data[i]
    lw.atomic.fence()
    lw.atomic.store(ready, i, 1)


def printed(**limits):
    return generated(publish, 8, np.ones(8, np.float32), np.zeros(8, np.int32), dialect="opencl", **limits)


@pytest.mark.parametrize("version", ["CL2.0", "CL3.0"])
def test_a_fence_has_device_scope(version):
    kernel = printed(fence=version)
    assert "memory_scope_device" in kernel.source and f"-cl-std={version}" in kernel.options


def test_a_fence_is_refused_where_it_would_stop_at_the_group():
    with pytest.raises(lw.CompileError, match=r"(?s)no fence that reaches other work-groups.*lw.atomic.fence\(\)"):
        printed(fence="")


@pytest.mark.skip_on("cpu", reason="it tests the C printer")
def test_the_fence_of_this_device_reaches_all_of_it(compiled_device):
    data, ready = np.full(8, 2, np.float32), np.zeros(8, np.int32)
    source = lw.explain(publish, 8, data, ready, device=compiled_device).source
    assert any(fence in source for fence in ("memory_scope_device", "__threadfence", 'asm volatile("membar.gl;"'))
    assert "#if" not in source
    lw.launch(publish, 8, data, ready, device=compiled_device)
    assert (data == 0.5).all() and ready.all()


def test_division_rounds_correctly_on_a_device_that_lacks_only_subnormals():
    assert ROUNDING in printed(subnormals=False).options
    assert ROUNDING not in printed(rounds_division=False).options


def test_only_nvidia_s_compilers_have_negations_hidden():
    @lw.kernel
    def negate(x):
        x[lw.global_id(0)] = -x[lw.global_id(0)]

    sources = [generated(negate, 8, np.ones(8, np.int32), dialect="opencl", nvidia_compiler=on).source for on in (1, 0)]
    assert ["lw_zero" in source for source in sources] == [True, False]


@lw.kernel
def pass_along(cells, rounds):
    for k in range(rounds):
        cells[lw.global_id(0), k] = k
    for _ in range(rounds):
        lw.barrier()


@pytest.mark.parametrize("unrolls", [True, False])
def test_only_loops_around_barriers_stay_rolled_where_unrolling_breaks_them(unrolls):
    arguments = np.zeros((32, 99), np.int32), 99
    kernel = generated(pass_along, 32, *arguments, group_size=32, dialect="opencl", unrolls_barriers=unrolls)
    assert kernel.source.count("unroll 1") == (not unrolls)
