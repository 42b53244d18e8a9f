"""The `debug` device runs the kernel's own Python, so Python's tools see it."""

import bdb
import io
import pdb
import sys
import traceback

import numpy as np
import pytest
from conformance.support import fault_of, line_of

import lanewise as lw


def halve(value):
    return value // 2


@lw.kernel
def inspected(a):
    i = lw.global_id(0)
    v = a[i] + 1
    lw.barrier()
    if i == 2:
        breakpoint()
    a[i] = halve(v)


def debug_with(commands, monkeypatch):
    transcript = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("\n".join(commands)), stdout=transcript, nosigint=True, readrc=False)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    a = np.arange(4, dtype=np.int32) * 10
    lw.launch(inspected, 4, a, group_size=4, device="debug")
    return a, transcript.getvalue()


def test_breakpoint_stops_in_the_kernels_own_line(monkeypatch):
    a, transcript = debug_with(["p i, int(v), int(a[i]), lw.local_id(0)", "continue"], monkeypatch)
    assert __file__.lower() in transcript.lower() and "inspected()" in transcript and "(2, 21, 20, 2)" in transcript
    assert a.tolist() == [0, 5, 10, 15]


def test_a_look_from_the_prompt_is_no_race(monkeypatch):
    a, transcript = debug_with(["p int(a[0]) + int(a[3]) + int(a[-1])", "p a", "continue"], monkeypatch)
    assert "60" in transcript and "array([" in transcript
    assert a.tolist() == [0, 5, 10, 15]


def test_quitting_the_debugger_ends_the_launch(monkeypatch):
    with pytest.raises(bdb.BdbQuit):
        debug_with(["quit"], monkeypatch)


def test_a_fault_keeps_the_kernels_frames_for_a_post_mortem():
    def divide(top, bottom):
        return top // bottom

    @lw.kernel
    def faulty(a):
        i = lw.global_id(0)
        a[i] = divide(a[i], 3 - i)

    error = fault_of(ZeroDivisionError, faulty, 4, np.ones(4, np.int32), device="debug")
    (outer, _), (inner, lineno) = list(traceback.walk_tb(error.__traceback__))[-2:]
    assert (outer.f_locals["i"], inner.f_locals["bottom"], lineno) == (3, 0, line_of(divide, "//"))


def test_its_arithmetic_is_cpythons():
    @lw.kernel
    def grow(n, out):
        out[0] = (n << 100) >> 99

    out = np.zeros(1, np.int64)
    lw.launch(grow, 1, 21, out, device="debug")
    assert out[0] == 42


def test_it_is_the_last_device():
    device = lw.devices()[-1]
    assert (device.id, device.backend, device.kind) == ("debug", "debug", "cpu")
