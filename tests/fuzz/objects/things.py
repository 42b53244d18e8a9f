"""Numbers inside objects inside objects, as text. Every number is a small multiple of 1/4, so all types agree on it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

PRELUDE = """
import array, collections, ctypes, dataclasses, enum, functools, math, operator, threading, types
from typing import NamedTuple
import numpy as np
import lanewise as lw

def frozen(values):
    values.flags.writeable = False
    return values

def made(instance, **attributes):
    for name, value in attributes.items():
        setattr(instance, name, value)
    return instance

class Level(enum.IntEnum):
    LOW = 1
    MIDDLE = 2
    HIGH = 5

class Flag(enum.IntFlag):
    A = 1
    B = 2
    C = 4

class Metres(float):
    pass

class Count(int):
    pass

class Wide(np.float64):
    def __add__(self, other): return float(self) * 2 + other

class Cell(ctypes.Structure):
    _fields_ = [("a", ctypes.c_double), ("n", ctypes.c_int)]

class Box(ctypes.Structure):
    _fields_ = [("cell", Cell), ("link", ctypes.POINTER(Cell))]
"""


@dataclass
class Thing:
    new: Callable[[], str]
    """An expression that makes one, with fresh numbers."""
    read: Callable[[str], str]
    """From an expression for it, to one for a number that depends on it. `i` is the work-item."""
    changes: Callable[[str], list[str]]
    """From an expression for it, to statements that change it in place."""


_OWN_OPERATORS = {
    **{f"__{name}__(self, other)": "{} + float(other)" for name in "add radd mul rmul sub rsub truediv".split()},
    **{f"__{name}__(self, other)": "{} > 2" for name in "lt gt le ge eq ne".split()},
    **{f"__{name}__(self)": "{}" for name in "neg pos abs".split()},
    "__bool__(self)": "{} > 2",
    "__float__(self)": "float({})",
}
_NUMBER_READS = (
    "{0}", "{0} + i", "2 * {0}", "{0} * 2", "1.5 - {0}", "{0} - True", "{0} / 2", "-{0}", "abs({0})", "float({0})",
    "({0} < 3)", "(2.5 >= {0})", "({0} == 2)", "({0} != 2)", "(1 if {0} else 2)", "max({0}, 2)", "min(3.5, {0})",
    "np.float32(2) * {0}", "{0} + np.int32(i)", "math.fabs({0})", "isinstance({0}, int)", "(type({0}) is float)",
    "{0}.real", "round({0})", "sum(({0}, 1))", "{0} * {0}", "operator.add({0}, 1)", "np.maximum({0}, 2)",
)  # fmt: skip
_FLAG_READS = (
    "255 & ~{0}", "255 & ~({0} | Flag.B)", "~(i & {0}) % 64", "~({0} ^ i) % 64", "{0} + 1", "({0} is Flag.A)",
    "~(np.int64(7) & {0})", "~(True & {0})", "(10, 20, 30, 40, 50, 60, 70, 80)[{0}]", "{0}.value", "(not {0} & 2)",
    "~max({0}, Flag.B) % 64", "~(Level.HIGH & {0})",
)  # fmt: skip
_TUPLE_METHODS = (
    "__add__(self, other): return (self[1], {})", "__radd__(self, other): return ({}, 2)", "__len__(self): return 7",
    "__getitem__(self, place): return {}", "__contains__(self, item): return True", "__bool__(self): return False",
    "__iter__(self): return iter(({}, 1))", "__eq__(self, other): return True", "__mul__(self, n): return ({}, n)",
    "__reversed__(self): return iter((1, {}))", "__lt__(self, other): return True",
)  # fmt: skip
_TUPLE_READS = (
    "{0}[i]", "{0}[-1]", "({0} + (1, 2))[1]", "((1, 2) + {0})[0]", "len({0})", "(2 in {0})", "sum({0})", "max({0})",
    "(1 if {0} else 2)", "({0} == (1, 2))", "({0} != (1, 2))", "((3, 3) > {0})", "({0} * 2)[1]", "(*{0}, 1)[0]",
    "tuple(reversed({0}))[0]", "(type({0}) is tuple)", "{0}[:1][0]",
)  # fmt: skip


class Things:
    """Makes things, and collects the definitions that they need."""

    def __init__(self, random):
        self.random, self.choice = random, random.choice
        self.definitions = []
        self.has_arrays = False
        self._numbers = itertools.count()

    def thing(self, depth):
        if depth == 0:
            leaves = (self.number, self.number, self.flag, self.memory, self.table, self.pair, self.collection)
            return self.choice(leaves)()
        holders = self.instance, self.record, self.record, self.function, self.sequence, self.entries
        return self.choice(holders)(self.thing(depth - 1))

    def define(self, text):
        """`$` in the text stands for the new name, which is returned."""
        name = f"D{next(self._numbers)}"
        self.definitions.append(text.replace("$", name))
        return name

    def real(self):
        return str(self.random.randrange(24) / 4)

    def whole(self):
        return str(self.random.randrange(6))

    def number(self):
        base, (method, body) = self.choice(("int", "float")), self.choice(list(_OWN_OPERATORS.items()))
        own = self.define(f"class $({base}):\n    def {method}: return {body.format(self.real())}")
        forms = ["{r}", "{w}", "np.float32({r})", "np.int32({w})", "Metres({r})", "Count({w})", "Wide({r})"]
        forms = self.random.sample([*forms, "Level.LOW", "Level.HIGH", f"{own}({{w}})", f"{own}({{w}})"], 2)
        other, other_body = self.choice([row for row in _OWN_OPERATORS.items() if "float__" not in row[0]])
        name, _, parameters = other.rstrip(")").partition("(")
        return Thing(
            lambda: self.choice(forms).format(r=self.real(), w=self.whole()),
            self.choice(_NUMBER_READS).format,
            lambda _: [f"{own}.{name} = lambda {parameters}: {other_body.format(self.real())}"],
        )

    def flag(self):
        return Thing(lambda: f"Flag({self.whole()})", self.choice(_FLAG_READS).format, lambda _: [])

    def pair(self):
        base = self.choice(("tuple", "collections.namedtuple('Pair', 'x y')"))
        slots = self.choice(("", "\n    __slots__ = ()"))
        name = self.define(f"class $({base}):{slots}\n    def {self.choice(_TUPLE_METHODS).format(self.real())}")

        def changes(_):
            head, _, body = self.choice(_TUPLE_METHODS).format(self.real()).partition("): return ")
            return ["{}.{} = lambda {}: {}".format(name, *head.split("("), body)]

        form = "{}(({}, {}))" if base == "tuple" else "{}({}, {})"
        return Thing(lambda: form.format(name, self.real(), self.whole()), self.choice(_TUPLE_READS).format, changes)

    def memory(self):
        """Each read of these makes a new object."""
        make, path, *others = self.choice(
            [
                ("Cell({r})", "{0}.a"),
                ("Cell(0, 1000 + {w})", "{0}.n"),
                ("Box(Cell({r}))", "{0}.cell.a", "{0}.cell = Cell({r})"),
                ("Box(link=ctypes.pointer(Cell({r})))", "{0}.link.contents.a", "{0}.link = ctypes.pointer(Cell({r}))"),
                ("ctypes.c_float({r})", "{0}.value"),
                ("np.rec.array([({r},)], [('a', 'f8')])[0]", "{0}.a"),
            ]
        )
        forms = [f"{path} = {{w}}", *others]
        return Thing(
            lambda: make.format(r=self.real(), w=self.whole()),
            path.format,
            lambda it: [form.format(it, r=self.real(), w=self.whole()) for form in forms],
        )

    def table(self):
        self.has_arrays = True
        make, *changes = self.choice(
            [
                ("frozen(np.array({}))",),
                ("frozen(np.array({})[::-1])", "{}.base[0] = {}"),
                ("frozen(frozen(np.array({}))[:])",),
                ("np.broadcast_to(np.array({})[:1], 2)", "{}.base[0] = {}"),
                ("frozen(np.frombuffer(array.array('d', {})))", "memoryview({}.base)[1] = {}"),
                ("frozen(np.ma.array({}, mask=[0, 0]))", "{}.mask[0] = {} > 3"),
                ("frozen(np.array({}).view(np.recarray))", "{}.base[1] = {}"),
            ]
        )
        return Thing(
            lambda: make.format([float(self.real()), float(self.real())]),
            self.choice(("{0}[i]", "{0}[0]", "{0}[::-1][i]", "sum({0})", "{0}[i] * len({0})")).format,
            lambda it: [change.format(it, self.real()) for change in changes],
        )

    def collection(self):
        self.has_arrays = True  # An `array.array` is one, as an argument.
        make, change = self.choice(
            [
                ("collections.deque([{}], 1)", "{}.append({})"),
                ("collections.UserList([{}])", "{}[:] = [2] * ({} % 2)"),
                ("array.array('i', [{}])", "{}[0] = {}"),
                ("[{}]", "{}[0] = {}"),
                ("frozenset([{}])", "pass"),
                ("range({})", "pass"),
            ]
        )
        return Thing(
            lambda: make.format(self.whole()),
            self.choice(("(2 in {0})", "(1 if {0} else 2)", "len({0})", "{0}[0]")).format,
            lambda it: [change.format(it, self.whole())],
        )

    def holder(self, inner, make, path, *changes, read=None):
        """`{0}` is the holder, and `{1}` a new thing for it; in `make`, that is `{0}`."""
        return Thing(
            lambda: make.format(inner.new()),
            lambda it: inner.read((read or path).format(it)),
            lambda it: [*(change.format(it, inner.new()) for change in changes), *inner.changes(path.format(it))],
        )

    def instance(self, inner):
        kept = "class $:\n    def __init__(self, kept): self.kept = kept\n"
        match self.random.randrange(8):
            case 0:
                kind = self.choice(("types.SimpleNamespace()", "types.ModuleType('settings')", "threading.local()"))
                return self.holder(inner, f"made({kind}, a={{0}})", "{0}.a", "{0}.a = {1}")
            case 1:
                name = self.define("class $:\n    __slots__ = ('a',)")
                return self.holder(inner, f"made({name}(), a={{0}})", "{0}.a", "{0}.a = {1}", read="getattr({0}, 'a')")
            case 2:
                base = self.define(f"class $:\n    a = {inner.new()}")
                name = self.define(f"class $({base}):\n    pass")
                changes = "{0}.a = {1}", f"{name}.a = {{1}}", f"{base}.a = {{1}}"
                return self.holder(inner, self.choice((name, f"{name}()")), "{0}.a", *changes)
            case 3:
                decorator = self.choice(("property", "functools.cached_property"))
                name = self.define(f"{kept}    @{decorator}\n    def a(self): return self.kept")
                changes = "{0}.kept = {1}", f"{name}.a = {{1}}", "vars({0})['a'] = {1}"
                return self.holder(inner, f"{name}({{0}})", "{0}.a", *changes)
            case 4:
                hook = self.choice(("__getattr__", "__getattribute__"))
                body = "return object.__getattribute__(self, name.replace('a_', 'kept'))"
                name = self.define(f"{kept}    def {hook}(self, name): {body}")
                return self.holder(inner, f"{name}({{0}})", "{0}.a_", "{0}.kept = {1}")
            case 5:
                other = self.define(f"{kept}    other = {inner.new()}\n    def get(self): return self.other")
                name = self.define(f"{kept}    def get(self): return self.kept")
                hiding = "{0}.get = functools.partial(lambda it: it, {1})"
                changes = "{0}.kept = {1}", f"{{0}}.__class__ = {other}", hiding
                return self.holder(inner, f"{name}({{0}})", "{0}.get()", *changes)
            case 6:
                name = self.define(f"class $:\n    a = {inner.new()}\n    @classmethod\n    def get(cls): return cls.a")
                changes = f"{name}.a = {{1}}", f"{name}.get = staticmethod(functools.partial(lambda it: it, {{1}}))"
                return self.holder(inner, self.choice((name, f"{name}()")), "{0}.get()", *changes)
        method, path = self.choice([("__call__(self)", "{0}()"), ("__getitem__(self, place)", "{0}[0]")])
        name = self.define(f"{kept}    def {method}: return self.kept")
        return self.holder(inner, f"{name}({{0}})", path, "{0}.kept = {1}")

    def record(self, inner):
        frozen = "@dataclasses.dataclass(frozen=True)\nclass $:\n    b: object\n"
        named = self.define("class $(NamedTuple):\n    b: object\n    def get(self): return self.b")
        match self.random.randrange(6):
            case 0:
                read = self.choice(("{0}.b", "{0}[0]", "{0}.get()", "{0}._replace().b", f"{named}(*{{0}}).b"))
                return self.holder(inner, f"{named}({{0}})", "{0}.b", read=read)
            case 1:
                name = self.define(self.choice((frozen, frozen.replace("True", "True, slots=True"))))
                return self.holder(inner, f"{name}({{0}})", "{0}.b", "object.__setattr__({0}, 'b', {1})")
            case 2:
                setter = "    def __post_init__(self): object.__setattr__(self, 'a', self.b)"
                name = self.define(f"{frozen}    a = {inner.new()}\n{setter}")
                return self.holder(inner, f"{name}({{0}})", "{0}.a", f"{name}.a = {{1}}")
            case 3:
                base = self.choice((named, self.define(frozen), "float"))
                name = self.define(f"class $({base}):\n    a = {inner.new()}")
                make = self.choice((f"{name}(1)", f"made({name}(1), a={{0}})"))
                return self.holder(inner, make, "{0}.a", "{0}.a = {1}", f"{name}.a = {{1}}")
            case 4:
                getter = self.define("class $:\n    def __get__(self, it, kind): return self if it is None else it.b")
                member = self.choice(
                    (f"{getter}()", "property(lambda self: self.b)", "property(operator.itemgetter(0))")
                )
                name = self.define(f"class $({named}):\n    __slots__ = ()\n    a = {member}")
                return self.holder(inner, f"{name}({{0}})", "{0}.a", f"{name}.a = {{1}}")
        name = self.define(f"{frozen}    @functools.cached_property\n    def a(self): return self.b")
        return self.holder(inner, f"{name}({{0}})", "{0}.a")

    def function(self, inner):
        factory, *changes = self.choice(
            [
                ("return lambda: it", "{0}.__closure__[0].cell_contents = {1}"),
                ("return lambda a=it: a", "{0}.__defaults__ = ({1},)"),
                ("return lambda *, a=it: a", "{0}.__kwdefaults__['a'] = {1}", "{0}.__kwdefaults__ = dict(a={1})"),
                ("return functools.partial(lambda a: a, a=it)", "{0}.keywords['a'] = {1}"),
                ("return functools.partial(lambda a=it: a)", "{0}.keywords['a'] = {1}", "{0}.func.__defaults__ = {1},"),
                ("return functools.partial(lambda a: a, it)",),
                ("return types.MethodType(lambda self: self[0], (it,))",),
            ]
        )
        name = self.define(f"def $(it):\n    {factory}")
        return self.holder(inner, f"{name}({{0}})", "{0}()", *changes)

    def sequence(self, inner):
        return self.holder(inner, *self.choice([("({0}, 1)", "{0}[0]"), ("(None, ({0},))", "{0}[-1][0]")]))

    def entries(self, inner):
        if self.random.random() < 0.4:
            changes = "{0}.a[-1] = {1}", "{0}.a.append({1})", "{0}.a.reverse()"
            return self.holder(inner, "types.SimpleNamespace(a=[{0}])", "{0}.a[-1]", *changes)
        read = self.choice(("{0}['a']", "{0}.get('a')", "tuple({0}.values())[-1]", "{0}[tuple({0})[-1]]"))
        return self.holder(inner, "dict(a={0})", "{0}['a']", "{0}['a'] = {1}", "{0}['b'] = {1}", read=read)
