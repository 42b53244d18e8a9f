"""A pickled kernel runs in a process that has never seen its source."""

import collections
import copyreg
import dataclasses
import enum
import functools
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw

TABLE = np.array([3.0, 5.0, 7.0])
TABLE.flags.writeable = False


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLE = 2


class Pair(NamedTuple):
    a: float
    b: float = 2.0

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    @property
    def length(self):
        return math.hypot(self.a, self.b)


@dataclasses.dataclass(frozen=True, slots=True)
class Scale:
    factor: float
    offset: float = dataclasses.field(default=1.0, kw_only=True)

    def apply(self, v):
        return self.__scaled(v) + self.offset

    def __scaled(self, v):
        return v * self.factor

    @staticmethod
    def unit():
        return Scale(1.0, offset=0.0)


HALF = Scale(0.5)
twice = functools.partial(functools.cache(lambda n, v: n * v), 2)


def make(shift):
    @lw.kernel(fast_math=True)
    def everything(out, pair, mode: lw.Const[Mode], op, single: "np.float32" = 0.1):
        i = lw.global_id(0)
        v = (pair if i else Pair(3.0) + Pair(0.0)).length + TABLE[i] + shift + float(single)
        v = Scale.unit().apply(HALF.apply(v))
        out[i] = (twice(v) if mode is Mode.DOUBLE else v) + (op is make)

    return everything


def results(kernel, device):
    out = np.zeros(3)
    lw.launch(kernel, 3, out, Pair(6.0, 8.0), Mode.DOUBLE, make, device=device)
    return out.tolist()


@pytest.mark.parametrize("name", ["cpu", "debug"])
def test_a_copy_computes_the_same(name):
    kernel = make(100)
    clone = pickle.loads(pickle.dumps(kernel))
    assert clone.__wrapped__.__globals__["Pair"] is not Pair and repr(clone) == repr(kernel)
    assert results(clone, name) == results(clone, name) == results(kernel, name)
    assert results(clone, name) == pytest.approx([111.1, 118.1, 120.1])


def test_classes_of_one_name_stay_apart():
    def record(factor):
        class Point(collections.namedtuple("Point", "x")):
            if factor == 2:

                def value(self):
                    return 2 * self.x
            else:

                def value(self):
                    return 3 * self.x

        return Point

    older, newer = record(2), record(3)

    @lw.kernel
    def both(out, point):
        out[0] = older(10).value() + point.value()

    out = np.zeros(1)
    for point, expected in [(older(1), 22), (newer(1), 23)]:
        lw.launch(pickle.loads(pickle.dumps(both)), 1, out, point)
        assert out[0] == expected


def test_a_worker_translates_a_kernel_once():
    kernel = make(1)
    first = pickle.dumps(kernel)
    results(kernel, "cpu")
    assert pickle.dumps(kernel) == first and pickle.loads(first) is pickle.loads(first)
    assert pickle.loads(pickle.dumps(make(2))) is not pickle.loads(first)


def test_another_python_is_refused():
    function, (_, payload) = copyreg.dispatch_table[type(make(1))](make(1))
    with pytest.raises(lw.LaunchError, match="Python 3.2,"):
        function("3.2", payload)


def test_from_a_notebook_and_a_module_that_are_both_gone(scripts, tmp_path):
    (tmp_path / "shapes.py").write_text(
        "import threading\nLOCK = threading.Lock()\nSTEP = 2\ndef bump(v): return v + STEP\n"
    )
    notebook = r"""
    import linecache, pickle

    def run_cell(name, text):
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)
        exec(compile(text, name, "exec"), globals())

    run_cell("<cell 1>", "import shapes\ndef helper(v):\n    return shapes.bump(v) * 10\n")
    run_cell("<cell 2>", "@lw.kernel\ndef kernel(x):\n    x[lw.global_id()] = helper(x[lw.global_id()])\n")
    print(pickle.dumps(kernel).hex())
    """
    worker = r"""
    import linecache, pickle

    linecache.cache["<cell 1>"] = own_cell = (5, None, ["pass\n"], "<cell 1>")
    kernel, x = pickle.loads(bytes.fromhex(sys.argv[1])), np.arange(3)
    lw.launch(kernel, 3, x)
    try:
        lw.launch(kernel, 4, x.copy())
    except IndexError as error:
        print(x, error.filename, error.lineno, "= helper(" in str(error), linecache.cache["<cell 1>"] is own_cell)
    """
    payload = scripts.run(notebook)
    (tmp_path / "shapes.py").unlink()
    assert scripts.run(worker, payload) == "[20 30 40] <cell 2> 3 True True"


def test_spawned_workers(scripts):
    text = """
    import concurrent.futures, multiprocessing, typing

    class Span(typing.NamedTuple):
        low: int
        high: int

    def work(kernel, span, count):
        out = np.zeros(3, np.int64)
        lw.launch(kernel, count, out, span)
        return out

    if __name__ == "__main__":
        @lw.kernel
        def widths(out, span):
            i = lw.global_id(0)
            chosen = span if i else Span(0, 1)
            out[i] = chosen.high - chosen.low

        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
            error = workers.submit(work, widths, Span(2, 7), 4).exception()
            print(workers.submit(work, widths, Span(2, 7), 3).result(), isinstance(error, IndexError), error.global_id)
    """
    assert scripts.run(text) == "[1 5 5] True (3,)"
