"""`lw.apply` on JAX's arrays: a compiled function with a `custom_vjp`."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from lanewise.errors import LaunchError
from lanewise.frameworks.guests import mailbox_of
from lanewise.frameworks.libraries import library_of
from lanewise.frameworks.operation import Call
from lanewise.frameworks.outputs import AnyArray, Out, numpy_type
from lanewise.frameworks.recognition import read_call
from lanewise.frontend.objects.keys import constant_key
from lanewise.runtime.device import Device
from lanewise.runtime.device import device as find_device
from lanewise.runtime.kernel.definition import Kernel

from .batching import batchable
from .machine import Buffer, Machine

from_dlpack = jnp.from_dlpack


def apply(kernel: Kernel, size: object, args: tuple[object, ...], group_size: object) -> Sequence[jax.Array]:
    args = tuple(_narrowed(value, f"args[{at}]") if type(value) is Out else value for at, value in enumerate(args))
    call, inputs = read_call(kernel, size, args, group_size)
    library_of(inputs)
    device = _likely_device(f"Kernel {kernel.__name__}", inputs)
    if device._gpu is not None:
        mailbox_of(device).deliver()
    key = call.operation, call.size, *call.shapes, constant_key(tuple(call.numbers))
    operands = list(map(_as_operand, inputs))
    return _function_for(_Keyed(key, call), device)(*_varying_alike(operands, operands))


def lives_on(values: Sequence[object], device: Device) -> bool:
    return _likely_device("A vectorized function", values) is device


def _narrowed(marked: Out, name: str) -> Out:
    dtype, source = jax.dtypes.canonicalize_dtype(numpy_type(marked.dtype, name)), marked.source
    return Out(marked.shape, dtype, source if source is None or library_of([source]) else jnp.asarray(source))


def _as_operand(array: AnyArray) -> AnyArray:
    """A NumPy array goes as its bytes, which JAX neither narrows nor refuses."""
    if library_of([array]):
        return array
    if (array := np.asarray(array)).dtype.names:
        raise LaunchError("JAX has no structured arrays; pass each field as an array of its own.")
    return array[..., None].copy().view(np.uint8)


def _likely_device(title: str, inputs: Sequence[AnyArray]) -> Device:
    """A trace does not tell. Code for any other device is compiled when the program first runs there."""
    concrete = [x for x in inputs if isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)]
    places = {frozenset(array.devices()) for array in concrete if array.committed}
    if len(places) > 1:
        names = " and ".join(sorted(str(next(iter(place))) for place in places))
        raise LaunchError(f"{title} has arrays on {names}; move them to one with jax.device_put.")
    place = next(iter(places.pop() if places else concrete[0].devices() if concrete else jax.local_devices()))
    if place.platform != "cpu" and "cuda" not in place.client.platform_version.lower():
        raise LaunchError(f"These arrays are on {place}, and Lanewise takes those on the CPU or CUDA; move them.")
    return find_device("cpu" if place.platform == "cpu" else f"cuda:{place.local_hardware_id}")


@dataclass(frozen=True)
class _Keyed:
    key: Hashable
    call: Call = field(compare=False)


@functools.lru_cache(maxsize=256)
def _function_for(keyed: _Keyed, device: Device) -> Callable[..., Sequence[jax.Array]]:
    machine, operation = Machine(device), keyed.call.operation
    specs = [operation.specs[place] for place in operation.inputs]

    def buffers(inputs: Sequence[jax.Array]) -> list[Buffer]:
        return [Buffer(x.shape[: spec.ndim], spec.dtype, x) for x, spec in zip(inputs, specs, strict=False)]

    def values(call: Call, *inputs: jax.Array) -> list[jax.Array]:
        return [result.value for result in call.forward(machine, buffers(inputs))]

    def run(*inputs: jax.Array) -> list[jax.Array]:
        return _varying_alike(batchable(values, keyed.call, operation.inputs, ())(*inputs), inputs)

    def forward(*primals: jax.custom_derivatives.CustomVJPPrimal) -> tuple[list[jax.Array], object]:
        inputs = [primal.value for primal in primals]
        wanted = [index for index, primal in enumerate(primals) if primal.perturbed and _is_inexact(primal.value)]
        return run(*inputs), (inputs, dict.fromkeys(wanted))  # A dict's keys stay constants.

    def backward(kept: tuple[list[jax.Array], dict[int, None]], cotangents: Sequence[jax.Array]) -> tuple[object, ...]:
        def gradients(call: Call, *arrays: jax.Array) -> list[jax.Array]:
            rest = (Buffer(x.shape, x.dtype, jnp.conj(x)) for x in arrays[len(inputs) :])
            ours = [next(rest) if place in given else None for place in operation.results]
            return [found.value for found in call.backward(machine, buffers(arrays), ours, wanted)]

        inputs, wanted = kept[0], list(kept[1])
        given = {place: x for place, x in zip(operation.results, cotangents, strict=True) if _is_inexact(x)}
        function = batchable(gradients, keyed.call, [*operation.inputs, *given], [operation.inputs[k] for k in wanted])
        found = iter(_varying_alike(function(*inputs, *given.values()), inputs) if wanted else ())
        return tuple(_sharded_like(next(found), x) if index in wanted else None for index, x in enumerate(inputs))

    run.__name__ = operation.kernel.__name__
    function = jax.custom_vjp(run)
    function.defvjp(forward, backward, symbolic_zeros=True)
    return jax.jit(function)


def _varying_alike(arrays: list[AnyArray], models: Sequence[AnyArray]) -> list[AnyArray]:
    """Under `shard_map`, marks each as varying wherever a model does, so that JAX sums shared inputs' gradients."""
    tracers = (jax.typeof(x) for x in models if isinstance(x, jax.core.Tracer))
    if not (axes := {axis for kind in tracers for axis in kind.manual_axis_type.varying}):
        return arrays
    return [jax.lax.pcast(x, tuple(axes - jax.typeof(x).manual_axis_type.varying), to="varying") for x in arrays]


def _sharded_like(gradient: jax.Array, array: jax.Array) -> jax.Array:
    sharding = jax.typeof(array).sharding
    return jax.reshard(gradient, sharding) if any(sharding.spec) else gradient


def _is_inexact(value: object) -> bool:
    return isinstance(value, jax.Array) and bool(jnp.issubdtype(value.dtype, jnp.inexact))
