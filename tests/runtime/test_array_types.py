"""`copy`, `astype` and `view` of an `lw.Array`, and arrays of structures and times, against NumPy."""

import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

VALUES = np.arange(-12, 12, dtype=np.float32).reshape(4, 6) * 1.5
RECORD = np.dtype([("flag", "?"), ("at", ">f4", 2), ("when", "M8[s]"), ("tag", "S2")])


def assert_same(array, expected):
    __tracebackhide__ = True
    assert_array_equal(array.to_numpy(), expected, strict=True)


def test_a_copy_is_its_own(backend_device):
    array = lw.asarray(VALUES, device=backend_device, copy=True)
    copy = array[::-1, 1::2].copy()
    array[...] = 0
    assert_same(copy, VALUES[::-1, 1::2])
    assert (copy.device, copy.memory) == (backend_device, "device")


def test_astype(backend_device):
    array = lw.asarray(VALUES, device=backend_device)
    for dtype in ("?", "i2", ">f2", "c8"):
        assert_same(array.T.astype(dtype), VALUES.T.astype(dtype))
    assert_same(array[1, 2, ...].astype("i2"), VALUES[1, 2, ...].astype("i2"))
    assert_same(array[:0].astype("i2"), VALUES[:0].astype("i2"))
    assert array.astype(np.float32, copy=False) is array and array.astype(np.float32) is not array
    days = np.array(["2024-02-29", "NaT"], "M8[D]")
    assert_same(lw.asarray(days, device=backend_device).astype("M8[M]"), days.astype("M8[M]"))


def test_a_view_shares_its_memory(backend_device):
    array, expected = lw.asarray(VALUES, device=backend_device, copy=True), VALUES.copy()
    for target in (array, expected):
        target.view(np.uint8)[1, 1:9].view(np.uint32)[...] = 0x01020304
        target.view("f4,i4")["f1"][2] = 7
    assert_same(array, expected)
    assert_same(array[::2].view(np.complex64), expected[::2].view(np.complex64))


def test_asarray_takes_a_dtype(backend_device):
    for source in (VALUES, VALUES.tolist(), lw.asarray(VALUES, device=backend_device)):
        assert_same(lw.asarray(source, dtype=np.int16, device=backend_device), VALUES.astype(np.int16))


def test_structured_arrays(backend_device):
    array, expected = lw.zeros((3, 2), RECORD, device=backend_device), np.zeros((3, 2), RECORD)
    for target in (array, expected):
        target[1, 1] = True, (1, 2), "2001-02-03", b"ab"
        target["at"][::2, 0, 1] = 2.5
        target[2, ::-1] = target[1]
    assert_same(pickle.loads(pickle.dumps(array)), expected)
    assert_same(array.T.copy(), expected.T)
    assert array[1, 1] == expected[1, 1]
    assert_same(lw.full(2, expected[1, 1], RECORD, device=backend_device), np.full(2, expected[1, 1]))


def test_the_library_takes_fields_of_packed_records():
    records = np.zeros((20, 20), [("flag", "?"), ("a", "f4"), ("b", ">i4"), ("span", "m8[s]")])
    records["a"] = records["b"] = records["span"] = np.arange(400).reshape(20, 20) % 7
    array = lw.asarray(records, copy=True)
    for name in ("a", "b", "span"):
        assert lw.reduce(array[name][0]) == records[name][0].sum()
    assert_same(lw.scan(array["b"][0]), records["b"][0].cumsum())
    assert_same(lw.blas.gemm(array["a"], array["a"]), records["a"] @ records["a"])


def test_a_gradient_is_right_or_refused():
    @lw.kernel
    def weigh(read, data, w):
        return read(data, lw.global_id(0)) * w[lw.global_id(0)]

    def slope(data, read=lambda data, i: data[i]):
        return lw.grad(lambda w: lw.launch(weigh, 4, read, data, w, reduce=operator.add))(np.ones(4, np.float32))

    points = np.array([(0, k, k) for k in range(4)], [("x", "f4"), ("y", "f4"), ("z", "f4")])
    assert (slope(points["y"]) == points["y"]).all() and (slope(points["y"].astype(">f4")) == points["y"]).all()
    with pytest.raises(lw.GradientError, match="is a structured array.*each field"):
        slope(points, lambda data, i: data[i]["y"])
    with pytest.raises(lw.GradientError, match="is an unaligned array"):
        slope(points.astype("i1,f4,f4")["f1"])


def test_a_gradient_on_the_host_passes_through_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

    @lw.kernel
    def product(a, b):
        return np.float32(a[lw.global_id(0)]) * b[lw.global_id(0)]

    def loss(x, scale):
        scales = lw.full(4, scale, bfloat16)
        return lw.launch(product, 4, x.copy().astype(np.float32).astype(bfloat16), scales, reduce=operator.add)

    for_x, for_scale = lw.grad(loss, (0, 1))(np.arange(4).astype(bfloat16), 1.5)
    assert for_x.dtype == bfloat16 and for_x.tolist() == [1.5] * 4 and for_scale == 6


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda a: a.astype(object), "dtype"),
        (lambda a: a.astype("c8").astype("f4"), "lose a part"),
        (lambda a: a.T.view(np.uint8), "contiguous last axis"),
        (lambda a: a[:, :3].view(np.int64), "whole number"),
        (lambda a: a.view("f4,f4")["x"], "no field 'x'"),
        (lambda a: lw.asarray(a, np.int8, copy=False), "copy=False"),
        (lambda a: lw.reduce(a.view("f4,f4")), "field"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(lw.LaunchError, match=words):
        mistake(lw.asarray(VALUES))
