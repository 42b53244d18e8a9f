"""The kernel object, and what a repeated launch must notice."""

import copy
import inspect
import sys
import time
import traceback
import types
import warnings

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.kernel import definition as kernel_module
from lanewise.runtime.kernel import launchable

STEP = 1
settings = types.ModuleType("settings")
settings.scale = 1


def helper(v):
    return v + STEP


@lw.kernel
def dependent(out):
    """Reads a global, a module's attribute and a built-in."""
    out[0] = abs(helper(10) * settings.scale)


@lw.kernel
def gather(x, places, out):
    i = lw.global_id(0)
    out[i] = x[places[i]]


def result(kernel, **options):
    out = np.zeros(2, np.int64)
    lw.launch(kernel, 1, out[:1], **options)
    lw.launch(kernel, 1, out[1:], **options)
    assert out[0] == out[1]
    return out[0]


def test_the_package_shows_only_its_public_names():
    assert all(getattr(lw, name) is not None for name in lw.__all__)
    for module in (lw, lw.atomic, lw.blas, lw.group, lw.random, lw.sub_group):
        assert {name for name in dir(module) if not name.startswith("_")} == set(module.__all__)
    assert [name for name in dir(dependent) if not name.startswith("_")] == ["options"]


def test_importing_loads_no_compiler_or_driver(scripts):
    heavy = "llvmlite", "scipy", "pyopencl", "cuda", "greenlet", "rich", "typer"
    assert scripts.run(f"lw.kernel, lw.launch, lw.Queue, lw.Array\nprint(set({heavy}) & set(sys.modules))") == "set()"


def test_a_kernel_looks_like_its_function():
    assert (dependent.__name__, dependent.__doc__[:5]) == ("dependent", "Reads")
    assert str(inspect.signature(gather)) == "(x, places, out)"
    assert repr(gather.options(fast_math=True)) == "<lanewise kernel gather fast_math=True>"
    assert copy.deepcopy(gather) is gather


def test_options_give_a_copy():
    @lw.kernel(sub_group_size=8)
    def width(out):
        out[0] = lw.sub_group.size()

    narrow = width.options(sub_group_size=4)
    out = np.zeros(1, np.int64)
    for kernel, expected in [(narrow, 4), (width, 8), (narrow.options(checked=False), 4)]:
        lw.launch(kernel, 8, out, group_size=8)
        assert out[0] == expected
    assert width.options(sub_group_size=4) is narrow


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: lw.kernel(sub_group_size=12), "4, 8, 16, 32"),
        (lambda: lw.kernel(fastmath=True), "fast_math"),
        (lambda: gather.options(checked="no"), "checked='no'"),
        (lambda: lw.kernel(print), "`def` or a `lambda`"),
        (lambda: lw.launch(helper, 1, 1), "@lw.kernel"),
        (lambda: lw.launch(1, gather), "the kernel first"),
        (lambda: gather(1, 2, 3), r"lw.launch\(gather"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(lw.LaunchError, match=words):
        mistake()


def test_rebinding_takes_effect_at_the_next_launch(monkeypatch, bindings):
    module = sys.modules[__name__]
    assert result(dependent) == 11
    monkeypatch.setattr(module, "STEP", 2)
    assert result(dependent) == 12
    monkeypatch.setattr(settings, "scale", -2)
    assert result(dependent) == 24
    monkeypatch.setattr(module, "abs", lambda v: v, raising=False)
    assert result(dependent) == -24
    monkeypatch.setattr(helper, "__code__", (lambda v: v).__code__)
    assert result(dependent) == -20
    monkeypatch.setattr(module, "helper", lambda v: -v)
    assert result(dependent) == 20
    assert len(bindings) == 6
    monkeypatch.delattr(module, "helper")
    with pytest.raises(lw.CompileError, match="helper"):
        result(dependent)


def test_rebinding_a_closure_variable():
    @lw.kernel
    def closure(out):
        out[0] = value

    for value in (1, 2, 1):
        assert result(closure) == value


def test_a_changing_constant_cannot_fill_memory(monkeypatch):
    @lw.kernel
    def constant(out, n: lw.Const[int], label):
        out[0] = n

    monkeypatch.setattr(kernel_module, "MAX_SIGNATURES", 3)
    monkeypatch.setattr(launchable, "MAX_DESCRIPTIONS", 5)
    out = np.zeros(1, np.int64)
    for label in range(20):
        lw.launch(constant, 1, out, label % 2, str(label))
        assert out[0] == label % 2
    assert len(constant._translations) == 3 and len(constant._descriptions) < 10


def test_a_launch_keeps_no_argument():
    x, places, out = np.arange(4.0), np.arange(4), lw.zeros(4, np.float64)
    before = [sys.getrefcount(each) for each in (x, places, out)]
    for _ in range(3):
        lw.launch(gather, 4, x, places, out)
    assert [sys.getrefcount(each) for each in (x, places, out)] == before


def test_the_default_device_is_read_at_each_launch(monkeypatch, bindings):
    result(dependent)
    bindings.clear()
    monkeypatch.setenv("LANEWISE_DEVICE", "abacus")
    with pytest.raises(lw.DeviceError, match="abacus"):
        result(dependent)
    assert result(dependent, device="".join("cpu")) == result(dependent, device="".join("cpu")) == 11
    assert result(dependent, device=lw.device("cpu")) == result(dependent, device="debug") == 11
    assert len(bindings) == 5


def test_a_repeated_launch_waits_for_work_on_an_array(bindings):
    x, places, out = lw.zeros(4, np.int64), np.arange(4), lw.zeros(4, np.int64)
    for _ in range(3):
        lw.launch(gather, 4, x, places, out)
    assert len(bindings) == 1
    with lw.Queue("cpu") as queue:
        queue.call(lambda view: (time.sleep(0.05), view.fill(7)), x)
        lw.launch(gather, 4, x, places, out)
    assert out.to_numpy().tolist() == [7] * 4
    with x.host(), pytest.raises(lw.LaunchError):
        lw.launch(gather, 4, x, places, out)


def test_layouts_get_variants_but_not_without_end():
    @lw.kernel
    def shift(x, out):
        i = lw.global_id(0)
        out[i] = x[i] + 1

    for _ in range(2):
        for count in (1, 5, 5000):
            for step_in, step_out in [(1, 1), (2, 1), (3, 2), (-1, 4), (4, -3), (7, 1)]:
                x, out = np.arange(8.0 * count)[::step_in][:count], np.zeros(8 * count)[::step_out][:count]
                lw.launch(shift, count, x, out)
                np.testing.assert_array_equal(out, x + 1)
    [typed] = shift._translations.values()
    assert 1 < len(next(iter(typed.programs.values())).binaries) <= 10


def test_a_fault_shows_no_frames_of_ours():
    x, out = np.arange(3.0), np.zeros(50_000)
    places = np.zeros(50_000, np.int32)
    places[41_000] = 3
    for _ in range(2):
        with pytest.raises(IndexError, match="work-item 41000") as caught:
            lw.launch(gather, out.shape, x, places, out)
        assert isinstance(caught.value, lw.KernelError) and caught.value.global_id == (41_000,)
        assert (caught.value.filename, caught.value.lineno) == (
            __file__,
            gather.__wrapped__.__code__.co_firstlineno + 3,
        )
        assert {frame.name for frame in traceback.extract_tb(caught.tb)[1:]} <= {"launch"}
        lw.launch(gather, 41_000, x, places, out)


def test_print_goes_to_python_s_stream(capsys):
    @lw.kernel
    def speak(x):
        i = lw.global_id(0)
        if i % 20_000 == 0:
            print(f"{i} has {x[i]:.1f} 100%")

    lw.launch(speak, 100_000, np.arange(100_000.0))
    assert sorted(capsys.readouterr().out.splitlines()) == [f"{i} has {i}.0 100%" for i in range(0, 100_000, 20_000)]


def test_a_trap_warns_once_or_raises_every_time():
    @lw.kernel
    def widen(a, b):
        b[0] = a[0] * b[0]

    arguments = np.ones(1, np.int32), np.ones(1, np.float32)
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(lw.KernelWarning):
            lw.launch(widen, 1, *arguments)
    with pytest.warns(lw.KernelWarning) as caught:
        lw.launch(widen, 1, *arguments)
        lw.launch(widen, 1, *arguments)
    assert [(each.filename, each.lineno) for each in caught] == [
        (__file__, widen.__wrapped__.__code__.co_firstlineno + 2)
    ]
