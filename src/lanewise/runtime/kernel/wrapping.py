"""Kernels of the library's that call a user's kernel, and take its arguments by its own rules."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable

from lanewise.errors import LaunchError
from lanewise.frontend import Trap
from lanewise.ir import Signature
from lanewise.language.constants import is_const_annotation
from lanewise.targets.call import TypedKernel

from .annotations import evaluated_annotations, written_annotations
from .definition import Kernel, Options, Origin, unbound
from .likeness import have_same_entries
from .parameters import Parameter, Parameters, described


class QuietKernel(Kernel):
    """It leaves the warnings to an earlier translation of the same code."""

    def _translate(self, signature: Signature) -> tuple[TypedKernel, tuple[Trap, ...]]:
        return super()._translate(signature)[0], ()


class _Parameters(Parameters):
    """A wrapper's own, and then those of the kernel that it passes the rest to."""

    def __init__(self, wrapper: types.FunctionType, wrapped: "Parameters | GivenParameters") -> None:
        super().__init__(wrapper, {})
        self._wrapped = wrapped

    def match(self, args: tuple[object, ...]) -> tuple[tuple[Parameter, ...], tuple[object, ...]]:
        own = len(self._named)
        parameters, rest = self._wrapped.match(args[own:])
        return self._named + parameters, args[:own] + rest


class GivenParameters:
    """Parameters that were worked out for one call."""

    def __init__(self, parameters: tuple[Parameter, ...]) -> None:
        self._parameters = parameters

    def match(self, args: tuple[object, ...]) -> tuple[tuple[Parameter, ...], tuple[object, ...]]:
        return self._parameters, args


class Wrappers:
    """Those of one kernel. Each takes its function as an argument, so kernels from one `def` can share them."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._made: dict[Hashable, Kernel] = {}

    def kernel(self, wrapper: Callable[..., object], same_groups: bool, warns: bool = False) -> Kernel:
        """Its `*args` are the kernel's. With `same_groups` it is launched as that is; else it has groups of its own."""
        return self._made.get(wrapper) or self._made.setdefault(wrapper, self._make(wrapper, same_groups, warns))

    def in_place_of(self, plain: Kernel) -> Kernel:
        """For a wrapper that is a kernel of its own too."""
        return self._made.get(plain.__wrapped__) or self.kernel(plain.__wrapped__, False)

    def taking(self, wrapper: Callable[..., object], rest: tuple[tuple[str, bool], ...], warns: bool) -> Kernel:
        """One whose `*args` have these names, each with whether it is a constant."""
        given = GivenParameters(tuple(Parameter(name, is_const=is_constant) for name, is_constant in rest))
        return self._made.setdefault((wrapper, rest), self._make(wrapper, False, warns, given))

    def _make(
        self, wrapper: Callable[..., object], same_groups: bool, warns: bool, rest: GivenParameters | None = None
    ) -> Kernel:
        kernel = self._kernel
        options = kernel._options if same_groups else Options(kernel._options.checked, kernel._options.fast_math)
        named = types.FunctionType(wrapper.__code__, wrapper.__globals__, kernel.__name__)
        made = (Kernel if warns else QuietKernel)(Origin(named, {}, kernel._origin.localise), options)
        assert isinstance(wrapper, types.FunctionType)
        made._parameters = _Parameters(wrapper, rest or kernel._parameters)
        return made


def unwrap(kernel: object, args: tuple[object, ...]) -> tuple[Wrappers, types.FunctionType, tuple[object, ...]]:
    """A kernel's wrappers, its function, and its arguments with their defaults."""
    kernel, args = unbound(kernel, args)
    if not isinstance(kernel, Kernel):
        raise LaunchError(f"The kernel to launch is {described(kernel)}: reduce= needs a function under @lw.kernel.")
    function = kernel.__wrapped__
    if function.__defaults__:
        args = kernel._parameters.match(args)[1]
    return wrappers_of(kernel), function, args


def wrappers_of(kernel: Kernel) -> Wrappers:
    known: dict[str, Wrappers] = kernel.__dict__
    return known.get("_wrappers") or known.setdefault("_wrappers", _shared_wrappers(kernel))


def is_method(kernel: Kernel) -> bool:
    return kernel._is_method


def constant_parameters(kernel: Kernel) -> set[str]:
    annotations = evaluated_annotations(inspect.unwrap(kernel.__wrapped__), kernel._origin.enclosing)
    return {name for name, annotation in annotations.items() if is_const_annotation(annotation)}


def _shared_wrappers(kernel: Kernel) -> Wrappers:
    function, origin = kernel.__wrapped__, kernel._origin
    if origin.localise is not None or origin.enclosing or function.__dict__:
        return Wrappers(kernel)
    latest = _latest(function.__code__, kernel.__name__, kernel._options)
    if not latest or not have_same_entries(*(written_annotations(k.__wrapped__) for k in (kernel, latest[0]._kernel))):
        latest[:] = [Wrappers(kernel)]
    return latest[0]


@functools.lru_cache(maxsize=64)
def _latest(code: types.CodeType, name: str, options: Options) -> list[Wrappers]:
    return []
