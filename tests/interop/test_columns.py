"""The columns of pandas and Polars, against their `to_numpy()`."""

import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw

VALUES = np.arange(5, dtype=np.int32)
DAYS = np.datetime64("2024-02-27", "us") + VALUES * np.timedelta64(1, "D")


@lw.kernel
def copy(column, out):
    out[lw.global_id(0)] = column[lw.global_id(0)]


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


def assert_taken(device, column):
    expected = column.to_numpy()
    for _ in range(2):
        out = np.zeros_like(expected)
        lw.launch(copy, len(out), column, out, device=device)
        np.testing.assert_array_equal(out, expected)


def test_pandas(backend_device, pd):
    series = pd.Series(VALUES, index=[4, 3, 2, 1, 0])  # Kernels go by position, not by label.
    others = series[::2], series.astype("Int32"), series.astype("category"), series.array, pd.Index(VALUES)
    for column in (series, *others, pd.Series(np.float32([1, np.nan])), pd.Series([*DAYS, pd.NaT])):
        assert_taken(backend_device, column)


def test_polars(backend_device, pl):
    chunked = pl.concat([pl.Series(VALUES)] * 2, rechunk=False)
    for column in (
        pl.Series(VALUES),
        chunked,
        pl.Series(VALUES > 2),
        pl.Series(DAYS),
        pl.Series(np.c_[VALUES, VALUES]),
    ):
        assert_taken(backend_device, column)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_is_an_object_of_its_columns(backend_device, library):
    @lw.kernel
    def cost(table, out):
        i = lw.global_id(0)
        out[i] = table["price"][i] * table["count"][i]

    for factor in (1, 2):
        table = pytest.importorskip(library).DataFrame(
            {"name": list("abcde"), "price": VALUES * factor, "count": VALUES}
        )
        lw.launch(cost, len(table), table, out := np.zeros(5, np.int32), device=backend_device)
        assert (out == factor * VALUES**2).all()


def test_nulls_are_refused_after_good_launches_too(pd, pl):
    out = np.zeros(2, np.int32)
    for make in (lambda values: pd.Series(values, dtype="Int32"), lambda values: pl.Series(values, dtype=pl.Int32)):
        lw.launch(copy, 2, make([1, 2]), out)
        with pytest.raises(lw.LaunchError, match=r"`column` is a column with nulls \(1 of them\).*fill"):
            lw.launch(copy, 2, make([1, None]), out)


def test_columns_are_read_only_and_hold_numbers(pd, pl):
    for series in (pd.Series, pl.Series):
        with pytest.raises(lw.LaunchError, match="`out` is read-only"):
            lw.launch(copy, 5, VALUES, series(VALUES))
        with pytest.raises(lw.LaunchError, match="`column` .*has objects"):
            lw.launch(copy, 2, series(["a", "b"]), VALUES.copy())


def test_the_library_gives_numpy_arrays_for_columns(pd, pl):
    for series in (pd.Series, pl.Series):
        totals = lw.scan(series([1, 2, 3]))
        assert type(totals) is np.ndarray and totals.tolist() == [1, 3, 6]


def test_a_column_outside_the_kernel_is_told_to_be_an_argument(pd):
    column = pd.Series(VALUES)

    @lw.kernel
    def read(out):
        out[0] = column[lw.global_id(0)]

    with pytest.raises(lw.CompileError, match="object of pandas: pass its numbers as an array argument"):
        lw.launch(read, 1, VALUES.copy())


def test_optional_libraries_are_not_imported():
    code = """
import sys, numpy as np, lanewise as lw
lw.asarray(np.zeros(3, "f4,i4")).astype("f4,f4")
print(*{"pandas", "polars", "numba", "sympy", "ml_dtypes", "torch", "jax"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
