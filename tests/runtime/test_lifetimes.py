"""Exit, fork, Ctrl-C and long runs."""

import gc
import os
import random
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from runtime.kernels import KINDS, ONE, mix, run_script, slowly_add

import lanewise as lw

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")


def test_pending_work_ends_and_its_fault_is_shown_at_exit(compiled_device, tmp_path):
    script = f"""
        queue = lw.Queue("{compiled_device.id}")
        out = lw.zeros(1, np.uint32, device="{compiled_device.id}", memory="shared")
        queue.call(time.sleep, 0.2)
        fault(queue, out)
        queue.fill(out, 7)
        queue.call(print, out)
        del queue, out
    """
    result = run_script(tmp_path, script)
    assert (result.returncode, result.stdout) == (0, "[7]\n")
    assert result.stderr.count("IndexError") == 1 and "nobody collected" in result.stderr


@posix_only
def test_a_forked_child_has_the_cpu_and_clear_errors(compiled_device, tmp_path):
    script = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        device = lw.device("{compiled_device.id}")
        busy, idle = lw.Queue(device), lw.Queue("cpu")
        pending, ready = lw.zeros(1, np.uint32, device=device), lw.zeros(1, np.uint32, device="cpu")
        idle.fill(ready, 1).wait()
        with held(busy):
            busy.fill(pending, 5)
            if os.fork() == 0:
                idle.launch(mix, 1, ready, ready, ONE)
                print(ready[0])
                for use in (pending.to_numpy, lambda: lw.zeros(1, np.uint32, device=device)):
                    try:
                        use()
                    except lw.DeviceError as error:
                        print("fork" in str(error))
                sys.stdout.flush()
                sys.exit() if device.backend == "cpu" else os._exit(0)  # A driver's own exit code may crash here.
            print(os.wait()[1])
        print(pending[0])
    """
    result = run_script(tmp_path, script)
    refusals = ["True"] * (1 if compiled_device.backend == "cpu" else 2)
    assert (result.stdout.split(), result.stderr) == (["33", *refusals, "0", "5"], "")


def interrupt_when_waiting(thread):
    while "wait_until_issued" not in [frame.name for frame in traceback.extract_stack(sys._current_frames()[thread])]:
        time.sleep(0.01)
    time.sleep(0.05)
    signal.raise_signal(signal.SIGINT)  # It comes to this thread, as on Windows, and so ends no wait of the other.


@pytest.mark.parametrize("name", ["cpu", "debug"])
@pytest.mark.parametrize("wait", ["queue", "array", "other queue"])
def test_ctrl_c_in_a_wait_stops_a_queued_launch(name, wait, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts without it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    out = lw.zeros(1, np.uint32, device=name)
    queue, other = lw.Queue(name), lw.Queue("cpu")
    for _ in range(2):
        other.wait_for(queue.launch(slowly_add, 1, out, 2**62, ONE))
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt_when_waiting, args=(threading.get_ident(),)).start()
        {"queue": queue.wait, "array": out.to_numpy, "other queue": other.wait}[wait]()
    queue.launch(slowly_add, 1, out, 1, ONE)
    assert out[0] == 1
    other.wait()


def test_closed_and_dropped_queues_leave_no_threads():
    before = set(threading.enumerate())
    for _ in range(20):
        with lw.Queue("cpu") as closed:
            closed.mark()
        lw.Queue("cpu").call(time.sleep, 0.001)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
    assert set(threading.enumerate()) <= before


def test_ten_thousand_allocations_leave_memory_flat(compiled_device, monkeypatch):
    rng, queue = random.Random(0), lw.Queue(compiled_device)
    backend, taken = compiled_device._backend, []
    for name in ("allocate", "allocate_host") if compiled_device.backend != "cpu" else ():
        allocate = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda size, allocate=allocate: (taken.append(size), allocate(size))[1])

    def churn(count):
        for step in range(count):
            array = lw.empty(rng.randrange(1, 50_000), np.uint32, device=compiled_device, memory=rng.choice(KINDS))
            if step % 10 == 0:
                queue.launch(mix, 1, array, array, ONE).wait()
        gc.collect()
        return sys.getallocatedblocks()

    before = churn(2_000)
    assert churn(8_000) - before < 1_500
    assert sum(taken) < 2**24  # Of 1 GB asked for.


def test_a_caller_that_never_waits_leaves_memory_flat(compiled_device):
    queue, array = lw.Queue(compiled_device), lw.zeros(1, np.uint32, device=compiled_device)
    for _ in range(10_240):
        queue.launch(mix, 1, array, array, ONE)
    progress = queue._timeline.progress
    assert progress.submitted - progress.finished < 5000
    queue.wait()
