"""`datetime64` and `timedelta64`, against NumPy."""

import datetime
from itertools import accumulate

import numpy as np
import pytest
from conformance.support import pairs, run_in_python, tabulate

import lanewise as lw

pytestmark = pytest.mark.needs("float64")
NAT = -(2**63)
TICKS = np.array([NAT, -100_001, -719, -60, -7, -1, 0, 1, 2, 59, 365, 11_016, 99_999])
START, DAY = np.datetime64("2024-02-29"), np.timedelta64(1, "D")
LEAP_DAY = datetime.date(2024, 2, 29)


def assert_same_ticks(device, function, *columns):
    """Results are compared as int64, with the dtype that NumPy gives them."""
    __tracebackhide__ = True
    with np.errstate(all="ignore"):
        rows = [function(*row) for row in zip(*columns, strict=True)]
    dtypes = tuple(np.asarray(value).dtype for value in rows[0])

    def as_ticks(*row):
        results = function(*row)
        assert tuple(np.asarray(result).dtype for result in results) == dtypes
        return tuple(np.asarray(result).astype(np.int64) for result in results)

    actual = tabulate(device, as_ticks, *columns, width=len(dtypes), dtype=np.int64)
    np.testing.assert_array_equal(actual, [[np.asarray(value).astype(np.int64) for value in row] for row in rows])


def test_arithmetic_and_comparisons(backend_device):
    def every(a, b, t, n):
        quotient = a / b
        return (
            *(
                a + b,
                a - b,
                a + 3,
                -a,
                abs(a),
                np.sign(a) > 0,
                a * n,
                3 * a,
                a * 1.5,
                a / n,
                a // n,
                a / 2.5,
                a // -0.3,
            ),
            *(a // b, a % b, *divmod(b, a), quotient.view(np.int64) * (quotient == quotient), np.isnan(quotient)),
            *(t + a, b + t, t - b, t - 1, t - START, (t - START) // DAY, t + np.timedelta64(n, "ms")),
            *(a == b, a != b, a < b, a <= b, a > b, a >= b, a < 3, t >= START, t == np.datetime64("NaT", "s")),
            *(np.maximum(a, b), np.minimum(t, START), np.fmax(a, b), np.fmin(a, b), np.clip(a, -DAY, DAY)),
            *(np.isnat(t), np.isnan(a), np.isfinite(t), np.bool_(a), np.where(n > 0, a, b)[()]),
        )

    a, b = pairs(TICKS, TICKS)
    assert_same_ticks(backend_device, every, a.view("m8[m]"), b.view("m8[15s]"), b.view("M8[h]"), np.roll(b, 1) % 9 - 4)


@pytest.mark.parametrize("kind", "Mm")
def test_units(backend_device, kind):
    units = tuple(np.dtype(f"{kind}8[{unit}]") for unit in ("Y", "3M", "M", "W", "D", "7h", "s"))

    def converted(*times):
        return tuple(time.astype(unit) for time in times for unit in units)

    ticks = np.concatenate([TICKS, np.random.default_rng(0).integers(-(10**5), 10**5, 20)])
    assert_same_ticks(backend_device, converted, *(ticks.view(unit) for unit in units))


def summarise(stamps, lasting, cut, out, dates):
    i = lw.global_id(0)
    row, total = stamps[i], np.timedelta64(0, "ms")
    for gap in np.diff(row):
        total += gap
    out[i, 0], out[i, 1], out[i, 2] = total, (row - cut).sum(), (row - cut).mean()
    out[i, 3], out[i, 4] = np.cumsum(row - cut)[-2], np.median(row - cut)
    out[i, 5] += lasting * (row.argmax() + np.searchsorted(np.sort(row), cut) + (row > cut).sum())
    dates[i, :3] = row.min(), np.nanmax(row), max(row[0], row[1])
    dates[i, 3:] = np.concatenate((np.sort(row)[-2:], np.full(1, cut), row.astype("M8[M]")[:1]))


def test_arrays_in_kernels_and_scalars_as_arguments(backend_device):
    stamps = np.random.default_rng(0).integers(0, 10**7, (6, 5)).view("M8[s]")
    stamps[2, 3] = "NaT"
    kernel = lw.kernel(summarise)
    for lasting in (np.timedelta64(2, "h"), np.timedelta64(3, "h")):
        actual, expected = ([np.zeros((6, 6), "m8[ms]"), np.zeros((6, 7), ">M8[m]")] for _ in range(2))
        run_in_python(summarise, 6, stamps, lasting, np.datetime64("1970-03"), *expected)
        lw.launch(kernel, 6, stamps, lasting, np.datetime64("1970-03"), *actual, device=backend_device)
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_each_launch_sees_a_scalars_unit():
    @lw.kernel
    def keep(span, out):
        out[0] = span

    for unit in "hmhm":
        lw.launch(keep, 1, np.timedelta64(2, unit), out := np.zeros(1, "m8[s]"))
        assert out[0] == np.timedelta64(2, unit)


def test_the_library():
    stamps = START + np.roll(np.arange(40), 9) * DAY
    stamps[3] = "NaT"
    assert lw.reduce(stamps, max) == max(stamps)
    assert lw.reduce(np.arange(40) * DAY, initial=np.timedelta64(1, "W")) == (780 + 7) * DAY
    np.testing.assert_array_equal(lw.scan(stamps, min), list(accumulate(stamps, min)))


def test_updates_and_printing(backend_device, capsys):
    @lw.kernel
    def gather(stamps, total, latest):
        i = lw.global_id(0)
        total[0] += stamps[i] - stamps[0]
        lw.atomic.max(latest, 0, stamps[i])
        if i == 1:
            print(stamps[i], f"{stamps[i] - START!r}", isinstance(stamps[i], np.datetime64))

    stamps, total, latest = START + np.arange(50) * DAY, np.zeros(1, "m8[h]"), np.zeros(1, "M8[D]")
    lw.launch(gather, 50, stamps, total, latest, device=backend_device)
    assert (total[0], latest[0]) == ((stamps - START).sum(), stamps[-1])
    assert capsys.readouterr().out == f"2024-03-01 {DAY!r} True\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda t: t + np.timedelta64(1, "M"), r"datetime64\[D\] and timedelta64\[M\]: give them units that"),
        (lambda t: DAY < np.timedelta64(1, "Y"), "units that can be combined"),
        (lambda t: t + t, r"`\+` does not take"),
        (lambda t: t + 1.5, "make it a number or a time"),
        (lambda t: np.sqrt(DAY), "np.sqrt does not take"),
        (lambda t: float(DAY), r"\.astype\(np.int64\)"),
        (lambda t: t if lw.global_id(0) else DAY, "no type holds both"),
        (lambda t: t.astype("M8[as]"), "OverflowError"),
        (lambda t: t == LEAP_DAY, r"NumPy's times.*pass np.datetime64"),
        (lambda t: np.datetime64("now"), "no clock"),
    ],
)
def test_refusals_name_the_line(body, words):
    @lw.kernel
    def use(t):
        body(t)

    with pytest.raises(lw.CompileError, match=words) as caught:
        lw.launch(use, 1, START)
    assert caught.value.lineno == body.__code__.co_firstlineno
