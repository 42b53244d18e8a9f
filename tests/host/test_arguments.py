"""Every kind of argument reaches the kernel, the first time and later; every mistake names its argument."""

import array
import dataclasses
import enum
import functools
import operator
import traceback
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

import lanewise as lw

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()


@lw.kernel
def store(out, value):
    out[lw.global_id(0)] = value


@lw.kernel
def copy(source, target):
    index = lw.global_id()
    target[index] = source[index]


def refusal(*arguments, **options):
    with pytest.raises(lw.LaunchError) as caught:
        lw.launch(*arguments, **options)
    assert not any("lanewise/runtime" in frame.filename for frame in traceback.extract_tb(caught.tb)[2:])
    return str(caught.value)


@pytest.mark.parametrize("name", TYPES)
def test_numpy_scalars_keep_their_bits(name, bindings):
    noise = np.random.default_rng(1).integers(0, 2 if name == "bool" else 256, 16 * 8, dtype=np.uint8)
    values = noise.view(name)[:8]
    out = np.zeros(3, name)
    for value in values[values == values]:
        lw.launch(store, 3, out, value)
        assert out.tobytes() == value.tobytes() * 3
    assert len(bindings) <= 3  # Integers of very different sizes may get variants of their own.


@pytest.mark.parametrize("values", [(True, False), (-(2**63), 2**63 - 1, 5, 6), (0.1, -0.0, np.inf), (1 + 2j, -3.5j)])
def test_python_scalars(values):
    out = np.zeros(2, type(values[0]))
    for value in values * 2:
        lw.launch(store, 2, out, value)
        assert out.tobytes() == np.full(2, value).tobytes()


def test_subclasses_of_numbers():
    level = enum.IntEnum("Level", {"LOW": 3, "HIGH": 9})
    out = np.zeros(1, np.int64)
    for member in level:
        lw.launch(store, 1, out, member)
        assert out[0] == member.value


def test_an_annotation_converts(bindings):
    @lw.kernel
    def convert(out, single: np.float32, byte: "np.uint8", half: np.float16, double: np.float64):
        out[0], out[1], out[2], out[3] = single, byte, half, double

    out = np.zeros(4)
    for number in (0.1, 1e300, -7.3):
        lw.launch(convert, 1, out, number, 255, number, number)
        with np.errstate(over="ignore"):
            assert out.tolist() == [float(np.float32(number)), 255, float(np.float16(number)), number]
    assert len(bindings) == 1
    assert "`byte` is 256" in refusal(convert, 1, out, 0.1, 256, 0.1, 0.1)
    assert "`byte` is -1" in refusal(convert, 1, out, 0.1, -1, 0.1, 0.1)
    assert "`byte` is nan" in refusal(convert, 1, out, 0.1, float("nan"), 0.1, 0.1)
    assert "`single` is 1j" in refusal(convert, 1, out, 1j, 1, 0.1, 0.1)
    assert "`half` is '1'" in refusal(convert, 1, out, 0.1, 1, "1", 0.1)
    assert "`double` is an array" in refusal(convert, 1, out, 0.1, 1, 0.1, out)


def test_other_annotations_must_be_true():
    @lw.kernel
    def scale(out: NDArray[np.float32], n: int, factor: float | None, op: Callable, mode: Literal["a"] = "a"):
        out[0] = op(n, 1 if factor is None else factor)

    out = np.zeros(1, np.float32)
    lw.launch(scale, 1, out, np.int32(3), None, operator.mul)
    lw.launch(scale, 1, lw.asarray(out), 3, 2, operator.mul)
    assert out[0] == 6
    assert "`out` is an array of float64" in refusal(scale, 1, np.zeros(1), 3, 2, operator.mul)
    assert "`n` is 2.5 (float), and is annotated int" in refusal(scale, 1, out, 2.5, 2, operator.mul)
    assert "`factor`" in refusal(scale, 1, out, 2, out, operator.mul)
    assert "`op`" in refusal(scale, 1, out, 2, 2, 2)
    assert "`mode`" in refusal(scale, 1, out, 2, 2, operator.mul, "b")


def test_quoted_annotations_see_the_enclosing_function():
    def make():
        import numpy as local_numpy

        from lanewise import Const

        @lw.kernel
        def quoted(out: "Unknown", n: "Const[Unknown]", v: "local_numpy.float32"):  # noqa: F821
            out[0] = len(lw.private_array(n, np.int8)) + v

        return quoted

    out = np.zeros(1)
    lw.launch(make(), 1, out, 3, 0.1)
    assert out[0] == float(3 + np.float32(0.1))


def test_annotations_of_tuples_and_under_a_decorator():
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            function(*arguments)

        return wrapper

    @lw.kernel
    @decorate
    def first(out, single: np.float32, pair: tuple[int, np.ndarray]):
        out[0] = single

    out = np.zeros(1)
    lw.launch(first, 1, out, 0.1, (1, out))
    assert out[0] == float(np.float32(0.1))
    for pair in [(1,), (1.5, out), (1, 2)]:
        assert "`pair`" in refusal(first, 1, out, 0.1, pair)


def test_defaults_and_collected_arguments():
    @lw.kernel
    def total(out, start=10, *rest: np.int32):
        out[0] = start + sum(rest)

    out = np.zeros(1, np.int64)
    for arguments, expected in [((), 10), ((1,), 1), ((1, 2, 3), 6)] * 2:
        lw.launch(total, 1, out, *arguments)
        assert out[0] == expected
    assert "`rest[1]` is 2147483648" in refusal(total, 1, out, 1, 2, 2**31)
    assert "pass `out` too" in refusal(total, 1)
    assert "takes 2 arguments after the size, and got 3" in refusal(store, 1, out, 1, 64)


class Span(NamedTuple):
    values: np.ndarray
    limits: tuple


@dataclasses.dataclass(frozen=True)
class Job:
    span: Span
    scale: complex
    op: Callable

    def at(self, i):
        low, high = self.span.limits
        return self.op(min(max(self.span.values[i], low), high), self.scale.imag)


def test_records_nest(bindings):
    @lw.kernel
    def apply(job, out):
        out[lw.global_id()] = job.at(lw.global_id())

    out = np.zeros(5)
    for low in (1.0, 2.0):
        values = np.arange(5.0) + low
        lw.launch(apply, 5, Job(Span(values, (low + 1, np.float64(4))), low * 1j, operator.mul), out)
        np.testing.assert_array_equal(out, values.clip(low + 1, 4) * low)
    assert len(bindings) == 1
    assert "`job.span.limits[1]` is [4]" in refusal(apply, 5, Job(Span(out, (1.0, [4])), 1j, operator.mul), out)


def test_constants_differ_by_type_and_bits():
    @lw.kernel
    def constant(out, value: lw.Const):
        out[0] = value[0] * 2**62 * 4 if len(value) > 1 else value[0]

    out = np.zeros(1)
    for value in (0.0, -0.0, 0.0, -0.0):
        lw.launch(constant, 1, out, (value,))
        assert out.tobytes() == np.float64(value).tobytes()
    for value, expected in [(np.int64(1), 0), (np.float64(1), 2.0**64)] * 2:  # Only the integer wraps.
        lw.launch(constant, 1, out, (value, None))
        assert out[0] == expected
    assert "`value` is a constant, and [1] (list) could change" in refusal(constant, 1, out, (0, [1]))
    for mutable in (np.zeros(2), type("Settings", (), {})()):
        assert "could change" in refusal(constant, 1, out, mutable)


@lw.kernel
def call(out, function):
    out[0] = function(3)


def test_a_function_made_anew_is_translated_once(bindings):
    def adder(step):
        return lambda v: v + step

    out = np.zeros(1, np.int64)
    for step in (1, 2, 1, 2, 1):
        lw.launch(call, 1, out, adder(step))
        assert out[0] == 3 + step
        lw.launch(call, 1, out, functools.partial(operator.mul, step))
        assert out[0] == 3 * step
    assert len(bindings) == 4


def test_a_function_that_was_like_another_and_then_changed():
    def make():
        step = 1

        def change(new):
            nonlocal step
            step = new

        return (lambda v: v + step), change

    (first, change_first), (second, change_second) = make(), make()
    out = np.zeros(1, np.int64)
    for function, change, step in [(first, None, 1), (second, None, 1), (second, change_second, 5), (first, None, 1)]:
        if change:
            change(step)
        lw.launch(call, 1, out, function)
        assert out[0] == 3 + step
    change_first(7)
    lw.launch(call, 1, out, make()[0])
    assert out[0] == 4


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, ::2], np.s_[1:, :1], np.s_[:0]])
def test_any_strides(view):
    for source in (np.arange(35.0).reshape(5, 7)[view], np.arange(35.0).reshape(7, 5).T[view]) * 2:
        target = np.zeros(source.shape)
        lw.launch(copy, source.shape, source, target)
        np.testing.assert_array_equal(target, source)


def test_other_kinds_of_array(tmp_path):
    class Exporter:
        def __init__(self, values):
            self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    mapped = np.memmap(tmp_path / "bytes", np.uint8, "w+", shape=3)
    plain = np.zeros(3, np.uint8)
    for source in (b"abc", np.broadcast_to(np.uint8(7), 3)):
        for target in (bytearray(3), array.array("B", bytes(3)), memoryview(bytearray(3)), mapped):
            lw.launch(copy, 3, source, target)
            assert bytes(target) == bytes(source)
        lw.launch(copy, 3, source, Exporter(plain))
        assert bytes(plain) == bytes(source)
    assert "`target` is read-only" in refusal(copy, 3, plain, b"abc")


def test_unusable_arrays_are_refused_after_good_launches_too():
    good = np.zeros(4, np.float32)
    frozen = good.copy()
    frozen.flags.writeable = False
    lw.launch(copy, 4, frozen, good)
    assert "`target` is read-only, and kernel copy writes to it" in refusal(copy, 4, good, frozen)
    for dtype in ("O", "U3", "f4,O"):
        assert "`source` has dtype" in refusal(copy, 4, np.zeros(4, dtype), good)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([1], "NumPy array or a tuple"),
        (2**63, "np.uint64"),
        (-(10**5000), "bits"),
        (np.bytes_(b"a"), "dtype"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unusable_values(value, words):
    out = np.zeros(1, np.int64)
    lw.launch(store, 1, out, 1)
    message = refusal(store, 1, out, value)
    assert "`value`" in message and words in message


def test_sizes_as_people_write_them():
    @lw.kernel
    def count(out):
        lw.atomic.add(out, 0, 1)

    for size in (6, np.int32(6), (6,), [6], (2, np.uint8(3)), [2, 3], np.array([1, 2, 3]), 0, (2, 0)) * 2:
        out = np.zeros(1, np.int32)
        lw.launch(count, size, out)
        assert out[0] == np.prod(size)
    for size in (-1, (2, -3), 6.0, (1,) * 9, None, "6", True, out, 2**63, (2**31, 2**32), (2, 3.0)):
        assert refusal(count, size, out).startswith("size")


@lw.kernel
def grouped(out, length: lw.Const[int] = 1):
    shared = lw.local_array(length, np.uint8)
    if lw.local_linear_id() == 0:
        shared[length - 1] = 5
    lw.barrier()
    out[lw.global_id()] = shared[length - 1]


def test_group_sizes_that_do_not_work():
    out = np.zeros(128, np.uint8)
    for _ in range(2):
        lw.launch(grouped, 128, out, group_size=128)
    assert (out == 5).all()
    assert "group_size" in refusal(grouped, 128, out)
    message = refusal(grouped, 20, out, group_size=128)
    assert "group_size=128 does not divide size=20" in message and "does, 128 " in message
    assert "does, (16, 12) " in refusal(grouped, (9, 12), out.reshape(8, 16), group_size=(8, 4))
    assert "has 2 dimensions and size=128 has 1" in refusal(grouped, 128, out, group_size=(8, 8))
    assert "1 or more" in refusal(grouped, 128, out, group_size=0)
    assert "at most 1024 in a group: the nearest that works is 1024" in refusal(grouped, 4096, out, group_size=4096)
    assert "works is (32, 32)" in refusal(grouped, (64, 64), out.reshape(8, 16), group_size=(64, 64))


def test_a_group_size_is_only_a_hint_for_a_plain_kernel():
    out = np.zeros(20, np.int64)
    lw.launch(store, 20, out, 1, group_size=4096)
    assert (out == 1).all()


def test_local_memory_up_to_the_limit():
    limit = lw.device("cpu").local_memory
    out = np.zeros(64, np.uint8)
    lw.launch(grouped, 64, out, limit, group_size=16)
    assert (out == 5).all()
    assert f"needs {limit + 1} bytes of local memory, and cpu has {limit}" in refusal(
        grouped, 64, out, limit + 1, group_size=16
    )
