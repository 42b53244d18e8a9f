"""Kernels that come and go: one that is defined anew finds its code, and one that is dropped gives its memory back."""

import numpy as np
import pytest

import lanewise as lw


def result(kernel, *arguments, device="cpu"):
    out = np.zeros(1)
    lw.launch(kernel, 1, out, *arguments, device=device)
    return out[0]


def test_a_kernel_that_is_defined_anew_is_bound_once_for_each_meaning(compiled_device, bindings):
    def scaled(factor, kind, last, **options):
        def helper(v):
            return v * factor

        @lw.kernel(**options)
        def kernel(out, x: kind, last=last):
            out[0] = helper(x) + last

        return result(kernel, 0.1, device=compiled_device)

    for _ in range(3):
        assert scaled(float("2"), np.float64, 1) == 1.2
        assert scaled(3.0, np.float64, 1) == 3 * 0.1 + 1
        assert scaled(2.0, np.float32, 1) == np.float32(0.1) * 2 + 1
        assert scaled(2.0, np.float64, 5) == 5.2
        assert scaled(2.0, np.float64, 1, checked=False) == 1.2
        assert not np.signbit(scaled(0.0, np.float64, -0.0)) and np.signbit(scaled(-0.0, np.float64, -0.0))
    assert len(bindings) == 7


def test_kernels_that_were_alike_follow_their_own_variables(backend_device):
    def make():
        value = 1

        def change(new):
            nonlocal value
            value = new

        def kernel(out):
            out[0] = value

        return lw.kernel(kernel), change

    kernels, changes = zip(*(make() for _ in range(3)), strict=True)
    values = [1, 1, 1]
    for which, value in [(0, 1), (1, 2), (0, 3), (2, 3), (0, 1), (1, 1)]:
        changes[which](value)
        values[which] = value
        assert [result(kernel, device=backend_device) for kernel in kernels] == values


def test_each_definition_gives_its_own_warning():
    def widen():
        @lw.kernel
        def kernel(out, a, b):
            out[0] = a * b

        result(kernel, np.int32(1), np.float32(1))

    for _ in range(2):
        with pytest.warns(lw.KernelWarning):
            widen()


@pytest.mark.linux(reason="it reads /proc")
def test_dropped_kernels_leave_memory_flat(scripts):
    text = """
        import gc

        def kernel(out):
            out[0] = 1

        def resident_after(count):
            for _ in range(count):
                lw.launch(lw.kernel(kernel), 1, np.zeros(1))
            gc.collect()
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        before = resident_after(100)
        print(resident_after(300) - before)
    """
    assert int(scripts.run(text)) < 2**20
