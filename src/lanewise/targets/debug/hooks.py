"""What an instrumented function calls in place of an operator, a call, a subscript or a loop."""

import contextlib
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lanewise.frontend.builtins.numba_functions import python_behind
from lanewise.frontend.objects.structure import MISSING, cell_value, class_member
from lanewise.frontend.refusals import Refusal
from lanewise.frontend.source.definitions import definition_of
from lanewise.frontend.translation import Reads
from lanewise.frontend.values.kinds import KINDS
from lanewise.language.arrays import primitives
from lanewise.language.derivatives import CustomVjp, Gradient

from . import array_library, attributes, functions, updates
from .arrays import KernelArray, as_array
from .derivatives.tape import Traced, plain
from .functions import ARRAYS, each, on_traced
from .indexes import KernelTuple
from .instrument import HOOKS, instrument
from .numbers import NUMBERS, OPERATORS, magnitude, modular_power
from .operands import ARITHMETIC, UNARY, Operand
from .running import running_item
from .snapshots import Snapshot

_TOOLS = (types.ModuleType, types.FunctionType, type, int, float, str)
_NUMBERS = (*NUMBERS, Traced)
_CALLABLES = (type, types.BuiltinFunctionType, type(np.sum))
_OPERATORS = {name: on_traced(function, name) for name, function in OPERATORS.items()}
_UNARY = {name: on_traced(magnitude if name == "abs" else getattr(operator, name), name) for name in UNARY}
_ARRAY_LIBRARY = "lanewise.language.arrays."
_NATIVE_PACKAGES = ("lanewise.targets.debug.", "lanewise.language.", "lanewise.ir.", "numpy.")
HOOKED = frozenset(
    f"__{prefix}{name}__" for name in (*ARITHMETIC, *UNARY, "call", "getitem", "setitem") for prefix in ("", "r", "i")
)
"""The special methods that run as instrumented twins."""


class Hooks:
    """One for each typed kernel. What is outside the kernel is seen as it was at its launch, through `reads`."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self.filenames: set[str] = set()
        """The files of the kernel's own code."""
        self.stand_ins: dict[object, Callable[..., object]] = {
            **functions.STAND_INS,
            **array_library.STAND_INS,
            **{getattr(operator, f"__{name}__"): functools.partial(self.binary, name) for name in ARITHMETIC},
            **{getattr(operator, name): functools.partial(self.unary, name) for name in UNARY},
            abs: functools.partial(self.unary, "abs"),
            pow: lambda a, b, mod=None: self.binary("pow", a, b) if mod is None else modular_power(a, b, mod),
            map: lambda function, *values: map(self.runnable(function), *values),
            functools.reduce: lambda function, *rest: functools.reduce(self.runnable(function), *rest),
            filter: lambda function, values: filter(self.runnable(function), values),
            min: functools.partial(self.extreme, min),
            max: functools.partial(self.extreme, max),
            getattr: self.attribute,
            print: lambda *values, **options: print(*values, **options) if running_item().run.prints else None,
            type: _type_of,
            isinstance: lambda value, kinds: issubclass(_type_of(value), kinds),
        }

    def runnable(self, callee: object) -> Any:
        """What to call in place of `callee`."""
        if isinstance(callee, types.FunctionType):
            if HOOKS in callee.__code__.co_freevars:
                return callee
            return self.stand_ins.get(callee) or self.stand_ins.setdefault(callee, self.twin(callee))
        if isinstance(callee, types.MethodType):
            return types.MethodType(self.runnable(callee.__func__), callee.__self__)
        if isinstance(callee, np.ufunc):
            return self.stand_ins.get(callee) or self.stand_ins.setdefault(callee, functions.of_numbers(callee))
        if written := python_behind(callee):
            return self.runnable(self.recall(callee, "py_func", written))
        if isinstance(callee, type) and callee in KINDS and issubclass(callee, np.generic):  # Kinds are added late.
            return self.stand_ins.get(callee) or self.stand_ins.setdefault(callee, functions.cast_to(callee))
        if isinstance(callee, _CALLABLES):
            return self.stand_ins.get(callee, callee)
        if isinstance(callee, functools.partial) and not self.method(callee, "call"):
            keywords = self.recall(callee, "fixed keywords", callee.keywords)
            return functools.partial(self.runnable(callee.func), *callee.args, **keywords)
        if isinstance(callee, Gradient | CustomVjp):
            return callee
        if type(callee).__module__.startswith(("lanewise", "functools", "numpy")) and hasattr(callee, "__wrapped__"):
            return self.runnable(self.attribute(callee, "__wrapped__"))
        return self.method(callee, "call") or callee

    def extreme(self, function: Callable[..., object], *values: object, key: object = None, **rest: object) -> object:
        return function(*values, key=key and self.runnable(key), **rest)

    def twin(self, function: types.FunctionType) -> types.FunctionType:
        module = f"{function.__globals__.get('__name__')}."
        if module.startswith(_ARRAY_LIBRARY) and function.__globals__ is not vars(primitives):
            return instrument(function, definition_of(function), self)
        if module.startswith(_NATIVE_PACKAGES):
            return function
        if "__code__" in self.reads.all_of(function):  # Otherwise the front end never looked inside it.
            function = self.as_launched(function)
        try:
            definition = definition_of(function)
        except Refusal:  # The front end accepted the kernel, so it never needed this function's source.
            return function
        self.filenames.add(function.__code__.co_filename)
        return instrument(function, definition, self)

    def as_launched(self, function: types.FunctionType) -> types.FunctionType:
        """A copy with the code, defaults, globals and closure that it had at the launch."""
        code, defaults, keywords = (self.attribute(function, f"__{n}__") for n in ("code", "defaults", "kwdefaults"))
        # A debugger's prompt wants the other names too, but their data must not be kept alive.
        names = {n: v for n, v in dict(function.__globals__).items() if n.startswith("__") or isinstance(v, _TOOLS)}
        namespace = {n: v for n, v in (names | self.entries(function.__globals__)).items() if v is not MISSING}
        values = (self.recall(cell, "cell_contents", cell_value(cell)) for cell in function.__closure__ or ())
        cells = tuple(types.CellType() if value is MISSING else types.CellType(value) for value in values)
        copy = types.FunctionType(code, namespace, function.__name__, defaults, cells)
        copy.__kwdefaults__ = keywords and keywords | self.entries(keywords)
        return copy

    def entries(self, dictionary: dict[str, object]) -> dict[str, object]:
        return {name: self.table(value) for name, value in self.reads.all_of(dictionary).items()}

    def recall(self, holder: object, name: str, current: object) -> Any:
        return self.table(self.reads.recall(holder, name, lambda: current))

    def table(self, value: object) -> object:
        return self.reads.recall(value, "table", lambda: value) if isinstance(value, np.ndarray) else value

    def method(self, record: object, name: str) -> Callable[..., object] | None:
        """A special method that the record's class wrote in Python."""
        function = None if isinstance(record, Operand) else class_member(type(record), f"__{name}__")
        return types.MethodType(self.runnable(function), record) if isinstance(function, types.FunctionType) else None

    def binary(self, name: str, a: object, b: object) -> object:
        if type(a) in KINDS and type(b) in KINDS:
            return OPERATORS[name](a, b)
        turns = [(a, self.method(a, name), b), (b, self.method(b, f"r{name}"), a)]
        reflected = f"__r{name}__"
        if issubclass(type(b), type(a)) and class_member(type(a), reflected) != class_member(type(b), reflected):
            turns.reverse()
        for receiver, method, other in turns:
            if method and (result := method(other)) is not NotImplemented:
                return result
            if not method and isinstance(receiver, NUMBERS) and isinstance(other, NUMBERS):
                break  # Python knows whether the built-in operator takes it.
        if isinstance(a, ARRAYS) or isinstance(b, ARRAYS):
            on_numbers = functools.partial(self.binary, name)
            return self.runnable(np.matmul)(a, b) if name == "matmul" else each(on_numbers, a, b)
        if isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
            return _OPERATORS[name](a, b)
        return getattr(operator, f"__{name}__")(a, b)

    def in_place(self, name: str, a: object, b: object) -> object:
        if isinstance(a, ARRAYS):
            view = as_array(a)
            if name == "matmul":
                view[...] = self.binary(name, a, b)
            else:
                updates.update_view(name, functools.partial(self.binary, name), view, b)
            return view
        method = None if type(a) in KINDS else self.method(a, f"i{name}")
        result = method(b) if method else NotImplemented
        return self.binary(name, a, b) if result is NotImplemented else result

    def unary(self, name: str, a: object) -> object:
        if isinstance(a, ARRAYS):
            return each(functools.partial(self.unary, name), a)
        method = None if type(a) in KINDS else self.method(a, name)
        return method() if method else _UNARY[name](a)

    def attribute(self, holder: object, name: str, *default: object) -> Any:
        if type(holder) is Traced or (name == "astype" and isinstance(holder, np.generic)):
            return attributes.of_number(holder, name, *default)
        if isinstance(holder, KernelArray) or type(holder) is np.ndarray:
            return attributes.of_array(as_array(holder), name, *default)
        if isinstance(holder, Snapshot | super):
            return getattr(holder, name, *default)
        if (value := self.recall(holder, name, MISSING)) is not MISSING:
            return value
        member = class_member(type(holder), name)
        if type(member) is property:
            return self.runnable(member.fget)(holder)
        own = self.recall(holder, "__dict__", getattr(holder, "__dict__", {}))
        if self.recall(own, name, own.get(name, MISSING)) is MISSING and not isinstance(
            holder, type | types.ModuleType
        ):
            if isinstance(member, types.FunctionType):
                return types.MethodType(member, holder)
            if (value := self.recall(type(holder), name, MISSING)) is not MISSING:
                return value
        return getattr(holder, name, *default)

    def indexable(self, container: object, name: str) -> object:
        if isinstance(container, KernelArray):
            return container
        if isinstance(container, np.ndarray):
            return KernelArray(np.asarray(container), name)
        read, write = self.method(container, "getitem"), self.method(container, "setitem")
        if dataclasses.is_dataclass(container) and not isinstance(container, type):
            container = tuple(getattr(container, field.name) for field in dataclasses.fields(container))
        if isinstance(container, tuple | list):
            container = KernelTuple(container)
        return _Indexed(read or functools.partial(operator.getitem, container), write) if read or write else container

    def element(self, name: str, array: KernelArray, index: object) -> Callable[[object], None]:
        """The first half of `array[index] += v`. It gives the second, which takes v."""
        if isinstance(array, KernelArray) and name != "matmul":
            return updates.start_update(name, functools.partial(self.binary, name), array, index)
        old = array[index]
        return lambda value: array.__setitem__(index, self.in_place(name, old, value))

    def update(self, finish: Callable[[object], None], value: object) -> None:
        finish(value)

    def passes(self, values: Iterable[object]) -> Iterator[object]:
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
        item.run.poll()

    def no_more_passes(self) -> None:
        running_item().passes[-1] = -1


def _type_of(value: object) -> type:
    if isinstance(value, Snapshot):
        return value.__class__
    return np.ndarray if isinstance(value, KernelArray) else type(plain(value))


class _Indexed:
    """Stands for a record that has its own methods for subscripts."""

    def __init__(self, read: Callable[..., object], write: Callable[..., object] | None) -> None:
        self.read, self.write = read, write

    def __getitem__(self, index: object) -> object:
        return self.read(index)

    def __setitem__(self, index: object, value: object) -> None:
        assert self.write is not None, "the front end refuses a store to a record that takes none"
        self.write(index, value)
