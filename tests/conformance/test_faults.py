"""A fault is a Python exception that names the line, the item and the values, and leaves the device usable."""

import pickle
import traceback

import numpy as np
import pytest
from conformance.support import INTEGERS, RAGGED, fault_of, guarded, line_of

import lanewise as lw


@lw.kernel
def gather(table, index, out):
    i = lw.global_id(0)
    out[i, 0] = 1
    out[i, 1] = table[index[i]]
    out[i, 2] = 1


@pytest.mark.parametrize("culprit", [0, 40, RAGGED - 1])
def test_a_bad_index_names_its_line_item_and_values(device, culprit):
    table = guarded(np.arange(13, dtype=np.int32))
    for bad in (13, -1, 2**32, -(2**63)):
        index, out = np.zeros(RAGGED, np.int64), np.zeros((RAGGED, 3), np.int32)
        index[culprit] = bad
        error = fault_of(IndexError, gather, RAGGED, table, index, out, device=device)
        assert (error.filename, error.lineno, error.global_id) == (__file__, line_of(gather, "table["), (culprit,))
        assert str(bad) in str(error) and "(13,)" in str(error)
        assert out[culprit, 2] == 0
    lw.launch(gather, RAGGED, table, np.full(RAGGED, 12), out, device=device)
    assert out.tolist() == [[1, 12, 1]] * RAGGED


def test_a_bad_store_changes_no_other_memory(device):
    @lw.kernel
    def shift(out, down, right):
        j, i = lw.global_id()
        out[j + down, i + right] = 1

    for down, right in ((0, 1), (1, 0), (-1, 0), (0, -1)):
        whole = np.zeros((9, 40), np.int32)
        error = fault_of(IndexError, shift, (5, 36), whole[2:-2, 2:-2], down, right, device=device)
        j, i = error.global_id
        assert not (0 <= j + down < 5 and 0 <= i + right < 36) and "(5, 36)" in str(error)
        assert whole.sum() == whole[2:-2, 2:-2].sum()


def risky(choice, v, matrix):
    if choice == 0:
        return matrix[0, v]
    if choice == 1:
        return matrix[1][v - 4]
    if choice == 2:
        return len(matrix[0, : v - 4])
    if choice == 3:
        return len(matrix[v - 4 :])
    if choice == 4:
        return (1, 2, v)[v]
    if choice == 5:
        return lw.private_array(3, np.int32)[v]
    if choice == 6:
        return lw.atomic.add(matrix, (v, 0), 0)
    if choice == 7:
        return 7 % (v - 3)
    if choice == 8:
        return divmod(v, v - 3)[0]
    if choice == 9:
        return 1 << 2 - v
    if choice == 10:
        return v >> 2 - v
    if choice == 11:
        return v ** (2 - v)
    if choice == 12:
        return np.uint8(1) + int(v) * 100
    if choice == 13:
        return np.uint32(2 - int(v))
    if choice == 14:
        matrix[0, 0] = int(v) << 30
    if choice == 15:
        assert v < 3, "too large"
    if choice == 16:
        raise NotImplementedError("not yet")
    if choice == 17:
        for _ in range(0, 5, v - 3):
            pass
    if choice == 18:
        return int(v / (v - 3))
    if choice == 19:
        return int(v % np.uint64(v - 3))
    if choice == 20:
        return pow(2, 3, int(v) - 3)
    if choice == 21:
        raise StopIteration
    return 0


RISKS = [
    *[IndexError] * 7, *[ZeroDivisionError] * 2, *[ValueError] * 3, *[OverflowError] * 3, AssertionError,
    NotImplementedError, ValueError, *[ZeroDivisionError] * 2, ValueError, StopIteration,
]  # fmt: skip


@lw.kernel
def take_risks(choices, values, matrix, out):
    i = lw.global_id(0)
    out[i] = risky(choices[i], values[i], matrix)


def test_every_kind_of_fault_is_pythons_own(device):
    for choice, kind in enumerate(RISKS):
        choices, out = np.where(np.arange(RAGGED) == 50, choice, -1), np.full(RAGGED, -1)
        arguments = choices, np.full(RAGGED, 3, np.int32), np.zeros((2, 3), np.int32), out
        error = fault_of(kind, take_risks, RAGGED, *arguments, device=device)
        assert (error.lineno, error.global_id, out[50]) == (line_of(risky, f"choice == {choice}:") + 1, (50,), -1)
        assert {15: "too large", 16: "not yet"}.get(choice, "") in str(error)


def test_a_zero_divisor_of_every_integer_type(backend_device):
    @lw.kernel
    def divide(divisors, out):
        for divisor in divisors:
            out[0] += 7 // divisor[0] + 7 % divisor[1]

    for place in range(2 * len(INTEGERS)):
        divisors = tuple(np.ones(2, dtype) for dtype in INTEGERS)
        divisors[place // 2][place % 2] = 0
        fault_of(ZeroDivisionError, divide, 1, divisors, np.zeros(1, np.float32), device=backend_device)


def test_a_negative_index_counts_from_the_end_only_if_constant(backend_device):
    @lw.kernel
    def ends(a, choice, out):
        last = -1
        out[0] = a[-1] + a[last] + a[last - 1] + len(a[:-1])
        if choice[0] == 1:
            for k in (-1, -2):
                out[0] = a[k]
        if choice[0] == 2:
            for k in range(-1, 0):
                out[0] = a[k]

    a, out = np.array([1, 10, 100], np.int32), np.zeros(1, np.int32)
    lw.launch(ends, 1, a, np.array([0]), out, device=backend_device)
    assert out[0] == 212
    for choice in (1, 2):
        fault_of(IndexError, ends, 1, a, np.array([choice]), out, device=backend_device)
    fault_of(IndexError, ends, 1, a[:1], np.array([0]), out, device=backend_device)


def test_a_constant_from_the_end_does_not_excuse_a_computed_index_beside_it(backend_device):
    @lw.kernel
    def beside(a, choice, out):
        before = lw.global_id(0) - 1
        out[0] = a[-1, -1] + a[-1][-1] + a[-2:-1, 0][0]
        if choice[0] == 1:
            out[0] = a[before, -1]
        if choice[0] == 2:
            out[0] = a[before][-1]
        if choice[0] == 3:
            out[0] = len(a[before:-1])

    a, out = np.array([[1, 10], [100, 1000]], np.int32), np.zeros(1, np.int32)
    lw.launch(beside, 1, a, np.array([0]), out, device=backend_device)
    assert out[0] == 2001
    for choice in (1, 2, 3):
        fault_of(IndexError, beside, 1, a, np.array([choice]), out, device=backend_device)


def test_a_faulting_item_leaves_its_loops(device):
    @lw.kernel
    def search(a, out):
        k = i = lw.global_id(0)
        while a[k] != 7:
            k += 1
        out[i] = k

    a = np.zeros(RAGGED, np.int32)
    a[RAGGED - 2] = 7
    error = fault_of(IndexError, search, RAGGED, guarded(a), np.zeros(RAGGED, np.int32), device=device)
    assert error.global_id == (RAGGED - 1,)


def test_a_fault_beside_barriers_is_that_fault(device):
    @lw.kernel
    def rotate(divisors, out):
        ring = lw.local_array(64, np.int32)
        i, me = lw.global_id(0), lw.local_id(0)
        for _ in range(3):
            ring[me] = 10 // divisors[i]
            lw.barrier()
            out[i] = lw.group.reduce(ring[63 - me])
            lw.barrier()

    divisors, out = np.where(np.arange(128) == 70, 0, 1), np.zeros(128, np.int32)
    error = fault_of(ZeroDivisionError, rotate, 128, divisors, out, group_size=64, device=device)
    assert (error.global_id, out[70]) == ((70,), 0)


def test_a_fault_pickles_and_shows_no_compiler_frames(backend_device):
    arguments = np.zeros(13, np.int32), np.array([13]), np.zeros((1, 3), np.int32)
    error = fault_of(IndexError, gather, 1, *arguments, device=backend_device)
    twin = pickle.loads(pickle.dumps(error))
    assert isinstance(twin, IndexError) and isinstance(twin, lw.KernelError) and isinstance(twin, lw.Error)
    assert (str(twin), twin.filename, twin.lineno, twin.global_id) == (str(error), __file__, error.lineno, (0,))
    assert "table[index[i]]" in str(error)
    shown = "".join(traceback.format_exception(error))
    assert not any(f"lanewise/{part}/" in shown for part in ("frontend", "analysis", "transforms", "targets/cpu", "ir"))


def test_the_family_of_errors():
    for kind in (lw.CompileError, lw.LaunchError, lw.KernelError, lw.DeviceError):
        assert issubclass(kind, lw.Error)
        assert str(pickle.loads(pickle.dumps(kind("what is wrong")))) == "what is wrong"
    assert issubclass(lw.BarrierError, lw.KernelError) and issubclass(lw.RaceError, lw.KernelError)
    with pytest.raises(lw.DeviceError):
        lw.launch(gather, 1, np.zeros(1), np.zeros(1, int), np.zeros((1, 3)), device="cuda:99")
