"""`lw.vectorize`, against `np.vectorize` and ufuncs."""

import inspect
import math
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw


@lw.vectorize
def blend(a, b, weight=0.25):
    """The larger counts for more."""
    if a > b:
        return a * (1 - weight) + b * weight
    return b - a


@lw.vectorize(signature="(n),(n)->()")
def inner(a, b):
    return a @ b


@lw.vectorize(signature="(n) -> (n),()")
def centre(row):
    return row - row.min(), row.max()


@lw.vectorize
def quotient(a, b):
    return a // b


def plain_blend(a, b, weight=0.25):
    return np.where(a > b, a * (1 - weight) + b * weight, b - a)


def scattered(random, shape, dtype=np.float32):
    """An array of that shape with its axes in any order, and some of them stepped or reversed."""
    order, steps = random.permutation(len(shape)), random.choice([1, 1, 2, -1], len(shape))
    whole = random.normal(size=[shape[k] * abs(steps[k]) for k in order]).astype(dtype).transpose(np.argsort(order))
    return whole[(*(slice(None, None, step) for step in steps), ...)]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def test_shapes_and_strides(backend_device):
    random = np.random.default_rng(1)
    for shapes in [((7,), (7,)), ((3, 1), (5,)), ((2, 3, 4), (4,)), ((4, 5), (4, 5)), ((0, 3), (1,)), ((), (6,))]:
        a, b = (scattered(random, shape) for shape in shapes)
        assert_same(blend(a, b, device=backend_device), plain_blend(a, b))


def test_layouts_that_merge_broadcast_or_do_not():
    random = np.random.default_rng(2)
    a, b = random.normal(size=(2, 2, 3, 4, 5)).astype(np.float32)
    deep = random.normal(size=(2,) * 11).astype(np.float32)
    for x, y in [(a, b), (a.T, b.T), (a, np.broadcast_to(b[0], a.shape)), (deep, deep[(slice(1), slice(2)) * 5])]:
        assert_same(blend(x, y), plain_blend(x, y))
    assert blend(a.T, b.T).flags.f_contiguous


def test_numbers_keywords_and_lists():
    a = np.arange(5, dtype=np.float32)
    assert_same(blend(a, 2.5), plain_blend(a, 2.5))
    with pytest.warns(lw.KernelWarning, match="widens"):
        assert_same(blend(a, np.float64(2.5)), plain_blend(a, np.float64(2.5)))
    assert_same(blend(weight=a[:, None], b=2.5, a=a), plain_blend(a, 2.5, a[:, None]))
    assert_same(quotient([7, 8], 2), np.array([3, 4]))
    for _ in range(4):
        assert type(quotient(7, 2)) is np.int64 and quotient(np.array(7), 2) == 3


class Line(NamedTuple):
    slope: float
    table: np.ndarray


def test_constants_and_records_are_passed_whole(backend_device):
    @lw.vectorize
    def look_up(k, line, finish, *, count: lw.Const[int]):
        return finish(line.table[k] * line.slope), sum(lw.private_array(count, np.int32)) + k

    line, k = Line(2.0, np.arange(9, dtype=np.float32)), np.array([[8], [2]])
    values, places = look_up(k, line, math.sqrt, count=3, device=backend_device)
    assert values.tolist() == [[4], [2]] and places.tolist() == k.tolist()


def test_core_dimensions(backend_device):
    random = np.random.default_rng(3)
    a, b = random.integers(-9, 9, (2, 1, 40)), random.integers(-9, 9, (3, 40))
    assert_same(inner(a, b, device=backend_device), np.vecdot(a, b))
    rows, tops = centre(b.T, device=backend_device)
    assert_same(rows, b.T - b.min(axis=0)[:, None])
    assert_same(tops, b.max(axis=0))


def test_a_result_may_have_a_length_of_its_own():
    pad = lw.vectorize(lambda row, k: np.concatenate((row, np.zeros(k, row.dtype))), signature="(n),()->(m)")
    for k in (1, 1, 1, 2):
        assert pad(np.ones((2, 2), np.int32), k).tolist() == [[1, 1] + [0] * k] * 2


def test_out_may_overlap_the_inputs(backend_device):
    start = np.random.default_rng(4).normal(size=300).astype(np.float32)
    for target, first, second in [np.s_[:, :, ::-1], np.s_[1:, :-1, 1:], np.s_[:, :, :1], np.s_[:, :, :]]:
        x, expected = lw.asarray(start, device=backend_device, copy=True), start.copy()
        expected[target] = plain_blend(start[first], start[second])
        out = x[target]
        assert blend(x[first], x[second], out=out) is out
        assert_same(x.to_numpy(), expected)


def test_out_may_be_wider_or_larger():
    a, out = np.arange(3, dtype=np.float32), np.zeros((2, 3), np.complex128)
    assert_same(blend(a, 1.0, out=out), np.broadcast_to(plain_blend(a, 1.0), out.shape).astype(out.dtype))


@pytest.mark.parametrize("order", "CF")
def test_a_fault_names_the_element(backend_device, order):
    b = np.ones((3, 4, 5), np.int64, order)
    b[2, 1, 3] = 0
    with pytest.raises(ZeroDivisionError, match=r"\(2, 1, 3\)") as caught:
        quotient(b, b, device=backend_device)
    assert caught.value.global_id == (2, 1, 3) and caught.value.filename == __file__


def test_it_is_queued_and_captured(backend_device):
    x = lw.full(50, 3, np.float32, device=backend_device)
    with lw.Queue(backend_device) as queue:
        with queue.capture() as graph:
            y = blend(x, 1.0, queue=queue)
        queue.fill(x, 5)
        queue.replay(graph)
    assert isinstance(y, lw.Array) and y.device.id == x.device.id and (y.to_numpy() == 4).all()


SCALE = 2


def test_a_repeated_call_sees_every_change(monkeypatch):
    scaled = lw.vectorize(lambda a, b: a * SCALE + b)
    a = np.arange(6).reshape(2, 3)
    for x, y in [(a, 1), (a, 2), (a, 2.5), (a.T.copy().T, 1), (a, a), (a, a + 1), (a.astype(np.int32), 1), (a[0], 1)]:
        results = [scaled(x, y) for _ in range(4)]
        assert not np.shares_memory(*results[2:])
        assert_same(results[-1], x * 2 + y)
    assert [quotient(a, 2).sum() for _ in range(4)] == [6] * 4
    with pytest.raises(ZeroDivisionError):
        quotient(a, 0)
    monkeypatch.setitem(globals(), "SCALE", 0.5)
    assert_same(scaled(a[0], 1), a[0] * 0.5 + 1)
    assert_same(scaled(a, 1), a * 0.5 + 1)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda out: blend(np.ones(3), np.ones(4), out=out), ValueError, r"`a` \(3,\), `b` \(4,\)"),
        (lambda out: blend(np.ones(4), 1, out=out), ValueError, "out has shape"),
        (lambda out: blend(np.ones(3), 1, out=out.view(np.int64)), TypeError, "cannot hold the float64"),
        (lambda out: blend(np.ones(3), 1, out=(out, out)), ValueError, "one for each"),
        (lambda out: blend(np.ones(3), 1, out=np.broadcast_to(out, 3)), ValueError, "read-only"),
        (lambda out: blend(np.ones(3), out=out), TypeError, "missing a required argument"),
        (lambda out: inner(np.ones((3, 2)), np.ones(3), out=out), ValueError, "core dimension n"),
        (lambda out: inner(np.ones(3), 1.0, out=out), ValueError, "too few"),
        (lambda out: lw.vectorize(signature="(n)->"), ValueError, "not valid"),
        (lambda out: lw.vectorize(lambda a: a, signature="(n)->()")(out), ValueError, "core dimensions"),
        (lambda out: lw.vectorize(lambda a: a[1:], signature="(n)->(n)")(out), ValueError, "core dimension n"),
        (lambda out: lw.vectorize(lambda a: a, signature="(),()->()")(out), TypeError, "has 2 inputs"),
        (lambda out: lw.vectorize(lambda a: None)(out), lw.CompileError, "returns None"),
        (lambda out: lw.vectorize(np.exp), ValueError, "a `def` or a `lambda`"),
    ],
)
def test_bad_input_writes_nothing(call, kind, words):
    out = np.zeros(3)
    with pytest.raises(kind, match=words) as caught:
        call(out)
    assert isinstance(caught.value, lw.Error) and not out.any()


def test_it_is_a_helper_in_kernels(backend_device):
    @lw.kernel
    def mix(x, out):
        i = lw.global_id(0)
        out[i, 0] = blend(x[i, 0, 0], 1.0) + inner(x[i, 0], x[i, 1])
        out[i, 1:3] = blend(x[i, 0], b=x[i, 1, 0])
        out[i, 3:] = inner(x[i], x[i, 1])

    x, out = np.arange(12, dtype=np.float32).reshape(3, 2, 2)[:, ::-1], np.zeros((3, 5), np.float32)
    lw.launch(mix, 3, x, out, device=backend_device)
    products = np.vecdot(x, x[:, 1:])
    assert_same(out[:, 0], plain_blend(x[:, 0, 0], 1.0) + products[:, 0])
    assert_same(out[:, 1:], np.hstack([plain_blend(x[:, 0], x[:, 1, :1]), products]))


def test_it_keeps_its_name_and_pickles():
    assert (blend.__name__, blend.__doc__) == ("blend", "The larger counts for more.")
    assert list(inspect.signature(blend).parameters) == ["a", "b", "weight"]
    twice = lw.vectorize(lambda row: 2 * inner(row, row), signature="(n)->()")
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([[1, 2], [3, 4]]))"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(twice)).strip() == b"[10 50]"


def test_xarray_and_dask():
    xarray, dask_array = pytest.importorskip("xarray"), pytest.importorskip("dask.array")
    a = np.arange(12).reshape(4, 3)
    assert_same(dask_array.from_array(a, chunks=2).map_blocks(quotient, 2).compute(), a // 2)
    labelled = xarray.DataArray(a, dims=("y", "x")).chunk(y=2)
    found = xarray.apply_ufunc(inner, labelled, labelled, input_core_dims=[["x"], ["x"]], dask="parallelized")
    assert_same(found.values, np.vecdot(a, a))
