"""`lw.reduce` and `lw.scan` give what Python and NumPy give from first to last, or refuse the operator."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

import lanewise as lw


def on(device, function, x, *arguments, **options):
    with lw.Queue(device) as queue:
        return function(x, *arguments, queue=queue, **options)


def with_nans(length):
    """They lie at the start of a row, of a segment and of a block, where a tree would take them for the first."""
    for places in ([1], [0], [32, 1024, 65_536], [length - 1], range(1, length), range(0, length, 2)):
        x = np.random.default_rng(length).permutation(length).astype(np.float32)
        x[[place for place in places if place < length]] = np.nan
        yield x


@pytest.mark.parametrize(("op", "initial"), [(max, None), (min, 50.5)])
def test_min_and_max_treat_nan_as_python_does(backend_device, op, initial):
    if backend_device.backend == "opencl" and initial is None:
        pytest.skip("one operator is enough where compiling is slow")
    lead = [] if initial is None else [initial]
    for x in with_nans(100 if backend_device.backend == "debug" else 140_000):
        running = list(itertools.accumulate(lead + x.tolist(), op))[len(lead) :]
        np.testing.assert_array_equal(on(backend_device, lw.reduce, x, op, initial=initial), running[-1])
        np.testing.assert_array_equal(on(backend_device, lw.scan, x, op, initial=initial), running)


def test_an_initial_nan_comes_first():
    assert math.isnan(lw.reduce(np.arange(100.0), max, initial=math.nan))


@pytest.mark.parametrize(
    ("ufunc", "x"),
    [(np.gcd, [-5]), (np.hypot, [-5.0]), (np.add, [-0.0] * 40), (np.not_equal, [True] * 35)],
)
def test_a_reduction_starts_where_numpys_does(ufunc, x):
    assert repr(lw.reduce(np.array(x), ufunc)) == repr(ufunc.reduce(x))


def test_a_sum_of_negative_zeros_is_pythons():
    x = np.full(40, -0.0)
    assert str(lw.reduce(x)) == str(sum(x)) == "0.0" and str(lw.scan(x)[-1]) == str(np.cumsum(x)[-1]) == "-0.0"


@pytest.mark.parametrize(
    "op",
    [
        np.subtract,
        np.divide,
        np.power,
        np.arctan2,
        np.fmod,
        operator.sub,
        operator.truediv,
        operator.ne,
        math.atan2,
        pow,
    ],
    ids=lambda op: op.__name__,
)
@pytest.mark.parametrize(("function", "remedy"), [(lw.reduce, "functools.reduce"), (lw.scan, "itertools.accumulate")])
def test_an_operator_that_is_not_associative_is_refused(op, function, remedy):
    with pytest.raises(lw.LaunchError, match=f"op={op.__name__} is not associative.*{remedy}"):
        function(np.arange(1.0, 50), op)


def test_the_remedy_gives_numpys_result():
    x = np.arange(1.0, 50)
    assert functools.reduce(np.subtract, x) == list(itertools.accumulate(x, np.subtract))[-1] == np.subtract.reduce(x)


def test_only_a_reduction_needs_its_operator_to_commute():
    x = np.random.default_rng(0).normal(size=100)
    assert (lw.scan(x, np.copysign) == np.copysign.accumulate(x)).all()
    with pytest.raises(lw.LaunchError, match="op=copysign is not commutative"):
        lw.reduce(x, np.copysign)
