"""Times kernels as operations of PyTorch and JAX: python -m benchmarks.frameworks [--device cuda] [--compile 32]"""

import importlib.util
import resource
from collections.abc import Callable, Iterator
from typing import Annotated

import torch
import typer

import lanewise as lw
from benchmarks.calls import COUNT, Contender, Row, measure, print_calls, twice
from examples import torch_autograd as example


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, cotangent):
        return cotangent * 2


@lw.vectorize
def doubled(x):
    return x + x


def applied(x):
    return lw.apply(twice, COUNT, x, lw.out(x.shape, x.dtype))


def small_calls(device: str, wait: Callable[[], object]) -> Iterator[Row]:
    x, cotangent = torch.ones(COUNT, device=device, requires_grad=True), torch.ones(COUNT, device=device)

    def both_ways(name: str, function: Callable[..., torch.Tensor]) -> Contender:
        return Contender(name, lambda: torch.autograd.grad(function(x), x, cotangent), wait)

    for name, function in (("lw.apply", applied), ("lw.vectorize", doubled)):
        yield f"{name} and its backward pass", both_ways("", function), both_ways("autograd.Function", Twice.apply), 2


def calls_under_jit(device: str) -> Iterator[Row]:
    import jax

    x = jax.device_put(jax.numpy.ones(COUNT), jax.devices(device)[0])

    def in_a_loop(name: str, function: Callable[..., object]) -> Contender:
        compiled = jax.jit(lambda x: jax.lax.scan(lambda y, _: (function(y), None), x, length=100)[0])
        return Contender(name, lambda: compiled(x).block_until_ready(), parts=100)

    yield "A call in JAX's scan", in_a_loop("", applied), in_a_loop("JAX's own", lambda x: x + x), None


def in_blocks(length: int) -> Callable[..., torch.Tensor]:
    """The example's loop under torch.compile. That unrolls it, and its time to compile grows faster than the length."""

    @torch.compile(fullgraph=True, dynamic=False)
    def block(drive, keep, state):
        states = [state := torch.tanh(torch.addcmul(now, keep, state)) for now in drive.unbind()]
        return torch.stack(states), state

    def recurrence(drive, keep):
        state, parts = torch.zeros_like(drive[0], requires_grad=True), []
        for part in drive.split(length):
            states, state = block(part, keep, state)
            parts.append(states)
        return torch.cat(parts)

    return recurrence


def training(device: str, wait: Callable[[], object], block: int) -> Iterator[Row]:
    def contender(name: str, recurrence: Callable[..., torch.Tensor]) -> Contender:
        torch.manual_seed(0)
        step = example.trainer(example.Denoiser(recurrence), device)
        losses.append([step() for _ in range(3)])
        torch.testing.assert_close(losses[-1], losses[0], rtol=1e-3, atol=0)
        return Contender(name, step, wait)

    losses: list[list[torch.Tensor]] = []
    ours = contender("", example.with_a_kernel)
    yield "The example's training step", ours, contender("plain PyTorch", example.with_a_loop), 0.1
    if block:
        yield "The same", ours, contender(f"torch.compile, {block} steps at a time", in_blocks(block)), 1


def report_memory(device: str, steps: int) -> None:
    def megabytes() -> tuple[float, float]:
        on_gpu = torch.cuda.mem_get_info() if device == "cuda" else (0, 0)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, (on_gpu[1] - on_gpu[0]) / 2**20

    step = example.trainer(example.Denoiser(), device)
    for count in (steps // 10, steps):
        for _ in range(count):
            step()
        print(
            "After {:,} more steps: at most {:.1f} MiB on the host, and {:.1f} on the GPU".format(count, *megabytes())
        )


def main(
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    block: Annotated[int, typer.Option("--compile", help="Also against torch.compile of this many steps.")] = 0,
    memory: Annotated[int, typer.Option(help="Instead, watch the memory over this many training steps.")] = 0,
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 15,
) -> None:
    if memory:
        return report_memory(device, memory)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    rows = [*small_calls(device, wait), *training(device, wait, block)]
    rows += calls_under_jit(device) if importlib.util.find_spec("jax") else ()
    found = [(title, theirs.name, *measure(ours, theirs, repeats), goal) for title, ours, theirs, goal in rows]
    print_calls(f"{lw.device(device).name}, PyTorch {torch.__version__}; best of {repeats}", found)


if __name__ == "__main__":
    typer.run(main)
