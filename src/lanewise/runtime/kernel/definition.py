"""`@lw.kernel`: a Python function, its options, and its translation for each signature."""

import functools
import types
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, overload

from lanewise.compiling import compile_work, on_caller
from lanewise.errors import KernelWarning, LaunchError
from lanewise.frontend import Trap, translate
from lanewise.ir import Signature, Spec
from lanewise.targets.call import TypedKernel

from .annotations import enclosing_names
from .changes import Recompiles, follow_reloads
from .parameters import Parameter, Parameters, described

SUB_GROUP_SIZES = (4, 8, 16, 32)
MAX_SIGNATURES = 256
"""A kernel forgets its oldest translation past this many, so that a constant that keeps changing cannot fill memory."""


class Options(NamedTuple):
    checked: bool = True
    fast_math: bool = False
    sub_group_size: int = 32

    def changed(self, changes: dict[str, Any]) -> "Options":
        for name, value in changes.items():
            if name not in self._fields:
                raise LaunchError(f"A kernel has no option {name}={value!r}: choose from {', '.join(self._fields)}.")
            allowed = SUB_GROUP_SIZES if name == "sub_group_size" else (True, False)
            if value not in allowed:
                raise LaunchError(f"{name}={value!r} is not allowed: pass one of {', '.join(map(str, allowed))}.")
        checked, fast_math, sub_group_size = self._replace(**changes)
        return Options(bool(checked), bool(fast_math), int(sub_group_size))


@dataclass(frozen=True)
class Origin:
    """What a kernel shares with its copies that have other options."""

    function: types.FunctionType
    enclosing: dict[str, Any]
    """The variables of enclosing functions that its quoted annotations need."""
    localise: Callable[[Any], Any] | None = None
    """For an unpickled kernel: puts its own copies of classes and functions in place of their twins in an argument."""
    copies: "dict[Options, Kernel]" = field(default_factory=dict)
    """A copy that is asked for at each launch compiles only once."""


class Kernel:
    """A function that `lw.launch` and `Queue.launch` run once for each work-item."""

    __name__: str
    __wrapped__: Any

    def __init__(self, origin: Origin, options: Options) -> None:
        functools.update_wrapper(self, origin.function, updated=())
        self._origin = origin
        self._options = options
        self._recompiles = Recompiles(self.__name__)
        follow_reloads(Kernel, Kernel._become)
        self._translations: dict[Hashable, TypedKernel] = {}
        self._shortcuts: tuple[Any, ...] = ()
        self._try_shortcuts: Callable[[Any, Any, Any, Any], bool] = lambda size, args, group_size, device: False
        """Runs a blocking CPU launch that is like an earlier one, and says whether it did."""

    def options(self, **changes: Any) -> "Kernel":
        """This kernel with other values of `checked`, `fast_math` or `sub_group_size`."""
        options, copies = self._options.changed(changes), self._origin.copies
        return copies.get(options) or copies.setdefault(options, Kernel(self._origin, options))

    @functools.cached_property
    def _parameters(self) -> Parameters:
        """Read at the first launch, when the names in quoted annotations are defined."""
        return Parameters(self.__wrapped__, self._origin.enclosing)

    def _typed(
        self, parameters: tuple[Parameter, ...], specs: tuple[Spec, ...], ndim: int, group: tuple[int, ...] | None
    ) -> TypedKernel:
        key = specs, ndim, group
        typed = self._translations.get(key)
        if typed is not None and typed.is_current():
            return typed
        stale = typed
        names = tuple(parameter.name for parameter in parameters)
        typed, traps = self._translate(key, Signature(names, *key, *self._options))
        try:
            for trap in traps:
                warnings.warn_explicit(trap.message, KernelWarning, trap.filename, trap.lineno, self.__module__)
        except KernelWarning:
            self._translations.pop(key, None)  # As an error, it refuses the next launch too.
            raise
        if stale is not None:
            self._recompiles.note(stale.captures)
        return typed

    @compile_work
    def _translate(self, key: Hashable, signature: Signature) -> tuple[TypedKernel, tuple[Trap, ...]]:
        typed = self._translations.get(key)  # Another thread may have been translating it.
        if typed is not None and on_caller(typed.is_current):
            return typed, ()
        translation = translate(self.__wrapped__, signature)
        typed = self._translations[key] = TypedKernel(self.__wrapped__, translation.function, translation.captures)
        if len(self._translations) > MAX_SIGNATURES:
            del self._translations[next(iter(self._translations))]
        return typed, translation.warnings

    def _become(self, new: "Kernel") -> None:
        """Runs as `new` does from now on, and so do this kernel's copies with other options."""
        before = self._options._asdict()
        for copy in [self, *self._origin.copies.values()]:
            changes = {name: value for name, value in copy._options._asdict().items() if value != before[name]}
            vars(copy).clear()
            Kernel.__init__(copy, new._origin, options := new._options.changed(changes))
            new._origin.copies.setdefault(options, copy)

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise LaunchError(f"{self.__name__} is a kernel: run it with lw.launch({self.__name__}, size, *arguments).")

    def __repr__(self) -> str:
        options = self._options._asdict().items()
        changed = "".join(f" {name}={value}" for name, value in options if value != Options._field_defaults[name])
        return f"<lanewise kernel {self.__name__}{changed}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from . import pickling

        return pickling.unpack, pickling.pack(self)

    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: Any) -> "Kernel":
        return self


@overload
def kernel(
    function: Callable[..., Any], /, *, checked: bool = True, fast_math: bool = False, sub_group_size: int = 32
) -> Kernel: ...
@overload
def kernel(
    *, checked: bool = True, fast_math: bool = False, sub_group_size: int = 32
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, **changes: Any) -> Any:
    """Makes a function into a kernel: `@lw.kernel`, or `@lw.kernel(checked=True, fast_math=False, sub_group_size=32)`.

    `checked=False` drops the run-time checks. `fast_math=True` allows fusing, reassociation and approximate functions.
    """
    options = Options().changed(changes)
    if function is None:
        return functools.partial(kernel, **changes)
    if isinstance(function, Kernel):
        return function.options(**changes)
    if not isinstance(function, types.FunctionType):
        raise LaunchError(f"lw.kernel got {described(function)}: give it a `def` or a `lambda`, and options by name.")
    return Kernel(Origin(function, enclosing_names(function)), options)
