"""`lw.apply` on arrays that belong to no framework, and the mistakes that it refuses on any."""

import subprocess
import sys
import types

import numpy as np
import pytest
from operations.kernels import (
    Line,
    evaluated,
    mix_inputs,
    mixed,
    plainly_evaluated,
    plainly_mixed,
    plainly_pushed,
    push,
    pushed,
    take,
    taken,
)

import lanewise as lw
from lanewise.frameworks import libraries


def test_numpy_arrays_give_new_numpy_arrays():
    for ours, theirs in zip(mixed(*mix_inputs()), plainly_mixed(np, *mix_inputs()), strict=True):
        assert type(ours) is np.ndarray and ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs)
    x, v = np.arange(4.0), np.broadcast_to(1.0, 4)
    np.testing.assert_allclose(pushed(x, v), plainly_pushed(np, x, v))
    assert x.tolist() == [0, 1, 2, 3]


def test_results_lie_where_the_arrays_do(backend_device):
    x, v = np.arange(4, dtype=np.float32), np.ones(4, np.float32)
    ours = lw.asarray(x, device=backend_device, copy=True)
    results = pushed(ours, v)
    assert [(type(each), each.device) for each in results] == [(lw.Array, backend_device)] * 2
    np.testing.assert_allclose([each.to_numpy() for each in results], plainly_pushed(np, x, v), rtol=1e-5)
    assert taken(ours, np.array([3, 3])).to_numpy().tolist() == [3, 3]


@pytest.mark.skip_on("cpu", "debug", "opencl", reason="CuPy runs on CUDA")
def test_cupy_arrays_give_cupy_arrays(backend_device):
    cupy = pytest.importorskip("cupy")
    x, v = cupy.arange(4.0), cupy.ones(4)
    for ours, theirs in zip(pushed(x, v), plainly_pushed(cupy, x, v), strict=True):
        cupy.testing.assert_allclose(ours, theirs)
    assert taken(x, cupy.array([3, 1])).get().tolist() == [3, 1]


def test_records_and_constants_are_read_at_each_call():
    points = np.arange(6.0).reshape(2, 3)
    for arguments in ((Line(np.ones(2), 0.5), 2, 3), (Line(np.arange(2.0), 1.5), 3, 0.5)):
        np.testing.assert_allclose(evaluated(points, *arguments), plainly_evaluated(points, *arguments))


def test_structured_arrays_are_results_too():
    @lw.kernel
    def advance(particles):
        particles[lw.global_id(0)]["x"] += particles["v"][lw.global_id(0)]

    particles = np.ones(2, [("x", "f4"), ("v", "f4")])
    assert lw.apply(advance, 2, lw.out(particles)).tolist() == [(2, 1)] * 2 and particles.tolist() == [(1, 1)] * 2


X, ORDER = np.zeros(4), np.arange(4)
MISTAKES = {
    r"writes to `v`.*pass lw.out\(v\)": lambda: lw.apply(push, 4, lw.out(X), X, 0.5),
    "no input array": lambda: lw.apply(push, 4, lw.out(4, float), lw.out(4, float), 0.5),
    "would give nothing": lambda: lw.apply(lw.kernel(lambda x: None), 4, X),
    "inside an argument": lambda: lw.apply(lw.kernel(lambda pair: None), 4, (X, lw.out(X))),
    "under @lw.kernel": lambda: lw.apply(print, 4, X),
    "takes 3 arguments": lambda: lw.apply(take, 4, X, lw.out(X)),
    "size=-1 is too small": lambda: lw.apply(take, -1, X, ORDER, lw.out(X)),
    "dtype of `out` is 'text'": lambda: lw.apply(take, 4, X, ORDER, lw.out(4, "text")),
    r"got \(4,\).*a shape and a dtype": lambda: lw.out((4,)),
    r"got \(4, -1\)": lambda: lw.out((4, -1), float),
    "got an array.*an array alone": lambda: lw.out(X, np.float32),
    "only lw.apply": lambda: lw.launch(take, 4, X, ORDER, lw.out(X)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained(message):
    with pytest.raises(lw.LaunchError, match=message):
        MISTAKES[message]()


def test_an_old_framework_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(__version__="0.4.30"))
    with pytest.raises(lw.LaunchError, match="this is 0.4.30; run pip install --upgrade jax"):
        libraries.framework_of("jax")


def test_no_framework_is_imported_before_its_arrays_arrive():
    code = "import sys, lanewise as lw; lw.apply, lw.out; sys.exit(bool({'torch', 'jax'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
