"""What DLPack does not say of a PyTorch tensor: whether it has memory, and who must hear that it was written."""

import sys
from typing import TYPE_CHECKING, TypeGuard

from lanewise.errors import LaunchError
from lanewise.runtime.memory import layout

from . import dlpack

if TYPE_CHECKING:
    from torch import Tensor, UntypedStorage


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    return "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], "Tensor", ()))


def check_meaning(value: object, name: str) -> None:
    """Refuses an array that is more than its bytes. Libraries that imitate PyTorch have the same attributes."""
    if getattr(value, "requires_grad", False):
        raise LaunchError(
            f"Argument `{name}` requires grad, which a launch would lose; use lw.apply, or pass its .detach()."
        )
    for test, remedy in (("is_neg", "resolve_neg"), ("is_conj", "resolve_conj")):
        if callable(is_lazy := getattr(value, test, None)) and is_lazy():
            raise LaunchError(f"Argument `{name}` is a view whose signs are not in its memory; pass its .{remedy}().")
    if is_tensor(value):
        _refuse_if_traced(name)
        if sys.modules["torch.autograd.forward_ad"].unpack_dual(value).tangent is not None:
            raise LaunchError(f"Argument `{name}` has a tangent, which a launch would lose; pass its .detach().")


def read(tensor: "Tensor", name: str, **options: object) -> dlpack.Export:
    """A tensor without memory exports its offset as its address, so the storage has to be asked."""
    with sys.modules["torch"].cuda.device_of(tensor):  # PyTorch exports only from its current device.
        export = dlpack.read(tensor, **options)  # type: ignore[arg-type]
    start, size = _memory_of(tensor.untyped_storage())
    offset, count = int(tensor.storage_offset()) * export.dtype.itemsize, layout.extent(export)[1]
    is_own = export.address in (0, start + offset)  # A subclass may export a tensor that it wraps.
    if count and is_own and offset + count > size:
        raise LaunchError(
            f"Argument `{name}` is a {type(tensor).__name__} that needs {offset + count:,} bytes of memory, and has "
            f"{size:,}; pass a tensor that holds its own values, such as a DTensor's .to_local()."
        )
    return export


class Lender:
    """A tensor whose memory an allocation uses."""

    def __init__(self, tensor: "Tensor", name: str) -> None:
        self._tensor, self._name = tensor, name
        self._storage = tensor.untyped_storage()  # It outlasts a `set_` or an assignment to `data`.
        self._memory = _memory_of(self._storage)

    def use(self, written: bool) -> None:
        _refuse_if_traced(self._name)
        start, size = _memory_of(self._storage)
        if start != self._memory[0] or size < self._memory[1]:
            raise LaunchError(
                "This array's memory was a tensor's, and PyTorch has since moved or freed it, as resize_ and "
                "share_memory_ do; call lw.asarray on the tensor again."
            )
        if written:
            sys.modules["torch"].autograd.graph.increment_version(self._tensor)


def _memory_of(storage: "UntypedStorage") -> tuple[int, int]:
    """Its address and size. One that only stands for memory claims a size all the same."""
    try:
        start = 0 if storage.device.type == "meta" else storage.data_ptr()
    except RuntimeError:
        start = 0
    return start, storage.nbytes() if start else 0


def _refuse_if_traced(name: str) -> None:
    core = sys.modules["torch"]._C
    if core._is_tracing() or (
        core._len_torch_dispatch_stack() and core._get_dispatch_mode(core._TorchDispatchModeKey.PROXY)
    ):
        raise LaunchError(
            f"Argument `{name}` is in a tensor's memory, and PyTorch's trace (torch.jit.trace or make_fx) would leave "
            "this work out; use lw.apply, or call Lanewise outside the trace or from a torch.library.custom_op."
        )
