"""An unpickled kernel means what its original means, whichever way its arguments travel."""

import abc
import dataclasses
import enum
import pickle
import sys
import types
from typing import Generic, NamedTuple, TypeVar

import cloudpickle
import numpy as np
import pytest

import lanewise as lw

T = TypeVar("T")
SHIFT = 0.0


def result(kernel, *args, device="cpu"):
    out = np.zeros(1)
    lw.launch(kernel, 1, out, *args, device=device)
    return out[0]


def clone(kernel):
    return pickle.loads(pickle.dumps(kernel))


WORKERS = """
import concurrent.futures, dataclasses, enum, functools, multiprocessing, pickle
import cloudpickle

GAIN = 1

class Mode(enum.Enum):
    A = 1
    B = 2

@dataclasses.dataclass(frozen=True)
class Shape:
    side: int
    def area(self):
        return GAIN * self.side**2

class Tile(Shape):
    pass

def is_b(mode):
    return mode is Mode.B

def is_same(wanted, mode):
    return mode is wanted

def is_tile(shape):
    return isinstance(shape, Tile) and isinstance(shape, Shape)

@lw.kernel
def judge(out, test, mode: lw.Const[Mode], shape, other_test):
    out[0], out[1] = mode is Mode.B, test(mode)
    out[2], out[3], out[4] = isinstance(shape, Shape), other_test(shape), shape.area()

def work(kernel, *args):
    outs = np.zeros((2, 5), np.int64)
    for out, device in zip(outs, ("cpu", "debug")):
        lw.launch(kernel, 1, out, *args, device=device)
    return outs.tolist()

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as workers:
        workers.submit(abs, 0).result()
        GAIN = 10
        for test in (is_b, functools.partial(is_same, Mode.B)):
            arguments = judge, test, Mode.B, Tile(3), is_tile
            assert workers.submit(work, *arguments).result() == work(*arguments) == [[1, 1, 1, 1, 90]] * 2
"""


@pytest.mark.parametrize("method", ["spawn", "fork"][: 1 + (sys.platform == "linux")])
def test_helpers_and_subclasses_that_are_arguments_meet_the_same_classes(scripts, method):
    scripts.run(WORKERS, method)


def test_arguments_that_cloudpickle_sent_meet_the_same_classes(scripts):
    sender = """
    import cloudpickle, enum, typing

    Mode = enum.Enum("Mode", "A B")

    class Span(typing.NamedTuple):
        low: int
        high: int
        def width(self):
            return self.high - self.low

    def double(v, by=2):
        return v * by

    @lw.kernel
    def measure(out, span, mode: lw.Const[Mode], op):
        out[0] = op(span.width()) + 100 * (mode is Mode.B) + 1000 * isinstance(span, Span) + 10000 * (op is double)

    print(cloudpickle.dumps(measure).hex(), cloudpickle.dumps((Span(2, 5), Mode.B, double)).hex())
    """
    worker = """
    import pickle

    kernel, arguments = (pickle.loads(bytes.fromhex(word)) for word in sys.argv[1:])
    for copy in (kernel, pickle.loads(pickle.dumps(kernel))):  # A scheduler pickles it again.
        lw.launch(copy, 1, out := np.zeros(1, int), *arguments)
        print(out)
    """
    assert scripts.run(worker, *scripts.run(sender).split()).split() == ["[11106]"] * 2


def record_class(factor):
    @dataclasses.dataclass(frozen=True)
    class Scaled:
        x: float

        def value(self):
            return factor * self.x

    return Scaled


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_two_classes_of_one_factory_stay_apart(device):
    first, second = record_class(1.0), record_class(8.0)

    @lw.kernel
    def both(out, record):
        out[0] = first(100.0).value() + record.value() + 1000 * isinstance(record, first)

    assert [result(clone(both), kind(1.0), device=device) for kind in (first, second)] == [1101, 108]


SCALERS = []
for by in (1.0, 8.0):

    def scale(v, by=by, *, plus=0.0):
        return v * by + plus

    SCALERS.append(scale)
SCALERS.append(types.FunctionType(scale.__code__, globals(), argdefs=(1.0,)))
SCALERS[-1].__kwdefaults__ = {"plus": 2.0}


def test_functions_that_differ_in_a_default_stay_apart():
    first = SCALERS[0]

    @lw.kernel
    def both(out, function):
        out[0] = first(100.0) + function(1.0) + 1000 * (function is first)

    assert [result(clone(both), function) for function in SCALERS] == [1101, 108, 103]


def test_a_module_may_be_handed_to_a_helper():
    settings = types.ModuleType("settings")
    settings.inner = types.ModuleType("settings.inner")
    settings.inner.STEP, settings.OFFSET, settings.STREAM = 3.0, 0.5, sys.stdin

    def step_of(module):
        return module.STEP

    def total(module):
        return step_of(module.inner) + module.OFFSET

    @lw.kernel
    def use(out):
        out[0] = total(settings)

    assert result(clone(use)) == result(use) == 3.5


class Planet(enum.Enum):
    EARTH = HOME = (6.0, 2.0)

    def __init__(self, mass, radius):
        self.mass, self.radius = mass, radius

    @property
    def gravity(self):
        return self.mass / self.radius**2


class Level(int, enum.Enum):
    LOW = 3, "low"

    def __new__(cls, number, label):
        member = int.__new__(cls, number)
        member._value_, member.weight = label, 2 * number
        return member


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    BOTH = 3


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_enums_keep_their_attributes_and_aliases(device):
    @lw.kernel
    def weigh(out, planet: lw.Const[Planet], access: lw.Const[Access]):
        out[0] = Planet.HOME.mass + planet.gravity + Level.LOW.weight + 100 * (access is Access.BOTH)

    arguments = Planet.EARTH, Access.READ | Access.WRITE
    assert result(clone(weigh), *arguments, device=device) == result(weigh, *arguments, device=device) == 113.5


class Measured(abc.ABC):
    @abc.abstractmethod
    def size(self): ...


@dataclasses.dataclass(frozen=True)
class Box(Measured, Generic[T]):
    side: T
    depth: float = dataclasses.field(default=2.0, kw_only=True)

    def size(self):
        return self.side * self.depth + SHIFT


class Point(NamedTuple):
    x: float
    y: float = 1.0


Point.ORIGIN = Point(0.0, 0.5)


@pytest.mark.parametrize("device", ["cpu", "debug"])
def test_a_copy_has_whole_classes_and_leaves_the_originals_alone(device, monkeypatch):
    @lw.kernel
    def measure(out, box, point):
        out[0] = box.size() + dataclasses.replace(Box(1.0), side=3.0).size() + point._replace(x=4.0).x + Point.ORIGIN.y

    method, arguments = Box.size, (Box(5.0), Point(1.0))
    copy = cloudpickle.loads(cloudpickle.dumps(measure))
    assert result(copy, *arguments, device=device) == result(measure, *arguments, device=device) == 20.5
    assert Box.size is method
    monkeypatch.setitem(globals(), "SHIFT", 100.0)
    assert [result(kernel, *arguments, device=device) for kernel in (copy, measure)] == [20.5, 220.5]


def test_a_class_that_cloudpickle_has_written_into_still_travels():
    """Dask makes this round trip in the sender, and it leaves the class with copies of its methods and fields."""

    @dataclasses.dataclass(frozen=True)
    class Weight:
        grams: float = 2.0

        def twice(self):
            return 2 * self.grams

    @lw.kernel
    def weigh(out, weight):
        out[0] = weight.twice() + Weight().twice()

    weight = cloudpickle.loads(cloudpickle.dumps(Weight(5.0)))
    assert result(clone(weigh), weight) == 14
