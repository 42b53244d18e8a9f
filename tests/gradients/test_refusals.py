"""Each way out for a tracked value, bad arguments, and faults."""

import copy
import ctypes
import functools
import math
import operator
import pickle
import types

import numpy as np
import pytest
import scipy.special

import lanewise as lw
from lanewise.language.tracking import THREAD, TRACES


@lw.kernel
def scale(out, x, v):
    out[lw.global_id(0)] = x[lw.global_id(0)] * v


@lw.kernel
def scale_by_constant(x, v: lw.Const[float]):
    x[0] *= v


@lw.kernel
def through_object(holder):
    holder.out[0] = holder.v


@lw.vectorize
def times_attribute(x, holder):
    return x * holder.v


def closing_over(v):
    @lw.kernel
    def inner(x):
        x[0] *= v

    return inner


def exported():
    np.asarray(array := lw.zeros(2, np.float64))
    return array


def opened(x):
    with x.host():
        pass


def captured(work):
    with lw.Queue() as queue, queue.capture() as graph:
        work(queue)
    return graph


def replayed(x):
    graph = captured(lambda queue: queue.fill(plain, 1.0)) if (plain := lw.zeros(2, np.float64)).size else None
    plain[...] = x
    lw.Queue().replay(graph)


ONES = np.ones(2)
ESCAPES = [
    lambda x, v: float(v),
    lambda x, v: complex(v),
    lambda x, v: math.sin(v),
    lambda x, v: v.item(),
    lambda x, v: np.float32(v),
    lambda x, v: np.array([v, v]),
    lambda x, v: np.array([v], dtype=object),
    lambda x, v: np.where(v > 0, v, 0),
    lambda x, v: np.zeros(2).__setitem__(0, v),
    lambda x, v: np.zeros(2).fill(v),
    lambda x, v: ONES * v,
    lambda x, v: v * 1j,
    lambda x, v: np.add(v, 1, out=np.zeros(())),
    lambda x, v: scipy.special.zeta(v),
    lambda x, v: ctypes.c_double(v),
    lambda x, v: functools.cache(abs)(v),
    lambda x, v: pickle.dumps(v),
    lambda x, v: np.asarray(x),
    lambda x, v: np.sum(x[1:]),
    lambda x, v: ONES * x,
    lambda x, v: x.to_numpy(),
    lambda x, v: x.native,
    lambda x, v: np.from_dlpack(x),
    lambda x, v: copy.deepcopy(x),
    lambda x, v: np.zeros(2).__setitem__(..., x),
    lambda x, v: lw.Queue().call(print, x),
    lambda x, v: lw.Queue().call(print, v),
    lambda x, v: lw.Queue().copy(np.zeros(2), x),
    lambda x, v: lw.Queue().fill(np.zeros(2), v),
    lambda x, v: lw.asarray(np.zeros(2)).__setitem__(..., x),
    lambda x, v: exported().__setitem__(0, v),
    lambda x, v: lw.launch(scale, 2, np.zeros(2), x, 1.0),
    lambda x, v: lw.launch(scale, 2, exported(), ONES, v),
    lambda x, v: lw.launch(through_object, 1, types.SimpleNamespace(out=np.zeros(2), v=v)),
    lambda x, v: [times_attribute(ONES, types.SimpleNamespace(v=each)) for each in (1.0, 1.0, 1.0, v)],
    lambda x, v: lw.launch(scale_by_constant, 1, x, v),
    lambda x, v: x.view(np.int64)[0],
    lambda x, v: lw.launch(scale, 2, lw.zeros(2, np.float32), x.view(np.float32), 1),
    lambda x, v: lw.stop_gradient(types.SimpleNamespace(v=v)),
    lambda x, v: lw.reduce(x, out=np.zeros(1)),
    lambda x, v: lw.reduce(x, max, initial=v),
    lambda x, v: lw.blas.gemm(x[None], x[:, None], np.zeros((1, 1))),
    lambda x, v: lw.grad(lambda w: w * w)(v),
    lambda x, v: lw.grad(lambda w: w * v)(1.0),
    lambda x, v: lw.grad(lambda w: lw.launch(scale, 2, x, x, w))(1.0),
    lambda x, v: lw.vjp(lambda w: w, 1.0)[1](v),
    lambda x, v: lw.jvp(lambda w: w, (1.0,), (v,)),
]


@pytest.mark.parametrize("escape", ESCAPES, ids=lambda escape: f"line {escape.__code__.co_firstlineno}")
def test_an_escape_is_refused_at_its_line(escape):
    for differentiate in (lw.grad(escape, (0, 1)), lambda *args: lw.jvp(escape, args, args)):
        with pytest.raises(
            lw.GradientError, match=rf'(?s): .*test_refusals.py", line {escape.__code__.co_firstlineno}'
        ):
            differentiate(ONES, 2.0)
        assert not TRACES and not THREAD.is_hidden


@pytest.mark.parametrize(
    ("escape", "words"),
    [
        (lambda x, v: opened(x), "cannot follow"),
        (lambda x, v: captured(lambda queue: queue.launch(scale, 2, lw.empty_like(x), ONES, v)), "graph"),
        (lambda x, v: captured(lambda queue: queue.copy(lw.empty_like(x), x)), "graph"),
        (lambda x, v: replayed(x), "cannot follow"),
        (lambda x, v: [lw.launch(closing_over(each), 1, x) for each in (2.0, v)], "as an argument"),
        (lambda x, v: x, "one real number"),
        (lambda x, v: None, "one real number"),
        (lambda x, v: (v, v), "one real number"),
    ],
)
def test_other_ways_out(escape, words):
    with pytest.raises(lw.GradientError, match=words):
        lw.grad(escape, (0, 1))(ONES, 2.0)


@lw.kernel
def with_globals(x):
    x[0] *= NUMBER * HOLDER.v * TABLE["v"] * PAIR[0]


NUMBER, HOLDER, TABLE, PAIR = 2.0, types.SimpleNamespace(v=2.0), {"v": 2.0}, (2.0, 1)


@pytest.mark.parametrize("way", ["number", "attribute", "item", "tuple"])
def test_a_global_that_becomes_a_tracked_number_of_the_same_value(way, monkeypatch):
    def f(x, v):
        lw.launch(with_globals, 1, x)
        places = {"number": (globals(), "NUMBER"), "attribute": (vars(HOLDER), "v"), "item": (TABLE, "v")}
        monkeypatch.setitem(*places.get(way, (globals(), "PAIR")), (v, 1) if way == "tuple" else v)
        lw.launch(with_globals, 1, x)
        return x[0]

    with pytest.raises(lw.GradientError, match="as an argument"):
        lw.grad(f, (0, 1))(ONES, 2.0)


def test_a_module_has_no_derivative(compiled_device, tmp_path):
    if compiled_device.backend == "cpu":
        pytest.skip("a Module is for a GPU")
    start = 'extern "C" __global__ void put(' if compiled_device.backend == "cuda" else "kernel void put(global "
    (tmp_path / "put.c").write_text(start + "float *x, float v) { x[0] = v; }")
    put, x = lw.Module(tmp_path / "put.c", compiled_device)["put"], lw.zeros(2, np.float32, device=compiled_device)
    for f in (lambda y, v: lw.launch(put, 1, y, np.float32(1)), lambda y, v: lw.launch(put, 1, x, v)):
        with pytest.raises(lw.GradientError, match="custom_vjp"):
            lw.vjp(f, x, np.float32(2))


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_a_framework_gets_no_tracked_value(library):
    module = pytest.importorskip(library)
    ones, times = module.ones(2), lw.vectorize(lambda x, v: x * v)
    for escape in (
        lambda x, v: module.from_dlpack(x),
        lambda x, v: times(ones, v),
        lambda x, v: lw.apply(scale, 2, lw.out(ones), ones, v),
    ):
        with pytest.raises(lw.GradientError):
            lw.vjp(escape, ONES, 2.0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lw.grad(abs)(1j), "complex"),
        (lambda: lw.grad(abs)(np.ones(2, complex)), "complex"),
        (lambda: lw.grad(abs)(3), "no gradient"),
        (lambda: lw.grad(abs)(np.arange(3)), "no gradient"),
        (lambda: lw.grad(abs)(types.SimpleNamespace(x=1.0)), "no gradient"),
        (lambda: lw.grad(abs, 1)(1.0), "argnums=1"),
        (lambda: lw.grad(abs, has_aux=True)(1.0), "pair"),
        (lambda: lw.vjp(lambda v: types.SimpleNamespace(v=v), 1.0), "cannot look"),
        (lambda: lw.vjp(lambda x: x, ONES)[1](np.ones(3)), r"shape \(3,\)"),
        (lambda: lw.vjp(lambda v: (v, v), 1.0)[1](1.0), "same structure"),
        (lambda: lw.vjp(abs, 1.0)[1]("1"), "real number"),
        (lambda: lw.jvp(abs, 1.0, 1.0), "two tuples"),
        (lambda: lw.jvp(abs, (1.0,), (1.0, 2.0)), "same structure"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(lw.GradientError, match=words):
        call()


@lw.kernel
def total(x):
    return x[lw.global_id(0)]


@pytest.mark.parametrize("how", ["raised", "caught", "queued", "handled"])
def test_a_fault_gives_no_gradient(how, backend_device):
    def f(x, count):
        queue = lw.Queue(backend_device, on_error=id if how == "handled" else None)
        try:
            (lw.launch if how in ("raised", "caught") else queue.launch)(scale, count, x, x, np.float32(2))
        except IndexError:
            if how != "caught":
                raise
        return x[0] if how != "queued" else 0.0

    x = lw.asarray(np.ones(2, np.float32), device=backend_device)
    with pytest.raises(IndexError if how in ("raised", "queued") else lw.GradientError):
        lw.grad(f)(x, 3)
    assert not TRACES and x.to_numpy().tolist() == [1, 1]
    assert lw.grad(lambda x: lw.launch(total, 2, x, reduce=operator.add))(x).to_numpy().tolist() == [1, 1]
