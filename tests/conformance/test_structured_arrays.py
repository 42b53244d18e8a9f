"""Structured, unaligned and byte-swapped arrays, against NumPy."""

import math
import warnings

import numpy as np
import pytest
from conformance.support import RAGGED, assert_same_bits, fault_of, guarded, run_in_python

import lanewise as lw

POINT = np.dtype([("x", "f4"), ("y", "f4")])
FIELDS = [("alive", "?"), ("mass", "f8"), ("id", ">i2"), ("at", POINT), ("v", "f4", (3,)), ("z", "c8"), ("tag", "S3")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
WEIGHTS = np.array([(1, (2, 3)), (4, (5, 6))], [("a", "u1"), ("b", "f4", 2)])
WEIGHTS.flags.writeable = False


def filled(shape, dtype, seed=0):
    array, rng = np.zeros(shape, dtype), np.random.default_rng(seed)
    for field in fields_of(array):
        field[...] = rng.integers(-40, 40, field.shape)
    return array


def fields_of(array):
    return [array] if array.dtype.names is None else [f for name in array.dtype.names for f in fields_of(array[name])]


def assert_like_numpy(device, function, size, make):
    """`make` gives the arguments, twice."""
    __tracebackhide__ = True
    actual, expected = make(), make()
    run_in_python(function, size, *expected)
    lw.launch(lw.kernel(function), size, *actual, device=device)
    for got, wanted in zip(actual, expected, strict=True):
        for field, right in zip(fields_of(np.asarray(got)), fields_of(np.asarray(wanted)), strict=True):
            assert_same_bits(field, right)


def step(p, q, out, first):
    i = lw.global_id(0)
    one = p[i]  # A view.
    one["at"]["x"] += one["v"][0] * np.float32(0.5)
    p["at"]["y"][i] -= p["mass"][i]
    p[i]["v"] *= 2
    p[i]["id"] += 300
    p[i][-2] = p[i]["z"] * 2 + first["mass"]
    one["alive"] = not one["alive"]
    best = q[0, 0]
    for other in q[i]:
        if other["mass"] > best["mass"]:
            best = other
    x, y = best["at"]
    out[i]["at"] = y + WEIGHTS[i % 2]["b"][-1], x
    out[i]["v"] = q[i, ::2]["v"].sum(axis=0) + q["at"][i]["x"].max() + q[i][q[i]["alive"]]["id"].sum()
    out[i]["alive"] = (q[i, 0] == q[i, 0]) & (q[i, 0] != q[i, 1]) & (len(q) == q.shape[0]) & (len(one) == 7)


@pytest.mark.needs("float64")
def test_fields(backend_device):
    def make():
        p, q = guarded(filled(RAGGED, PACKED)), filled((RAGGED, 3), ALIGNED, seed=1)[::-1]
        return p, q, filled(RAGGED, ALIGNED, seed=2), filled(2, PACKED, seed=3)[1]

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Several items")  # No two items update one field.
        assert_like_numpy(backend_device, step, RAGGED, make)


def shuffle(p, q, points):
    i = lw.global_id(0)
    kept = p[i, 0].copy()
    p[i, 0] = p[i, -1]
    p[i, -1] = kept
    q[i, 1:] = q[i, :-1]
    q[i, 0] = p[i, 1]
    spare = np.zeros(3, POINT)
    spare[1] = 1.5, i
    spare[[0, 2]] = p[i, :2]["at"]
    mine = lw.private_array(2, POINT)
    mine[i % 2] = spare[1]
    points[i, :3] = spare
    points[i, ..., 3:] = mine


@pytest.mark.needs("float64")
def test_whole_records(backend_device):
    def make():
        return filled((9, 3), ALIGNED), filled((9, 3), PACKED, seed=1), filled((9, 5), POINT)

    assert_like_numpy(backend_device, shuffle, 9, make)


def test_a_record_array_has_its_fields_as_attributes(backend_device):
    def turn(p):
        i = lw.global_id(0)
        p[i].x, p.y[i] = p[i].y, p.x[i]
        p[i].x += 1

    assert_like_numpy(backend_device, turn, 9, lambda: (filled(9, POINT).view(np.recarray),))


def test_other_fields_of_a_view_are_left_alone(backend_device):
    @lw.kernel
    def clear(p):
        p[lw.global_id(0)] = 0

    p = filled(9, np.dtype([("a", "i4"), ("b", "i4"), ("c", "i4")]))
    kept = p["b"].copy()
    lw.launch(clear, 9, p[["a", "c"]], device=backend_device)
    assert (p["b"] == kept).all() and not p["a"].any() and not p["c"].any()


def unaligned(array, offset=1, gap=0):
    step = array.itemsize + gap
    memory = guarded(np.zeros(offset + array.size * step - gap, np.uint8))
    view = np.ndarray(array.size, array.dtype, memory, offset, (step,)).reshape(array.shape)
    view[...] = array
    return view


def mix(a, b, out):
    i = lw.global_id(0)
    row = a[i]
    for _ in range(i % 3):
        row = row + b[i]
    out[i] = row.reshape(2, 2).T.ravel()
    a[i, 0] += b[i, 1]
    b[i, 2] = a[i].real[3] + (a.dtype.itemsize == b.dtype.itemsize)


@pytest.mark.parametrize("code", ["u8", "f2", "c8"])
def test_unaligned_and_byte_swapped_arrays(backend_device, code):
    def make():
        values = np.arange(36).reshape(9, 4)
        return unaligned(values.astype(code), gap=1), values.astype(f">{code}"), unaligned(values.astype(f">{code}"), 3)

    assert_like_numpy(backend_device, mix, 9, make)


def test_an_array_of_no_axes_serves_as_a_number(backend_device):
    def use(x, scale, count, total):
        i = lw.global_id(0)
        for k in range(count):
            x[i, k] = math.sqrt(scale) + int(scale) + scale.item() + max(scale, i) + x[i, count] + x[i, count:].sum()
        total[()] += np.float32(x[i, 0] * scale)

    def make():
        return np.ones((5, 4), np.float32), np.array(2.25, np.float32), np.array(2), np.zeros((), np.float32)

    assert_like_numpy(backend_device, use, 5, make)


def test_each_launch_sees_how_its_array_is_aligned(backend_device):
    @lw.kernel
    def copy(x, out):
        out[lw.global_id(0)] = x[lw.global_id(0)]

    values = np.arange(9) * 0x0101010101
    for offset, gap in [(0, 0), (4, 4), (4, 2), (2, 0), (1, 0), (0, 4), (0, 0)] * 2:
        memory, out = np.zeros(200, np.int64), np.zeros(9, np.int64)
        x = np.ndarray(9, np.int64, memory, offset, (8 + gap,))
        x[...] = values
        lw.launch(copy, 9, x, out, device=backend_device)
        assert (out == values).all()


@lw.kernel
def count(p):
    i = lw.global_id(0)
    p[i % 3]["n"] += 1
    p["total"][i % 2] += 0.5
    lw.atomic.max(p["most"], 0, i)


def test_updates_of_fields_are_not_lost(backend_device):
    n = 60 if backend_device.backend == "debug" else 6000
    for order in "<>":
        p = np.zeros(3, [("n", f"{order}i2"), ("", "u2"), ("total", f"{order}f4"), ("most", f"{order}i4")])
        lw.launch(count, n, p, device=backend_device)
        assert (p["n"].tolist(), p["total"].tolist(), p["most"][0]) == ([n // 3] * 3, [n / 4, n / 4, 0], n - 1)


def test_an_unaligned_update_that_may_be_lost_gets_a_warning(compiled_device):
    @lw.kernel
    def tally(p):
        p[lw.global_id(0) % 3]["n"] += 1

    with pytest.warns(lw.KernelWarning, match=r"p\['n'\].*unaligned.*align=True"):
        lw.launch(tally, 9, np.zeros(3, [("flag", "?"), ("n", "i4")]), device=compiled_device)


def test_an_index_out_of_bounds_names_the_array(backend_device):
    @lw.kernel
    def beyond(points):
        points[lw.global_id(0) + 1]["x"] = 1

    assert "points, whose shape is (4,)" in str(
        fault_of(IndexError, beyond, 4, filled(4, POINT), device=backend_device)
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda p: p[0]["speed"], "`p` has no field 'speed': use one of 'alive'"),
        (lambda p: p[0]["tag"], "only copies with its record"),
        (lambda p: p[0][lw.global_id(0)], "chosen by its name"),
        (lambda p: p[["id", "z"]], "one field"),
        (lambda p: p[0] + 1, r"`\+` does not take a structured element"),
        (lambda p: np.sort(p), "takes no structured array"),
        (lambda p: p.reshape(2, 2), "has no `reshape`"),
        (lambda p: lw.grad(lambda at: at["x"])(p[0]["at"]), "pass a tuple of its fields"),
        (lambda p: bool(p[0]), "test a field"),
        (lambda p: lw.atomic.add(p["mass"], 0, 1), "unaligned.*align=True"),
    ],
)
def test_refusals(body, words):
    @lw.kernel
    def use(p):
        body(p)

    with pytest.raises(lw.CompileError, match=words):
        lw.launch(use, 1, filled(4, PACKED))


@pytest.mark.parametrize("dtype", [object, [("x", "f4"), ("owner", object)], "U3"])
def test_an_array_of_objects_or_text_is_refused(dtype):
    with pytest.raises(lw.LaunchError, match="Argument `p` has dtype"):
        lw.launch(count, 1, np.zeros(3, dtype))
