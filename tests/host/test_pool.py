"""The thread pool. Its own promises are tested with kernels written in LLVM IR, and the rest through `lw.launch`."""

import concurrent.futures
import contextlib
import ctypes
import struct
import sys
import threading

import numpy as np
import pytest

import lanewise as lw
from lanewise.drivers.base import Turn
from lanewise.drivers.host import cores
from lanewise.drivers.host.program import LinkedBinary
from lanewise.drivers.host.work import CpuVariant
from lanewise.targets.cpu import isa, jit
from lanewise.targets.cpu.store import Binary

CALLING_BACK = """
; The slots are the count of tasks, their cycles, and a function that stands in for the work.
define i32 @plan(ptr %slots, ptr %plan) {
  %both = load [2 x i64], ptr %slots
  store [2 x i64] %both, ptr %plan
  ret i32 1
}
define i32 @run(ptr %slots, i64 %first, i64 %last, ptr %worker) {
  %place = getelementptr ptr, ptr %slots, i64 2
  %work = load ptr, ptr %place
  call void %work(i64 %first, i64 %last, ptr %worker)
  ret i32 0
}
"""


@pytest.fixture(scope="module")
def runs_of():
    """Gives (first, last, worker) for each call of a kernel's `run`."""
    code = jit.emit_object(CALLING_BACK, isa.available()["serial"])

    def runs_of(tasks, cycles, threads, bounded=True, work=lambda first, last: None, stop=None):
        runs = []

        @ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
        def run(first, last, worker):
            runs.append((first, last, worker))
            work(first, last)

        variant = LinkedBinary(Binary(code, 0, bounded, [], [], True), "calling_back", 1)
        slots = struct.pack("3q", tasks, cycles, ctypes.cast(run, ctypes.c_void_p).value)
        with pytest.raises(KeyboardInterrupt) if stop is not None else contextlib.nullcontext():
            CpuVariant(variant.code, threads).prepare(slots)(Turn(None, stop=stop))
        return sorted(runs)

    return runs_of


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("bounded", [True, False])
def test_every_task_runs_once_in_few_runs(runs_of, threads, bounded):
    for tasks in (1, 2, 3, 100, 4097, 2**32 + 1):
        for cycles in (1, 50_000, 10**8):
            runs = runs_of(tasks, max(cycles, tasks), threads, bounded)
            assert [0, *(last for _, last, _ in runs)] == [*(first for first, _, _ in runs), tasks]
            assert len(runs) <= 250 + 160 * threads and len({worker for *_, worker in runs}) <= threads


def test_a_short_launch_is_one_run(runs_of):
    assert len(runs_of(1000, 5000, 7)) == 1


def test_threads_share_work_that_lies_in_one_corner(runs_of):
    arrived, all_there = set(), threading.Event()

    def work(first, last):
        if first < 64:
            arrived.add(threading.get_ident())
            if len(arrived) < 4:
                all_there.wait(30)
            all_there.set()

    runs = runs_of(256, 10**6, 4, False, work)
    assert len({worker for first, _, worker in runs if first < 64}) == 4


def test_a_flag_stops_a_launch(runs_of):
    stop = ctypes.c_int(0)
    assert len(runs_of(10**6, 10**12, 2, work=lambda *_: setattr(stop, "value", 1), stop=stop)) <= 2


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("3", "5", 3), ("", "5", 5), ("", " 6,2", 6), ("", "many", 4), ("", "0", 4)]
)
def test_thread_count(monkeypatch, ours, openmp, expected):
    monkeypatch.setenv("LANEWISE_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(cores, "given", lambda: {1, 3, 5, 7})
    monkeypatch.setattr(cores, "cgroup_quotas", lambda: [16])
    assert cores.thread_count() == expected


@pytest.mark.parametrize("text", ["0", "-1", "two", "2.5", "99999"])
def test_a_bad_thread_count(monkeypatch, text):
    monkeypatch.setenv("LANEWISE_THREADS", text)
    with pytest.raises(lw.DeviceError, match="LANEWISE_THREADS"):
        cores.thread_count()


@pytest.mark.linux(reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "800000 100000"}, [3, 8]),
        (
            "3:cpu,cpuacct:/x\n2:memory:/y",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            [1],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_control_groups(tmp_path, groups, files, expected):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cgroup_quotas(tmp_path) == expected


def test_python_threads_launch_at_once():
    @lw.kernel
    def divide(out, numerator, divisors):
        i = lw.global_id(0)
        out[i] = numerator // divisors[i]

    def work(number):
        divisors = np.arange(1, 1 + 20_000 * number)
        out = np.zeros_like(divisors)
        for turn in range(30):
            lw.launch(divide, out.shape, out, 10**6 + turn, divisors)
            assert (out == (10**6 + turn) // divisors).all()
        divisors[number] = 0
        with pytest.raises(ZeroDivisionError) as caught:
            lw.launch(divide, out.shape, out, 1, divisors)
        return caught.value.global_id

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(1, 5))) == [(1,), (2,), (3,), (4,)]


WAITING = """
@lw.kernel
def wait(flags, out):
    i = lw.global_id(0)
    while flags[i] == 0:
        out[i] += 1
    out[i] = -1

def works(count=100_000):
    out = np.zeros(count, np.int32)
    lw.launch(wait, count, np.ones(count, np.int32), out)
    return (out == -1).all()
"""


def test_ctrl_c_stops_an_endless_loop_on_any_thread(scripts):
    text = """
import signal

def interrupt(out):
    while not (out > 0).any():
        time.sleep(0.001)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
for count, endless in [(1, 0), (100_000, 0), (100_000, -1), (100_000, slice(None))]:
    flags, out = np.ones(count, np.int32), np.zeros(count, np.int32)
    flags[endless] = 0
    threading.Thread(target=interrupt, args=[out]).start()
    try:
        lw.launch(wait, count, flags, out)
    except KeyboardInterrupt:
        print(works(), flush=True)
"""
    assert scripts.run(WAITING + text, LANEWISE_THREADS=3).split() == ["True"] * 4


@pytest.mark.linux(reason="it forks, and reads /proc")
def test_fork_and_exit_while_another_thread_launches(scripts):
    text = """
import multiprocessing, warnings
warnings.simplefilter("ignore", DeprecationWarning)

def child():
    assert works() and len(os.listdir("/proc/self/task")) == 3
    lw.launch(wait.options(checked=False), 1, np.ones(1, np.int8), np.zeros(1))

assert works()
out = np.zeros(100_000, np.int32)
threading.Thread(target=lw.launch, args=(wait, out.size, out.copy(), out), daemon=True).start()
while not out.any():
    time.sleep(0.001)
assert works()
process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
print(process.exitcode)
"""
    assert scripts.run(WAITING + text, LANEWISE_THREADS=3) == "0"


@pytest.mark.linux(reason="it reads /proc")
def test_a_million_launches_leave_memory_flat_and_the_pool_asleep(scripts):
    text = """
import re
from pathlib import Path

def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1])

def helpers_state():
    tasks = [task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid())]
    return [re.findall(".*(?:State|ctxt).*", (task / "status").read_text()) for task in tasks]

def launches(count):
    flags, out, resident = np.ones(8, np.int32), np.zeros(8, np.int32), lw.zeros(8, np.int32)
    for _ in range(count):
        lw.launch(wait, 8, flags, out)
    for _ in range(count // 200):
        lw.launch(wait, 8, flags, resident)
        lw.launch(wait, [8], flags, out)
        try:
            lw.launch(wait, 9, flags, out)
        except IndexError:
            pass

assert works()
launches(20_000)
before = resident_pages()
launches(1_000_000)
assert resident_pages() - before < 128, resident_pages() - before

assert works()
for _ in range(100):
    state = helpers_state()
    time.sleep(0.1)
    if state == helpers_state() and "sleeping" in state[0][0]:
        print(len(state), "asleep")
        break
"""
    assert scripts.run(WAITING + text, LANEWISE_THREADS=2) == "1 asleep"


def test_the_caller_s_rounding_mode_is_neither_used_nor_changed():
    @lw.kernel
    def third(x):
        x[lw.global_id(0)] /= 3

    libm = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    upward = 0x400000 if "neon" in isa.available() else 0x200 if sys.platform == "win32" else 0x800
    arrays = [np.arange(count, dtype=np.float32) for count in (50, 50, 200_000, 200_000)]
    expected = [x / 3 for x in arrays]
    for x in arrays:
        lw.launch(third, x.shape, x.copy())
    assert libm.fesetround(upward) == 0
    try:
        for x in arrays:
            lw.launch(third, x.shape, x)
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert [x.tobytes() for x in arrays] == [x.tobytes() for x in expected]
