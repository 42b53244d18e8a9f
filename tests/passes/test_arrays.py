"""What becomes of whole-array operations: registers, fused loops, scratch memory and teams."""

import numpy as np
import pytest
import testing_devices

import lanewise as lw
from lanewise.analysis.speculation import Specialiser
from lanewise.ir import Space
from lanewise.targets import c
from lanewise.transforms.options import Options


def on_a_gpu(kernel, size, *arguments):
    call = testing_devices.call_of(kernel, size, *arguments)
    limits = c.Limits(compute_units=100)
    return c.generate(call.kernel.function, Specialiser().assume(call.slots), "cuda", limits, Options())


def matrices(count, *shape):
    return [np.empty(shape, np.float32) for _ in range(count)]


def new_arrays(function):
    return [buffer for buffer in function.buffers() if buffer.name.startswith("array of")]


@lw.kernel
def bounce(x, v, normal):
    i = lw.global_id(0)
    v[i] -= 2 * (v[i] @ normal) * normal
    x[i] += v[i] * 0.1


def test_short_arrays_leave_no_loop_memory_or_atomic():
    arguments = *matrices(2, 10_000, 3), np.ones(3, np.float32)
    function = on_a_gpu(bounce, 10_000, *arguments).function
    assert not {op.code for op in function.body.walk()} & {"loop", "atomic", "check"}
    assert {buffer.space for buffer in function.buffers()} == {Space.ARGUMENT}
    assert "array unrolled" in str(lw.explain(bounce, 10_000, *arguments))


@lw.kernel
def chain(x, y, out):
    i = lw.global_id(0)
    a = x[i] * 2 + y[i]
    b = np.maximum(a, 0) - np.abs(y[i]) / 3
    out[i] += np.where(b > a, b * b, -b)


def test_a_chain_on_a_long_row_is_one_loop_with_no_temporary():
    arguments = matrices(3, 300, 20_000)
    function = on_a_gpu(chain, 300, *arguments).function
    assert not new_arrays(function)
    assert [op.code for op in function.body.walk() if op.code in ("loop", "atomic", "barrier")] == ["loop"]
    explained = str(lw.explain(chain, 300, *arguments))
    assert "fused" in explained and "spread over" in explained and "scratch" not in explained


@lw.kernel
def softmax(x, out):
    i = lw.global_id(0)
    e = np.exp(x[i] - x[i].max())
    out[i] = e / e.sum()


@pytest.mark.parametrize(
    ("rows", "length", "team", "kept"), [(10**6, 8, 0, 0), (4000, 500, 32, 1), (8, 10**5, 1024, 0)]
)
def test_the_team_suits_the_row_and_a_costly_temporary_is_kept_while_it_fits(rows, length, team, kept):
    function = on_a_gpu(softmax, rows, *matrices(2, rows, length)).function
    assert (min(function.team, 1024), len(new_arrays(function))) == (team, kept)


@lw.kernel
def reverse_and_add(x):
    i = lw.global_id(0)
    x[i] += x[i, ::-1]


def test_a_cluster_of_blocks_shares_each_of_a_few_long_rows():
    call = testing_devices.call_of(softmax, 8, *matrices(2, 8, 10**6))
    limits = c.Limits(compute_units=132, cluster=16)
    kernel = c.generate(call.kernel.function, Specialiser().assume(call.slots), "cuda", limits, Options())
    assert (kernel.function.team, kernel.cluster) == (16 * 1024, 16)
    nvrtc = pytest.importorskip("lanewise.drivers.cuda.nvrtc")
    assert b"barrier.cluster" in nvrtc.compile_source(kernel.source.encode(), kernel.options, "sm_90", output="PTX")


def test_scratch_does_not_grow_with_the_launch():
    def scratch(rows):
        kernel = on_a_gpu(reverse_and_add, rows, *matrices(1, rows, 100_000))
        return sum(parameter.index for parameter in kernel.parameters if parameter.role == "scratch")

    assert 0 < scratch(2000) == scratch(20_000) <= 1 << 29
