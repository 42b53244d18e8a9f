"""`@lw.kernel`: a Python function, its options, and its translation for each signature."""

import functools
import inspect
import types
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, TypeVar, cast, overload

from lanewise.compiling import compile_work, on_caller
from lanewise.errors import KernelWarning, LaunchError
from lanewise.frontend import Trap, translate
from lanewise.frontend.values.classes import with_article
from lanewise.ir import Signature
from lanewise.ir.signature import Part
from lanewise.targets.call import TypedKernel

from .annotations import enclosing_names, written_annotations
from .axes import read_group
from .changes import Recompiles, follow_reloads
from .dynamo import is_dynamo_tracing, untraced
from .launchable import Followed, Launchable
from .likeness import are_alike, have_same_entries
from .parameters import Parameters, described

_Kernel = TypeVar("_Kernel")
Selection = dict[str, list[Part]]
"""The parts that a kernel reads of each object among its arguments, by the object's name."""
GroupSize = int | Sequence[int] | None

SUB_GROUP_SIZES = (4, 8, 16, 32)
MAX_SIGNATURES = 256
"""A kernel forgets its oldest translation past this many, so that a constant that keeps changing cannot fill memory."""
_MOST_DEFINITIONS, _MOST_OF_ONE_DEFINITION = 64, 16
_MOST_BORROWED_LAUNCHES = 4096
"""By then, comparing a kernel with its stand-in has cost as much as translating it."""

_MAKE_OUTSIDE = "Make the kernel, with its options, outside the compiled function."

_recent: dict[int, deque["Kernel"]] = {}
"""Kernels that were defined inside a function, by the `id` of their code. They stand in for later ones like them."""


class Options(NamedTuple):
    checked: bool = True
    fast_math: bool = False
    sub_group_size: int = 32
    group_size: tuple[int, ...] | None = None

    def changed(self, changes: dict[str, object]) -> "Options":
        for name, value in changes.items():
            if name not in self._fields:
                raise LaunchError(f"A kernel has no option {name}={value!r}: choose from {', '.join(self._fields)}.")
            allowed = SUB_GROUP_SIZES if name == "sub_group_size" else (True, False)
            if name != "group_size" and value not in allowed:
                raise LaunchError(f"{name}={value!r} is not allowed: pass one of {', '.join(map(str, allowed))}.")
        checked, fast_math, sub_group_size, group_size = (self._asdict() | changes).values()
        group = None if group_size is None else read_group(group_size)
        return Options(bool(checked), bool(fast_math), int(cast(int, sub_group_size)), group)


_USUAL = Options()


@dataclass(slots=True)
class Origin:
    """What a kernel shares with its copies that have other options."""

    function: types.FunctionType
    enclosing: dict[str, object]
    """The variables of enclosing functions that its quoted annotations need."""
    localise: Callable[[object], object] | None = None
    """For an unpickled kernel: puts its own copies of classes and functions in place of their twins in an argument."""
    copies: "dict[Options, Kernel]" = field(default_factory=dict)
    """A copy that is asked for at each launch compiles only once."""


class Kernel(Launchable):
    """A function that `lw.launch` and `Queue.launch` run once for each work-item."""

    __name__: str
    __wrapped__: Any  # A function, which a type checker would take for a method.
    _borrowed = 0

    def __init__(self, origin: Origin, options: Options) -> None:
        functools.update_wrapper(self, origin.function, updated=())
        self._origin = origin
        self._options = options
        self._translations: dict[Signature, TypedKernel] = {}
        self._selections: list[Selection] = []
        self._constant_axes: frozenset[tuple[str, int]] = frozenset()
        """Arguments' axes whose lengths are part of the signature, if they are short."""
        code = getattr(inspect.unwrap(origin.function), "__code__", origin.function.__code__)
        self._is_method = code.co_argcount > 0 and code.co_varnames[0] == "self"
        follow_reloads(Kernel, Kernel._become)

    def options(self, **changes: bool | GroupSize) -> "Kernel":
        """This kernel with other values of `checked`, `fast_math`, `sub_group_size` or `group_size`."""
        options, copies = self._options.changed({**changes}), self._origin.copies
        if options not in copies and is_dynamo_tracing():
            return untraced(Kernel.options, _MAKE_OUTSIDE)(self, **changes)  # type: ignore[no-any-return]
        return copies.get(options) or copies.setdefault(options, Kernel(self._origin, options))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._is_method:
            return self
        bound = BoundKernel()  # An `__init__` would add a fifth to a small launch.
        bound.__func__, bound.__self__ = self, instance
        return bound

    def _become(self, new: "Kernel") -> None:
        """Runs as `new` does from now on, and so do this kernel's copies with other options."""
        before = self._options._asdict()
        for copy in [self, *self._origin.copies.values()]:
            changes = {name: value for name, value in copy._options._asdict().items() if value != before[name]}
            vars(copy).clear()
            Kernel.__init__(copy, new._origin, options := new._options.changed(changes))
            new._origin.copies.setdefault(options, copy)

    def _follow(self, size: object, args: tuple[object, ...], group: object, device: object, line: object) -> Followed:
        other = self._stand_in()
        return other is not self and other._follow(size, args, group, device, line)

    def _stand_in(self) -> "Kernel":
        """An earlier kernel from the same `def` that is now just like this one, else this one."""
        function, origin = self.__wrapped__, self._origin
        if not self._translations and self._borrowed < _MOST_BORROWED_LAUNCHES and origin.localise is None:
            self._borrowed += 1
            for other in tuple(_recent.get(id(function.__code__), ())):
                if other._options == self._options and other.__wrapped__ is not function:
                    if are_alike(function, other.__wrapped__) and other._translations:
                        if not origin.enclosing or have_same_entries(origin.enclosing, other._origin.enclosing):
                            return other
        return self

    @functools.cached_property
    def _parameters(self) -> Parameters:
        """Read at the first launch, when the names in quoted annotations are defined."""
        return Parameters(self.__wrapped__, self._origin.enclosing)

    @functools.cached_property
    def _recompiles(self) -> Recompiles:
        return Recompiles(self.__name__)

    def _known(self, signature: Signature) -> TypedKernel | None:
        typed = self._translations.get(signature)
        return typed if typed is not None and typed.is_current() else None

    def _typed(self, signature: Signature) -> TypedKernel:
        if (typed := self._known(signature)) is not None:
            return typed
        earlier, is_first = self._translations.get(signature), not self._translations
        typed, traps = self._translate(signature)
        self._offer(is_first, has_warned=bool(traps))
        try:
            for trap in traps:
                warnings.warn_explicit(trap.message, KernelWarning, trap.filename, trap.lineno, self.__module__)
        except KernelWarning:
            self._translations.pop(signature, None)  # As an error, it refuses the next launch too.
            raise
        if earlier is not None:
            self._forget()  # Or its descriptions would keep the old code and constants alive.
            self._recompiles.note(earlier.captures)
        return typed

    @compile_work
    def _translate(self, signature: Signature) -> tuple[TypedKernel, tuple[Trap, ...]]:
        typed = self._translations.get(signature)  # Another thread may have been translating it.
        if typed is not None and on_caller(typed.is_current):
            return typed, ()
        translation = translate(self.__wrapped__, signature)
        typed = self._translations[signature] = TypedKernel(
            self.__wrapped__, translation.function, translation.captures, translation.announced
        )
        if len(self._translations) > MAX_SIGNATURES:
            del self._translations[next(iter(self._translations))]
        return typed, translation.warnings

    def _offer(self, is_first: bool, has_warned: bool) -> None:
        """One that has given a warning stands in for no other, since that should give it too."""
        code = self.__wrapped__.__code__
        if has_warned:
            _recent.pop(id(code), None)
        elif is_first and code.co_flags & inspect.CO_NESTED and self._origin.localise is None:
            _recent.setdefault(id(code), deque(maxlen=_MOST_OF_ONE_DEFINITION)).appendleft(self)
            for oldest in list(_recent)[:-_MOST_DEFINITIONS]:
                _recent.pop(oldest, None)

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise LaunchError(f"{self.__name__} is a kernel: run it with lw.launch({self.__name__}, size, *arguments).")

    def __repr__(self) -> str:
        options = self._options._asdict().items()
        changed = "".join(f" {name}={value}" for name, value in options if value != Options._field_defaults[name])
        return f"<lanewise kernel {self.__name__}{changed}>"

    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self


class BoundKernel:
    """A kernel that is a method, with its object."""

    __slots__ = ("__func__", "__self__")

    __func__: Kernel
    __self__: object

    @classmethod
    def of(cls, kernel: Kernel, instance: object) -> "BoundKernel":
        bound = cls()
        bound.__func__, bound.__self__ = kernel, instance
        return bound

    def options(self, **changes: bool | GroupSize) -> "BoundKernel":
        return BoundKernel.of(self.__func__.options(**changes), self.__self__)

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        Kernel.__call__(self.__func__)

    def __repr__(self) -> str:
        return f"{repr(self.__func__)[:-1]} of {with_article(type(self.__self__).__name__)}>"


def unbound(kernel: _Kernel | BoundKernel, args: tuple[object, ...]) -> tuple[_Kernel | Kernel, tuple[object, ...]]:
    """A method's object is its kernel's first argument."""
    return (kernel.__func__, (kernel.__self__, *args)) if isinstance(kernel, BoundKernel) else (kernel, args)


@overload
def kernel(
    function: Callable[..., object],
    /,
    *,
    checked: bool = True,
    fast_math: bool = False,
    sub_group_size: int = 32,
    group_size: GroupSize = None,
) -> Kernel: ...
@overload
def kernel(
    *, checked: bool = True, fast_math: bool = False, sub_group_size: int = 32, group_size: GroupSize = None
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(function: object = None, /, **changes: bool | GroupSize) -> object:
    """Makes a function into a kernel: `@lw.kernel`, or `@lw.kernel(checked=True, fast_math=False, sub_group_size=32)`.

    `checked=False` drops the run-time checks. `fast_math=True` allows fusing, reassociation and approximate functions.
    `group_size` is that of every launch.
    """
    if is_dynamo_tracing():
        return untraced(kernel, _MAKE_OUTSIDE)(function, **changes)
    options = _USUAL.changed({**changes}) if changes else _USUAL
    if function is None:
        return functools.partial(kernel, **changes)
    if isinstance(function, Kernel | BoundKernel):
        return function.options(**changes)
    if isinstance(function, types.MethodType):
        return BoundKernel.of(kernel(function.__func__).options(**changes), function.__self__)
    if not isinstance(function, types.FunctionType):
        raise LaunchError(f"lw.kernel got {described(function)}: give it a `def` or a `lambda`, and options by name.")
    return Kernel(Origin(function, enclosing_names(function) if written_annotations(function) else {}), options)
