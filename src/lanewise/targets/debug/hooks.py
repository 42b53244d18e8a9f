"""What an instrumented function calls in place of an operator, a call, a subscript or a loop."""

import contextlib
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import definition_of

from .arrays import KernelArray, KernelTuple, running_item
from .instrument import HOOKS, instrument
from .numbers import FUNCTIONS, NUMBERS, OPERATORS, convert, magnitude, modular_power

_NATIVE_PACKAGES = ("lanewise.targets.debug.", "lanewise.language.", "numpy.")


class Hooks:
    """One for each typed kernel, so that a rebound helper gets a new twin."""

    def __init__(self) -> None:
        self.filenames: set[str] = set()
        """The files of the kernel's own code."""
        self.stand_ins: dict[Any, Callable[..., Any]] = {
            **FUNCTIONS,
            **{getattr(operator, f"__{name}__"): functools.partial(self.binary, name) for name in OPERATORS},
            **{kind: functools.partial(convert, kind) for kind in np.sctypeDict.values()},
            abs: functools.partial(self.unary, "abs"),
            pow: lambda a, b, mod=None: self.binary("pow", a, b) if mod is None else modular_power(a, b, mod),
            map: lambda function, *values: map(self.runnable(function), *values),
            functools.reduce: lambda function, *rest: functools.reduce(self.runnable(function), *rest),
            getattr: self.attribute,
            type: _type_of,
            isinstance: lambda value, kinds: issubclass(_type_of(value), kinds),
        }

    def runnable(self, callee: Any) -> Any:
        """What to call in place of `callee`."""
        if isinstance(callee, types.FunctionType):
            if HOOKS in callee.__code__.co_freevars:
                return callee
            return self.stand_ins.get(callee) or self.stand_ins.setdefault(callee, self.twin(callee))
        if isinstance(callee, types.MethodType):
            return types.MethodType(self.runnable(callee.__func__), callee.__self__)
        if isinstance(callee, type | types.BuiltinFunctionType | np.ufunc):
            return self.stand_ins.get(callee, callee)
        if isinstance(callee, functools.partial):
            return functools.partial(self.runnable(callee.func), *callee.args, **callee.keywords)
        if hasattr(callee, "__wrapped__"):
            return self.runnable(callee.__wrapped__)
        return self.method(callee, "call") or callee

    def twin(self, function: types.FunctionType) -> types.FunctionType:
        if f"{function.__module__}.".startswith(_NATIVE_PACKAGES):
            return function
        try:
            definition = definition_of(function)
        except Refusal:  # The front end accepted the kernel, so it never needed this function's source.
            return function
        self.filenames.add(function.__code__.co_filename)
        return instrument(function, definition, self)

    def method(self, record: Any, name: str) -> Callable[..., Any] | None:
        """A special method that the record's class wrote in Python."""
        function = getattr(type(record), f"__{name}__", None)
        return types.MethodType(self.runnable(function), record) if isinstance(function, types.FunctionType) else None

    def binary(self, name: str, a: Any, b: Any) -> Any:
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            return OPERATORS[name](a, b)
        for method, other in ((self.method(a, name), b), (self.method(b, f"r{name}"), a)):
            if method and (result := method(other)) is not NotImplemented:
                return result
        return getattr(operator, f"__{name}__")(a, b)

    def in_place(self, name: str, a: Any, b: Any) -> Any:
        method = None if isinstance(a, NUMBERS) else self.method(a, f"i{name}")
        return method(b) if method else self.binary(name, a, b)

    def unary(self, name: str, a: Any) -> Any:
        method = None if isinstance(a, NUMBERS) else self.method(a, name)
        return method() if method else magnitude(a) if name == "abs" else getattr(operator, name)(a)

    def attribute(self, holder: Any, name: str, *default: Any) -> Any:
        if name == "astype" and isinstance(holder, np.generic):
            return lambda dtype: convert(np.dtype(dtype).type, holder)
        member = getattr(type(holder), name, None)
        if isinstance(member, property) and not isinstance(holder, KernelArray):
            return self.runnable(member.fget)(holder)
        return getattr(holder, name, *default)

    def indexable(self, container: Any, name: str) -> Any:
        if isinstance(container, KernelArray):
            return container
        if isinstance(container, np.ndarray):
            return KernelArray(container, name)
        read, write = self.method(container, "getitem"), self.method(container, "setitem")
        if dataclasses.is_dataclass(container) and not isinstance(container, type):
            container = tuple(getattr(container, field.name) for field in dataclasses.fields(container))
        if isinstance(container, tuple):
            container = KernelTuple(container)
        return _Indexed(read or container.__getitem__, write) if read or write else container

    def element(self, array: KernelArray, index: Any) -> tuple[KernelArray, Any, Any]:
        """The first half of `array[index] += v`."""
        return array, index, array[index]

    def update(self, name: str, element: tuple[KernelArray, Any, Any], value: Any) -> None:
        array, index, old = element
        array[index] = self.binary(name, old, value)

    def passes(self, values: Iterable[Any]) -> Iterator[Any]:
        with self.loop():
            for value in values:
                self.next_pass()
                yield value

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        passes = running_item().passes
        passes.append(0)
        try:
            yield
        finally:
            passes.pop()

    def next_pass(self) -> None:
        item = running_item()
        item.passes[-1] += 1
        item.launch.poll()

    def no_more_passes(self) -> None:
        running_item().passes[-1] = -1


def _type_of(value: Any) -> type:
    return np.ndarray if isinstance(value, KernelArray) else type(value)


class _Indexed:
    """Stands for a record that has its own methods for subscripts."""

    def __init__(self, read: Any, write: Any) -> None:
        self.read, self.write = read, write

    def __getitem__(self, index: Any) -> Any:
        return self.read(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.write(index, value)
