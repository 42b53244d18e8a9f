"""`lw.reduce` against NumPy, and against its documented order written out in NumPy."""

import array
import math
import operator

import numpy as np
import pytest

import lanewise as lw
from lanewise.library import passes, reduction

pytestmark = pytest.mark.filterwarnings("error")


def sum_in_order(x):
    """Adding -0.0 changes nothing, so it stands for a missing partner."""
    rows = np.full(max(1 << (x.size - 1).bit_length(), 32), -0.0, x.dtype)
    rows[: x.size] = x.ravel()
    rows = rows.reshape(-1, 32)
    while len(rows) > 1:
        rows = rows[0::2] + rows[1::2]
    row = rows[0]
    while len(row) > 1:
        row = row[: len(row) // 2] + row[len(row) // 2 :]
    return row[0]


def reduce_on(device, x, *arguments, **options):
    with lw.Queue(device) as queue:
        return lw.reduce(x, *arguments, queue=queue, **options)


def assert_same(found, expected):
    # On Windows, NumPy has two classes for 32-bit integers.
    kind = np.dtype(expected.dtype.str).type if expected.dtype.kind in "iu" else type(expected)
    assert type(found) is kind and found.tobytes() == expected.tobytes(), (found, expected)


@pytest.mark.needs("exact")
def test_every_length_has_the_bits_of_the_documented_tree(device):
    lengths = [1_000_003, 131_073, 131_072, 65_537, 65_536, 8_191, 1_025, 1_024, 300, 33, 32, 31, 2, 1]
    x = np.random.default_rng(1).normal(size=lengths[0]).astype(np.float32)
    for length in lengths[6 if device.backend == "debug" else 0 :]:
        assert_same(reduce_on(device, x[:length]), sum_in_order(x[:length]))


@pytest.mark.parametrize("block", [passes.Block(1, 1, 2), passes.Block(4, 1, 2)])
def test_the_shape_of_a_block_leaves_the_bits_alone(block, monkeypatch):
    monkeypatch.setitem(passes.BLOCKS, "cpu", block)
    monkeypatch.setattr(reduction, "_kept_plan", reduction._plan)
    x = np.random.default_rng(2).normal(size=20_000).astype(np.float32)
    for length in (20_000, 8_193, 1_537, 577, 513, 512, 129, 65):
        assert_same(lw.reduce(x[:length]), sum_in_order(x[:length]))


def test_it_is_as_accurate_as_pairwise_summation():
    x = np.full(3_000_001, 0.1, np.float32)
    exact = x.size * float(x[0])
    assert abs(float(lw.reduce(x)) - exact) <= max(abs(float(x.sum()) - exact), np.spacing(np.float32(exact)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64"])
def test_sums_have_numpys_type(dtype):
    x = np.random.default_rng(3).integers(0, 3 if dtype == "float16" else 120, 5_000).astype(dtype)
    x = x * (1 - 2j) if x.dtype.kind == "c" else x
    assert_same(lw.reduce(x), x.sum())


def larger_size(a, b):
    return abs(a) if abs(a) > abs(b) else abs(b)


@pytest.mark.parametrize(
    ("op", "expected"),
    [(max, np.max), (np.minimum, np.min), (operator.mul, np.prod), (operator.xor, np.bitwise_xor.reduce)],
)
def test_numpys_operators(op, expected):
    x = np.random.default_rng(4).integers(-1000, 1000, 777, np.int32) | 1
    assert_same(lw.reduce(x, op), expected(x))


def test_a_function_of_the_users(backend_device):
    x = np.random.default_rng(5).integers(-(10**6), 10**6, 999, np.int32)
    assert_same(reduce_on(backend_device, x, larger_size), np.abs(x).max())


def test_a_function_follows_the_same_tree(compiled_device):
    x = np.random.default_rng(7).normal(size=100_003).astype(np.float32)
    assert_same(reduce_on(compiled_device, x, lambda a, b: a + b), sum_in_order(x))


def test_a_fault_in_the_operator_names_its_line(backend_device):
    def add_positive(a, b):
        assert a > 0 and b > 0
        return a + b

    x = np.ones(45, np.int32)
    assert reduce_on(backend_device, x, add_positive) == 45  # It meets no padding.
    x[40] = 0
    with pytest.raises(AssertionError) as caught:
        reduce_on(backend_device, x, add_positive)
    assert isinstance(caught.value, lw.KernelError)
    assert (caught.value.filename, caught.value.lineno) == (__file__, add_positive.__code__.co_firstlineno + 1)


def test_a_float_is_not_cut_down_to_an_integer_total():
    with pytest.raises(TypeError, match="pass dtype="):
        lw.reduce(np.array([1, 1]), math.hypot)


def test_dtype_and_initial():
    x = np.full(300, 100, np.int8)
    assert_same(lw.reduce(x, dtype=np.int8), x.sum(dtype=np.int8))
    assert_same(lw.reduce(x, dtype=np.float32, initial=0.5), np.float32(30_000.5))
    assert_same(lw.reduce(x != 0, dtype=bool), np.True_)


def test_nan_infinity_and_zeros():
    assert math.isnan(lw.reduce(np.float32([1, np.nan, 2] * 20)))
    assert lw.reduce(np.float32([1, np.inf, 2] * 20)) == np.inf
    assert_same(lw.reduce(np.float32([-0.0] * 40), initial=-0.0), np.float32(-0.0))


def test_an_empty_array_gives_the_identity_or_initial(backend_device):
    x = lw.empty((3, 0), np.int32, device=backend_device)
    assert_same(lw.reduce(x), np.int64(0))
    assert_same(lw.reduce(x, operator.mul), np.int64(1))
    assert_same(lw.reduce(x, operator.and_), np.int32(-1))
    assert_same(lw.reduce(x, max, initial=-7), np.int32(-7))


def test_the_class_of_a_total_does_not_depend_on_earlier_calls():
    for code in "qlil":
        assert type(lw.reduce(np.ones(3, code), np.gcd)) in (np.int32, np.int64)


def test_any_shape_and_strides_reduce_in_c_order(backend_device):
    cube = np.random.default_rng(6).normal(size=(5, 6, 8)).astype(np.float32)
    on_device = lw.asarray(cube, device=backend_device, copy=True)
    for view in (
        lambda a: a,
        lambda a: a.T,
        lambda a: a[:, :, ::2],
        lambda a: a[::-1, 1:4],
        lambda a: a[2:3, 1:2, 3:4],
    ):
        assert_same(lw.reduce(view(on_device)), sum_in_order(view(cube)))
    assert (on_device.to_numpy() == cube).all()
    assert_same(reduce_on(backend_device, np.array(2.5, np.float32)), np.float32(2.5))


def test_a_buffer_is_an_array():
    assert_same(lw.reduce(array.array("f", [1, 2, 4])), np.float32(7))


def test_with_a_queue_it_fills_out_in_order(backend_device):
    x, totals = lw.empty(100, np.float32, device=backend_device), lw.zeros(3, np.float32, device=backend_device)
    on_host = np.zeros((), np.float32)
    with lw.Queue(backend_device) as queue:
        for step in range(3):
            queue.fill(x, step + 1)
            out = totals[step : step + 1]
            assert lw.reduce(x, out=out, queue=queue) is out
        lw.reduce(totals, out=on_host, queue=queue)
    assert totals.to_numpy().tolist() == [100, 200, 300] and on_host == 600
