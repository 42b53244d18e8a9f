"""Every operation as one operator of `torch.library`, and its backward pass as another.

They take the operation's name, the lengths of the size and of the new results, the numbers, and the inputs.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from lanewise.errors import GradientError, LaunchError
from lanewise.frameworks.operation import Call, Operation
from lanewise.frameworks.outputs import numpy_type
from lanewise.frameworks.symbols import SYMBOLS
from lanewise.ir import ScalarSpec

from . import machine

Context = Any
"""Autograd's, which takes any attribute."""

_PACKED = "str name, SymInt[] lengths, Scalar[] numbers, Tensor?[] held, Tensor[] inputs"

_traced: dict[str, Operation] = {}
"""They last for ever, since nothing tells when the last graph has done with one."""


class Held:
    """A NumPy scalar, which `torch.compile` keeps in a tensor on the host."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


SYMBOLS.update({torch.SymInt: lambda _: 1, torch.SymFloat: lambda _: 1.0, torch.SymBool: lambda _: True})
SYMBOLS[Held] = lambda held: numpy_type(held.tensor.dtype, "a scalar").type(1)


def forward(call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
    return torch.ops.lanewise.apply(*_Packed.of(call), inputs)  # type: ignore[no-any-return]


def backward(
    call: Call, inputs: Sequence[Tensor], cotangents: Sequence[Tensor | None], wanted: Sequence[int]
) -> list[Tensor]:
    return torch.ops.lanewise.backward(*_Packed.of(call), inputs, cotangents, wanted)  # type: ignore[no-any-return]


class _Packed(NamedTuple):
    """A call in the types that a graph can hold."""

    name: str
    lengths: list[int]
    numbers: list[object]
    held: list[Tensor | None]
    """Beside each number, a tensor that has its value instead."""

    @staticmethod
    def of(call: Call) -> "_Packed":
        _traced.setdefault(name := call.operation.name, call.operation)
        axes = [(axis.start, axis.stop, axis.step) if isinstance(axis, range) else (axis,) for axis in call.size]
        numbers = [0 if type(x) is Held else x.item() if isinstance(x, np.generic) else x for x in call.numbers]
        held = [x.tensor if type(x) is Held else None for x in call.numbers]
        return _Packed(name, [length for group in (*axes, *call.shapes) for length in group], numbers, held)

    @property
    def operation(self) -> Operation:
        if self.name not in _traced:
            raise LaunchError(f"This graph has the kernel {self.name}, which another process traced; trace it here.")
        return _traced[self.name]

    def shapes(self) -> list[tuple[int, ...]]:
        ranks = [self.operation.specs[place].ndim for place in self.operation.zeros]
        rest = iter(self.lengths[len(self.lengths) - sum(ranks) :])
        return [tuple(itertools.islice(rest, rank)) for rank in ranks]

    def call(self) -> Call:
        operation, rest = self.operation, iter(self.lengths)
        signature = operation.typed.signature
        kinds = ("length",) * signature.ndim if signature.axes is None else signature.axes
        size = tuple(next(rest) if kind == "length" else range(*itertools.islice(rest, 3)) for kind in kinds)
        specs = [operation.specs[place] for place in operation.numbers]
        return Call(operation, size, self.shapes(), list(map(_number, specs, self.numbers, self.held)))


def _number(spec: ScalarSpec, number: object, held: Tensor | None) -> object:
    number = number if held is None else held.item()
    return number if spec.weak else spec.dtype.type(number)


@torch.library.custom_op("lanewise::apply", mutates_args=(), schema=f"({_PACKED}) -> Tensor[]")  # type: ignore[untyped-decorator]
def _forward(*args: Any) -> list[Tensor]:
    call, inputs = _Packed(*args[:-1]).call(), machine.detached(args[-1])
    return call.forward(machine.machine_for(call, inputs), inputs)


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "lanewise::backward", mutates_args=(), schema=f"({_PACKED}, Tensor?[] cotangents, int[] wanted) -> Tensor[]"
)
def _backward(*args: Any) -> list[Tensor]:
    call, (inputs, cotangents) = _Packed(*args[:-3]).call(), map(machine.detached, args[-3:-1])
    return call.backward(machine.machine_for(call, inputs), inputs, cotangents, args[-1])


def _fake_forward(*args: Any) -> list[Tensor]:
    packed, inputs = _Packed(*args[:-1]), args[-1]
    operation = packed.operation
    shapes = dict(zip(operation.inputs + operation.zeros, [x.shape for x in inputs] + packed.shapes(), strict=True))
    machine.place_of(operation, inputs)
    dtypes = [machine.torch_type(spec.dtype) for spec in operation.specs]
    return [inputs[0].new_empty(shapes[place], dtype=dtypes[place]) for place in operation.results]


def _fake_backward(*args: Any) -> list[Tensor]:
    inputs, _, wanted = args[-3:]
    return [inputs[index].new_empty(inputs[index].shape) for index in wanted]


def _keep(ctx: Context, inputs: tuple[Sequence[object], ...], output: object) -> None:
    *ctx.packed, tensors = inputs
    ctx.save_for_backward(*tensors)


def _differentiate(context: Context, cotangents: list[Tensor]) -> tuple[object, ...]:
    *others, needs = context.needs_input_grad
    wanted = [index for index, is_needed in enumerate(needs) if is_needed]
    gradients = iter(torch.ops.lanewise.backward(*context.packed, context.saved_tensors, cotangents, wanted))
    nothing = [[None] * len(other) if isinstance(other, list) else None for other in others]
    return *nothing, [next(gradients) if is_needed else None for is_needed in needs]


def _refuse_second_derivative(*_: object) -> NoReturn:
    raise GradientError(
        "lw.apply and lw.vectorize have no second derivative in PyTorch; compute the first with lw.grad inside the "
        "kernel, and differentiate that kernel."
    )


_forward.register_fake(_fake_forward)
_forward.register_autograd(_differentiate, setup_context=_keep)
_backward.register_fake(_fake_backward)
_backward.register_autograd(_refuse_second_derivative)
