"""Pickles a kernel with all that it calls, so that a worker needs neither its notebook nor its script.

Functions and classes of installed packages go by name, as usual. All others go by value: bytecode, the source text that
the front end reads, and a snapshot of the globals and closure variables that they use.
"""

import builtins
import dis
import functools
import hashlib
import importlib
import io
import linecache
import marshal
import pickle
import sys
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from lanewise.errors import LaunchError
from lanewise.frontend import MISSING
from lanewise.frontend.objects.captures import field_names, is_frozen_dataclass
from lanewise.frontend.translation import cell_value

from . import class_copies
from .annotations import evaluated_annotations
from .definition import Kernel, Origin

_MARSHAL_VERSION = 2
"""Later ones depend on reference counts, and Dask tells tasks apart by their pickled bytes."""
_CACHED_FUNCTION = type(functools.cache(abs))
_PYTHON = "{}.{}".format(*sys.version_info)


def pack(kernel: Kernel) -> tuple[str, bytes]:
    """The arguments for `unpack`."""
    file = io.BytesIO()
    packer = _Packer(file, pickle.HIGHEST_PROTOCOL)
    packer.dump(kernel)
    packer.dump(list(packer.copied))
    return _PYTHON, file.getvalue()


@functools.lru_cache(maxsize=64)  # A worker gets the same kernel with each task, and should translate it once.
def unpack(python: str, payload: bytes) -> Kernel:
    if python != _PYTHON:
        raise LaunchError(
            f"This kernel was pickled by Python {python}, and this is {_PYTHON}: use one version for both."
        )
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    kernel, copied = unpickler.load(), unpickler.load()
    return Kernel(Origin(kernel.__wrapped__, {}, class_copies.Twins(copied).localise), kernel._options)


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, protocol: int) -> None:
        super().__init__(file, protocol)
        self.copied: dict[Any, None] = {}
        """The classes and functions that went by value."""
        self._enclosing: dict[Any, dict[str, Any]] = {}
        self._source = functools.cache(lambda text: text)  # One object for one text, which is then written once.

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Kernel):
            self._enclosing[value.__wrapped__] = value._origin.enclosing
            return _new_kernel, (value.__wrapped__, value._options)
        if isinstance(value, types.FunctionType | type) and not _goes_by_name(value):
            self.copied[value] = None
            return class_copies.reduce_class(value) if isinstance(value, type) else self._reduce_function(value)
        if isinstance(value, _CACHED_FUNCTION) and not _goes_by_name(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, _Excerpt):
            return _new_module, (value.name,), value.attributes
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, np.ndarray) and not value.flags.writeable:
            return _frozen, (np.array(value),)
        if is_frozen_dataclass(type(value)):
            fields = [getattr(value, name) for name in field_names(type(value))]
            return class_copies.new_record, (type(value), fields)
        if type(value) is property:
            return property, (value.fget,)
        if isinstance(value, staticmethod | classmethod):
            return type(value), (value.__func__,)
        if isinstance(value, functools.cached_property):
            return property, (value.func,)
        return NotImplemented

    def _reduce_function(self, function: types.FunctionType) -> tuple[Any, ...]:
        """It is made empty and filled afterwards, since what it uses may refer back to it."""
        code, scope = function.__code__, function.__globals__
        instructions = [instruction for inner in _nested(code) for instruction in dis.get_instructions(inner)]
        used = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        names = sorted({name for inner in _nested(code) for name in inner.co_names})
        cells = enumerate(map(cell_value, function.__closure__ or ()))
        attributes = {
            "__annotations__": evaluated_annotations(function, self._enclosing.get(function, {})),
            **{name: getattr(function, name) for name in ("__name__", "__qualname__", "__module__", "__doc__")},
            **{name: getattr(function, name) for name in ("__defaults__", "__kwdefaults__", "__dict__")},
        }
        state = (
            {name: _excerpt(scope[name], names) for name in used if name in scope},
            {index: _excerpt(value, names) for index, value in cells if value is not MISSING},
            attributes,
        )
        source = self._source("".join(linecache.getlines(code.co_filename, scope)))
        arguments = marshal.dumps(code, _MARSHAL_VERSION), source, scope.get("__name__")
        return _new_function, arguments, state, None, None, _fill_function


def _is_installed(module: types.ModuleType | None) -> bool:
    name = getattr(module, "__name__", "__main__")
    folders = PurePath(getattr(module, "__file__", None) or "").parts
    is_packaged = "site-packages" in folders or "dist-packages" in folders
    package = name.partition(".")[0]
    return "__main__" not in name and (is_packaged or package in sys.stdlib_module_names or package == "lanewise")


def _goes_by_name(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    if isinstance(value, type):
        return _is_installed(module) and (value.__module__ == "builtins" or _look_up(module, value) is value)
    return _is_installed(module) and _look_up(module, value) is value


def _look_up(module: Any, value: Any) -> Any:
    return functools.reduce(lambda holder, name: getattr(holder, name, None), value.__qualname__.split("."), module)


class _Excerpt:
    """The part of one of the user's own modules that a function mentions."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None:
        self.name = name
        self.attributes = attributes


def _excerpt(value: Any, names: list[str], outer: tuple[types.ModuleType, ...] = ()) -> Any:
    if not isinstance(value, types.ModuleType) or _is_installed(value):
        return value
    members = {name: vars(value)[name] for name in names if name in vars(value) and value not in outer}
    return _Excerpt(
        value.__name__, {name: _excerpt(member, names, (*outer, value)) for name, member in members.items()}
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _new_kernel(function: types.FunctionType, options: Any) -> Kernel:
    return Kernel(Origin(function, {}), options)


def _cached(function: types.FunctionType, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _new_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


def _new_function(bytecode: bytes, source: str, module_name: str) -> types.FunctionType:
    code = marshal.loads(bytecode)
    lines = io.StringIO(source).readlines()
    if linecache.getlines(code.co_filename) not in ([], lines):  # This process has another text of that name.
        code = _moved(code, f"{code.co_filename} (pickled, {hashlib.sha256(source.encode()).hexdigest()[:8]})")
    # With no time of change, linecache never compares it with the disk.
    linecache.cache[code.co_filename] = (len(source), None, lines, code.co_filename)
    closure = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, {"__name__": module_name, "__builtins__": builtins}, closure=closure)


def _moved(code: types.CodeType, filename: str) -> types.CodeType:
    constants = (_moved(each, filename) if isinstance(each, types.CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(constants))


def _fill_function(function: Any, state: tuple[dict[str, Any], dict[int, Any], dict[str, Any]]) -> None:
    scope, cells, attributes = state
    function.__globals__.update(scope)
    for index, value in cells.items():
        function.__closure__[index].cell_contents = value
    for name, value in attributes.items():
        setattr(function, name, value)


def _frozen(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    array.flags.writeable = False
    return array
