"""A kernel in a running program: rebound names, the disk cache, threads, pending work and Ctrl-C."""

import concurrent.futures
import importlib
import os
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import lanewise as lw

FACTOR = 2


def offset():
    return 0


def result_of(kernel, device):
    out = np.zeros(1, np.int32)
    lw.launch(kernel, 1, out, device=device)
    return out[0]


def run_script(folder, text, device, **environment):
    script = folder / "script.py"
    script.write_text(f"import numpy as np\nimport lanewise as lw\n{text}")
    environment = {**os.environ, "LANEWISE_DEVICE": device.id, **environment}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_rebinding_takes_effect_at_the_next_launch(backend_device, monkeypatch):
    captured = 1

    @lw.kernel
    def compute(out):
        out[0] = captured * FACTOR + offset()

    assert result_of(compute, backend_device) == 2
    captured = 5
    assert result_of(compute, backend_device) == 10
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert result_of(compute, backend_device) == 15
    monkeypatch.setitem(globals(), "offset", lambda: 100)
    assert result_of(compute, backend_device) == 115


def test_a_helper_edited_in_another_file(backend_device, tmp_path):
    path, helpers = tmp_path / "helpers.py", types.ModuleType("helpers")

    @lw.kernel
    def compute(out):
        out[0] = helpers.value()

    for value in (1, 22):
        path.write_text(f"def value():\n    return {value}\n")
        importlib.machinery.SourceFileLoader("helpers", str(path)).exec_module(helpers)
        assert result_of(compute, backend_device) == value


CACHED = """
@lw.kernel
def count(out):
    alpha, beta, gamma = 1, 2, 3
    for k in range(lw.global_id(0)):
        if k in (2, 5):
            alpha, beta, gamma = beta + k, gamma, alpha
    out[lw.global_id(0)] = alpha + beta + gamma

out = np.zeros(7, np.int32)
lw.launch(count, 7, out)
print(out[6])
"""


@pytest.mark.skip_on("opencl", reason="PyOpenCL and the driver keep its binaries")
def test_another_process_with_another_hash_seed_hits_the_cache(compiled_device, tmp_path):
    cache, listings = tmp_path / "cache", []
    for seed in ("1", "2"):
        assert run_script(tmp_path, CACHED, compiled_device, PYTHONHASHSEED=seed, LANEWISE_CACHE=str(cache)) == "13\n"
        listings.append({path: path.stat().st_ino for path in cache.rglob("*") if path.is_file()})
    assert listings[0] and listings[0] == listings[1]


@lw.kernel
def slow_fill(out, passes):
    i = lw.global_id(0)
    state = np.uint32(i + 1)
    for _ in range(passes):
        state ^= state << 13
        state ^= state >> 17
    out[i] = i + (state != 0)


@pytest.mark.parametrize("memory", ["device", "shared"])
def test_an_export_waits_for_the_kernel(backend_device, memory):
    passes = 100 if backend_device.backend == "debug" else 1_000_000
    exports = [lw.Array.to_numpy, np.array] if backend_device.backend in ("cpu", "debug") else [lw.Array.to_numpy]
    with lw.Queue(backend_device) as queue:
        for export in exports:
            out = lw.zeros(16, np.int32, device=backend_device, memory=memory)
            queue.launch(slow_fill, 16, out, passes)
            assert export(out).tolist() == list(range(1, 17))


def test_threads_launch_at_once(backend_device):
    @lw.kernel
    def add(out, amount):
        out[lw.global_id(0)] += amount

    size, start = 50 if backend_device.backend == "debug" else 200_000, threading.Barrier(3)

    def work(amount):
        out = np.zeros(size, np.int32)
        start.wait()
        for _ in range(20):
            lw.launch(add, size, out, amount, device=backend_device)
        return set(out.tolist())

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 3])) == [{20}, {40}, {60}]


INTERRUPTED = """
import signal, threading

@lw.kernel
def spin(a, wanted):
    i = lw.global_id(0)
    while a[i] != wanted:
        a[i] ^= 1

@lw.kernel
def spin_together(a, wanted):
    while a[0] != wanted:
        lw.barrier()

signal.signal(signal.SIGINT, signal.default_int_handler)
for kernel, size in ((spin, 1), (spin, 4096), (spin_together, 4096)):
    a = np.zeros(size, np.int32)
    lw.launch(kernel, size, a, 0, group_size=min(size, 64))
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        lw.launch(kernel, size, a, 7, group_size=min(size, 64))
    except KeyboardInterrupt:
        lw.launch(spin, size, a, 1)
        print(a.sum())
"""


@pytest.mark.skip_on("opencl", "cuda", reason="a GPU launch cannot be interrupted")
def test_ctrl_c_stops_an_endless_loop(backend_device, tmp_path):
    assert run_script(tmp_path, INTERRUPTED, backend_device).split() == ["1", "4096", "4096"]
