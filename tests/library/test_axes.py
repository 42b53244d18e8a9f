"""`axis=` of `lw.reduce` and `lw.scan`: NumPy's shapes and values, and for each line the bits that it has alone."""

import itertools
import operator

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.device import cpu_variant
from lanewise.targets.cpu import isa

pytestmark = pytest.mark.filterwarnings("error")
SLOW_ELSEWHERE = pytest.mark.skip_on("debug", "opencl", reason="they take long to run or to compile")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def on(device, function, x, *arguments, **options):
    with lw.Queue(device) as queue:
        return function(x, *arguments, queue=queue, **options)


def assert_same(found, expected):
    assert (type(found), found.shape, found.dtype) == (type(expected), expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def check_bits(device, function, x, axis, **options):
    expected = np.apply_along_axis(lambda line: function(line.copy(), **options), axis, x)
    assert_same(on(device, function, x, axis=axis, **options), expected)


@pytest.mark.needs("exact")
@pytest.mark.parametrize("function", [lw.reduce, lw.scan])
def test_both_axes_on_every_device(backend_device, function):
    for axis in (0, 1):
        check_bits(backend_device, function, normal(70, 33), axis)


@SLOW_ELSEWHERE
@pytest.mark.parametrize("function", [lw.reduce, lw.scan])
def test_a_line_has_the_bits_that_it_has_alone(backend_device, function):
    for shape, axis in [((3, 40_001), 1), ((40_001, 3), 0), ((2200, 1100), 1), ((2, 2100, 17), 1), ((500, 3), 1)]:
        check_bits(backend_device, function, normal(*shape), axis)


def test_shapes_strides_and_empty_axes_as_in_numpy():
    random = np.random.default_rng(0)
    for _ in range(25):
        shape = random.choice([0, 1, 2, 2, 5, 5, 37], random.integers(1, 5))
        x = random.integers(-9, 9, shape * 2)[
            tuple(slice(None, None, 2) if random.random() < 0.3 else slice(n) for n in shape)
        ]
        x = x.transpose(random.permutation(x.ndim))
        axes, keepdims = (
            tuple(random.permutation(x.ndim)[: random.integers(x.ndim + 1)] - x.ndim),
            random.random() < 0.5,
        )
        assert_same(lw.reduce(x, axis=axes, keepdims=keepdims), x.sum(axes, keepdims=keepdims))
    x = random.integers(-9, 9, (3, 40, 17))
    for view, axis in [(x, 0), (x.T, 1), (x[:, ::-1, :9], -1), (x[:0], 0), (x[:0], 1), (x[:1, :, :1], 1)]:
        assert_same(lw.scan(view, axis=axis), np.ascontiguousarray(view.cumsum(axis)))


def test_several_axes_are_one_line_in_c_order():
    x = normal(9, 4, 11).T
    assert_same(lw.reduce(x, axis=(2, 0)), np.array([lw.reduce(x[:, k]) for k in range(4)]))
    assert_same(lw.reduce(x, keepdims=True), lw.reduce(x).reshape(1, 1, 1))


def test_pythons_max_keeps_only_a_first_nan():
    x = normal(70, 20)
    x[0, 1] = x[5, 2] = x[32, 0] = x[33, 3] = np.nan
    for axis in (0, 1):
        np.testing.assert_array_equal(lw.reduce(x, max, axis=axis), np.apply_along_axis(max, axis, x))
    running = np.apply_along_axis(lambda line: list(itertools.accumulate(line, max)), 0, x)
    np.testing.assert_array_equal(lw.scan(x, max, axis=0), running)


def test_initial_types_and_a_function_of_the_users():
    x = np.random.default_rng(1).integers(0, 100, (40, 16), np.int8)
    assert_same(lw.reduce(x, axis=0, initial=5), x.sum(0, initial=5))
    assert_same(lw.reduce(x, lambda a, b: a if a > b else b, axis=1), x.max(1))
    assert_same(lw.reduce(x[:0], min, axis=0, initial=3), np.full(16, 3, np.int8))
    assert_same(lw.scan(x, axis=0, initial=5, exclusive=True), 5 + x.cumsum(0) - x)
    assert_same(lw.scan(x[:, :4], lambda first, second: first, axis=1), x[:, [0] * 4].copy())
    assert_same(lw.reduce(np.ones((3000, 2), np.float16), axis=0), np.full(2, 3000, np.float16))


@SLOW_ELSEWHERE
def test_a_graph_fills_strided_outputs(backend_device):
    x, running, totals = (lw.zeros((70, 33), np.float32, device=backend_device) for _ in range(3))
    queue = lw.Queue(backend_device)
    with queue.capture() as graph:
        lw.reduce(lw.scan(x, axis=0, out=running, queue=queue), axis=1, out=totals[:, 2], queue=queue)
    x[...] = 1
    queue.replay(graph)
    assert totals.to_numpy().tolist() == [[0, 0, 33 * k] + [0] * 30 for k in range(1, 71)]


def test_a_repeated_call_sees_new_values_types_and_operators():
    for step, dtype, op in [*[(1, np.float32, operator.add)] * 4, (2, np.float32, operator.add), (1, np.int64, max)]:
        x = np.random.default_rng(step).permutation(200).astype(dtype)[::step][:100]
        running = np.array(list(itertools.accumulate(x, op)))
        assert_same(lw.scan(x, op), running)
        assert_same(lw.reduce(x, op), running[-1])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x, out: lw.reduce(x, axis=2, out=out), np.exceptions.AxisError, "axis 2 is out of bounds"),
        (lambda x, out: lw.scan(x, axis=-3), np.exceptions.AxisError, "axis -3 is out of bounds"),
        (lambda x, out: lw.reduce(x, axis=(0, -2), out=out), ValueError, "twice"),
        (lambda x, out: lw.scan(x, axis=(0,)), TypeError, "must be an integer"),
        (lambda x, out: lw.scan(x), ValueError, "pass axis="),
        (lambda x, out: lw.reduce(x, axis=1, out=out), ValueError, r"the shape \(2,\)"),
        (lambda x, out: lw.reduce(x[:0], max, axis=0, out=out), ValueError, "needs initial="),
        (lambda x, out: lw.reduce(x, axis=0, out=x[0]), ValueError, "overlaps"),
    ],
)
def test_bad_input_writes_nothing(call, kind, words):
    out = np.zeros(3)
    with pytest.raises(kind, match=words) as caught:
        call(np.ones((2, 3)), out)
    assert isinstance(caught.value, lw.Error) and not out.any()


@pytest.mark.parametrize("shape", [(3, 100_003), (1001, 300)])
def test_the_count_of_threads_changes_no_bit(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)

    def results(threads):
        device = cpu_variant(next(iter(isa.available())), threads)
        calls = (lw.reduce, lw.scan, lw.sort, lw.argsort)
        placed = lw.asarray(x, device=device, copy=True)
        return [call(placed, axis=axis).to_numpy().tobytes() for call in calls for axis in (0, 1)]

    assert results(1) == results(5)
