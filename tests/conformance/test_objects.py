"""The Python objects around a kernel: it gives what CPython gives, before and after they change, or it is refused."""

import textwrap
import threading
import warnings

import numpy as np
import pytest
from frontend.kernels import run_text

import lanewise as lw

pytestmark = pytest.mark.needs("float64")

PRELUDE = """
import array, collections, ctypes, dataclasses, enum, functools, math, operator, sys, threading, types
from typing import NamedTuple
import numpy as np
import lanewise as lw

def frozen(array):
    array.flags.writeable = False
    return array

class Inner(ctypes.Structure):
    _fields_ = [("step", ctypes.c_double)]
class Outer(ctypes.Structure):
    _fields_ = [("step", ctypes.c_double), ("inner", Inner), ("link", ctypes.POINTER(Inner))]

class Flag(enum.IntFlag):
    A = 1
    B = 2
    C = 4

class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3

class Vec(NamedTuple):
    x: float
    y: float

class Odd(float):
    def __mul__(self, other): return float(self) + other
    def __rsub__(self, other): return 77
    def __lt__(self, other): return True
    def __neg__(self): return 5

class Pair(tuple):
    def __add__(self, other): return (self[0] + other[0], self[1] + other[1])

@dataclasses.dataclass(frozen=True)
class Grid:
    step: float
    inv = 0.0
    def __post_init__(self):
        object.__setattr__(self, "inv", 1 / self.step)
        object.__setattr__(self, "notes", ["never read"])
"""


def program(setup, expression, annotation=""):
    text = f"{textwrap.dedent(setup)}\ndef value(p, i): return {expression}\n"
    text += f"@lw.kernel\ndef kernel(out, p{annotation}):\n    i = lw.global_id(0)\n    out[i] = value(p, i)\n"
    return run_text(text, run_text(PRELUDE, {"__name__": "objects", "ARGUMENT": None}))


def check(names, device):
    """Twice, since a second launch takes another path, and then through a queue."""
    expected = [float(names["value"](names["ARGUMENT"], i)) for i in range(2)]
    for _ in range(2):
        out = np.zeros(2)
        lw.launch(names["kernel"], 2, out, names["ARGUMENT"], device=device)
        assert out.tolist() == expected
    queued = lw.zeros(2, np.float64, device=device)
    lw.Queue(device).launch(names["kernel"], 2, queued, names["ARGUMENT"]).wait()
    assert queued.to_numpy().tolist() == expected
    return expected


CHANGES = {
    "ctypes field": ("s = Outer(1.5)", "s.step", "s.step = 2.5"),
    "ctypes nested": ("s = Outer(0, Inner(1.5))", "s.inner.step", "s.inner.step = 2.5"),
    "ctypes pointer": (
        "s = Outer(link=ctypes.pointer(Inner(1.5)))",
        "s.link.contents.step",
        "s.link = ctypes.pointer(Inner(2.5))",
    ),
    "np.record": ("a = np.rec.array([(1.5,)], [('step', 'f8')]); s = a[0]", "s.step", "a.step[0] = 2.5"),
    "__getattr__": (
        "d = {'step': 1}\nclass S:\n def __getattr__(self, name): return d[name] * 1.5\ns = S()",
        "s.step",
        "d['step'] = 2",
    ),
    "thread-local": ("s = threading.local(); s.step = 1.5", "s.step", "s.step = 2.5"),
    "broadcast view": ("base = np.array([1.5]); T = np.broadcast_to(base, 2)", "T[i]", "base[0] = 2.5"),
    "view of a bytearray": ("b = bytearray(2); T = frozen(np.frombuffer(b, np.uint8))", "T[i]", "b[1] = 7"),
    "view in a record": ("base = np.ones(2); R = Vec(frozen(base[:]), 0)", "R.x[i]", "base[0] = 2.5"),
    "partial's keyword": ("f = functools.partial(lambda x, by=1: x + by, by=2)", "f(i)", "f.keywords['by'] = 3"),
    "partial's new keyword": ("f = functools.partial(lambda x, by=1: x + by)", "f(i)", "f.keywords['by'] = 3"),
    "keyword default": ("def f(*, by=1): return by", "f()", "f.__kwdefaults__['by'] = 3"),
    "truth of a deque": ("d = collections.deque()", "1 if d else 2", "d.append(0)"),
    "membership": ("a = array.array('i', [1])", "2 in a", "a.append(2)"),
    "equality": ("a, b = types.SimpleNamespace(x=1), types.SimpleNamespace(x=1)", "a == b", "b.x = 2"),
    "new operator": ("V = Vec(1, 2)", "len(V + V)", "Vec.__add__ = lambda a, b: a"),
    "new class": (
        "class A:\n def f(self): return 1\nclass B:\n def f(self): return 2\na = A()",
        "a.f()",
        "a.__class__ = B",
    ),
    "forced field": ("G = Grid(2.0)", "G.step", "object.__setattr__(G, 'step', 4.0)"),
    "unfrozen subclass": ("class W(Vec):\n k = 1\nV = W(1, 2)", "V.k", "V.k = 5"),
    "own attribute of a global": ("G = Grid(2.0)", "G.inv", "G = Grid(4.0)"),
    "own attribute of an argument": ("ARGUMENT = Grid(2.0)", "p.inv", "ARGUMENT = Grid(4.0)"),
    "attribute that comes later": ("class W(Vec):\n k = 1\nARGUMENT = W(1, 2)", "p.k", "ARGUMENT.k = 5"),
    "own attribute past a join": ("G, H = Grid(2.0), Grid(4.0)", "(G if i else H).inv", "H = Grid(8.0)"),
    "twin function": ("make = lambda: lambda: 0; ARGUMENT = F = make()", "p is F", "ARGUMENT = make()"),
    "flag argument": ("ARGUMENT = Flag.A", "255 & ~p", "ARGUMENT = Flag.B | Flag.C"),
}
CONSTANT_CHANGES = {
    "range": ("ARGUMENT = range(0, 3, 2)", "p.stop", "ARGUMENT = range(0, 4, 2)"),
    "view": ("base = np.array([1.5]); ARGUMENT = np.broadcast_to(base, 2)", "p[i]", "base[0] = 2.5"),
    "partial": ("ARGUMENT = functools.partial(lambda by: by, by=2)", "p()", "ARGUMENT.keywords['by'] = 3"),
    "own attribute": ("class W(Vec):\n k = 1\nARGUMENT = W(1, 2)", "p.k", "ARGUMENT = W(1, 2); ARGUMENT.k = 5"),
}


@pytest.mark.parametrize(
    ("setup", "expression", "change", "annotation"),
    [pytest.param(*row, "", id=name) for name, row in CHANGES.items()]
    + [pytest.param(*row, ": lw.Const", id=f"constant {name}") for name, row in CONSTANT_CHANGES.items()],
)
def test_a_change_takes_effect(backend_device, setup, expression, change, annotation):
    names = program(setup, expression, annotation)
    before = check(names, backend_device)
    run_text(change, names)
    assert check(names, backend_device) != before


def test_pandas_changes_take_effect(backend_device):
    pytest.importorskip("pandas")
    setup = "import pandas; s = pandas.Series({'step': 1.5}); d = pandas.DataFrame({'c': [1.0, 2.0]})"
    names = program(f"{setup}; T = frozen(d['c'].to_numpy()[:])", "s.step + T[i]")
    check(names, backend_device)
    run_text("s['step'] = 2.5; d.loc[0, 'c'] = 9.0", names)
    check(names, backend_device)


VALUES = [
    ("", "255 & ~Flag.A"),
    ("", "255 & ~(Flag.A | Flag.B)"),
    ("", "255 & ~(i & Flag.A)"),
    ("", "255 & ~(Flag.A if i else Flag.C)"),
    ("ARGUMENT = Level.HIGH", "isinstance(p, Level) + 2 * (p is Level.HIGH) + (0, 4, 8, 16)[p] + p.value"),
    ("ARGUMENT = Level.HIGH", "np.uint8(255) + p"),
    ("ARGUMENT = Odd(3.0)", "p * 2 + 10 * (1.0 - p) + 1000 * (p < 0) + -p + (p + i)"),
    ("K = Odd(3.0)", "K * 2 + math.sqrt(K + 1)"),
    ("ARGUMENT = Pair((1, 2))", "(p + p)[i]"),
    ("class W(Vec):\n def __len__(self): return 7\nK = W(1, 2)", "K[-1] + len(K)"),
    ("K = Pair((1, 2))", "(K + K)[i]"),
    ("class W(Vec):\n def __radd__(self, other): return 9, 8\nARGUMENT = W(1, 2)", "(Vec(3, 4) + p)[i]"),
    ("class W(Vec):\n @property\n def x(self): return 7\nARGUMENT = W(1, 2)", "p.x + p[0]"),
    ("class D:\n def __get__(self, r, kind): return r.x if r else 0\nclass W(Vec):\n d = D()\nK = W(3, 2)", "K.d"),
    ("", "math.comb(2000, 10) / 1e20"),
    ("", "math.factorial(5000) % 1000003"),
    ("", "math.perm(3000, 2000) % 1000003 + 3**9000 % 7"),
    ("", "i * 2**-24 + pow(10, -3)"),
    ("", "math.prod(range(1, 31)) / 1e20 + math.lcm(*range(1, 60)) % 61"),
    ("", "round(math.log(math.factorial(500)))"),
]
STILL_ACCEPTED = [
    ("", "sys.float_info.epsilon"),
    ("M = frozen(np.ma.array([1.0, 2.0]))", "M[i]"),
    ("M = frozen(np.array([[1.0, 2.0]]).view(np.matrix))", "M[0, i]"),
    ("class Metres(float): pass\nARGUMENT = Metres(2.5)", "max(p, 1.0) * 2 + (p if i else 0.5)"),
]


@pytest.mark.parametrize(("setup", "expression"), VALUES + STILL_ACCEPTED)
def test_the_value_is_pythons(backend_device, setup, expression):
    check(program(setup, expression), backend_device)


@pytest.mark.parametrize(
    ("setup", "expression", "words"),
    [
        ("M = frozen(np.ma.array([1.0, 2.0], mask=[0, 1]))", "M[i]", "`M` has masked elements"),
        ("M = frozen(np.eye(2).view(np.matrix))", "M[0][i]", r"write M\[row, column\]"),
        ("class A(np.ndarray):\n def __getitem__(s, i): return 1\nM = frozen(np.eye(2).view(A))", "M[i, i]", "own way"),
        ("c = iter(range(99))\nclass S:\n def __getattr__(s, name): return next(c)\ns = S()", "s.n", "another value"),
        ("ARGUMENT = Odd(3.0)", "(p if i else 1.0) * 2", "an Odd on one path"),
        ("ARGUMENT = Grid(2.0)", "len(p.notes)", "`notes` of this Grid is a list"),
        ("", "math.factorial(10**9) % 7", "131,072 bits"),
    ],
)
def test_what_cannot_be_followed_is_refused(setup, expression, words):
    names = program(setup, expression)
    with pytest.raises(lw.CompileError, match=words):
        lw.launch(names["kernel"], 2, np.zeros(2), names["ARGUMENT"])


@pytest.mark.parametrize(
    ("setup", "expression", "change"),
    [
        ("G = 0", "G", "G += 1"),
        ("s = types.SimpleNamespace(g=0)", "s.g", "s.g += 1"),
        ("base = np.zeros(1); T = np.broadcast_to(base, 2)", "T[i]", "base += 1"),
        ("def f(*, by=0): return by", "f()", "f.__kwdefaults__['by'] += 1"),
    ],
)
def test_a_queued_launch_sees_what_was_there_when_it_was_made(backend_device, setup, expression, change):
    names, queue, gate = program(setup, expression), lw.Queue(backend_device), threading.Event()
    outs = [lw.zeros(1, np.float64, device=backend_device) for _ in range(3)]
    queue.call(gate.wait)
    try:
        for out in outs:
            queue.launch(names["kernel"], 1, out, None)
            run_text(change, names)
    finally:
        gate.set()
    assert [out.to_numpy()[0] for out in outs] == [0, 1, 2]


def test_a_global_that_keeps_changing_gets_one_warning():
    names, out = program("TIME = 0.0", "TIME"), np.zeros(1)
    with pytest.warns(lw.KernelWarning, match="`TIME` .* pass it as an argument") as caught:
        for step in range(12):
            names["TIME"] = step / 4
            lw.launch(names["kernel"], 1, out, None)
            assert out[0] == step / 4
    assert [warning.lineno for warning in caught] == [2]


def test_an_equal_value_needs_no_new_translation():
    """Each translation of this kernel warns, so the warnings count them."""
    names = program("K = (0.5, Vec(1.5, 2.5))", "np.uint8(i) + 1 + K[0] + K[1].y")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            run_text("K = (float('0.5'), Vec(1.5, 2.5))", names)
            check(names, "cpu")
    assert len(caught) == 1
