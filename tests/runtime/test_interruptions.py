"""Signals, exits and deadlocks: whatever ends a call early comes promptly, and leaves the queues and arrays usable."""

import threading

import numpy as np
import pytest
from runtime.kernels import held, run_script

import lanewise as lw

pytestmark = pytest.mark.timeout(120)
needs_timers = pytest.mark.posix(reason="it needs timers that send signals")

STORM = """
    import random, signal

    class Ring(KIND):
        pass

    def ring(*_):
        if armed:
            armed.clear()
            raise KeyboardInterrupt if KIND is KeyboardInterrupt else Ring

    queue, rng, armed = lw.Queue(DEVICE), random.Random(0), []
    out = lw.zeros(64, np.uint32, device=DEVICE)
    calls = [
        lambda: (queue.launch(slowly_add, 64, out, 300, ONE), queue.wait()),
        lambda: (queue.launch(mix, 64, out, out, ONE), out.to_numpy()),
        lambda: lw.launch(slowly_add, 64, out, 300, ONE),
        out.to_numpy,
    ]
    for call in calls:
        call()
    signal.signal(signal.SIGALRM, ring)
    sys.unraisablehook = lambda _: armed.append(True)  # A finaliser swallowed it.
    signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.00037)
    for round in range(ROUNDS):
        call = rng.choice(calls)
        try:
            armed.append(True)
            while True:
                call()
        except KIND:
            pass
    signal.setitimer(signal.ITIMER_REAL, 0)
    queue.fill(out, 3)
    queue.launch(mix, 64, out, out, ONE)
    print(out[63], queue.wait())
"""


@needs_timers
@pytest.mark.parametrize("kind", ["KeyboardInterrupt", "TimeoutError", "SystemExit"])
def test_a_storm_of_signals_raises_only_what_the_handler_does(compiled_device, kind, tmp_path):
    rounds = 3000 if compiled_device.backend == "cpu" else 800
    script = STORM.replace("KIND", kind).replace("DEVICE", repr(compiled_device.id)).replace("ROUNDS", str(rounds))
    result = run_script(tmp_path, script)
    assert (result.stdout, result.stderr) == ("97 None\n", "")


@needs_timers
def test_a_time_out_comes_before_the_work_ends_and_loses_none_of_it(compiled_device, tmp_path):
    script = f"""
        import signal, timeit

        def time_out(*_):
            raise TimeoutError

        def leave_a_block():
            with queue:
                queue.wait()

        signal.signal(signal.SIGALRM, time_out)
        queue, out = lw.Queue("{compiled_device.id}"), lw.zeros(1, np.uint32, device="{compiled_device.id}")
        lw.launch(slowly_add, 1, out, 2**20, ZERO)
        times = timeit.repeat(lambda: queue.launch(slowly_add, 1, out, 2**24, ZERO).wait(), number=1, repeat=4)
        passes = 1 + int(1.5 / min(times))  # The others may hold a compile, or a stall.
        for _ in range(passes):
            event = queue.launch(slowly_add, 1, out, 2**24, ONE)
        waits = out.to_numpy, queue.wait, event.wait, lambda: lw.launch(slowly_add, 1, out, 2**20, ZERO), leave_a_block
        for wait in waits:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                wait()
            except TimeoutError:
                print(event.done)
        print(out[0] == passes)
    """
    result = run_script(tmp_path, script)
    assert (result.stdout.split(), result.stderr) == (["False"] * 5 + ["True"], "")


@pytest.mark.posix(reason="it forks")
def test_a_forked_process_finishes_its_queued_work(tmp_path):
    script = """
        import mmap, multiprocessing, warnings

        def work(queue):
            queue = queue or lw.Queue("cpu")
            queue.call(time.sleep, 0.2)
            queue.launch(mix, 1, numbers(), shared, ONE)
            fault(queue, numbers())

        warnings.simplefilter("ignore", DeprecationWarning)
        shared, inherited = np.frombuffer(mmap.mmap(-1, 4), np.uint32), lw.Queue("cpu")
        inherited.call(int).wait()
        for queue in (None, inherited):
            process = multiprocessing.get_context("fork").Process(target=work, args=(queue,))
            process.start()
            process.join()
            print(shared[0])
    """
    result = run_script(tmp_path, script)
    assert result.stdout.split() == ["1", "32"] and result.stderr.count("nobody collected") == 2


@pytest.mark.parametrize("argument", ["np.zeros(1, np.uint32)", "lw.zeros(1, np.uint32)"])
def test_a_daemon_thread_in_an_endless_launch_lets_the_process_end(argument, tmp_path):
    script = f"""
        out = {argument}
        view = np.asarray(out)

        @lw.kernel
        def endless(out):
            while lw.atomic.add(out, 0, 2) != 1:
                pass

        threading.Thread(target=lw.launch, args=(endless, 1, out), daemon=True).start()
        while not view[0]:
            time.sleep(0.01)
    """
    result = run_script(tmp_path, script)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("wait", ["read", "queue", "third queue"])
def test_host_work_that_waits_for_work_behind_it_is_an_error(backend_device, wait):
    a, b, c = (lw.full(2, n, np.int32, device=backend_device, memory="shared") for n in range(3))
    first, second, third = lw.Queue("cpu"), lw.Queue(backend_device), lw.Queue("cpu")
    waits = {"read": b.to_numpy, "queue": second.wait, "third queue": lambda: third.copy(c, b).wait()}
    with held(first):
        event = first.call(lambda view: waits[wait](), a)
        second.copy(b, a)
    with pytest.raises(lw.LaunchError, match="queued behind it"):
        event.wait()
    assert b.to_numpy().tolist() == [0, 0]


def test_two_calls_that_wait_for_each_other_are_an_error():
    errors, meeting = [], threading.Barrier(2)
    arrays = [lw.zeros(1, np.int32) for _ in range(2)]
    queues = [lw.Queue("cpu", on_error=errors.append) for _ in range(2)]
    for queue, own, other in zip(queues, arrays, arrays[::-1], strict=True):
        queue.call(lambda view, other=other: (meeting.wait(), other.to_numpy()), own)
    for queue in queues:
        queue.wait()
    assert [type(error) for error in errors] == [lw.LaunchError]
