"""The exceptions and the warning that users meet."""

import functools
import types
from typing import cast

import numpy as np


class Error(Exception):
    """The base of every Lanewise error."""

    __module__ = "lanewise"


class CompileError(Error):
    """The source is outside the kernel language."""

    __module__ = "lanewise"

    def __init__(self, message: str, filename: str | None = None, lineno: int | None = None) -> None:
        super().__init__(message)
        self.filename = filename
        self.lineno = lineno


class LaunchError(Error, ValueError):
    """Wrong arguments, sizes or limits."""

    __module__ = "lanewise"


class ArgumentTypeError(LaunchError, TypeError):
    """An argument of a call on the host has the wrong type."""


class LocalMemoryError(LaunchError, MemoryError):
    """A group's local arrays do not fit the device."""


class AxisError(LaunchError, np.exceptions.AxisError):
    """An axis that the array does not have."""


class GradientError(Error, TypeError):
    """A gradient would be wrong, or is not defined, so it is refused."""

    __module__ = "lanewise"


class DeviceError(Error):
    """There is no such device, or its driver failed."""

    __module__ = "lanewise"


class DeviceMemoryError(DeviceError, MemoryError):
    """The device is out of memory."""


class KernelError(Error):
    """A fault at run time. It is also the exception that Python would raise."""

    __module__ = "lanewise"
    filename: str | None = None
    lineno: int | None = None
    global_id: tuple[int, ...] | None = None

    def __str__(self) -> str:
        # KeyError, as a second base, would quote the message.
        return str(self.args[0]) if self.args else ""


class BarrierError(KernelError):
    """The items of a group or sub-group did not all reach the same barrier or collective."""

    __module__ = "lanewise"


class RaceError(KernelError):
    """The debug device saw a data race, or a read of local memory that nothing wrote."""

    __module__ = "lanewise"


class KernelWarning(UserWarning):
    """A kernel does something legal that is rarely meant."""

    __module__ = "lanewise"


def kernel_error(
    kind: type[BaseException], problem: str, filename: str, lineno: int, global_id: tuple[int, ...], source: str = ""
) -> KernelError:
    """The error for `problem` in one work-item: a `KernelError` that is also a `kind`."""
    item = global_id[0] if len(global_id) == 1 else global_id
    message = f'{problem} (work-item {item})\n  File "{filename}", line {lineno}'
    error = _new_error(kind, f"{message}\n    {source.strip()}" if source.strip() else message)
    for name, value in (("filename", filename), ("lineno", lineno), ("global_id", global_id)):
        BaseException.__setattr__(error, name, value)
    return error


def as_kernel_error(
    raised: BaseException, filename: str, lineno: int, global_id: tuple[int, ...], source: str = ""
) -> KernelError:
    """The error for an exception that a kernel raised, with its class and attributes."""
    kind = type(raised)
    problem = str(raised.args[0]) if isinstance(raised, KeyError) and len(raised.args) == 1 else str(raised)
    if not problem:
        problem = "assertion failed" if kind is AssertionError else f"the kernel raised {kind.__name__}"
    error = kernel_error(kind, problem, filename, lineno, global_id, source)
    slots = (name for name in dir(kind) if isinstance(getattr(kind, name, None), types.MemberDescriptorType))
    for name in (*vars(raised), *slots):
        if name not in vars(error) and hasattr(raised, name):
            BaseException.__setattr__(error, name, getattr(raised, name))
    return error


def _new_error(kind: type, *args: object) -> KernelError:
    """The class's own constructor does not run, since it may want other arguments."""
    built_in = own = _error_class(kind)
    while built_in.__module__ != "builtins":  # CPython allows only the base whose layout the class has.
        built_in = cast(type[KernelError], built_in.__base__)
    error = built_in.__new__(own)
    BaseException.__setattr__(error, "args", args)
    return error


@functools.cache
def _error_class(kind: type[BaseException]) -> type[KernelError]:
    if issubclass(kind, KernelError):
        return kind

    def reduce(error: KernelError) -> tuple[object, ...]:
        return _new_error, (kind, *error.args), error.__dict__

    return type(kind.__name__, (KernelError, kind), {"__module__": "lanewise", "__reduce__": reduce})
