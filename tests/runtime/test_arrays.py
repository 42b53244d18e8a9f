"""`lw.Array`: its kinds of memory, its views, and access from the host."""

import pickle
import random

import numpy as np
import pytest
from runtime.kernels import KINDS, ONE, ZERO, gather, mix, numbers, slow_steps, slowly_add

import lanewise as lw

DTYPES = "bool int8 uint16 int32 uint64 float16 float32 float64 complex64 complex128".split()


@pytest.mark.parametrize("memory", KINDS)
def test_new_arrays_are_like_numpys(backend_device, memory):
    for dtype, order, shape in zip(DTYPES, "CF" * 5, [(3, 4), (2, 5), (), (0, 3), 7] * 2, strict=True):
        array = lw.zeros(shape, dtype, device=backend_device, memory=memory, order=order)
        expected = np.zeros(shape, dtype, order)
        for name in ("shape", "dtype", "ndim", "size", "nbytes", *["strides"] * bool(expected.size)):
            assert getattr(array, name) == getattr(expected, name)
        assert (array.device, array.memory) == (backend_device, memory)
        assert np.array_equal(array.to_numpy(), expected)
        like = lw.zeros_like(array)
        assert (like.device, like.memory, like.shape) == (backend_device, memory, array.shape)
        assert like.strides == array.strides or array.size == 0


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64", "complex64"])
def test_full_stores_the_value_as_numpy_does(backend_device, dtype):
    array = lw.full(5, 2.5, dtype, device=backend_device)
    assert array.to_numpy().tobytes() == np.full(5, 2.5, dtype).tobytes()


def random_index(rng, shape):
    def part(length):
        bound = [None, *range(-length - 1, length + 2)]
        whole = slice(rng.choice(bound), rng.choice(bound), rng.choice([None, 1, 2, -1, -3]))
        return rng.randrange(-length, length) if length and rng.random() < 0.25 else whole

    parts = [part(length) for length in shape]
    cut = rng.randint(0, len(parts))
    parts[cut : cut + rng.randint(0, 1)] = [...]
    parts.insert(rng.randint(0, len(parts)), None) if rng.random() < 0.2 else None
    return tuple(parts)


def test_views_agree_with_numpy():
    rng = random.Random(1)
    for _ in range(1500):
        expected = np.arange(120, dtype=np.int16).reshape(rng.choice([(120,), (10, 12), (4, 5, 6), (2, 3, 1, 20)]))
        array = lw.asarray(expected)
        for _ in range(2):
            key = random_index(rng, expected.shape)
            array, expected = (array[key], expected[key]) if rng.random() < 0.7 else (array.T, expected.T)
        shape = rng.choice([(-1,), (1, -1), (2, -1), (-1, 3), (2, -1, 2), expected.shape[::-1]])
        try:
            reshaped = expected.reshape(shape)
        except ValueError:
            reshaped = None
        if reshaped is not None and (reshaped.size == 0 or np.shares_memory(reshaped, expected)):
            array, expected = array.reshape(shape), reshaped
        else:
            with pytest.raises(lw.LaunchError, match="cannot take shape"):
                array.reshape(*shape or [()])
        assert np.array_equal(array.to_numpy(), expected)


@pytest.mark.parametrize("memory", ["device", "shared"])
def test_reads_and_writes_through_views(backend_device, memory):
    expected = np.arange(2 * 3 * 4 * 5, dtype=np.int32).reshape(2, 3, 4, 5)
    array = lw.asarray(expected, device=backend_device, memory=memory, copy=True)
    for target in (array, expected):
        target[0, 1, 2, 3] = -1
        target[1, :, 0] = [1.5, 2, 3, 4, 5]
        target[..., 4] = 9
        target[1, ::-1] = target[1]
        target.reshape(-1)[1:] = target.reshape(-1)[:-1]
        target[:, :2, :3, :2] = target[::-1, 1:, 1:, ::3]
    assert np.array_equal(array.to_numpy(), expected)
    assert np.array_equal(array.T[::-2, 1].to_numpy(), expected.T[::-2, 1])
    assert type(array[1, 2, 3, -1]) is np.int32 and list(array[0, 0, 0]) == list(expected[0, 0, 0])


def test_a_copy_between_overlapping_views_reads_before_it_writes(backend_device):
    array = lw.asarray(numbers(), device=backend_device)
    array[::2] = array[:4]
    assert array.to_numpy().tolist() == [0, 1, 1, 3, 2, 5, 3, 7]


def test_large_and_sparse_transfers(compiled_device):
    values = numbers(5 * 2**20 + 3)
    array = lw.asarray(values, device=compiled_device, copy=True)
    assert np.array_equal(array.to_numpy(), values)
    assert np.array_equal(array[::100_000].to_numpy(), values[::100_000])


@pytest.mark.parametrize("key", [8, -9, (0, 0), [1, 2], np.arange(2), 1.0, True, (..., ...)])
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError) as caught:
        lw.empty(8, np.int8)[key]
    assert isinstance(caught.value, lw.LaunchError)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: lw.empty(-1, np.int8), "negative"),
        (lambda: lw.empty((2, 1.5), np.int8), "integer"),
        (lambda: lw.empty(1, object), "dtype"),
        (lambda: lw.empty(1, "U3"), "dtype"),
        (lambda: lw.empty(1, np.int8, memory="managed"), "memory='managed'"),
        (lambda: lw.empty(1, np.int8, order="K"), "order"),
        (lambda: lw.empty(1, np.int8, device=0), "device=0"),
        (lambda: lw.full(1, 300, np.int8), "fits int8"),
        (lambda: lw.asarray([[1], [1, 2]]), "makes no array"),
        (lambda: lw.asarray(["a"]), "dtype"),
        (lambda: lw.asarray([1], copy=False), "copy=False"),
        (lambda: lw.asarray(numbers(), memory="shared", copy=False), "copy=False"),
        (lambda: lw.empty(3, np.int8).__setitem__(..., [1, 2]), "does not fit"),
        (lambda: lw.asarray(b"abc").__setitem__(0, 1), "read-only"),
        (lambda: lw.Array((1,)), "lw.empty"),
    ],
)
def test_wrong_arguments_are_launch_errors(make, words):
    with pytest.raises(lw.LaunchError, match=words):
        make()


def test_asarray_shares_where_it_can():
    values = numbers()
    array = lw.asarray(values[::-2])
    array[0] = 70
    assert values[7] == 70 and lw.asarray(array) is array
    copies = [lw.asarray(values, copy=True), lw.asarray(values, memory="shared"), lw.asarray(values.astype(">u4"))]
    values[0] = 9
    assert [copy[0] for copy in copies] == [0, 0, 0]
    assert not np.shares_memory(array.to_numpy(), values)


@pytest.mark.parametrize("memory", KINDS)
def test_a_host_block_waits_writes_back_and_keeps_launches_out(backend_device, memory):
    array = lw.zeros(4, np.uint32, device=backend_device, memory=memory)
    lw.Queue(backend_device).launch(slowly_add, 1, array, slow_steps(backend_device), ONE)
    with array[:2].host() as front, array[2:].host() as back:
        front += 1
        back[0] = 7
        with pytest.raises(lw.LaunchError, match="host"):
            lw.launch(mix, 4, array, numbers(4), ZERO)
    with pytest.raises(KeyError), array.host() as view:
        view[3] = 8
        raise KeyError
    out = np.zeros(4, np.uint32)
    lw.launch(mix, 4, array, out, ZERO)
    assert out.tolist() == [2, 1, 7, 8]


def test_device_memory_stays_on_its_device_until_it_is_copied(backend_device):
    other = lw.device("debug" if backend_device.id != "debug" else "cpu")
    array = lw.asarray(numbers(), device=backend_device)
    with pytest.raises(lw.LaunchError, match=f'`x` is "device" memory of {backend_device.id}.*runs on {other.id}'):
        lw.launch(mix, 8, array, numbers(), ONE, device=other)
    with pytest.raises(lw.LaunchError, match='"device" memory'):
        lw.launch(mix, 8, array, lw.asarray(array, device=other), ONE)
    assert np.array_equal(lw.asarray(array, device=other).to_numpy(), numbers())


def test_numpy_arguments_overlap_and_only_their_own_elements_come_back(backend_device):
    values = numbers(32)
    expected = values.copy()
    expected[1:16:2] = expected[1:16:2] * 31 + expected[0:16:2]
    with lw.Queue(backend_device) as queue:
        queue.launch(mix, 8, values[0::2], values[1::2], ZERO)
        queue.launch(mix, 2, values[::-9], values[16::4], ZERO)
    expected[16:24:4] = expected[16:24:4] * 31 + expected[[31, 22]]
    assert np.array_equal(values, expected)


@pytest.mark.skip_on("cpu", "debug", reason="nothing moves")
def test_only_what_is_stale_or_written_moves(backend_device, monkeypatch):
    shared, out = (lw.asarray(numbers(), device=backend_device, memory="shared") for _ in range(2))
    queue, moves = lw.Queue(backend_device), []
    stream_class = type(queue._timeline.stream)
    for name in ("upload", "download"):
        move = getattr(stream_class, name)
        monkeypatch.setattr(stream_class, name, lambda *args, name=name, move=move: (moves.append(name), move(*args)))
    for _ in range(3):
        queue.launch(mix, 8, shared, out, ONE)
    for array in (out, out, shared):
        array.to_numpy()
    queue.launch(mix, 8, numbers(), out, ONE).wait()
    assert moves == ["upload", "upload", "download", "upload"]


def test_repeated_cpu_launches_keep_shared_memory_coherent(compiled_device):
    for _ in range(3):  # From the second on, the launch takes its shortcut.
        shared, out = lw.empty(1, np.uint32, memory="shared"), np.zeros(1, np.uint32)
        lw.launch(gather, 1, numbers(), np.array([5]), shared)
        lw.launch(mix, 1, shared, out, ZERO, device=compiled_device)
        lw.launch(gather, 1, numbers(), np.array([7]), shared)
        lw.launch(mix, 1, shared, out, ZERO, device=compiled_device)
        assert out[0] == 5 * 31 + 7


def test_arrays_pickle_and_display(backend_device):
    values = np.arange(3000, dtype=np.int32).reshape(50, 60)
    array = lw.asarray(values, device=backend_device)
    restored = pickle.loads(pickle.dumps(array))
    assert restored.device.id == array.device.id and np.array_equal(restored.to_numpy(), values)
    assert "(50, 60)" in repr(array) and backend_device.id in repr(array)
    assert np.array2string(values) in array._repr_html_()
