"""Every device refuses the same kernels, and warns of the same traps, by their line."""

import pickle
import traceback
import warnings

import numpy as np
import pytest
from conformance.support import line_of

import lanewise as lw

WRITABLE = np.arange(4)


def recursion(a):
    a[0] = recursion(a) if a[1] else 0  # here


def changed_list(a):
    [1, 2].append(a[1])  # here


def try_statement(a):
    try:  # here
        a[0] = 1
    except IndexError:
        pass


def writable_global(a):
    a[0] = WRITABLE[a[1]]  # here


def sum_of_bools(a):
    a[0] = (a[0] > 0) + (a[1] > 0)  # here


def join_of_uint64_and_signed(a):
    a[0] = np.uint64(a[0]) if a[1] else a[2]  # here


def run_time_shape(a):
    a[0] = lw.private_array(a[1], np.int32)[0]  # here


def loop_variable_as_shape(a):
    for n in (2, 3):
        a[0] = lw.private_array(n, np.int32)[0]  # here


def float_index(a):
    a[0] = a[a[1] / 2]  # here


def too_many_indexes(a):
    a[0, 0] = 1  # here


def missing_axis(a):
    a[lw.global_id(1)] = 1  # here


def mixed_tuple_index(a):
    a[0] = (1, (2, 3))[a[1]]  # here


def atomic_sum_of_bools(a):
    lw.atomic.add(lw.local_array(1, np.bool_), 0, True)  # here


def tuple_without_op(a):
    a[0], a[1] = lw.group.reduce((a[2], a[3]))  # here


def exclusive_scan_without_initial(a):
    a[0] = lw.group.scan(a[1], max, exclusive=True)  # here


@pytest.mark.parametrize(
    "function",
    [
        recursion, changed_list, try_statement, writable_global, sum_of_bools,
        join_of_uint64_and_signed, run_time_shape, loop_variable_as_shape, float_index, too_many_indexes, missing_axis,
        mixed_tuple_index, atomic_sum_of_bools, tuple_without_op, exclusive_scan_without_initial,
    ],
)  # fmt: skip
def test_refused_with_its_line(backend_device, function):
    a = np.zeros(4, np.int32)
    with pytest.raises(lw.CompileError) as caught:
        lw.launch(lw.kernel(function), 1, a, group_size=1, device=backend_device)
    assert (caught.value.filename, caught.value.lineno) == (__file__, line_of(function, "# here"))
    assert "# here" in str(caught.value) and "^" in str(caught.value)
    assert not a.any()


def test_a_refusal_shows_the_chain_of_calls_and_pickles(backend_device):
    @lw.kernel
    def outer(a):
        writable_global(a)

    with pytest.raises(lw.CompileError, match="(?i)pass.*(freeze|read-only)") as caught:
        lw.launch(outer, 1, np.zeros(4, np.int32), device=backend_device)
    error = caught.value
    assert f"line {line_of(outer, 'writable_global(a)')}" in str(error)
    assert "lanewise/frontend/" not in "".join(traceback.format_exception(error))
    twin = pickle.loads(pickle.dumps(error))
    assert (str(twin), twin.filename, twin.lineno) == (str(error), __file__, line_of(writable_global, "# here"))


def traps(whole, single, small):
    i = lw.global_id(0)
    single[i] = whole[i] * single[i]  # widens
    single[i] += i * 0.1  # computes in float64
    whole[i] = small[i] + small[i]  # wraps


def silenced_traps(whole, single, small):
    i = lw.global_id(0)
    single[i] = np.float32(whole[i]) * single[i]
    single[i] += np.float32(i) * 0.1 + len(single) * 0.1
    whole[i] = np.int32(small[i]) + small[i]


@pytest.mark.needs("float64")
@pytest.mark.parametrize("function, marks", [(traps, ["widens", "computes", "wraps"]), (silenced_traps, [])])
def test_three_traps_warn_and_a_cast_silences_each(backend_device, function, marks):
    arrays = np.ones(2, np.int32), np.ones(2, np.float32), np.ones(2, np.uint8)
    with warnings.catch_warnings(record=True, action="always", category=lw.KernelWarning) as caught:
        lw.launch(lw.kernel(function), 2, *arrays, device=backend_device)
    places = [(warning.filename, warning.lineno) for warning in caught if warning.category is lw.KernelWarning]
    assert places == [(__file__, line_of(function, f"# {mark}")) for mark in marks]
