"""`queue.call`, with Python callables and C functions."""

import ctypes
import threading

import numpy as np
import pytest
from runtime.kernels import ONE, mix, numbers

import lanewise as lw


@pytest.mark.parametrize("memory", ["host", "shared"])
def test_a_call_gets_numpy_views_in_queue_order(backend_device, memory):
    array, seen = lw.zeros(8, np.uint32, device=backend_device, memory=memory), []

    def double(view, label):
        seen.append((type(view), label, threading.current_thread() is threading.main_thread()))
        view *= 2

    with lw.Queue(backend_device) as queue:
        queue.launch(mix, 8, numbers(), array, ONE)
        queue.call(double, array[::2], b"label")
        queue.launch(mix, 8, numbers(), array, ONE)
    assert seen == [(np.ndarray, b"label", False)]
    assert np.array_equal(array.to_numpy(), (numbers() + 1) * np.tile([2, 1], 4) * 31 + numbers() + 1)


@pytest.mark.skip_on("cpu", "debug", reason="its memory is the host's")
def test_a_call_refuses_device_memory(backend_device):
    with pytest.raises(lw.LaunchError, match='"device" memory'):
        lw.Queue(backend_device).call(print, lw.empty(1, np.int8, device=backend_device))


def c_function(seen):
    kind = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_float), ctypes.c_int32, ctypes.c_float, ctypes.c_double)
    return kind(lambda pointer, count, *scalars: seen.append((pointer[:count], *scalars)))


@pytest.mark.parametrize("declared", [True, False])
def test_a_c_function_gets_pointers_and_c_scalars(declared):
    seen = []
    function = callback = c_function(seen)
    if not declared:
        function = ctypes.cast(callback, ctypes.CFUNCTYPE(None))
    array = lw.asarray(np.arange(5, dtype=np.float32))
    lw.Queue("cpu").call(function, array[2:], np.int32(3), np.float32(0.5), 0.1).wait()
    assert seen == [([2, 3, 4], 0.5, 0.1)]


@pytest.mark.parametrize(
    "args, words",
    [
        ((np.zeros(4, np.float32)[::2], 1, 1, 1), "contiguous"),
        ((np.zeros(4), 1, 1, 1), "array of float64"),
        ((np.zeros(4, np.float32), 1.5, 1, 1), "args\\[1\\]"),
        ((np.zeros(4, np.float32),), "takes 4 arguments"),
    ],
)
def test_wrong_arguments_never_reach_a_c_function(args, words):
    with pytest.raises(lw.LaunchError, match=words):
        lw.Queue("cpu").call(c_function([]), *args)
