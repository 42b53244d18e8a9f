"""A user's annotated program, which calls each public name. `test_hints.py` checks its types, and runs `main`."""

import operator
from typing import NamedTuple, assert_type

import numpy as np
from numpy.typing import NDArray

import lanewise as lw

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]


class Spring(NamedTuple):
    stiffness: float


def energy(place: Floats) -> np.float32:
    return np.float32(place @ place)


@lw.kernel
def scale(x: Floats, out: Floats, by: lw.Const[int]) -> None:
    i = lw.global_id(0)
    out[i] = x[i] * by


@lw.kernel(checked=False, fast_math=True)
def square(x: Floats) -> np.float32:
    value: np.float32 = x[lw.global_id(0)] ** 2
    return value


@lw.kernel
def numbers(x: Floats, counts: Integers, spring: Spring) -> None:
    row, column = lw.global_id()
    own = lw.private_array(2, np.float32)
    own[0] = lw.fma(x[row], spring.stiffness, lw.random.uniform(1, row)) + lw.random.normal(1, column, 1)
    word = lw.random.bits(1, lw.global_size(0))[0]
    own[1] = lw.bitcast(lw.mul_high(word, word) >> lw.count_leading_zeros(word), np.float32)
    lw.atomic.add(counts, 0, lw.grad(energy)(own)[0] > 0)
    lw.atomic.min(counts, 1, lw.atomic.max(counts, (2,), row))
    lw.atomic.and_(counts, 3, lw.atomic.or_(counts, 3, lw.atomic.xor(counts, 3, 1)))
    lw.atomic.store(counts, 4, lw.atomic.exchange(counts, 4, lw.atomic.load(counts, 4)))
    lw.atomic.compare_exchange(counts, 5, 0, 1)
    lw.atomic.fence()


@lw.kernel(group_size=32, sub_group_size=8)
def together(out: Integers) -> None:
    me = lw.local_id(0)
    tile = lw.local_array(lw.group_size(0), np.int32)
    tile[lw.local_linear_id()] = lw.group_id(0) + lw.group_count(0)
    lw.barrier()
    v = lw.group.reduce(me, max) + lw.group.scan(me, exclusive=True) + lw.group.broadcast(me, 1)
    v += (lw.group.any(me > 1) | lw.group.all(me > 1)) + 2 * (lw.sub_group.any(me > 1) | lw.sub_group.all(me > 1))
    v += lw.sub_group.reduce(me) + lw.sub_group.scan(me, operator.add, initial=1) + lw.sub_group.broadcast(me)
    v += lw.sub_group.shuffle(me, 0) + lw.sub_group.shuffle_up(me, 1) + lw.sub_group.shuffle_down(me, 1)
    v += lw.sub_group.shuffle_xor(me, 1) + int(lw.sub_group.ballot(me > 1))
    lw.sub_group.barrier()
    out[lw.global_id(0)] = v + tile[0] + lw.sub_group.size() + lw.sub_group.id() + lw.sub_group.lane()


class Decay:
    def __init__(self, x: lw.Array) -> None:
        self.x = x

    @lw.kernel
    def step(self) -> None:
        self.x[lw.global_id(0)] *= 0.5


@lw.vectorize
def double(v: float, by: float = 2) -> float:
    return v * by


@lw.vectorize(signature="(n)->()", checked=False)
def total(row: Floats) -> np.float32:
    return np.float32(row.sum())


@lw.custom_vjp
def steep(v: float) -> float:
    return v


def forward(v: float) -> tuple[float, None]:
    return v, None


def backward(kept: None, slope: float) -> tuple[float]:
    return (10 * slope,)


steep.defvjp(forward, backward)


def product(a: float, b: float) -> float:
    return steep(a) * lw.stop_gradient(b)


def cube(a: float) -> float:
    return a * a * a


def main() -> None:
    device: lw.Device = lw.device(lambda d: d.compute_units if d.id == "cpu" else -1)
    host = np.arange(4, dtype=np.float32)
    x = lw.asarray(host, np.float32, device=device, copy=True)
    out = lw.empty_like(x)
    assert_type(lw.zeros_like(lw.empty((2, 2), "f4", memory="shared")).reshape(4).T.copy().astype("i4"), lw.Array)
    assert lw.full(2, 1, np.float32).view(np.int32)[1:].to_numpy().shape == (1,)

    lw.launch(scale.options(checked=False), x.shape, x, out, 2)
    lw.launch(Decay(out).step, range(len(out)))
    lw.launch(numbers, (2, 2), x, lw.zeros(6, np.int32), Spring(2.0), device="cpu")
    lw.launch(together, lw.round_up(30, 32), lw.zeros(32, np.int32))
    assert lw.launch(square, 4, out, reduce=operator.add, initial=1) == 15
    assert "scale" in lw.explain(scale, 4, x, out, 2).ir
    assert lw.apply(scale, 4, host, lw.out(host.shape, host.dtype), 2)[3] == 6
    assert lw.define("width = 2 * half", {"half": 2})["width"] == 4

    with lw.Queue(device, profile=True, on_error=print) as queue:
        with queue.capture() as graph:
            queue.fill(out, 0)
            queue.copy(out[1:], x[1:])
        assert_type(graph, lw.Graph)
        event: lw.Event = queue.replay(graph, times=2)
        queue.wait_for(queue.call(len, out))
        queue.launch(square, 4, x, reduce=operator.add, into=out[:1])
        queue.mark().wait()
        queue.wait()
    with out.host() as view:
        assert event.done and event.elapsed >= 0 and view[0] == 14

    assert double(host, by=3, device=device)[1] == 3 and total(host) == 6
    assert lw.reduce(host, max, axis=0, keepdims=True)[0] == lw.scan(host, exclusive=True)[-1]
    assert lw.sort(host)[lw.argsort(host)[lw.flatnonzero(host)[0]]] == 1
    assert lw.blas.gemm(host[None], host[None], trans_b="T", backend=lw.blas.backends(device)[-1])[0, 0] == 14

    assert lw.grad(product, (0, 1))(1.0, 2.0) == (20, 0)
    assert lw.value_and_grad(cube, memory=1000)(2.0) == lw.jvp(cube, (2.0,), (1.0,)) == (8, 12)
    value, pullback = lw.vjp(cube, 2.0)
    assert (value, *pullback(1.0)) == (8, 12)


def on_a_gpu(stream: object, x: lw.Array) -> str:
    try:
        module: lw.Module = lw.Module.from_source("", lw.devices()[1])
        lw.Queue.from_native(stream).launch(module["scale"], 4, x, group_size=4)
    except (lw.CompileError, lw.BarrierError, lw.RaceError, lw.KernelError) as error:
        return f"{error.filename}:{error.lineno}"
    except (lw.DeviceError, lw.GradientError, lw.LaunchError, lw.Error, lw.KernelWarning) as error:
        return str(error)
    return x.device.name
