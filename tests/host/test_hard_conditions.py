"""A launch in a process that flushes subnormals, or that is short of memory."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest

import lanewise as lw

_FLUSHING = 0x8040
"""The bits of MXCSR, which is the last word of glibc's `fenv_t`."""


@contextlib.contextmanager
def flushing():
    library, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    library.fegetenv(state)
    library.fesetenv((ctypes.c_uint32 * 8)(*state[:7], state[7] | _FLUSHING))
    try:
        assert np.float32(1e-30) * np.float32(1e-10) == 0
        yield
    finally:
        library.fesetenv(state)


@lw.kernel
def store(out, given, converted: np.float32, pair, wide):
    out[0], out[1], out[2], out[3] = given, converted, pair.imag, np.float32(wide / 3)


@pytest.mark.linux(reason="it sets the mode through glibc")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets MXCSR")
@pytest.mark.needs("exact")
def test_subnormal_arguments_keep_their_bits(backend_device):
    tiny, queue = np.float32(1e-40), lw.Queue(backend_device)
    arguments = tiny, 1e-40, np.complex64(1e-40j), 3e-40
    for launch in [
        lambda *given: lw.launch(*given, device=backend_device),
        lambda *given: queue.launch(*given).wait(),
    ] * 2:
        out = np.zeros(4, np.float32)
        with flushing():
            launch(store, 1, out, *arguments)
        assert out.tobytes() == tiny.tobytes() * 4


@pytest.mark.linux(reason="it limits the address space")
def test_no_room_for_private_arrays_names_the_kernel_and_the_need(scripts):
    text = """
        import resource

        @lw.kernel
        def hungry(out, place):
            scratch = lw.private_array(32_000, np.float64)
            scratch[place] = 1
            lw.barrier()
            out[lw.global_id(0)] = scratch[lw.local_id(0)]

        out = np.zeros(1024)
        lw.launch(hungry, 16, out, 0, group_size=16)
        lw.explain(hungry, 1024, out, 0, group_size=1024)
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
        try:
            lw.launch(hungry, 1024, out, 0, group_size=1024)
        except MemoryError as error:
            print(isinstance(error, lw.Error), error)
        lw.launch(hungry, 16, out, 3, group_size=16)
        print(out[3])
    """
    refusal, after = scripts.run(text).splitlines()
    assert refusal.startswith("True Kernel hungry needs 262,") and "smaller group_size" in refusal and after == "1.0"
