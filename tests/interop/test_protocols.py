"""The buffer protocol, DLPack and the CUDA array interface, both ways, against NumPy and bare objects."""

import array as stdlib_array
import ctypes
import gc
import weakref

import numpy as np
import pytest
from runtime.kernels import KINDS, ONE, ZERO, mix, numbers, slow_steps, slowly_add

import lanewise as lw

cuda_only = pytest.mark.skip_on("cpu", "debug", "opencl", reason="it is CUDA's")
numpy_2_1 = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy 2.0 lacks DLPack 1")


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class OnlyCudaInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack, memoryview])
def test_foreign_host_arrays_are_written_in_place(backend_device, wrap):
    values = numbers(16)
    lw.launch(mix, 8, stdlib_array.array("I", [1] * 8), wrap(values[::-2]), ZERO, device=backend_device)
    assert np.array_equal(values[1::2], numbers(16)[1::2] * 31 + 1)


@pytest.mark.parametrize("wrap", [pytest.param(OnlyDlpack, marks=numpy_2_1), memoryview, lw.asarray])
def test_read_only_stays_read_only(wrap):
    values = numbers()
    values.flags.writeable = False
    with pytest.raises(lw.LaunchError, match="read-only"):
        lw.launch(mix, 8, numbers(), wrap(values), ONE)
    assert not np.asarray(lw.asarray(wrap(values))).flags.writeable


def test_a_producer_lives_as_long_as_its_array():
    values = numbers()
    reference, array = weakref.ref(values), lw.asarray(OnlyDlpack(values))
    del values
    assert reference() is not None and array[7] == 7
    del array
    gc.collect()
    assert reference() is None


def test_what_cannot_be_shared_says_why():
    class Tracked(OnlyDlpack):
        requires_grad = True

    class OnMetal(OnlyDlpack):
        def __dlpack_device__(self):
            return 8, 0

    for value, words in [
        (Tracked(numbers()), "`x` requires grad.*detach"),
        (OnMetal(numbers()), "`x` is on neither"),
        (OnlyDlpack(np.array(["a"])), "`x`.*cannot share"),
        (np.ma.array(numbers()), "`x` is a masked"),
    ]:
        with pytest.raises(lw.LaunchError, match=words):
            lw.launch(mix, 8, value, numbers(), ONE)


@numpy_2_1
def test_an_export_says_that_it_is_read_only():
    values = numbers()
    values.flags.writeable = False
    with pytest.raises(lw.LaunchError, match="read-only"):
        lw.launch(mix, 8, numbers(), OnlyDlpack(lw.asarray(values)), ONE)


class OnHost(OnlyDlpack):
    """Asks for the host's memory, as `np.from_dlpack(array, device="cpu")` does in newer releases."""

    def __dlpack__(self, **options):
        return self.array.__dlpack__(dl_device=(1, 0), **options)

    def __dlpack_device__(self):
        return 1, 0


def test_numpy_takes_an_export():
    array = lw.asarray(numbers())
    assert np.shares_memory(np.from_dlpack(array), np.asarray(array))


@pytest.mark.parametrize("memory", KINDS)
@pytest.mark.parametrize("export", [np.asarray, lambda array: np.asarray(lw.asarray(OnHost(array)))])
def test_an_export_waits_and_shares_only_what_stays_on_the_host(backend_device, memory, export):
    array = lw.zeros(2, np.uint32, device=backend_device, memory=memory)
    lw.Queue(backend_device).launch(slowly_add, 1, array, slow_steps(backend_device), ONE)
    exported = export(array[::-1])
    assert exported.tolist() == [0, 1]
    exported[0] = 9
    shares = memory == "host" or (memory == "device" and backend_device.backend in ("cpu", "debug"))
    assert array[1] == (9 if shares else 0)
    if not shares:
        with pytest.raises(BufferError):
            array.__dlpack__(dl_device=(1, 0), copy=False)
        with pytest.raises(ValueError, match="copies"):
            np.asarray(array, copy=False)
    del array
    lw.zeros(2, np.uint32, device=backend_device, memory=memory)
    assert exported.tolist() == [9, 1]


def test_mpi4py_sends_and_receives_arrays():
    world = pytest.importorskip("mpi4py.MPI", exc_type=(ImportError, RuntimeError)).COMM_SELF
    sent, received = lw.zeros(1, np.uint32), lw.zeros(1, np.uint32)
    lw.Queue("cpu").launch(slowly_add, 1, sent, 5_000_000, ONE)
    world.Sendrecv(sent, 0, recvbuf=received, source=0)
    assert received[0] == 1


@cuda_only
@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack, OnlyCudaInterface])
def test_gpu_memory_goes_out_and_comes_back_with_no_copy(backend_device, wrap):
    array = lw.zeros(4, np.uint32, device=backend_device)
    lw.Queue(backend_device).launch(slowly_add, 4, array, slow_steps(backend_device), ONE)
    lw.launch(mix, 2, numbers(), wrap(array[::-2]), ZERO)
    assert array.to_numpy().tolist() == [1, 32, 1, 31]
    assert lw.asarray(wrap(array[1:]))[0] == 32 and lw.asarray(wrap(array[:0])).shape == (0,)


@cuda_only
def test_the_cuda_array_interface_is_ordered_by_its_stream(backend_device):
    array, out = lw.zeros(1, np.uint32, device=backend_device), np.zeros(1, np.uint32)
    queue = lw.Queue(backend_device)
    foreign = OnlyCudaInterface(array, stream=queue.__cuda_stream__()[1])
    lw.launch(mix, 1, foreign, out, ZERO)
    queue.launch(slowly_add, 1, array, slow_steps(backend_device), ONE)
    lw.launch(mix, 1, foreign, out, ZERO)
    assert out[0] == 1
    address = array.__cuda_array_interface__["data"][0]
    for changes, words in [({"stream": 0}, "stream 0"), ({"data": (address, True)}, "read-only")]:
        with pytest.raises(lw.LaunchError, match=words):
            lw.launch(mix, 1, out, OnlyCudaInterface(array, **changes), ZERO)


@cuda_only
def test_dlpack_streams_follow_the_standard(backend_device):
    array = lw.zeros(1, np.uint32, device=backend_device)
    event = lw.Queue(backend_device).launch(slowly_add, 1, array, 10 * slow_steps(backend_device), ONE)
    for stream in (-1, None, 1, 2):
        array.__dlpack__(stream=stream)
    assert not event.done
    with pytest.raises(BufferError, match="stream=0"):
        array.__dlpack__(stream=0)
    assert not hasattr(lw.empty(1, np.int8, device=backend_device, memory="shared"), "__cuda_array_interface__")


@pytest.mark.parametrize("address", [0, 40])
def test_a_null_pointer_is_refused(address):
    class Null:
        __array_interface__ = {"version": 3, "data": (address, False), "shape": (8,), "typestr": "<u4"}

    for value in [Null(), OnlyDlpack(np.asarray(Null()))] if address else [Null()]:
        with pytest.raises(lw.LaunchError, match="`x`.*cannot share its memory .it has none"):
            lw.launch(mix, 8, value, numbers(), ONE)


def test_a_negative_stride_that_was_divided_without_its_sign():
    """CuPy exports x[::-2] so."""
    capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    class Unsigned(OldDlpack):
        def __dlpack__(self, stream=None):
            capsule = super().__dlpack__()
            strides = ctypes.c_void_p.from_address(capsule_pointer(capsule, b"dltensor") + 32).value
            ctypes.c_int64.from_address(strides).value = (2**64 - 8) // 4
            return capsule

    assert lw.asarray(Unsigned(numbers()[::-2])).to_numpy().tolist() == numbers()[::-2].tolist()
