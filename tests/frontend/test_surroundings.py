"""A compile does not depend on its caller's stack, floating-point mode or signals, and follows `-O` and reloads."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from frontend.kernels import define, translated

import lanewise as lw
from lanewise.frontend import context


@pytest.fixture
def python(tmp_path):
    def run(text, *flags):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np\nimport lanewise as lw\n" + textwrap.dedent(text), encoding="utf-8")
        environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *flags, path], capture_output=True, text=True, timeout=120, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def test_a_thread_with_a_small_stack(python):
    script = f"""
        import threading
        @lw.kernel
        def kernel(x):
            v = x[0]
            x[0] = {" + ".join(["v"] * 900)}
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=lw.launch, args=(kernel, 1, x := np.ones(1)))
        thread.start()
        thread.join()
        print(x[0], threading.stack_size())
    """
    assert python(script) == ["900.0", str(128 << 10)]


def test_the_callers_float_mode_changes_no_bit(backend_device):
    torch = pytest.importorskip("torch")
    if not backend_device.exact:
        pytest.skip("the device has no subnormals")

    @lw.kernel
    def kernel(out, tiny: np.float32):
        s = np.float32(1e-20)
        for _ in range(1):
            s = s * s
        out[0], out[1], out[2] = s, 1e-40, tiny

    expected = np.array([np.float32(1e-20) ** 2, 1e-40, 1e-40], np.float32)
    outs = np.zeros((2, 3), np.float32)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        for out in outs:
            lw.launch(kernel, 1, out, 1e-40, device=backend_device)
        assert np.float32(1e-20) ** 2 == 0  # The caller keeps its mode.
    finally:
        torch.set_flush_denormal(False)
    assert outs.tobytes() == expected.tobytes() * 2


def test_python_o_drops_assertions_on_every_device(python):
    script = """
        @lw.kernel
        def kernel(out):
            assert out[0] > 0
            out[0] = 1 if __debug__ else 2
        for device in ("cpu", "debug"):
            lw.launch(kernel, 1, out := np.zeros(1), device=device)
            print(out[0])
    """
    assert python(script, "-O") == ["2.0", "2.0"]


@pytest.mark.posix(reason="it signals one thread")
def test_ctrl_c_does_not_wait_for_llvm(python):
    """LLVM's stand-in is deaf to signals as LLVM is, and returns only once the caller has seen the interrupt."""
    script = """
        import signal, threading
        import llvmlite.binding as llvm
        @lw.kernel
        def kernel(out, k: lw.Const):
            out[0] = k
        lw.launch(kernel, 1, out := np.zeros(1), 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        emit, seen = llvm.TargetMachine.emit_object, threading.Event()
        def deaf(machine, module):
            llvm.TargetMachine.emit_object = emit
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            print(seen.wait(10))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            return emit(machine, module)
        llvm.TargetMachine.emit_object = deaf
        try:
            lw.launch(kernel, 1, out, 8128)
        except KeyboardInterrupt:
            seen.set()
        lw.launch(kernel, 1, out, 8128)
        print(out[0])
    """
    assert python(script) == ["True", "8128.0"]


def test_autoreload_reaches_a_kernel_that_was_imported_by_name(python):
    pytest.importorskip("IPython")
    script = r"""
        import os, pathlib, sys
        from IPython.core.interactiveshell import InteractiveShell
        sys.dont_write_bytecode = True
        path = pathlib.Path(__file__).with_name("edited.py")
        def edit(step, parameters, value):
            path.write_text(f"import lanewise as lw\n@lw.kernel\ndef k({parameters}):\n    out[0] = {value}\n")
            os.utime(path, (2e9 + step, 2e9 + step))
        shell = InteractiveShell.instance()
        def cell(text):
            shell.run_cell(text).raise_error()
        edit(0, "out", 1)
        cell("%load_ext autoreload\n%autoreload 2")
        cell("import numpy as np, lanewise as lw; from edited import k; fast = k.options(checked=False)")
        show = "for each in (k, k, fast): lw.launch(each, 1, out := np.zeros(1)); print(out[0])"
        cell(show)
        edit(1, "out", 22)
        cell(show)
        edit(2, "out, more=333", "more")
        cell(show)
    """
    assert python(script) == ["1.0"] * 3 + ["22.0"] * 3 + ["333.0"] * 3


def test_a_helper_and_a_class_that_cloudpickle_has_copied(python):
    pytest.importorskip("cloudpickle")
    script = """
        import dataclasses, cloudpickle
        @dataclasses.dataclass(frozen=True)
        class Gain:
            by: float = 3.0
        def helper():
            return Gain().by
        @lw.kernel
        def kernel(out, function):
            out[0] = function()
        lw.launch(kernel, 1, out := np.zeros(1), cloudpickle.loads(cloudpickle.dumps(helper)))
        print(out[0])
    """
    assert python(script) == ["3.0"]


def tree(depth):
    links = (f"def f{k + 1}(a): return f{k}(a) + f{k}(a + 1)\n" for k in range(depth))
    return define(f"out[i, 0] = f{depth}(v)", "def f0(a): return a * a\n" + "".join(links))


def test_an_exponential_tree_of_calls_is_refused_without_being_inlined(monkeypatch):
    emitted, emit = [], context.Context.emit
    monkeypatch.setattr(context.Context, "emit", lambda *args, **named: emitted.append(1) or emit(*args, **named))
    with pytest.raises(lw.CompileError, match="200,000 operations"):
        translated(tree(40))
    assert len(emitted) < 10_000


def test_a_large_tree_under_the_limit_is_inlined_in_full():
    assert sum(op.code == "mul" and op.args[0] is op.args[1] for op in translated(tree(11)).body.walk()) == 2**11
