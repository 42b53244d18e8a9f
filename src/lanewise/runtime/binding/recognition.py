"""Writes the straight-line code that recognises a GPU launch like an earlier one, and queues it again.

It accepts only what `arguments.bind` would, with the same translation. The arguments' types are tested; their arrays,
the sizes and the constants make a key; and their other numbers are free to change.
"""

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lanewise.frontend.objects.structure import field_names, is_record_class
from lanewise.ir import I64, ArraySpec, RecordSpec, ScalarSpec, Spec
from lanewise.runtime.kernel.parameters import Parameter
from lanewise.runtime.memory.view import View
from lanewise.runtime.schedule.event import Event

from .arguments import SCALARS
from .launches import Prepared

Recogniser = Callable[[Any, Any, tuple[Any, ...]], Event | None]
"""Takes a launch's size, group size and arguments. It gives None if it has not queued it."""

_BY_VALUE = (bool, int, float, str, type(None), np.bool_, np.integer, np.floating)
_BY_IDENTITY = (type, np.dtype, np.ufunc, types.BuiltinFunctionType)

_TEMPLATE = """def recognise(size, group_size, args):
    try:
        {steps}
        replay = find(({key},))
        if replay is None or not replay.is_current(): return None
        values = {values}
        if values is None: return None
    except Exception:  # The long way explains it.
        return None
    event = repeat(replay.task, values)
    {holds}
    return event
"""


class Unrecognisable(Exception):
    """A launch holds something that could change unseen."""


class Pattern:
    """One launch: the code for all that have its types, and its own key."""

    def __init__(self, kernel: Any, size: Any, group_size: Any, args: tuple[Any, ...], prepared: Prepared) -> None:
        self.views: list[View] = []
        """Those that are not other libraries' arrays."""
        self._arrays = (array for _, array, _ in prepared.uses)
        self._steps: list[str] = []
        self._key: dict[str, Hashable] = {}
        """The code for each part, and its value in this launch."""
        self._scalars: list[str] = []
        self._loans: list[str] = []
        self._names: dict[str, Any] = {}
        self._add_size("size", size)
        self._add_size("group_size", group_size)
        names = self._unpack("args", len(args))
        if prepared.call is None:
            for name, value in zip(names, args, strict=True):
                (self._add_constant if isinstance(value, np.generic) else self._add_array)(name, value)
        else:
            parameters, values = kernel._parameters.match(args)
            names += map(self._named, values[len(args) :])
            for argument in zip(names, values, prepared.call.kernel.signature.arguments, parameters, strict=True):
                self._add_argument(*argument)
        self.form = kernel, *self._steps, *self._key, *(kind for kind in self._names.values() if isinstance(kind, type))
        """Equal for patterns that have the same code."""
        self.key = tuple(self._key.values())

    def recogniser(self, **names: Any) -> Recogniser:
        """It looks for `(tag, *key)`. The names are `tag`, and the functions `find`, `repeat`, `borrow`, `hold`."""
        source = _TEMPLATE.format(
            steps="\n        ".join(self._steps),
            key=", ".join(["tag", *self._key]),
            values=f"replay.revise(({', '.join(self._scalars)},))" if self._scalars else "()",
            holds="; ".join(f"hold({loan})" for loan in self._loans),
        )
        namespace: dict[str, Any] = self._names | names | {"__name__": __name__, "constant_key": _constant_key}
        exec(_compiled(source), namespace)
        return namespace.pop("recognise")  # type: ignore[no-any-return]

    def _add_size(self, name: str, value: Any) -> None:
        self._expect_type(name, value)
        if isinstance(value, tuple | list):
            for part, length in zip(self._unpack(name, len(value)), value, strict=True):
                self._add_size(part, length)
        elif isinstance(value, np.ndarray):
            raise Unrecognisable
        elif value is not None:
            self._key[name] = value

    def _add_argument(self, name: str, value: Any, spec: Spec, parameter: Parameter) -> None:
        if parameter.converts_to not in (None, type(value)):
            self._expect_type(name, value)
            self._steps.append(f"{name}_as = {self._named(parameter)}.convert({name})")
            name, value = f"{name}_as", parameter.convert(value)
        # An annotation that is no class, such as a `Literal`, may ask for certain values.
        self._add(name, value, spec, is_free=parameter.annotation is Any or type(parameter.annotation) is type)

    def _add(self, name: str, value: Any, spec: Spec, is_free: bool) -> None:
        if isinstance(spec, ArraySpec):
            self._add_array(name, value)
        elif isinstance(spec, RecordSpec):
            self._expect_type(name, value)
            if spec.kind is not tuple and (not is_record_class(spec.kind) or spec.names != field_names(spec.kind)):
                raise Unrecognisable
            if isinstance(value, tuple):
                fields = list(zip(self._unpack(name, len(value)), value, strict=True))
            else:
                fields = [(self._field(name, part), getattr(value, part)) for part in field_names(type(value))]
            for field, inner in zip(fields, spec.fields, strict=True):
                self._add(*field, inner, is_free)
        elif isinstance(spec, ScalarSpec):
            self._add_scalar(name, value)
            if not is_free:
                self._add_constant(name, value)
        else:
            self._add_constant(name, value)

    def _add_scalar(self, name: str, value: Any) -> None:
        if (kind := type(value)) not in SCALARS:
            raise Unrecognisable
        self._expect_type(name, value)
        if kind is int:
            self._steps.append(f"if not {I64.min} <= {name} <= {I64.max}: return None")
        self._scalars.append(name if kind in (int, float) else f"*{self._named(SCALARS[kind][1])}({name})")

    def _add_constant(self, name: str, value: Any) -> None:
        self._key[f"constant_key({name})"] = _constant_key(value)

    def _add_array(self, name: str, value: Any) -> None:
        self._expect_type(name, value)
        array = next(self._arrays)
        assert isinstance(array, View)
        if array is value:
            self.views.append(array)
            self._key[f"{name}._key"] = array._key
        else:
            self._loans.append(f"{name}_loan")
            self._steps.append(f"{name}_loan = borrow({name})")
            self._key[f"{name}_loan[:5]"] = array._key

    def _expect_type(self, name: str, value: Any) -> None:
        test = f"{name} is not None" if value is None else f"type({name}) is not {self._named(type(value))}"
        self._steps.append(f"if {test}: return None")

    def _unpack(self, name: str, count: int) -> list[str]:
        parts = [f"{name}_{index}" for index in range(count)]
        self._steps.append(f"[{', '.join(parts)}] = {name}")
        return parts

    def _field(self, name: str, field: str) -> str:
        part = f"{name}_{len(self._steps)}"
        self._steps.append(f"{part} = getattr({name}, {field!r})")
        return part

    def _named(self, value: Any) -> str:
        name = f"known{len(self._names)}"
        self._names[name] = value
        return name


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> types.CodeType:
    return compile(source, "<recogniser>", "exec")


def _constant_key(value: Any) -> Any:
    if isinstance(value, _BY_VALUE):
        return type(value), value or str(value)  # 0.0 == -0.0
    if isinstance(value, tuple):
        return type(value), *map(_constant_key, value)
    # A closure's values choose its translation, and may change.
    if isinstance(value, _BY_IDENTITY) or (isinstance(value, types.FunctionType) and not value.__closure__):
        return type(value), value
    raise Unrecognisable
