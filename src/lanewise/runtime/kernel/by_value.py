"""A pickler that sends the user's functions, classes and modules by value, with the source that the front end reads.

Those of installed packages go by name, as usual. It is cloudpickle, but for what that would lose: a function's file and
text, an enum's aliases and its members' attributes, and that an array is read-only. A class always arrives as a new
one, since cloudpickle would write its copies of the methods into the original.
"""

import builtins
import dataclasses
import dis
import enum
import functools
import hashlib
import io
import linecache
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import numpy.typing as npt
from cloudpickle.cloudpickle import _dynamic_class_reduce

from lanewise.frontend.objects import structure
from lanewise.frontend.objects.structure import MISSING, cell_value, field_names, is_frozen_dataclass, number_base

from .annotations import evaluated_annotations
from .definition import Kernel, Options, Origin

Definition = type | types.FunctionType
Attributes = dict[str, object]

_MARSHAL_VERSION = 2
"""Later ones depend on reference counts, and Dask tells tasks apart by their pickled bytes."""
_CACHED_FUNCTION = type(functools.cache(abs))
_MENTIONS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")
"""A constant may be a name for `getattr`."""


class Packer(cloudpickle.Pickler):
    def __init__(self) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file)
        self.copied: list[Definition] = []
        """What went by value."""
        self._modules: dict[types.ModuleType, set[str]] = {}
        """The user's own, and the names of theirs that went with them."""
        self._mentioned: set[str] = set()
        self._enclosing: dict[types.FunctionType, Attributes] = {}
        self._source = functools.cache(lambda text: text)  # One object for one text, which is then written once.

    def add(self, value: object) -> None:
        """A module may be handed from one function to another, so it takes every name that any of them mentions."""
        self.dump(value)
        while parts := [
            (module, {name: vars(module)[name] for name in sorted(names)})
            for module, sent in self._modules.items()
            if (names := self._mentioned.intersection(vars(module)) - sent)
        ]:
            for module, members in parts:
                self._modules[module].update(members)
            self.dump(parts)
        self.dump([])

    def reducer_override(self, value: object) -> object:
        if isinstance(value, Kernel):
            self._enclosing[value.__wrapped__] = value._origin.enclosing
            return _new_kernel, (value.__wrapped__, value._options)
        if isinstance(value, Definition) and not goes_by_name(value):
            self.copied.append(value)
            return _reduce_class(value) if isinstance(value, type) else self._reduce_function(value)
        if isinstance(value, _CACHED_FUNCTION) and not goes_by_name(value):
            return _cached, (value.__wrapped__, *value.cache_parameters().values())
        if isinstance(value, types.ModuleType) and not _is_installed(value):
            self._modules[value] = set()
            return _new_module, (value.__name__,)
        if type(value) is np.ndarray and not value.flags.writeable:
            return _frozen, (np.array(value),)
        if isinstance(value, enum.Enum):
            return member_of, (type(value), value._name_, value._value_)
        if is_record(value):
            items, attributes = take_apart(value)
            return new_record, (type(value), items), attributes, None, None, fill_record
        if isinstance(value, TypeVar):
            return _type_variable, (value.__name__,)
        if type(value) is type(dataclasses.MISSING):
            return getattr, (dataclasses, "MISSING")
        if isinstance(value, functools.cached_property):
            return property, (value.func,)
        return super().reducer_override(value)

    def _reduce_function(self, function: types.FunctionType) -> tuple[object, ...]:
        """It is made empty and filled afterwards, since what it uses may refer back to it."""
        code, scope = function.__code__, function.__globals__
        if code.co_filename == "<dynamic-code>":  # cloudpickle has replaced a method with its copy, as it does in Dask.
            code = _moved(code, scope.get("__file__", code.co_filename))
        instructions = [instruction for inner in _nested(code) for instruction in dis.get_instructions(inner)]
        used = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        cells = enumerate(map(cell_value, function.__closure__ or ()))
        attributes = {
            "__annotations__": evaluated_annotations(function, self._enclosing.get(function, {})),
            **{name: getattr(function, name) for name in ("__name__", "__qualname__", "__module__", "__doc__")},
            **{name: getattr(function, name) for name in ("__defaults__", "__kwdefaults__", "__dict__")},
        }
        state = (
            {name: scope[name] for name in used if name in scope},
            {index: value for index, value in cells if value is not MISSING},
            attributes,
        )
        is_pythons = scope.get("__name__") in ("collections", "dataclasses", "reprlib")  # A record's standard methods.
        source = "" if is_pythons else self._source("".join(linecache.getlines(code.co_filename, scope)))
        if source:
            words = (each.argval for each in instructions if each.opname in _MENTIONS)
            self._mentioned.update(word for word in words if isinstance(word, str))
        arguments = marshal.dumps(code, _MARSHAL_VERSION), source, scope.get("__name__")
        return _new_function, arguments, state, None, None, _fill_function


class Unpacker(pickle.Unpickler):
    def __init__(self, payload: bytes) -> None:
        super().__init__(io.BytesIO(payload))

    def take(self) -> Any:
        """The next value that `Packer.add` was given."""
        value = self.load()
        while parts := self.load():
            for module, members in parts:
                vars(module).update(members)
        return value


def goes_by_name(value: Callable[..., object]) -> bool:
    is_builtin = isinstance(value, type) and value.__module__ == "builtins"
    return is_builtin or (_is_installed(sys.modules.get(value.__module__)) and has_own_name(value))


def has_own_name(value: Callable[..., object]) -> bool:
    """Whether its module and name lead to it, as plain pickle needs."""
    found: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_record(value: object) -> bool:
    """A frozen dataclass, a named tuple, or the user's subclass of a tuple or a number."""
    kind = type(value)
    is_derived = isinstance(value, tuple) or number_base(kind) is not None
    return structure.is_record_class(kind) or (is_derived and not goes_by_name(kind))


def take_apart(record: object) -> tuple[Sequence[object], Attributes]:
    """A tuple's items or a number's value, and its attributes."""
    names = field_names(type(record)) if is_frozen_dataclass(type(record)) else ()
    fields = {name: getattr(record, name) for name in names if hasattr(record, name)}
    items = list(tuple.__iter__(record)) if isinstance(record, tuple) else []
    if number_base(type(record)) and (parts := structure.parts_of(record)):
        items = [parts[structure.NUMBER]]
    return items, fields | getattr(record, "__dict__", {})


def new_record(kind: type, items: Iterable[object]) -> object:
    """Its constructor is not run, since that might change the fields."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    return (number_base(kind) or object).__new__(kind, *items)  # type: ignore[arg-type]


def fill_record(record: object, attributes: Attributes) -> None:
    for name, value in attributes.items():
        if hasattr(record, "__dict__") and not isinstance(
            getattr(type(record), name, None), types.MemberDescriptorType
        ):
            vars(record)[name] = value
        else:
            object.__setattr__(record, name, value)


def _is_installed(module: types.ModuleType | None) -> bool:
    name = getattr(module, "__name__", "__main__")
    folders = PurePath(getattr(module, "__file__", None) or "").parts
    is_packaged = "site-packages" in folders or "dist-packages" in folders
    package = name.partition(".")[0]
    if not is_packaged and package in folders:
        is_packaged = _has_metadata(PurePath(*folders[: folders.index(package) + 1]))
    return "__main__" not in name and (is_packaged or package in sys.stdlib_module_names or package == "lanewise")


@functools.cache
def _has_metadata(package: PurePath) -> bool:
    """`pip install --target` leaves that beside a package, in any folder."""
    return any(Path(package.parent).glob(f"{package.name}-*.dist-info"))


def _reduce_class(kind: type) -> tuple[object, ...]:
    if not issubclass(kind, enum.Enum):
        make, (*arguments, _identity, extra), (members, slots), *rest = _dynamic_class_reduce(kind)
        return make, (*arguments, None, extra), (members | {"__qualname__": kind.__qualname__}, slots), *rest
    content_of = getattr(kind._member_type_, "__getnewargs__", lambda _: ())  # type: ignore[attr-defined]
    members = {name: (content_of(member), member._value_) for name, member in kind.__members__.items()}
    written = {name: value for name, value in vars(kind).items() if name not in members and _is_written(name, value)}
    written |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    attributes = {name: vars(member) for name, member in kind.__members__.items()}
    return _new_enum, (kind.__name__, kind.__bases__, members), (written, attributes), None, None, _fill_enum


def _is_written(name: str, value: object) -> bool:
    """Whether it is from the body of an enum, and not from the machinery that made the class."""
    if not (name.startswith("_") and name.endswith("_")):
        return True
    function = getattr(value, "__func__", value)
    return (
        isinstance(function, types.FunctionType)
        and function.__module__ not in ("enum", __name__)
        and not name.startswith("__annotate")
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _new_kernel(function: types.FunctionType, options: Options) -> Kernel:
    return Kernel(Origin(function, {}), options)


def _cached(function: types.FunctionType, maxsize: int | None, typed: bool) -> object:
    return functools.lru_cache(maxsize, typed)(function)


def _new_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


@functools.cache
def _type_variable(name: str) -> object:
    return TypeVar(name)  # type: ignore[misc]


def _new_enum(name: str, bases: tuple[type, ...], members: dict[str, tuple[tuple[object, ...], object]]) -> type:
    """Each member comes as the arguments of its data type and its value. The class's own constructor is not run."""

    def new(kind: type[enum.Enum], content: tuple[object, ...], value: object) -> enum.Enum:
        member: enum.Enum = kind._member_type_.__new__(kind, *content)  # type: ignore[attr-defined]
        member._value_ = value
        return member

    body = {"__new__": new, "__init__": lambda *_: None, **members}
    return types.new_class(name, bases, exec_body=lambda namespace: namespace.update(body))


def _fill_enum(kind: type[enum.Enum], state: tuple[Attributes, dict[str, Attributes]]) -> None:
    for name, value in state[0].items():
        setattr(kind, name, value)
    for name, attributes in state[1].items():
        vars(kind[name]).update(attributes)


def member_of(kind: type[enum.Enum], name: str | None, value: object) -> enum.Enum:
    return kind[name] if name and name in kind.__members__ else kind(value)


def _new_function(bytecode: bytes, source: str, module_name: str) -> types.FunctionType:
    code = marshal.loads(bytecode)
    lines = io.StringIO(source).readlines()
    if source and linecache.getlines(code.co_filename) not in (
        [],
        lines,
    ):  # This process has another text of that name.
        code = _moved(code, f"{code.co_filename} (pickled, {hashlib.sha256(source.encode()).hexdigest()[:8]})")
    if source:  # With no time of change, linecache never compares it with the disk.
        linecache.cache[code.co_filename] = (len(source), None, lines, code.co_filename)
    closure = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, {"__name__": module_name, "__builtins__": builtins}, closure=closure)


def _moved(code: types.CodeType, filename: str) -> types.CodeType:
    constants = (_moved(each, filename) if isinstance(each, types.CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(constants))


def _fill_function(function: types.FunctionType, state: tuple[Attributes, dict[int, object], Attributes]) -> None:
    scope, cells, attributes = state
    function.__globals__.update(scope)
    for index, cell in enumerate(function.__closure__ or ()):
        if index in cells:
            cell.cell_contents = cells[index]
    for name, value in attributes.items():
        setattr(function, name, value)


def _frozen(array: npt.NDArray[np.generic]) -> npt.NDArray[np.generic]:
    array.flags.writeable = False
    return array
