"""Threads that share kernels, arrays and queues. Without the GIL they truly overlap; with it, they switch often."""

import concurrent.futures
import sys
import threading

import numpy as np
import pytest

import lanewise as lw

THREADS = 4


@pytest.fixture
def at_once():
    def at_once(work):
        start = threading.Barrier(THREADS)

        def started(number):
            start.wait()
            return work(number)

        with concurrent.futures.ThreadPoolExecutor(THREADS) as threads:
            return list(threads.map(started, range(THREADS)))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield at_once
    sys.setswitchinterval(usual)


@pytest.fixture
def add():
    """No launch has met it yet."""

    @lw.kernel
    def add(x, step):
        x[lw.global_id(0)] += step

    return add


def test_first_and_repeated_launches_with_changing_types(at_once, add):
    def work(number):
        arrays = [np.zeros(size, dtype) for dtype in (np.int32, np.float64) for size in (5, 50_000)]
        for turn in range(400):
            x = arrays[(turn + number) % 4]
            lw.launch(add, x.size, x, number)
        return {value for x in arrays for value in np.unique(x).tolist()}

    assert at_once(work) == [{100 * number} for number in range(THREADS)]


@pytest.mark.parametrize("queues", [0, 1, THREADS])
def test_work_on_one_array_is_ordered(at_once, add, queues):
    total = lw.zeros(3000, np.int64)
    launchers = [lw.Queue() for _ in range(queues)] or [lw]

    def work(number):
        seen = []
        for turn in range(500):
            launchers[number % len(launchers)].launch(add, total.size, total, 1)
            if turn % 50 == 0:
                seen.append(np.unique(total.to_numpy()).size)
        return set(seen)

    assert at_once(work) == [{1}] * THREADS
    assert (total.to_numpy() == 500 * THREADS).all()


def test_each_fault_reaches_its_own_thread(at_once, add):
    def work(number):
        x, items = np.zeros(10 + number, np.int32), set()
        for _ in range(100):
            lw.launch(add, x.size, x, 1)
            with pytest.raises(IndexError) as caught:
                lw.launch(add, x.size + 1, x, 1)
            items.add(caught.value.global_id)
        return items

    assert at_once(work) == [{(10 + number,)} for number in range(THREADS)]


def test_the_debug_device_keeps_each_thread_s_items_apart(at_once):
    @lw.kernel
    def reverse(x):
        value = x[lw.global_id(0)]
        lw.barrier()
        x[len(x) - 1 - lw.global_id(0)] = value

    def work(number):
        x = np.arange(16) + number
        for _ in range(11):
            lw.launch(reverse, 16, x, group_size=16, device="debug")
        return x.tolist()

    assert at_once(work) == [list(range(15 + number, number - 1, -1)) for number in range(THREADS)]


def test_the_library_s_calls(at_once):
    def work(number):
        x = np.arange(5000) * number
        return {(int(lw.reduce(x)), int(np.asarray(lw.scan(x))[-1])) for _ in range(100)}

    assert at_once(work) == [{(12_497_500 * number,) * 2} for number in range(THREADS)]
