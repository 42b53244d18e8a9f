"""Devices that lack something, and kernels that need a lot."""

import dataclasses
import math

import numpy as np
import pytest
from conformance.support import assert_same_bits
from gpu.printing import generated, only_gpus, ptx_of

import lanewise as lw
from lanewise.targets.c import PRINT_WORDS


def scalars_in_float64(x, out, step, count):
    i = lw.global_id(0)
    gain = math.exp(-step * count) / 3 if step > 0 else math.sqrt(count) ** 1.5
    if i == 0:
        print(step / 3, 0.1)
    out[i] = math.sin(x[i] * gain) + int(step * 1e3) + 0.1


@only_gpus
@pytest.mark.needs("exact")
def test_without_float64_the_host_works_out_scalars(compiled_device, monkeypatch, capsys):
    backend = compiled_device._backend
    monkeypatch.setattr(backend, "limits", dataclasses.replace(backend.limits, float64=False))
    kernel = lw.kernel(scalars_in_float64)
    x = np.linspace(0, 9, 50, dtype=np.float32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    for step in (0.07, -2.0, 0.0, -0.0):
        lw.launch(kernel, 50, x, out, step, 5, device=compiled_device)
        assert capsys.readouterr().out == f"{step / 3} 0.1\n"
        lw.launch(kernel, 50, x, expected, step, 5, device="cpu")
        capsys.readouterr()
        assert_same_bits(out, expected)
    assert "double" not in lw.explain(kernel, 50, x, out, 0.1, 5, device=compiled_device).source


@lw.kernel
def halve(x, counts):
    i = lw.global_id(0)
    x[i] = x[i] / 2
    lw.atomic.add(counts, 0, 1)


@pytest.mark.parametrize(("lack", "advice", "line"), [("float64", "np.float32", 3), ("atomics64", "32-bit", 4)])
def test_the_line_that_needs_what_is_missing_is_refused(lack, advice, line):
    with pytest.raises(lw.CompileError, match=advice) as refusal:
        generated(halve, 4, np.zeros(4), np.zeros(1, np.int64), dialect="opencl", **{lack: False})
    assert refusal.value.lineno == halve.__wrapped__.__code__.co_firstlineno + line


@lw.kernel
def reverse(x, cells: lw.Const[int]):
    tag = lw.local_array(3, np.uint8)
    block = lw.local_array(cells, np.int32)
    me = lw.local_id(0)
    if me < 3:
        tag[me] = me
    for k in range(me, cells, 1024):
        block[k] = x[k]
    lw.barrier()
    for k in range(me, cells, 1024):
        x[k] = block[cells - 1 - k] + tag[2]


@only_gpus
def test_all_of_a_devices_local_memory(compiled_device):
    if compiled_device.max_group_size < 1024:
        pytest.skip("its groups are smaller than 1,024")
    x = np.arange(min(compiled_device.local_memory, 2**18) // 4 - 64, dtype=np.int32)
    expected = x[::-1] + 2
    lw.launch(reverse, 1024, x, len(x), group_size=1024, device=compiled_device)
    assert_same_bits(x, expected)


def test_local_memory_past_48_kb_is_dynamic_on_cuda():
    x = np.zeros(20_000, np.int32)
    kernel = generated(reverse, 1024, x, len(x), group_size=1024, local_memory=100_000)
    assert kernel.dynamic_local_bytes == 80_016 and ".extern .shared" in ptx_of(kernel)
    with pytest.raises(lw.LaunchError, match="80,?016.*49,?152"):
        generated(reverse, 1024, x, len(x), group_size=1024)


def use_much_scratch(out, waits):
    i = lw.global_id(0)
    scratch = lw.private_array(2**14, np.int32)
    scratch[out[i]] = i
    if waits:
        lw.barrier()
    out[i] = scratch[out[i] // 2 * 2]


@only_gpus
def test_large_private_arrays_do_not_overflow_a_stack(compiled_device):
    if compiled_device.kind == "gpu":
        pytest.skip("only a CPU's driver keeps private arrays on a stack")
    out = np.arange(1024, dtype=np.int32)
    lw.launch(lw.kernel(use_much_scratch), 1024, out, None, device=compiled_device)
    assert out.tolist() == [i * (1 - i % 2) for i in range(1024)]


def test_a_group_whose_private_arrays_would_overflow_is_refused():
    out = np.zeros(256, np.int32)
    with pytest.raises(lw.LaunchError, match="65,536 bytes .* 64 items"):
        generated(lw.kernel(use_much_scratch), 256, out, "yes", group_size=256, private_memory=2**22)


@lw.kernel
def chatter(a, b):
    print(a, b, a, b, a, b, lw.global_id(0))


@only_gpus
def test_a_full_print_buffer_keeps_whole_lines_and_says_so(compiled_device, capsys, monkeypatch):
    monkeypatch.setattr("lanewise.ir.messages.Field.render", lambda self, words: str(next(words)))  # For speed.
    lw.launch(chatter, PRINT_WORDS // 4, 1, 2, device=compiled_device)
    *lines, last = capsys.readouterr().out.splitlines()
    assert "left out" in last and len(set(lines)) == (PRINT_WORDS - 1) // 8
    assert all(line.startswith("1 2 1 2 1 2 ") for line in lines)


@lw.kernel
def add_up(values, total):
    lw.atomic.add(total, 0, values[lw.global_id(0)])


@only_gpus
@pytest.mark.needs("exact")
def test_a_float_atomic_keeps_subnormals(compiled_device):
    values, total = np.full(100, 2.0**-149, np.float32), np.zeros(1, np.float32)
    lw.launch(add_up, 100, values, total, device=compiled_device)
    assert total[0] == 100 * 2.0**-149
