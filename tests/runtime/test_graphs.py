"""A graph's replay does what its calls would have done, on the arrays as they are by then."""

import gc
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest
from runtime.kernels import ONE, ZERO, gather, held, mix, numbers, slowly_add

import lanewise as lw

OFFSET = 1


def on(device, *arrays):
    return [lw.asarray(array, device=device, copy=True) for array in arrays]


@lw.kernel
def smooth(before, after, weight):
    i = lw.global_id(0)
    after[i] = before[i] + np.float32(weight / 3) * (before[(i + 1) % len(before)] - before[i])


@pytest.mark.parametrize("times", [0, 1, 3, 70])
def test_a_replay_is_its_launches_over_again(backend_device, times):
    start = np.random.default_rng(0).random(12, np.float32)
    a, b = on(backend_device, start, start)
    queue, expected = lw.Queue(backend_device), start
    with queue.capture() as graph:
        queue.launch(smooth, 12, a, b, 0.5)
        queue.launch(smooth, 12, b, a, 0.25)
    assert isinstance(graph, lw.Graph) and "2 steps" in repr(graph)
    assert np.array_equal(b.to_numpy(), start)
    assert isinstance(queue.replay(graph, times=times), lw.Event)
    for weight in (0.5, 0.25) * times:
        expected = expected + np.float32(weight / 3) * (np.roll(expected, -1) - expected)
    assert a.to_numpy().tobytes() == expected.tobytes()


@lw.kernel
def offset(x, out, factor: lw.Const, number):
    out[lw.global_id(0)] = x[lw.global_id(0)] * factor + number + OFFSET


def test_scalars_and_constants_are_those_of_the_capture_and_contents_those_of_the_replay(backend_device, monkeypatch):
    x, out = on(backend_device, np.arange(4), np.arange(4))
    queue = lw.Queue(backend_device)
    with queue.capture() as graph:
        queue.launch(offset, 4, x, out, 10, 100)
    monkeypatch.setitem(globals(), "OFFSET", 5)
    queue.launch(offset, 4, x, x, 2, 0)
    queue.replay(graph)
    assert out.to_numpy().tolist() == [(2 * i + 5) * 10 + 101 for i in range(4)]


@pytest.mark.parametrize("memory", ["device", "host"])
def test_copies_and_fills_of_any_strides(backend_device, memory):
    model = np.arange(48, dtype=np.int16).reshape(6, 8)
    array, queue = lw.asarray(model, device=backend_device, memory=memory, copy=True), lw.Queue(backend_device)
    steps = [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:3, ::2], np.s_[3:, :4]),
        (np.s_[0], np.s_[5, ::-1]),
        (np.s_[:0], np.s_[:0]),
    ]
    with queue.capture() as graph:
        for target, source in steps:
            queue.copy(array[target], array[source])
        queue.fill(array[::2, 1], -3)
        queue.fill(array[4], 9)
    queue.replay(graph, 2)
    for _ in range(2):
        for target, source in steps:
            model[target] = model[source].copy()
        model[::2, 1], model[4] = -3, 9
    assert np.array_equal(array.to_numpy(), model)


def test_library_calls(compiled_device):
    rng, queue = np.random.default_rng(1), lw.Queue(compiled_device)
    for backend in lw.blas.backends(compiled_device):
        a, c, total, running = on(compiled_device, np.eye(40), np.eye(40), np.zeros(1), np.zeros(1600))
        with queue.capture() as graph:
            lw.blas.gemm(a, a, c, beta=1, backend=backend, queue=queue)
            lw.reduce(c, out=total, queue=queue)
            lw.scan(c.reshape(-1), out=running, queue=queue)
        a[...] = values = rng.integers(0, 9, (40, 40))
        queue.replay(graph, 2)
        expected = np.eye(40) + 2 * values @ values
        assert total[0] == expected.sum() and np.array_equal(running.to_numpy(), expected.cumsum())


def test_a_replay_on_another_queue_is_ordered_by_its_arrays(backend_device):
    x, out = on(backend_device, numbers(), numbers())
    first, second = lw.Queue(backend_device), lw.Queue(backend_device, profile=True)
    with first.capture() as graph:
        first.launch(mix, 8, x, out, ONE)
    with held(first):
        first.fill(x, 7)
        event = second.replay(graph)
        first.fill(x, 0)
        first.replay(graph)
        assert not event.done
    assert np.array_equal(out.to_numpy(), (numbers() * 31 + 8) * 31 + 1) and event.elapsed > 0


def test_a_graph_keeps_its_arrays_and_kernels_alive_and_no_longer(backend_device):
    [out], queue = on(backend_device, numbers()), lw.Queue(backend_device)
    with queue.capture() as graph:
        scratch = lw.full(8, 5, np.uint32, device=backend_device)
        queue.launch(lw.kernel(mix.__wrapped__), 8, scratch, out, ZERO)
    allocation = weakref.ref(scratch._allocation)
    del scratch, queue
    gc.collect()
    others = [lw.zeros(8, np.uint32, device=backend_device) for _ in range(4)]
    lw.Queue(backend_device).replay(graph).wait()
    assert np.array_equal(out.to_numpy(), numbers() * 31 + 5) and others
    del graph
    gc.collect()
    assert allocation() is None


@lw.kernel
def count_up(counter, limit):
    counter[0] += 1
    assert counter[0] <= limit, "too far"


@pytest.mark.parametrize("times", [3, 80])
def test_the_first_fault_is_delivered_once_and_the_rest_runs(backend_device, times):
    x, out, index, counter = on(backend_device, numbers(), numbers(), np.array([6]), np.array([0]))
    queue = lw.Queue(backend_device)
    with queue.capture() as graph:
        queue.launch(count_up, 1, counter, 2)  # It faults from the third pass on,
        queue.launch(offset, 1, index, index, 1, 0)
        queue.launch(gather, 1, x, index, out)  # and this from the second.
    with pytest.raises(IndexError, match="8") as caught:
        queue.replay(graph, times).wait()
    assert isinstance(caught.value, lw.KernelError) and index[0] == 6 + times
    queue.wait()
    index[0] = 0
    queue.replay(graph)
    with pytest.raises(AssertionError, match="too far"):
        counter.to_numpy()
    counter[0] = 0
    queue.replay(graph).wait()


@lw.kernel
def tell(counter):
    counter[0] += 1
    print("pass", counter[0])


def test_each_pass_prints(backend_device, capsys):
    [counter], queue = on(backend_device, np.array([0])), lw.Queue(backend_device)
    with queue.capture() as graph:
        queue.launch(tell, 1, counter)
    queue.replay(graph, 2).wait()
    assert capsys.readouterr().out == "pass 1\npass 2\n"


def test_a_replay_can_be_captured(backend_device):
    [counter], queue = on(backend_device, np.array([0])), lw.Queue(backend_device)
    with queue.capture() as inner:
        queue.wait_for(queue.launch(count_up, 1, counter, 99))
    with queue.capture() as outer:
        queue.replay(inner, 3)
    with queue.capture() as empty:
        queue.mark()
    queue.replay(outer, 2)
    queue.replay(empty, 2**40).wait()
    assert counter[0] == 6


def test_what_a_capture_refuses_ends_it_and_leaves_the_queue_usable(backend_device):
    [out], queue = on(backend_device, numbers()), lw.Queue(backend_device)
    earlier = queue.fill(out, 1)
    mistakes = [
        lambda event: queue.wait(),
        lambda event: event.wait(),
        lambda event: event.done,
        lambda event: earlier.wait(),
        lambda event: queue.wait_for(earlier),
        lambda event: queue.call(print),
        lambda event: queue.capture().__enter__(),
        lambda event: queue.replay(graph),
        lambda event: out.to_numpy(),
        lambda event: out[1:][0],
        lambda event: np.asarray(out),
        lambda event: out.host().__enter__(),
        lambda event: lw.reduce(out, queue=queue),
        lambda event: lw.reduce(out),
    ]
    for mistake in mistakes:
        with pytest.raises(lw.LaunchError, match="captur"), queue.capture() as graph:
            mistake(queue.launch(mix, 8, out, out, ONE))
        with pytest.raises(lw.LaunchError, match="not come to its end"):
            queue.replay(graph)
        assert out[0] == 1
    queue.launch(mix, 8, out, out, ONE)
    assert out[0] == 33


@pytest.mark.parametrize("memory", ["numpy", "shared"])
def test_memory_that_moves_is_for_the_host_alone(backend_device, memory):
    x = numbers() if memory == "numpy" else lw.asarray(numbers(), device=backend_device, memory=memory)
    [out], queue = on(backend_device, numbers()), lw.Queue(backend_device)
    calls = [lambda: queue.launch(mix, 8, x, out, ONE), lambda: queue.copy(out, x), lambda: queue.fill(x, 1)]
    for call in calls:
        call().wait()  # A launch that has been described is refused all the same.
        if backend_device.backend in ("cpu", "debug"):
            with queue.capture() as graph:
                call()
        else:
            with pytest.raises(lw.LaunchError, match="lw.asarray"), queue.capture():
                call()
    if backend_device.backend in ("cpu", "debug"):
        x[...] = 0
        queue.replay(graph).wait()
        assert x[3] == 1


def test_mistakes_in_a_replay():
    queue = lw.Queue("cpu")
    with queue.capture() as graph:
        pass
    for mistake, words in [
        (lambda: queue.replay(None), "graph=None"),
        (lambda: lw.Queue("debug").replay(graph), "captured on cpu"),
        (lw.Graph, "queue.capture"),
        (lambda: pickle.dumps(graph), "pickled"),
        *((lambda times=times: queue.replay(graph, times), "times=") for times in (-1, 1.0, True, None, 2**63)),
    ]:
        with pytest.raises(lw.LaunchError, match=words):
            mistake()


def test_the_cpu_replays_with_no_python():
    queue, (a, b), calls = lw.Queue("cpu"), np.zeros((2, 40, 40), np.float32), []
    with queue.capture() as graph:
        queue.fill(a, 1)
        queue.copy(b[1:], a[:-1])
        queue.launch(smooth, 40, a[0], a[1], 0.5)
        lw.reduce(b, out=a[0, :1], queue=queue)
    for times in (1, 2, 300):
        with lw.Queue("cpu") as other:
            other.call(sys.setprofile, lambda *_, times=times: calls.append(times))
            other.replay(graph, times)
            other.call(sys.setprofile, None)
    assert a[0, 0] == 39 * 40 and calls.count(300) < calls.count(2) + 100


def test_a_long_replay_leaves_python_free_and_can_be_given_up():
    out, queue = np.zeros(1, np.uint32), lw.Queue("cpu")
    with queue.capture() as graph:
        queue.launch(slowly_add, 1, out, 1, ONE)
    with pytest.raises(KeyboardInterrupt), queue:
        event = queue.replay(graph, 2**62)
        while out[0] < 1000:
            threading.Event().wait(0.001)
        assert not event.done
        raise KeyboardInterrupt
    event.wait()


def test_a_tensor_is_read_and_marked_as_written_at_each_replay(compiled_device):
    torch = pytest.importorskip("torch")
    if compiled_device.backend == "opencl" or (compiled_device.backend == "cuda" and not torch.cuda.is_available()):
        pytest.skip("PyTorch has no tensors on this device")
    x, out = (torch.zeros(4, dtype=torch.int64, device=compiled_device.backend) for _ in range(2))
    queue = lw.Queue(compiled_device)
    queue.launch(offset, 4, x, out, 2, 0).wait()
    with queue.capture() as graph:
        queue.launch(offset, 4, x, out, 2, 0)
    version = out._version
    if compiled_device.backend == "cuda":
        torch.cuda._sleep(50_000_000)
    x += 3
    queue.replay(graph).wait()
    assert out.tolist() == [7] * 4 and out._version > version
    out.resize_(2**20)
    with pytest.raises(lw.LaunchError, match="resize_"):
        queue.replay(graph)
