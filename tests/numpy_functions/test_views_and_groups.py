"""Views as another dtype; and small arrays in atomics, collectives and `print`."""

from typing import NamedTuple

import numpy as np
import pytest
from conformance.support import assert_like_python, assert_same_bits, fault_of, random_values

import lanewise as lw

TABLE = np.array([1, 2, 300], np.uint32)
TABLE.flags.writeable = False


def test_views_read_the_same_bytes(backend_device):
    def read(data, floats, z, out):
        i = lw.global_id(0)
        out[i, 0] = data[i, i : i + 4].view(np.uint32).byteswap()[0]
        out[i, 1] = data[i].view(np.int16)[::-3].sum()
        out[i, 2] = np.int32(floats[i].view(np.uint8)[i]) + floats.view(np.int8)[::-1][i, -1]
        out[i, 3] = floats[:, 1].view(np.int32)[i]
        out[i, 4] = (floats[i] * 2).view(np.int64).view(np.uint16).reshape(2, 4).T.ravel()[i]
        out[i, 5] = z[i].view(np.float32)[3] * 64 + floats[i].view(np.complex64).imag.sum()
        out[i, 6] = floats[i].view(np.uint8).view(np.complex64)[1].imag + TABLE.view(np.uint8)[8 + i % 2]
        out[i, 7] = (data[i] > 99).view(np.uint8).view(np.uint64).reshape(2, 1)[1, 0] >> 8
        out[i, 8] = data[:, :8].view(np.uint32).ravel()[i]

    data, floats = random_values(np.uint8, (8, 16), 0, 256), random_values(np.int32, (8, 4)).astype(np.float32)
    z = (floats[:, :2] + 1j * floats[:, 2:]).astype(np.complex64)
    assert_like_python(backend_device, read, 8, data, floats[::-1], z, np.zeros((8, 9), np.int64))


def test_stores_show_through_views(backend_device):
    def write(data, floats, z):
        i = lw.global_id(0)
        words = data[i, 1:9].view(np.float32)
        words[:] = floats[i, :2]
        data[i, 9:] = words.view(np.uint8)[1:]
        own = np.zeros(8, np.uint8)
        own.view(np.uint32)[1] += np.uint32(0x01020304 + i)
        floats[i].view(np.uint32)[2:] = own[4:6]
        z[i].view(np.float32)[1] += 1
        z.imag[i, 1] += 2

    arrays = np.zeros((9, 16), np.uint8), random_values(np.float32, (9, 4)), np.ones((9, 2), np.complex64)
    assert_like_python(backend_device, write, 9, *arrays)


@pytest.mark.parametrize("row", [np.zeros(6, np.uint8), np.zeros(8, np.uint8)[::2]])
def test_a_view_that_numpy_cannot_make(row):
    @lw.kernel
    def first_word(row, out):
        out[0] = row.view(np.uint32)[0]

    fault_of(ValueError, first_word, 1, row, np.zeros(1), device="cpu")


def test_ndindex(backend_device):
    def weigh(x, out):
        i = lw.global_id(0)
        for index in np.ndindex(x[i].shape):
            out[i] = out[i] * 3 + x[i][index]
        out[i] += sum(x[i, j, k] * k for j, k in np.ndindex(2, 2))

    assert_like_python(backend_device, weigh, 5, random_values(np.int32, (5, 2, 7)), np.zeros(5, int))


@pytest.mark.parametrize("length", [3, 40])
def test_atomics_take_vectors(backend_device, length):
    @lw.kernel
    def scatter(x, bins, totals, largest, tickets, taken):
        i = lw.global_id(0)
        lw.atomic.add(totals, bins[i], x[i] * 2)
        lw.atomic.max(largest, (bins[i], slice(1, 3)), (x[i, 0], x[i, 1]))
        taken[i] = lw.atomic.add(tickets, 0, 1)

    x, bins = random_values(np.int32, (50, length)), random_values(np.int32, 50, 0, 4, seed=1)
    totals, largest = np.zeros((4, length), np.float32), np.zeros((4, 3), np.int32)
    tickets, taken = np.zeros((1, length), np.int32), np.zeros_like(x)
    lw.launch(scatter, 50, x, bins, totals, largest, tickets, taken, device=backend_device)
    assert_same_bits(totals, [2 * x[bins == k].sum(axis=0) for k in range(4)])
    assert_same_bits(largest, [[0, *x[bins == k, :2].max(axis=0)] for k in range(4)])
    assert (np.sort(taken, axis=0).T == np.arange(50)).all()


def test_an_atomic_counts_each_repeat_of_an_index(backend_device):
    @lw.kernel
    def scatter(corners, forces, totals):
        i = lw.global_id(0)
        lw.atomic.add(totals, corners[i], forces[i])

    corners, forces = random_values(np.int32, (40, 3), 0, 4), random_values(np.int32, (40, 3, 2))
    totals, expected = np.zeros((2, 4, 2), np.int32)
    lw.launch(scatter, 40, corners, forces, totals, device=backend_device)
    np.add.at(expected, corners, forces)
    assert_same_bits(totals, expected)


class Best(NamedTuple):
    score: int
    point: np.ndarray


def test_collectives_take_small_arrays(backend_device):
    @lw.kernel
    def combine(x, m, out, products):
        i = lw.global_id(0)
        out[0, i] = lw.group.reduce(x[i])
        out[1, i] = lw.group.scan(x[i], exclusive=True)
        out[2, i] = lw.sub_group.reduce(x[i], np.maximum)
        out[3, i] = lw.group.broadcast(x[i], 5)
        out[4, i] = lw.sub_group.shuffle_xor(x[i], 1)
        out[5, i] = lw.group.reduce(Best(i * 7 % 64, x[i]), lambda a, b: a if a.score > b.score else b).point
        products[i] = lw.group.scan(m[i], np.matmul)

    x, m = random_values(np.uint8, (64, 3), 0, 256), random_values(np.uint32, (64, 2, 2))
    out, products = np.zeros((6, 64, 3), np.int64), np.zeros_like(m)
    lw.launch(combine, 64, x, m, out, products, group_size=64, device=backend_device)
    largest = np.repeat(x.reshape(2, 32, 3).max(axis=1), 32, axis=0)
    expected = x.sum(axis=0), x.cumsum(axis=0) - x, largest, x[5], x[np.arange(64) ^ 1], x[9]
    assert_same_bits(out, np.broadcast_arrays(*expected))
    assert_same_bits(products[1:], products[:-1] @ m[1:])


def test_print_shows_what_numpy_shows(backend_device, capsys):
    def show(x, m):
        print(x[0], x[0] > 1, (m, 1), f"{m[0] * 1j!r} {x[0, :0]}")
        print(m @ m)

    arrays = np.array([[0.5, np.nan, 100]], np.float32), np.array([[1, -2], [3, 4]], np.int16)
    show(*arrays)
    expected = capsys.readouterr().out
    lw.launch(lw.kernel(show), 1, *arrays, device=backend_device)
    assert capsys.readouterr().out == expected


def test_an_empty_view_is_flattened(backend_device):
    def flattened(x, out):
        out[0] = len(x.T.flatten()) + (7 // x.astype(np.int64)).sum() + 1

    assert_like_python(backend_device, flattened, 1, np.zeros((0, 3)), np.zeros(1))
