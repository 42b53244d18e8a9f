"""Every mistake in a call of the library is a `LaunchError` that names its cause, before anything is written."""

import operator

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import lanewise as lw


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def read_only(array):
    array.flags.writeable = False
    return array


SQUARE = ones(4, 4)
VECTOR = ones(8)

GEMM = [
    ({"b": ones(3, 4)}, r"\(2, 2\).*\(3, 4\).*2 columns would meet 3 rows"),
    ({"c": ones(4, 2)}, r"c has shape \(4, 2\).*\(2, 4\)"),
    ({"a": ones(2)}, "a has shape .* 2-D"),
    ({"b": ones(2, 4, dtype=np.float64)}, "b has dtype float64 and a has float32"),
    ({"c": ones(2, 4, dtype=np.complex64)}, "c has dtype complex64"),
    ({"a": ones(2, 2, dtype=np.int32)}, "int32.*gemm takes float32"),
    ({"a": ones(2, 2, dtype=">f4")}, "`a` .*>f4"),
    ({"a": [[1.0, 2.0], [3.0, 4.0]]}, "`a` is a list"),
    ({"b": None}, "`b` is a NoneType"),
    ({"trans_a": "X"}, "trans_a='X'"),
    ({"trans_b": ["N"]}, "trans_b="),
    ({"alpha": 1j}, "alpha=1j does not fit float32"),
    ({"alpha": 1e300}, "alpha=1e.300 does not fit float32"),
    ({"beta": "1"}, "beta='1' must be a number"),
    ({"c": None, "beta": 1}, "beta=1 needs a c"),
    ({"c": read_only(ones(2, 4))}, "c is read-only"),
    ({"c": as_strided(ones(8), (2, 4), (8, 4))}, "leading dimension is too small"),
    ({"b": SQUARE[1:3], "c": SQUARE[2:]}, "c overlaps b"),
    ({"a": SQUARE[:2, 2:], "c": SQUARE[:2]}, "c overlaps a"),
    ({"backend": "cublas"}, "backend='cublas' is not on cpu; choose from .*'scipy', 'lanewise'"),
    ({"backend": ["scipy"]}, "backend=.* choose from"),
    ({"queue": "cpu"}, "queue='cpu' must be an lw.Queue"),
]
REDUCE = [
    ({"x": ones(0), "op": max}, "empty array needs initial="),
    ({"x": ones(3, 0), "op": lambda a, b: a + b}, "empty array needs initial="),
    ({"out": ones(2)}, "exactly one element"),
    ({"x": VECTOR, "out": VECTOR[3:4]}, "out overlaps x"),
    ({"out": read_only(ones(1))}, "out is read-only"),
    ({"out": ones(1, dtype=np.int32)}, "out has dtype int32, but the result is float32"),
    ({"x": [1, 2]}, "`x` is a list"),
    ({"x": np.array(["a"])}, "`x` .*<U1"),
    ({"op": "sum"}, "op='sum' must be a function"),
    ({"op": operator.xor}, "op=xor cannot combine two float32"),
    ({"dtype": "float33"}, "dtype is .float33."),
    ({"x": ones(3, dtype=np.complex64), "dtype": np.float32}, "cannot hold the complex64"),
    ({"x": ones(3, dtype=np.int8), "op": max, "out": None, "initial": 300}, "initial=300 does not fit int8"),
    ({"x": ones(3, dtype=np.int64), "op": max, "out": None, "initial": -np.inf}, "initial=-inf does not fit int64"),
    ({"x": ones(3, dtype=np.int64), "out": None, "initial": 0.5}, "initial=0.5 does not fit int64"),
]
SCAN = [
    ({"x": ones(2, 4)}, "scan takes a 1-D array"),
    ({"out": ones(7)}, r"out has shape \(7,\).*\(8,\)"),
    ({"x": VECTOR, "out": VECTOR}, "out overlaps x"),
    ({"out": as_strided(ones(1), (8,), (0,))}, "its own elements overlap"),
    ({"op": max, "exclusive": True}, "exclusive scan needs initial="),
    ({"initial": (1, 2)}, "initial=.* must be a number"),
]


def assert_refused(function, arguments, message):
    arrays = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    with lw.Queue("cpu") as queue:
        for options in ({}, {"queue": queue}):
            with pytest.raises(lw.LaunchError, match=message):
                function(**options | arguments)
    assert [array.tobytes() for array in arrays] == before


@pytest.mark.parametrize("backend", ["scipy", "lanewise"])
@pytest.mark.parametrize(("changes", "message"), GEMM)
def test_gemm(changes, message, backend, capfd):
    assert_refused(
        lw.blas.gemm, {"a": ones(2, 2), "b": ones(2, 4), "c": ones(2, 4), "backend": backend} | changes, message
    )
    assert capfd.readouterr() == ("", "")  # A BLAS's own error handler prints.


@pytest.mark.parametrize(("changes", "message"), REDUCE)
def test_reduce(changes, message):
    assert_refused(lw.reduce, {"x": ones(8), "out": ones(1)} | changes, message)


@pytest.mark.parametrize(("changes", "message"), SCAN)
def test_scan(changes, message):
    assert_refused(lw.scan, {"x": ones(8), "out": ones(8)} | changes, message)


def test_an_overlap_in_device_memory(backend_device):
    a = lw.full((4, 4), 1, np.float32, device=backend_device)
    with pytest.raises(lw.LaunchError, match="c overlaps a"):
        lw.blas.gemm(a, a, a.T)
    assert (a.to_numpy() == 1).all()


@pytest.mark.skip_on("cpu", "debug", reason="they share the host's memory")
def test_an_array_of_another_device(backend_device):
    a, c = lw.zeros((2, 2), np.float32, device=backend_device), ones(2, 2)
    with lw.Queue("cpu") as queue:
        for backend in lw.blas.backends("cpu"):
            with pytest.raises(lw.LaunchError, match=backend_device.id):
                lw.blas.gemm(a, a, c, backend=backend, queue=queue)
    assert (c == 1).all()
