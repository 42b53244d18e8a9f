"""Which wait delivers a queued fault, and that it comes once."""

import numpy as np
import pytest
from runtime.kernels import ONE, fault, gather, held, mix, numbers

import lanewise as lw

WAITS = {
    "queue": lambda queue, event, out: queue.wait(),
    "event": lambda queue, event, out: event.wait(),
    "later event": lambda queue, event, out: queue.mark().wait(),
    "to_numpy": lambda queue, event, out: out.to_numpy(),
    "element": lambda queue, event, out: out[0],
    "host": lambda queue, event, out: out.host().__enter__(),
    "launch": lambda queue, event, out: lw.launch(mix, 8, out, out, ONE),
    "exit": lambda queue, event, out: queue.__exit__(None, None, None),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_fault_is_raised_once_by_the_wait_that_covers_it(backend_device, wait):
    out, after = lw.zeros(8, np.uint32, device=backend_device), np.zeros(1, np.uint32)
    queue = lw.Queue(backend_device)
    event = fault(queue, out)
    queue.fill(after, 1)
    with pytest.raises(IndexError, match="99") as caught:
        WAITS[wait](queue, event, out)
    assert isinstance(caught.value, lw.KernelError)
    for again in WAITS.values():
        again(queue, event, out)
    assert after[0] == 1


def test_a_wait_that_does_not_cover_a_fault_leaves_it(backend_device):
    good, bad = (lw.zeros(8, np.uint32, device=backend_device) for _ in range(2))
    queue = lw.Queue(backend_device)
    earlier = queue.fill(good, 1)
    event = fault(queue, bad)
    while not event.done:
        pass
    earlier.wait()
    assert good[0] == 1 and "in use" in bad._repr_html_()
    with pytest.raises(IndexError):
        queue.wait()


def test_a_wait_covers_what_its_work_waited_for(backend_device):
    first, second = lw.Queue(backend_device), lw.Queue("cpu")
    second.wait_for(fault(first, numbers()))
    with pytest.raises(IndexError):
        second.wait()
    first.wait()


def test_a_wait_covers_what_only_the_device_waited_for(backend_device):
    x, out = (lw.asarray(numbers(), device=backend_device) for _ in range(2))
    first, second = lw.Queue(backend_device), lw.Queue(backend_device)
    first.launch(gather, 1, x, lw.asarray([99], device=backend_device), out)
    with pytest.raises(IndexError):
        second.fill(out, 0).wait()


def test_on_error_gets_every_fault_in_order(backend_device):
    errors = []
    x, out = (lw.asarray(numbers(), device=backend_device) for _ in range(2))
    indexes = lw.asarray(np.array([20, 3, 40]), device=backend_device)
    with lw.Queue(backend_device, on_error=errors.append) as queue:
        for position in range(3):
            queue.launch(gather, 1, x, indexes[position:], out)
        queue.call(lambda: 1 / 0)
        assert out[0] == 3
    assert ["20" in str(errors[0]), "40" in str(errors[1]), type(errors[2])] == [True, True, ZeroDivisionError]
    assert len(errors) == 3


def test_no_fault_is_lost_among_thousands_of_launches(compiled_device):
    errors = []
    x, out = (lw.asarray(numbers(), device=compiled_device) for _ in range(2))
    good, bad = (lw.asarray(np.array([index]), device=compiled_device) for index in (1, 8))
    with lw.Queue(compiled_device, on_error=errors.append) as queue:
        for count in range(5000):
            queue.launch(gather, 1, x, good if count % 100 else bad, out)
    assert len(errors) == 50


def test_closing_raises_one_fault_and_shows_the_rest(backend_device, capsys):
    with pytest.raises(IndexError, match="55"), lw.Queue(backend_device) as queue:
        fault(queue, numbers(), 55)
        fault(queue, numbers(), 66)
    assert "66" in capsys.readouterr().err


def test_a_fault_does_not_hide_the_error_that_ends_the_block(capsys):
    with pytest.raises(KeyError), lw.Queue("cpu") as queue:
        fault(queue, numbers())
        raise KeyError
    assert "IndexError" in capsys.readouterr().err


def test_work_that_waits_for_itself_is_an_error_and_not_a_hang():
    array, queue = lw.zeros(1, np.uint32, device="cpu"), lw.Queue("cpu")
    for function in (lambda _: queue.wait(), lambda _: array.to_numpy()):
        with pytest.raises(lw.LaunchError, match="cannot wait for itself"):
            queue.call(function, array).wait()
    with held(queue):
        queue.fill(array, 2)
    assert array[0] == 2
