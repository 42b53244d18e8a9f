"""Launches with `reduce=`, against `lw.reduce` of the same values, and against Python."""

import operator
import tracemalloc
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("error")


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_same(found, expected):
    assert type(found) is type(expected) and found.tobytes() == expected.tobytes(), (found, expected)


@lw.kernel
def dot(x, y):
    i = lw.global_id(0)
    return x[i] * y[i]


@pytest.mark.needs("exact")
def test_a_dot_product_has_the_bits_of_a_reduced_array(device):
    x, y = normal((2, 300_001))
    for n in (300_001, 5_000, 257, 31, 1, 0)[2 * (device.backend == "debug") :]:
        assert_same(lw.launch(dot, n, x, y, reduce=operator.add, device=device), lw.reduce(x[:n] * y[:n]))


@lw.kernel
def weighted(a):
    i, j, k = lw.global_id()
    return a[i, j, k] * np.float32(lw.global_size(2))


@pytest.mark.needs("exact")
def test_items_count_in_c_order_over_ranges(device):
    a = normal((9, 11, 70))
    found = lw.launch(weighted, (range(8, 0, -3), 11, range(1, 68)), a, reduce=np.add, initial=2, device=device)
    assert_same(found, lw.reduce(a[8:0:-3, :, 1:68] * np.float32(67), initial=2))


@lw.kernel
def collatz(limit: np.int32 = 1000):
    n, steps = lw.global_id(0) + 1, np.int32(0)
    while n != 1 and steps < limit:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps, lw.global_id(0) + 1


def test_the_greatest_tuple_of_items_that_loop(device):
    found = lw.launch(collatz, 100, reduce=max, device=device)
    assert found == (118, 97) and list(map(type, found)) == [np.int32, np.int64]


@lw.kernel
def placed(x):
    return x[lw.global_id(0)], lw.global_id(0)


def test_nan_in_a_tuple_behaves_as_in_a_list(device):
    x = normal(100)
    x[[1, 32, 40]] = np.nan
    assert lw.launch(placed, 100, x, reduce=min, device=device) == min(zip(x, range(100), strict=True))
    x[0] = np.nan
    assert lw.launch(placed, 100, x, reduce=min, device=device)[1] == 0


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Summary:
    span: Span
    count: int

    def __add__(self, other):
        span = Span(min(self.span.low, other.span.low), max(self.span.high, other.span.high))
        return Summary(span, self.count + other.count)


@lw.kernel
def summarise(x):
    v = x[lw.global_id(0)]
    return Summary(Span(v, v), int(v > 0))


def test_records_go_into_arrays_on_a_queue_and_in_a_graph(device):
    x = normal(700)
    on_device = lw.asarray(x, device=device, copy=True)
    low, high, count = (lw.zeros(1, dtype, device=device) for dtype in (np.float32, np.float32, np.int64))
    with lw.Queue(device) as queue:
        with queue.capture() as graph:
            options = {"reduce": operator.add, "into": ((low, high), count), "initial": Summary(Span(0, 0), 5)}
            queue.launch(summarise, 700, on_device, **options)
        on_device[3] = x[3] = 9
        queue.replay(graph)
    assert (low[0], high[0], count[0]) == (x.min(), 9, 5 + (x > 0).sum())
    assert lw.launch(summarise, 700, x, reduce=operator.add) == Summary(Span(x.min(), 9), (x > 0).sum())


@lw.kernel
def row_of(points):
    return points[lw.global_id(0)]


@pytest.mark.needs("exact")
def test_small_arrays_combine_element_by_element(device):
    points = normal((500, 2, 3))
    expected = np.array([[lw.reduce(points[:, j, k]) for k in range(3)] for j in range(2)])
    assert_same(lw.launch(row_of, 500, points, reduce=operator.add, device=device), expected)
    assert lw.launch(row_of, 500, points[:, :1], reduce=np.maximum).tolist() == points[:, :1].max(0).tolist()


@lw.kernel
def descend(x, p, rate):
    i = lw.global_id(0)
    x[i] += rate * p[i]
    return x[i] > 0


def test_the_kernel_may_write_and_each_item_runs_once(device):
    x, p = normal((2, 1_000 if device.backend == "debug" else 70_001))
    expected = x + 0.5 * p
    assert_same(lw.launch(descend, len(x), x, p, 0.5, reduce=operator.add, device=device), (expected > 0).sum())
    assert (x == expected).all()


@lw.kernel(group_size=32)
def running(x):
    return lw.group.scan(x[lw.global_id(0)])


def test_a_kernel_with_groups(device):
    x = np.arange(96, dtype=np.int32)
    assert lw.launch(running, 96, x, reduce=operator.add, device=device) == x.reshape(3, 32).cumsum(1).sum()


@lw.kernel
def inverse(a):
    return 60 // a[lw.global_id()]


def test_a_fault_names_the_item_and_the_line(device):
    a = np.ones((5, 50), np.int32)
    a[3, 7] = 0
    with pytest.raises(ZeroDivisionError, match="60 //") as caught:
        lw.launch(inverse, a.shape, a, reduce=operator.add, device=device)
    assert caught.value.global_id == (3, 7)


MANY = 2**19 + 77
"""More than two of the CPU's portions."""
in_portions = pytest.mark.skip_on("debug", reason="it stores all the values at once")


@lw.kernel
def projected(rows, weights, visits):
    i = lw.global_id(0)
    visits[i] += 1
    return rows[i % len(rows)] @ weights + np.float32(i % lw.global_size(0) % 5)


@lw.kernel
def project(rows, weights, out):
    i = lw.global_id(0)
    out[i] = rows[i] @ weights


@in_portions
@pytest.mark.needs("exact")
def test_items_that_loop_have_the_same_bits_in_portions(device):
    rows, weights, products = normal((1001, 20)), normal(20), np.zeros(1001, np.float32)
    lw.launch(project, 1001, rows, weights, products)
    for ids in range(MANY), range(3, 2**18 + 4), range(MANY - 1, 0, -2), range(2**18), range(0):
        visits, i = np.zeros(MANY, np.int32), np.array(ids, int)
        expected = lw.reduce(products[i % 1001] + np.float32(i % max(len(i), 1) % 5), initial=2)
        found = lw.launch(projected, ids, rows, weights, visits, reduce=operator.add, initial=2, device=device)
        assert_same(found, expected)
        assert np.array_equal(visits, np.bincount(i, minlength=MANY))


@lw.kernel
def placed_total(rows):
    return rows[lw.global_id(0)].sum(), lw.global_id(0)


@in_portions
def test_nan_at_the_start_of_a_portion_is_passed_over_on_a_queue_and_in_a_graph(device):
    x = normal((MANY, 1))
    x[2**16 :: 2**16], x[2**18 + 1] = np.nan, -9
    rows, cells = lw.asarray(x, device=device, copy=True), [lw.zeros(1, t, device=device) for t in (np.float32, int)]
    with lw.Queue(device) as queue:
        with queue.capture() as graph:
            queue.launch(placed_total, MANY, rows, reduce=min, into=tuple(cells))
        queue.replay(graph)
    assert [cell[0] for cell in cells] == [-9, 2**18 + 1]
    rows[0, 0] = np.nan
    assert lw.launch(placed_total, MANY, rows, reduce=min)[1] == 0


@in_portions
def test_a_fault_in_a_later_portion_names_its_item(device):
    with pytest.raises(IndexError, match="rows") as caught:
        lw.launch(placed_total, MANY, normal((MANY - 1, 1)), reduce=min, device=device)
    assert caught.value.global_id == (MANY - 1,)


@lw.kernel
def parity_at_once():
    return lw.global_id(0) & 1


@lw.kernel
def parity_by_a_loop():
    left = lw.global_id(0) & 3
    while left > 1:
        left -= 2
    return left


@pytest.mark.parametrize("parity", [parity_at_once, parity_by_a_loop])
def test_no_array_of_the_values_is_made(parity):
    lw.launch(parity, 10**6, reduce=operator.add)
    tracemalloc.start()
    try:
        assert lw.launch(parity, 10**8, reduce=operator.add) == 5 * 10**7
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


SCALE = 2


@lw.kernel
def scaled(x):
    return x[lw.global_id(0)] * SCALE


def test_the_type_follows_the_arguments_and_the_globals(monkeypatch):
    x = np.arange(4, dtype=np.int32)
    assert_same(lw.launch(scaled, 4, x, reduce=max), np.int32(6))
    assert_same(lw.launch(scaled, 4, x.astype(np.float32), reduce=max), np.float32(6))
    monkeypatch.setitem(globals(), "SCALE", 0.5)
    assert_same(lw.launch(scaled, 4, x, reduce=max), np.float64(1.5))


def test_a_trap_warns_once():
    @lw.kernel
    def widened(n, x):
        return n[lw.global_id(0)] * x[lw.global_id(0)]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        lw.launch(widened, 9, np.ones(9, np.int32), normal(9), reduce=operator.add)
    assert [each.category for each in caught] == [lw.KernelWarning]


@lw.kernel
def silent(x):
    x[lw.global_id(0)] = 1


@lw.kernel
def sometimes(x):
    if x[lw.global_id(0)] > 0:
        return 1


X, CELL = np.zeros(8, np.float32), np.zeros(1, np.float32)
MISTAKES = [
    (silent, 8, {"reduce": operator.add}, lw.CompileError, "silent returns None"),
    (sometimes, 8, {"reduce": operator.add}, lw.CompileError, "None on"),
    (scaled, 8, {}, lw.CompileError, "returns nothing"),
    (scaled, 8, {"into": CELL}, ValueError, "pass reduce= too"),
    (scaled, 8, {"reduce": operator.sub}, ValueError, "not associative"),
    (scaled, 0, {"reduce": max}, ValueError, "needs initial="),
    (scaled, 8, {"reduce": max, "into": np.zeros(2, np.float32)}, ValueError, "exactly one element"),
    (scaled, 8, {"reduce": max, "into": np.zeros(1, np.int32)}, TypeError, "into has dtype int32"),
    (scaled, 8, {"reduce": max, "initial": "x"}, ValueError, "must be a number"),
    (placed, 8, {"reduce": operator.add}, ValueError, "cannot combine two values of tuple"),
    (placed, 8, {"reduce": max, "into": CELL}, TypeError, "pass a tuple of 2"),
    (placed, 8, {"reduce": lambda a, b: a[0] + b[0]}, lw.CompileError, "must give a tuple"),
]


@pytest.mark.parametrize(("kernel", "size", "options", "kind", "text"), MISTAKES)
def test_mistakes_raise_before_anything_is_written(kernel, size, options, kind, text):
    with pytest.raises(kind, match=text) as caught:
        lw.launch(kernel, size, X, **options)
    assert isinstance(caught.value, lw.Error) and not X.any() and not CELL.any()


def test_a_queue_needs_into():
    with lw.Queue("cpu") as queue, pytest.raises(lw.LaunchError, match="pass into="):
        queue.launch(scaled, 8, X, reduce=max)
