"""`lw.vectorize`, and the callable that it makes."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, overload

from lanewise.errors import Error, LaunchError
from lanewise.frameworks.libraries import framework_among, library_of
from lanewise.language.tracking import TRACES, Rules, is_tracked, refuse_tracked
from lanewise.library.kernels.helpers import as_helper
from lanewise.runtime.device import DeviceChoice
from lanewise.runtime.kernel.definition import Kernel, kernel
from lanewise.runtime.kernel.dynamo import is_dynamo_tracing, untraced
from lanewise.runtime.kernel.parameters import described
from lanewise.runtime.kernel.wrapping import constant_parameters, is_method
from lanewise.runtime.repeats import Repeats
from lanewise.runtime.schedule.queue import Queue
from lanewise.runtime.tracebacks import hide_own_frames

from .applying import apply_in, run_for
from .planning import Spelling
from .running import run, with_scalars
from .signatures import Signature, parse


class Vectorized:
    """A function of elements, which a call applies to whole arrays."""

    __name__: str
    __wrapped__: Any  # A function, which a type checker would take for a method.

    def __init__(self, element: Kernel, signature: Signature | None) -> None:
        functools.update_wrapper(self, _helper(element, signature), updated=())  # Kernels call `__wrapped__`.
        self._kernel, self._signature, self._repeats = element, signature, Repeats()
        self._is_method = is_method(element)
        self._spelling = functools.cache(functools.partial(Spelling, element, signature))

    def __call__(
        self,
        /,
        *args: object,
        out: object = None,
        device: DeviceChoice = None,
        queue: Queue | None = None,
        **keywords: object,
    ) -> Any:
        if is_dynamo_tracing():
            from lanewise.frameworks.pytorch import dynamo

            if out is None and device is None and queue is None:
                return dynamo.trace(Vectorized.__call__, (self, *args), keywords)
            call = untraced(Vectorized.__call__, "Leave out device=, queue= and out=.")
            return call(self, *args, out=out, device=device, queue=queue, **keywords)
        names, given = (tuple(keywords), (*args, *keywords.values())) if keywords else ((), args)
        try:
            is_plain = out is None and device is None and queue is None
            if is_plain and (result := self._repeats.run(names, given, None, None, None)) is not False:
                return result
            spelling = self._spelling(len(args), names)
            if (framework := framework_among(given)) is not None and out is None:
                if TRACES:
                    refuse_tracked(given)
                if is_plain:
                    return apply_in(framework, spelling, given)
                return run_for(framework, spelling, given, device, queue)
            job, result = run(spelling, given, out, device, queue)
            if is_plain and (self._signature is None or self._signature.settles_results):
                job.offer(self._repeats, names, given, result)
            if TRACES and out is None and library_of(given) is None and is_tracked(given):
                return Rules.load().numbers_in(result)
            return result if out is not None else with_scalars(job, result)
        except Error as error:
            hide_own_frames(error)
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._is_method:
            return self
        return functools.partial(self, instance) if is_dynamo_tracing() else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Callable[..., "Vectorized"], tuple[object, ...]]:
        return _restore, (self._kernel, self._signature)

    def __repr__(self) -> str:
        return f"<lanewise vectorized {self.__name__}{f' {self._signature.text}' if self._signature else ''}>"


def _helper(element: Kernel, signature: Signature | None) -> Callable[..., object]:
    function, constants = element.__wrapped__, constant_parameters(element)
    parameters = tuple(inspect.signature(function).parameters)
    places = tuple(place for place, name in enumerate(parameters) if name in constants)
    ranks = tuple(map(len, signature.inputs)) if signature else ()
    return functools.update_wrapper(as_helper(function, parameters, places, ranks), function)


@functools.lru_cache(maxsize=64)  # A worker gets the same function with each task.
def _restore(element: Kernel, signature: Signature | None) -> Vectorized:
    return Vectorized(element, signature)


@overload
def vectorize(
    f: Callable[..., object], *, signature: str | None = None, checked: bool = True, fast_math: bool = False
) -> Vectorized: ...
@overload
def vectorize(
    f: None = None, *, signature: str | None = None, checked: bool = True, fast_math: bool = False
) -> Callable[[Callable[..., object]], Vectorized]: ...
def vectorize(
    f: Callable[..., object] | None = None,
    *,
    signature: str | None = None,
    checked: bool = True,
    fast_math: bool = False,
) -> object:
    """Makes a function of elements into one of arrays, which broadcasts as `np.vectorize` does and runs as a kernel.

    With a `signature` such as "(n),(n)->()", its elements are rows or matrices. A call takes `out=`, `device=` and
    `queue=`. `checked` and `fast_math` are as for `lw.kernel`.
    """
    parsed = None if signature is None else parse(signature)
    if f is None:
        return functools.partial(vectorize, signature=signature, checked=checked, fast_math=fast_math)
    function = f.__wrapped__ if isinstance(f, Vectorized | Kernel) else f
    if not isinstance(function, types.FunctionType):
        raise LaunchError(f"lw.vectorize got {described(f)}: give it a `def` or a `lambda`, and options by name.")
    return Vectorized(kernel(function, checked=checked, fast_math=fast_math), parsed)
