"""What a kernel takes: arrays of any library, scalars, records, constants and options."""

import array
import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from conformance.support import ELEMENT_TYPES, RAGGED, assert_like_python, assert_table, edges, random_values

import lanewise as lw


@dataclasses.dataclass(frozen=True)
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __lt__(self, other):
        return self.squared < other.squared

    @property
    def squared(self):
        return self.dot(self)

    def dot(self, other):
        return self.x * other.x + self.y * other.y


class Ray(NamedTuple):
    origin: Vector
    direction: Vector
    samples: np.ndarray

    def at(self, t):
        return self.origin + t * self.direction


class Pair(NamedTuple):
    low: float
    high: float

    def __rmul__(self, factor):
        return Pair(factor * self.low, factor * self.high)


@lw.kernel
def double(a):
    a[lw.global_id(0)] *= 2


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def test_arrays_of_other_libraries(backend_device):
    buffer, exported = array.array("i", [1, 2, 3]), np.array([1, 2, 3], np.int32)
    own = lw.asarray(exported, device=backend_device, copy=True)
    for argument in (buffer, memoryview(buffer), OnlyDLPack(exported), own):
        assert lw.launch(double, 3, argument, device=backend_device) is None
    assert (buffer.tolist(), exported.tolist(), own.to_numpy().tolist()) == ([4, 8, 12], [2, 4, 6], [2, 4, 6])


@pytest.mark.needs("float64")
def test_scalars_of_every_type(backend_device):
    def store(scalars, flag, whole, real, number, out):
        for k, value in enumerate(scalars + (flag, whole, real, number, np.float32(3) * real, np.int8(100) * flag)):
            out[k] = value

    scalars = tuple(edges(dtype)[-2] for dtype in ELEMENT_TYPES)
    assert_like_python(backend_device, store, 1, scalars, True, -(2**40), 0.1, 2 - 3j, np.zeros(20, complex))


@pytest.mark.needs("float64")
def test_an_annotation_with_a_numpy_type_converts(backend_device):
    @lw.kernel
    def store(single: np.float32, small: np.uint8, plain: float, out: np.ndarray):
        out[0], out[1], out[2] = single, small + 200, plain

    out = np.zeros(3)
    lw.launch(store, 1, 0.1, 100, 0.1, out, device=backend_device)
    assert out.tolist() == [float(np.float32(0.1)), 44, 0.1]


def test_records(device):
    def trace(ray, bounds, out):
        i = lw.global_id(0)
        point = ray.at(ray.samples[i])
        best = ray.origin
        for _ in range(i % 4):
            point += -ray.direction
            if point < best:
                best = point
        origin, _, samples = ray
        out[i, 0], out[i, 1] = best.squared, origin.dot(Vector(y=point.x, x=samples[i]))
        out[i, 2] = bounds[i % 2] + Pair(point.x, point.y)[i % 2]

    x, y, dx, dy = np.float32([3, 4, -0.7, 0.2])
    ray = Ray(Vector(x, y), Vector(dx, dy), random_values(np.float32, high=9))
    assert_like_python(device, trace, RAGGED, ray, (x, dy), np.zeros((RAGGED, 3), np.float32))


def test_a_dataclass_takes_a_run_time_index(backend_device):
    assert_table(backend_device, lambda k: (Vector(k + 5, 9)[k],), np.arange(2), oracle=lambda k: ((5, 9)[k],))


@dataclasses.dataclass(frozen=True)
class Ring:
    cells: np.ndarray

    def __getitem__(self, place):
        return self.cells[place % len(self.cells)]

    def __setitem__(self, place, value):
        self.cells[place % len(self.cells)] = value


def test_a_record_with_subscripts_of_its_own(backend_device):
    @lw.kernel
    def bump(ring):
        i = lw.global_id(0)
        ring[i - 1] = i
        ring[i - 1] += 10

    ring = Ring(np.zeros(3, np.int32))
    lw.launch(bump, 3, ring, device=backend_device)
    assert ring.cells.tolist() == [11, 12, 10]


def test_a_numpy_scalar_times_a_record_calls_rmul(backend_device):
    def scale(v):
        pair = np.float32(2) * Pair(v, v + 1)
        return pair.low, pair.high

    assert_table(backend_device, scale, np.float32([1, 5]), oracle=lambda v: (2 * v, 2 * v + 2))


def test_constant_arguments_compile_only_the_side_taken(backend_device):
    @lw.kernel
    def choose(function, dtype, mode, bias, length: lw.Const[int], out):
        scratch = lw.private_array(length * 2, dtype)
        if mode == "refused" or length > 5:
            scratch = [0]
        scratch[-length] = function(100)
        out[0] = scratch[length] + len(scratch) if bias is None else bias[0]

    out = np.zeros(1, np.int32)
    lw.launch(choose, 1, lambda v: v / 8, np.int16, "plain", None, 3, out, device=backend_device)
    assert out[0] == 18
    lw.launch(choose, 1, abs, np.dtype("float32"), "plain", np.array([7], np.int32), 2, out, device=backend_device)
    assert out[0] == 7
    with pytest.raises(lw.CompileError):
        lw.launch(choose, 1, abs, np.int16, "refused", None, 3, out, device=backend_device)


def test_constants_that_compare_equal_are_told_apart(backend_device):
    @lw.kernel
    def divide(c: lw.Const[object], x, out):
        out[0] = x[0] / c if c == 0 else x[1] + c

    results, out = [], np.zeros(1, np.float32)
    for constant in (0.0, -0.0, np.uint8(1), 1):
        lw.launch(divide, 1, constant, np.array([1, 255], np.uint8), out, device=backend_device)
        results.append(out[0])
    assert results == [np.inf, -np.inf, 0, 0]


def test_helpers_lambdas_and_closures(device):
    def twice(function, value, *, plus=1):
        return function(function(value)) + plus

    def calls(v):
        step = v % 5

        def advance(a, times=2):
            return a + step * times

        first = twice(advance, v)
        step = step + 1
        return first, twice(lambda a: advance(a, times=v), v, plus=step), sum(advance(k) for k in range(3))

    assert_table(device, calls, np.arange(RAGGED))


def test_options_gives_a_copy(backend_device):
    unchecked, a = double.options(checked=False, fast_math=True, sub_group_size=8), np.ones(3, np.int32)
    lw.launch(unchecked, 3, a, device=backend_device)
    assert a.tolist() == [2, 2, 2]
    with pytest.raises(IndexError):
        lw.launch(double, 4, a, device=backend_device)


def read_only():
    values = np.ones(4, np.int32)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "argument",
    [
        pytest.param(read_only(), id="read-only"),
        pytest.param(np.ones(4, object), id="objects"),
        pytest.param([1, 2, 3, 4], id="list"),
        pytest.param(2**70, id="huge int"),
    ],
)
def test_a_wrong_argument_is_named(backend_device, argument):
    @lw.kernel
    def clear(victim):
        victim[lw.global_id(0)] = 0

    with pytest.raises(lw.LaunchError, match="victim") as caught:
        lw.launch(clear, 4, argument, device=backend_device)
    assert isinstance(caught.value, ValueError)


def test_an_untrue_annotation_is_refused(backend_device):
    @lw.kernel
    def annotated(count: int, out: np.ndarray):
        out[0] = count

    with pytest.raises(lw.LaunchError, match="count"):
        lw.launch(annotated, 1, 1.5, np.zeros(1), device=backend_device)


@pytest.mark.parametrize("size", [-1, (1,) * 9, 2.0, (2, None), "4", (2**40, 2**40)], ids=repr)
def test_a_wrong_size_is_refused(backend_device, size):
    with pytest.raises(lw.LaunchError, match="size"):
        lw.launch(double, size, np.ones(4, np.int32), device=backend_device)


@pytest.mark.parametrize("count", [0, 2])
def test_a_wrong_number_of_arguments_is_refused(backend_device, count):
    with pytest.raises(lw.LaunchError, match="double"):
        lw.launch(double, 4, *[np.ones(4, np.int32)] * count, device=backend_device)
