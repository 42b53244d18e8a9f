"""Kernels as operations of PyTorch."""

import functools
import subprocess
import sys

import numpy as np
import pytest
from operations.kernels import (
    BROADCASTS,
    Line,
    blurred,
    compounded,
    evaluated,
    mix_inputs,
    mixed,
    plainly_evaluated,
    plainly_mixed,
    plainly_pushed,
    plainly_swung,
    pushed,
    softmax,
    swing,
    taken,
    with_a_constant,
)

import lanewise as lw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skip_on("debug", "opencl", reason="PyTorch runs on the CPU and on CUDA")
on_cuda_alone = pytest.mark.skip_on("cpu", reason="it is about streams")
assert_close = torch.testing.assert_close


@pytest.fixture
def where(compiled_device):
    if compiled_device.backend == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.manual_seed(0)
    return compiled_device.id


def tensors(arrays, where):
    return [torch.tensor(array, device=where, requires_grad=array.dtype.kind == "f") for array in arrays]


def leaf(*shape, where):
    return torch.randn(shape, dtype=torch.float64, device=where, requires_grad=True)


def with_gradients(function, *inputs):
    results = function(*inputs)
    results = [results] if isinstance(results, torch.Tensor) else results
    loss = sum((result * result).sum() for result in results if result.is_floating_point())
    wanted = [x for x in inputs if isinstance(x, torch.Tensor) and x.requires_grad]
    return [x.detach().clone() for x in (*results, *torch.autograd.grad(loss, wanted))]


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.shift, self.calls = torch.nn.Parameter(torch.tensor([2.0, 3.0]).double()), 0.5, []

    @property
    def squares(self):
        return self.weight**2

    @lw.kernel
    def kernel(self, x, out):
        i = lw.global_id(0)
        out[i] = x[i] * self.weight[0] + self.squares[1] + self.shift

    def forward(self, x):
        return lw.apply(self.kernel, len(x), x, lw.out(x.shape, x.dtype))

    @lw.vectorize
    def each(self, x):
        return x * self.weight[0] + self.squares[1] + self.shift

    def plainly(self, x):
        return x * self.weight[0] + self.squares[1] + self.shift


def test_values_are_those_of_pytorch(where):
    inputs = tensors(mix_inputs(), where)
    with torch.no_grad():
        assert_close(mixed(*inputs), plainly_mixed(torch, *inputs))
    x, v = torch.arange(4.0, device=where), torch.ones(1, device=where).expand(4)
    with torch.inference_mode():
        assert_close(pushed(x, v), plainly_pushed(torch, x, v))
    assert x.tolist() == [0, 1, 2, 3]
    waves, order = torch.randn(4, dtype=torch.complex64, device=where).conj(), torch.tensor([1, 3], device=where)
    assert_close(taken(waves, order), waves[order])


LAYOUTS = {
    "dense": lambda x, weights: (x, weights),
    "strided": lambda x, weights: (x.T.contiguous().T[::2], weights.repeat(2)[::2]),
    "broadcast": lambda x, weights: (x[0].expand(3, 4), weights[0].expand(4)),
    "empty": lambda x, weights: (x[:0], weights),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gradcheck(where, layout):
    x, weights, order = tensors(mix_inputs(), where)
    assert torch.autograd.gradcheck(lambda *xs: mixed(*LAYOUTS[layout](*xs), order), (x, weights), nondet_tol=1e-12)


def test_gradcheck_of_copies_stencils_and_objects(where):
    x, v = leaf(6, where=where), leaf(6, where=where)
    assert torch.autograd.gradcheck(pushed, (x, v))
    assert torch.autograd.gradcheck(blurred, x)
    layer = Layer().to(where)
    for layer.shift in (0.5, 1.5):
        ours, theirs = (with_gradients(lambda x, _, f=f: f(x), x, layer.weight) for f in (layer, layer.plainly))
        assert_close(ours, theirs)


def test_a_number_may_be_learned(where):
    x, rate, gain = leaf(3, where=where), leaf(where=where), leaf(where=where)
    assert torch.autograd.gradcheck(compounded, (x, rate, gain, 3), nondet_tol=1e-12)
    assert compounded(torch.ones_like(x), 1.0, 1.0, 1, count=2).tolist() == [2, 2, 0]


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
def test_vectorized_functions_broadcast(where, shapes):
    inputs = [leaf(*shape, where=where) for shape in shapes]
    assert_close(with_gradients(swing, *inputs), with_gradients(functools.partial(plainly_swung, torch), *inputs))


def test_vectorized_functions_compile_once_for_any_shape(where):
    def model(x, gain, each=None, swing=swing, softmax=softmax):
        return softmax((each or layer.each)(swing(x, gain, shift=1.0)[0]), 2.0)

    def plainly(x, gain):
        return model(x, gain, layer.plainly, functools.partial(plainly_swung, torch), lambda x, k: (x * k).softmax(-1))

    torch.compiler.reset()
    layer, compiled = Layer().to(where), torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for length in (5, 70):
        inputs = leaf(length, length + 1, 3, where=where).permute(2, 1, 0), leaf(length, where=where)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert_close(with_gradients(compiled, *inputs), with_gradients(plainly, *inputs))


def test_vectorized_functions_give_tensors_however_they_are_run(where):
    x = torch.randn(3, 5, device=where)
    assert_close(lw.vectorize(signature="(n)->(m)")(lambda row: np.diff(row))(x), x.diff())
    for options in ({"out": torch.empty_like(x)}, {"device": where}, {"queue": lw.Queue(where)}):
        assert_close(softmax(x, 1.0, **options), x.softmax(1))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_opcheck(where, layout):
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls[function] = args
            return function(*args, **kwargs or {})

    calls, (x, weights, order) = {}, tensors(mix_inputs(), where)
    inputs = [each.detach().requires_grad_() for each in LAYOUTS[layout](x, weights)]
    with Recorder():
        with_gradients(mixed, *inputs, order)
    forward, backward = torch.ops.lanewise.apply.default, torch.ops.lanewise.backward.default
    torch.library.opcheck(forward, calls[forward])
    with torch.no_grad():
        torch.library.opcheck(backward, calls[backward], test_utils=("test_schema", "test_faketensor"))


def test_the_backward_pass_has_the_constants_of_the_forward_call(where):
    function, rebind = with_a_constant()
    x = leaf(3, where=where)
    before = function(x)
    rebind(5.0)
    after = function(x)
    assert_close([torch.autograd.grad(y.sum(), x)[0] for y in (before, after)], [4 * x, 10 * x])


def test_a_change_to_an_input_before_the_backward_pass_is_noticed(where):
    y = blurred(x := leaf(5, where=where) * 1)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_inductor_compiles_a_model_for_any_length(where, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)  # Probing for SIMD takes longer than the rest.
    monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)

    def model(x, weights, order, mix=mixed, push=pushed):
        y, totals, _ = mix(x * 2, weights, order, 1.5)
        return push(y.sum(1), totals)

    def plainly(*inputs):
        return model(*inputs, lambda *xs: plainly_mixed(torch, *xs), lambda *xs: plainly_pushed(torch, *xs))

    compiled = torch.compile(model, fullgraph=True, dynamic=True, mode="reduce-overhead")
    for rows in (3, 3, 3, 3, 5, 5, 5, 7):
        inputs = tensors(mix_inputs(rows), where)
        assert_close(with_gradients(compiled, *inputs), with_gradients(plainly, *inputs))


def test_a_compiled_function_takes_every_kind_of_argument(where):
    def model(points, slope, offset, power, gain, evaluate=evaluated, layer=None):
        return (layer or own)(evaluate(points, Line(slope, offset), power, gain))

    torch.compiler.reset()
    own, compiled = Layer().to(where), torch.compile(model, fullgraph=True, backend="aot_eager")
    for rows, own.shift, *numbers in [
        (4, 0.5, 1, 2, np.float32(3)),
        (5, 1.5, 2, 3, np.float32(4)),
        (6, 2.5, 3, 3, 0.5),
    ]:
        inputs = leaf(rows, 3, where=where), leaf(2, where=where), *numbers
        with torch.no_grad():
            assert_close(compiled(*inputs), model(*inputs, plainly_evaluated, own.plainly))


def test_a_kernel_may_be_made_in_a_compiled_function(where):
    def scaled(x, factor):
        return lw.vectorize(lambda value: value * factor)(x)

    x = leaf(3, where=where)
    assert_close(torch.compile(scaled, backend="eager")(x, 2.0), 2 * x)
    with pytest.raises(lw.CompileError, match="`factor` is traced or requires grad"):
        scaled(x, x[0])


def test_other_transformations_are_refused(where):
    x = leaf(5, where=where)
    with pytest.raises(lw.GradientError, match="vectorize=False"):
        torch.autograd.functional.jacobian(blurred, x, vectorize=True)
    (slope,) = torch.autograd.grad((blurred(x) + x**3).sum(), x, create_graph=True)
    with pytest.raises(lw.GradientError, match="no second derivative"):
        slope.sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(lw.GradientError, match="no forward mode"):
        blurred(torch.autograd.forward_ad.make_dual(x.detach(), torch.ones_like(x)))
    with pytest.raises(lw.GradientError, match="torch.vmap"):
        torch.vmap(blurred)(x[None])
    with pytest.raises(lw.GradientError, match="`x` of kernel take is complex"):
        taken(x * 1j, torch.arange(2, device=where)).abs().sum().backward()


def test_arrays_from_elsewhere_are_refused(where):
    x, order = torch.ones(4, device=where), np.arange(4)
    with pytest.raises(lw.LaunchError, match="both PyTorch and Lanewise"):
        taken(x, lw.asarray(order))
    with pytest.raises(lw.LaunchError, match="both PyTorch and Lanewise"):
        swing(x, lw.asarray(np.float32(order)))
    with pytest.raises(lw.LaunchError, match=f"`x` on {where}, `order` on meta; move them"):
        taken(x, torch.arange(4, device="meta"))
    with pytest.raises(lw.LaunchError, match="use lw.apply"):
        lw.launch(Layer().kernel, 4, x, x)
    assert taken(x.cpu(), order).tolist() == [1] * 4


def test_a_fault_is_raised_once(where):
    x, good, bad = torch.ones(4, device=where), torch.tensor([1], device=where), torch.tensor([9], device=where)
    for later in (lambda: taken(x, good), lambda: lw.zeros(1, np.uint8, device=where)):
        with pytest.raises(IndexError, match="9"):
            taken(x, bad).tolist()
            later()
    assert taken(x, good).tolist() == [1]


@on_cuda_alone
def test_a_fault_that_nobody_collects_is_reported(where):
    code = f"taken(torch.ones(4, device='{where}'), torch.tensor([9], device='{where}'))"
    code = f"import sys, torch; sys.path[:] = {sys.path}; from operations.kernels import taken; {code}"
    assert "nobody collected" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@on_cuda_alone
def test_it_runs_on_the_current_stream_with_no_wait(where):
    x = leaf(1000, where=where)
    expected = with_gradients(blurred, x * 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        with_gradients(blurred, x * 3)
        torch.cuda._sleep(10**9)
        found = with_gradients(blurred, x * 2)
        assert not stream.query()
        assert_close(found, expected)


@on_cuda_alone
def test_a_short_reduction_waits_for_the_current_stream(where):
    x = torch.ones(1000, device=where)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            for value in (2, 3):
                torch.cuda._sleep(10**7)
                assert (lw.reduce(x.fill_(value)), lw.reduce(x[::2]), lw.reduce(x, max)) == (
                    1000 * value,
                    500 * value,
                    value,
                )


@on_cuda_alone
def test_a_cuda_graph_holds_both_passes(where):
    inputs = tensors(mix_inputs(), where)
    with torch.cuda.stream(torch.cuda.Stream()):
        with_gradients(mixed, *inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = with_gradients(mixed, *inputs)
    with torch.no_grad():
        inputs[0].mul_(3)
    graph.replay()
    assert_close(found, with_gradients(lambda *xs: plainly_mixed(torch, *xs), *inputs))
