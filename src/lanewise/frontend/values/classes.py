"""What an expression may evaluate to.

A constant stands for itself: a number, string, dtype, module, class or function. A tuple is a Python tuple of values.
Everything else is one of the classes below.
"""

import ast
import enum
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias, TypeGuard

import numpy as np

from lanewise.frontend.objects.structure import NUMBER, declared_count, parts_of
from lanewise.frontend.source.definitions import Definition
from lanewise.frontend.source.scopes import Scope
from lanewise.ir import I64, Block, Buffer, Const, Site, Value, const
from lanewise.ir.signature import Part

from .kinds import CATEGORY, DTYPES, KINDS, PART_TYPE, REAL_KIND, Kind, is_half, is_time, kind_of_dtype, name_of

Term: TypeAlias = object
"""What an expression evaluates to. Any Python object can be a constant, so no narrower type would be true."""
Variables = dict[str, Term]


@dataclass(eq=False, slots=True)
class Scalar:
    """A number that is no constant of the language, even where its parts happen to be known."""

    kind: Kind
    parts: tuple[Value, ...]

    @property
    def value(self) -> Value:
        return self.parts[0]


ConstantNumber: TypeAlias = bool | int | float | complex | np.bool_ | np.number
Number: TypeAlias = Scalar | ConstantNumber


@dataclass(eq=False, slots=True)
class Record:
    """A list, a frozen dataclass, or an instance of a subclass of a tuple or a number. See `parts_of`."""

    kind: type
    names: tuple[str, ...]
    fields: tuple[Term, ...]
    source: object = None
    """The object outside the kernel that it stands for, if there is one."""

    @property
    def declared(self) -> tuple[Term, ...]:
        """The fields, without the attributes that only this instance has."""
        return self.fields[: declared_count(self.kind, self.names)]


@dataclass(eq=False, slots=True)
class Array:
    """A view of one of `buffers`: the one whose number is `selector`. The offset and strides count cells."""

    name: str
    kind: Kind
    buffers: tuple[Buffer, ...]
    selector: Value
    offset: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]


class Structured:
    """The base of the kind of a record that is a structured array, or an element of one. See `arrays/structured.py`."""

    element: ClassVar[np.dtype[np.void]]
    methods: ClassVar[dict[str, "Handler"]]


def is_structured(value: Term) -> TypeGuard[Record]:
    return type(value) is Record and issubclass(value.kind, Structured)


@dataclass(eq=False, slots=True)
class Frame:
    """One inlined call, or one generator expression."""

    function: types.FunctionType
    """The outermost function whose text this is in, which supplies the globals and closure cells."""
    name: str
    scope: Scope
    variables: Variables
    parent: "Frame | None"
    caller: Site | None
    chain: tuple[ast.AST | None, ...]
    """The calls that led here, those in library code too."""
    is_library: bool
    statement_block: Block | None = None
    """Where the current statement began. An expression that has left it is under a run-time condition."""
    lender: "Frame | None" = None
    borrower: "Frame | None" = None
    """A generator's consumer; and the generator that has this frame's variables now. See `control/generators.py`."""


@dataclass(eq=False, slots=True)
class Closure:
    """A `def` or `lambda` inside compiled code."""

    node: Definition
    frame: Frame
    defaults: tuple[Term, ...]
    keyword_defaults: Variables


@dataclass(eq=False, slots=True)
class Bound:
    """A function with some of its arguments: a method and its receiver, or a `functools.partial`."""

    function: Term
    args: tuple[Term, ...]
    keywords: Variables = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Handler:
    """A callable that the compiler supplies. It takes the context, then the call's arguments."""

    function: Callable[..., Term]


@dataclass(eq=False, slots=True)
class Entries:
    """A dict that the kernel writes out, or a `**kwargs` parameter."""

    values: dict[Hashable, Term]


@dataclass(eq=False, slots=True)
class MaybeUnset:
    """A variable that some path leaves unset."""

    is_set: Term
    value: Term


@dataclass(eq=False, slots=True)
class Unusable:
    """A variable whose paths could not be joined. That is an error only if it is read."""

    reason: str


class Transient:
    """A value that serves where it is made, and cannot pass a join: a range, an iterator, formatted text."""

    description = "an iterator"


@dataclass(eq=False)
class Matrix(Transient):
    """A table that is an `np.matrix`. Its rows have two axes, so it is no `Array`."""

    table: Array

    description = "an np.matrix"


@dataclass(eq=False)
class Instance(Transient):
    """An object or a dict that is an argument."""

    name: str
    kind: type
    fields: dict[Part, Term]
    read: Callable[[Part], Term]

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"the {self.kind.__name__} `{self.name}`"


class Nothing:
    """The value on a path where it is never read. It joins with anything."""


NOTHING = Nothing()
UNSET = MaybeUnset(False, NOTHING)


def kind_of(value: Term) -> Kind | None:
    """The kind of a number, constant or not; None for anything else."""
    return value.kind if type(value) is Scalar else KINDS.get(type(value))


def number_kind(value: Term) -> Kind:
    return value.kind if type(value) is Scalar else KINDS[type(value)]


def category_of(value: Term) -> str | None:
    kind = kind_of(value)
    return None if kind is None else CATEGORY[kind]


def is_constant_number(value: Term) -> TypeGuard[ConstantNumber]:
    return type(value) in KINDS


def number_inside(value: Term) -> Term:
    """The plain number in an instance of a subclass, such as an `IntEnum`'s member. None for any other value."""
    if type(value) is Record:
        return value.fields[0] if value.names[:1] == (NUMBER,) else None
    return (parts_of(value) or {}).get(NUMBER) if isinstance(value, enum.Enum) else None


def is_number(value: Term) -> bool:
    return type(value) is Scalar or type(value) in KINDS or number_inside(value) is not None


def is_wide_constant(value: Term) -> TypeGuard[int]:
    return type(value) is int and not I64.min <= value <= I64.max


def scalar_of_constant(value: ConstantNumber | np.generic) -> Scalar:
    """It takes a time too, though that is never a constant of the language: its class does not tell its unit."""
    kind = KINDS.get(type(value)) or kind_of_dtype(np.asarray(value).dtype)
    number = np.asarray(value).view(PART_TYPE[kind].dtype)[()] if is_half(kind) or is_time(kind) else value
    numbers = (number.real, number.imag) if kind in REAL_KIND else (number,)
    return Scalar(kind, tuple(const(PART_TYPE[kind], number) for number in numbers))


def known_value(value: Term) -> Term:
    """The number as a constant if all its parts are known; else `value` as it is."""
    if type(value) is not Scalar or is_time(value.kind):
        return value
    numbers = [part.value for part in value.parts if isinstance(part, Const)]
    if len(numbers) < len(value.parts):
        return value
    if is_half(value.kind):
        return np.uint16(numbers[0]).view(DTYPES[value.kind])
    return value.kind(complex(*numbers) if value.kind in REAL_KIND else numbers[0])


def constant_if(result: Term, *operands: Term) -> Term:
    """An expression of constants is a constant."""
    if any(type(operand) is Scalar for operand in operands):
        return result
    return tuple(map(known_value, result)) if type(result) is tuple else known_value(result)


def as_variable(value: Term) -> Term:
    """The same value with no number in it a constant, as a loop's variable or a reassigned one holds it."""
    if is_constant_number(value):
        return value if is_wide_constant(value) else scalar_of_constant(value)
    if type(value) is tuple:
        return tuple(map(as_variable, value))
    if type(value) is Record:
        return Record(value.kind, value.names, tuple(map(as_variable, value.fields)))
    return value


def integer(value: Value) -> Scalar:
    return Scalar(int, (value,))


def tuple_items(value: Term) -> tuple[Term, ...] | None:
    """The items of a tuple or a `NamedTuple`."""
    if isinstance(value, tuple):
        return value
    return value.declared if type(value) is Record and issubclass(value.kind, tuple) else None


def list_of(items: Iterable[Term]) -> Record:
    """A list. None can change, so it is a value like any record."""
    fields = tuple(items)
    return Record(list, tuple(map(str, range(len(fields)))), fields)


def is_list(value: Term) -> TypeGuard[Record]:
    return type(value) is Record and value.kind is list


def sequence_items(value: Term) -> tuple[Term, ...] | None:
    """The items of a tuple, a `NamedTuple` or a list."""
    return value.fields if is_list(value) else tuple_items(value)


def ir_values(value: Term, seen: set[int]) -> Iterator[Value]:
    """Every IR value that `value` depends on, through closures too."""
    if isinstance(value, Value):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        inner: Iterable[object] = ()
        if isinstance(value, tuple | list):
            inner = value
        elif isinstance(value, dict):
            inner = value.values()
        elif isinstance(value, Frame):
            inner = (value.variables, value.parent)
        elif isinstance(value, Record):
            inner = value.fields
        elif isinstance(value, Scalar | Array | Closure | Bound | Entries | MaybeUnset):
            inner = [getattr(value, name) for name in value.__slots__]
        elif isinstance(value, Transient):
            inner = vars(value).values()
        for part in inner:
            yield from ir_values(part, seen)


def is_plain(value: Term) -> bool:
    """Whether the value is the very object that CPython would hold, so that Python can work on it here."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return not isinstance(value, Scalar | Record | Array | Closure | Bound | Handler | Entries | Transient)


def class_of(value: Term) -> type:
    """What `type(value)` is in CPython."""
    if isinstance(value, Scalar | Record | Instance):
        return value.kind
    if isinstance(value, tuple):
        return tuple
    stand_ins = {
        Array: np.ndarray,
        Matrix: np.matrix,
        Closure: types.FunctionType,
        Bound: types.MethodType,
        Entries: dict,
    }
    return stand_ins.get(type(value), type(value))


def describe(value: Term) -> str:
    """The value's type, for a message."""
    kind = kind_of(value)
    if kind is not None:
        return with_article(name_of(kind))
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if is_list(value):
        return f"a list of {len(value.fields)}"
    if isinstance(value, Array):
        return f"a {len(value.shape)}-D {DTYPES[value.kind]} array"
    if isinstance(value, Transient):
        return value.description
    if value is None:
        return "None"
    if isinstance(value, type):
        return f"the class {value.__name__}"
    if isinstance(value, Closure | Bound | Handler | types.FunctionType | types.BuiltinFunctionType):
        return "a function"
    return with_article(class_of(value).__name__)


def with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeioAEIO" else f"a {noun}"
