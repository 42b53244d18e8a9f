"""Which values are objects to a launch, and which of their parts it takes.

Only the kernel knows what it reads. So the first launch *explores*: it translates the kernel once with objects that
fetch each part as it is asked for. That gives a *selection*, which later launches try before they explore again.
"""

import ctypes
import inspect
import types
from collections.abc import Callable, Mapping

from lanewise.errors import LaunchError
from lanewise.frontend.objects.parts import Taken, read_part
from lanewise.frontend.objects.structure import class_member
from lanewise.ir.signature import Part

Localise = Callable[[object], object] | None


def is_never_an_array(value: object) -> bool:
    """They may answer to any name, or have a buffer, but it is their parts that a kernel means."""
    return isinstance(value, Mapping | ctypes.Structure | ctypes.Union)


def has_state(function: object) -> bool:
    """Whether a callable is an object with a `__call__` of its own, or is bound to some object."""
    if isinstance(function, types.MethodType):
        return not isinstance(function.__self__, type | types.ModuleType)
    kind = type(function)
    is_stock = kind.__module__.partition(".")[0] in ("lanewise", "numpy", "numba")
    if is_stock or isinstance(function, type) or not isinstance(class_member(kind, "__call__"), types.FunctionType):
        return False
    return inspect.getattr_static(function, "__wrapped__", None) is None


def take(localise: Localise, holder: object, part: Part) -> object:
    value = read_part(holder, part)
    return value if localise is None or has_state(value) else localise(value)  # A copy would lose what is written.


def take_once(taken: Taken, localise: Localise, holder: object, name: str, part: Part) -> object:
    if (id(holder), part) not in taken:
        try:
            taken[id(holder), part] = take(localise, holder, part)
        except Exception as error:
            raise LaunchError(
                f"The launch reads `{part.title(name)}` before the kernel runs, and that raises "
                f"{type(error).__name__} ({error}): correct it, or make it a method if it needs the work-item."
            ) from error
    return taken[id(holder), part]
