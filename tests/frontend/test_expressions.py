"""Expressions give CPython's value and CPython's type."""

import math

import numpy as np
import pytest
from conformance.support import assert_like_python
from frontend.kernels import arguments, define

import lanewise as lw

RECORD = """
KINDS = (bool, int, float, np.bool_, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.float32, np.float64)

def record(out, i, *results):
    for place, result in enumerate(results):
        out[i, 2 * place] = result
        made = np.int32 if type(result) is np.intc else type(result)  # On Windows they are two classes of one dtype.
        out[i, 2 * place + 1] = sum(code * (made is kind) for code, kind in enumerate(KINDS, 1))
"""

CASES = {
    "builtins": """
        abs(v), abs(k), abs(-i), int(v), float(k), bool(v), round(v), round(k), round(v, 1), round(i / 8, 2),
        *divmod(k, 4), *divmod(v, 0.75), pow(k, 2), pow(i, 5, 7), pow(i + 2**40, 2**33, -(2**61) + 1), len(m), int()
    """,
    "min and max": """
        min(k, np.int32(3)), max(i, 4, 2), min((v, -v)), max(m[i]), min(m[i, 1:]), max(v * j for j in range(1, 4)),
        max(v, -v, key=abs), *min((k, v), (-k, -v)), *max(((v, k), (-v, -k)), key=operator.itemgetter(1)), max(1, 0.5)
    """,
    "logic": """
        0 < k <= 5, 1 < i < 7 != i, not k, v and -v, k or np.int32(9), k in (1, 2, 7), i not in (), (i, k) == (0, 3),
        (k, v, 0) < (2, 0.5, k), (i,) != (i, i), any(k == j for j in (1, 2)), all((k, v)), x is None,
        "f" in x.dtype.kind,
        all(m[i, j] for j in range(3)), (i > 3) - (i < 3), isinstance(v, np.floating), isinstance(i, int | float)
    """,
    "tuples": """
        *(k, v)[::-1], *((i,) + (k,) * 2), (v, -v, v + 1)[i % 3], SQUARES[i * 25], SQUARES[-1], GRID[i % 3][i % 4],
        GRID[i % 3][-1], WEIGHTS[i % 5], v * WEIGHTS[i % 5], MATRIX[i % 3, 2], MATRIX.T[i % 4][1], sum(MATRIX[i % 3]),
        sum(m[i]), sum((v, v), 1), sum(a * b for a, b in zip(m[i, :3], GRID[1])), math.prod((k, 2))
    """,
    "filters": """
        *(a * i + b for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b), *(j for j in range(5) if 0 < j < 3 and j != 1),
        *Vec(*map(np.float32, m[i, 1:])), *Vec(*(cell * i for cell in m[i, :-1]))
    """,
    "generators": """
        *(j * i for j in range(6) if j % 2), *(a - b for a in (i, 1) for b in range(2)), *reversed(m[i, :2]),
        *map(abs, (v, k)), *tuple(x[i // 2 : i // 2 + 2]), *tuple(n[2 * (i // 2) : 2 * (i // 2 + 1)]),
        functools.reduce(operator.xor, (i, 5, 9))
    """,
    "records": """
        *(Vec(v, k) + -Vec(y=i, x=2)), *(0.5 * Vec(v, i)), abs(Vec(v, v)), Vec(v, v).swapped[i % 2], Vec.unit().x,
        Vec.both(k)._replace(y=v).y, Vec(*m[i, 1:]).y, k in Span(0, 5), len(Span(i)), Span(k)(i), Span(i) == Span(3),
        Span(i, 2) <= Span(3, 1), dataclasses.replace(Span(i), high=k).high, k == Colour.BLUE, i + Colour.RED,
        getattr(Span(k), "low")
    """,
    "functions": """
        (lambda a, b=2, *c, d=4, **e: a + b + len(c) + d)(i, d=k), functools.partial(max, 3)(i), operator.sub(k, 1),
        (lambda f: f(f(v)))(lambda t: t * v), operator.not_(k), operator.index(k), operator.neg(v), operator.ge(i, k)
    """,
    "math": """
        math.floor(v), math.ceil(v), math.floor(i / 3), math.sqrt(i), math.isnan(v), math.isinf(k), math.gcd(k, 12),
        math.lcm(i, 4), math.isqrt(i**17), math.isclose(v, 2.5), math.copysign(i, -k), math.frexp(v)[1],
        math.ldexp(i, i), math.fmod(i, 5), math.hypot(3 * i, 4 * i), math.dist((i, 0), (0, 0)), math.pow(i, 2),
        math.comb(5, 2), math.comb(i, 4), math.comb(66, 28 + i) % 9973, math.comb(10**6, 2),
        math.factorial(i + 9) % 997, math.perm(7, i), math.perm(i)
    """,
    "numpy": """
        np.clip(v, 0, 2), np.clip(k, -3, 2**40), np.where(k, v, 0) + 0, np.round(v), np.sign(k),
        np.sqrt(i), np.add(i, 1), np.fmod(k, -4), np.square(k), np.logical_xor(k, v), np.isclose(v, 0.1), np.fix(v),
        np.nan_to_num(v / 0), np.isposinf(v / 0), np.bitwise_count(k), np.finfo(x.dtype).eps, np.maximum(k, 2)
    """,
    "numbers": """
        v.real, k.imag, v.conjugate(), k.astype(np.int8), v.item(), v.view(np.uint32), i.bit_length(), i.bit_count(),
        (i / 2).is_integer(), x.dtype.type(i), complex(v, k).imag, (1j * i).real, float("inf"), 10**-3, 2**0.5,
        (1 << 70) >> 68, sys.float_info.max, np.dtype("int16").itemsize
    """,
    "large ints": """
        (2**62 + i * 1234567) / (3 + i), -(2**53 + 1 + i) / 7, i / (2**60 + 129), 2**53 + i == 2.0**53,
        2**62 + i < float(2**62 + 1024 * (i % 2)), np.uint64(i) < 2**63 + 1, k == 2**40, k > -(2**70)
    """,
}


@pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")
@pytest.mark.parametrize("results", CASES.values(), ids=CASES)
def test_value_and_type(results):
    assert_like_python("cpu", define(f"record(out, i, {results})", RECORD), 12, *arguments(width=48))


def test_counts_wrap_at_64_bits():
    @lw.kernel
    def kernel(out):
        n, k = lw.global_id()
        out[n, k] = math.comb(n, k), math.perm(n, k), math.factorial(n)

    out = np.empty((150, 80, 3), np.int64)
    lw.launch(kernel, (150, 80), out)
    exact = [[(math.comb(n, k), math.perm(n, k), math.factorial(n)) for k in range(80)] for n in range(150)]
    assert (out.view(np.uint64) == np.array(exact, object) % 2**64).all()


def test_a_negative_count_raises():
    with pytest.raises(ValueError, match="negative argument of factorial -1"):
        lw.launch(lw.kernel(define("out[i, 0] = math.factorial(max(k, -1))")), 4, *arguments())


@pytest.mark.parametrize("source", ["map(abs, m[i, :k])", "(cell for cell in m[i, :k])", "range(k)"])
def test_unpacking_checks_a_run_time_length(source):
    with pytest.raises(ValueError, match="cannot unpack .*0.* into 3 values") as caught:
        lw.launch(lw.kernel(define(f"a, b, out[i, 0] = {source}")), 2, *arguments())
    assert caught.value.global_id == (1,)


@pytest.mark.parametrize(
    "call", [(lw.fma, 1j, 2, 3), (lw.bitcast, 1.0, np.int8), (lw.mul_high, 1.5, 2), (lw.random.bits, 1.5, 2)]
)
def test_a_wrong_type_on_the_host_is_a_launch_error(call):
    with pytest.raises(lw.LaunchError, match=r"lw\."):
        call[0](*call[1:])


@pytest.mark.parametrize("where", ["cpu", "debug"])
def test_records_inherit_store_and_come_apart(where):
    classes = """
        @dataclasses.dataclass(frozen=True)
        class Row:
            cells: np.ndarray
            def __getitem__(self, place): return self.cells[place]
            def __setitem__(self, place, value): self.cells[place] = value
            @property
            def first(self): return self[0]

        class Doubling(Row):
            def __setitem__(self, place, value):
                if value > 0:
                    value *= 2
                super().__setitem__(place, value)
            @property
            def first(self): return super(Doubling, self).first + 1
    """
    body = """
        row = Doubling(out[i])
        row[0] = v
        row[0] += 3
        (low, high), vec = dataclasses.astuple(Span(k, (Span(i), Vec(v, 1))))[1]
        operator.setitem(row, 1, row.first + low + high + np.float64(vec.x))
    """
    assert_like_python(where, define(body, classes), 12, *arguments())


def test_python_rounds_a_float_to_digits_by_its_exact_value():
    @lw.kernel
    def kernel(x, out):
        out[lw.global_id(0)] = round(float(x[lw.global_id(0)]), 2)

    x = np.concatenate([np.arange(-2000, 2000) / 1000, [1e300, 2.675, np.inf]])
    out = np.empty_like(x)
    lw.launch(kernel, len(x), x, out)
    assert out.tolist() == [round(value, 2) for value in x.tolist()]


def test_a_fused_multiply_add_of_float16_rounds_once():
    def kernel(a, b, c, out):
        i = lw.global_id(0)
        out[i] = lw.fma(a[i], b[i], c[i])

    a, b = np.random.default_rng(0).uniform(1, 2, (2, 500)).round(2).astype(np.float16)
    a[:250], b[:250] = 1.5, 1 + np.arange(1, 500, 2) / 1024  # The product is a tie, which a tiny c must break.
    c = np.resize(np.array([6e-8, -6e-8, 0.3], np.float16), 500)
    assert_like_python("cpu", kernel, 500, a * 64, b, c, np.zeros(500, np.float16))


def test_print_formats_as_python_does(capfd):
    kernel = define("""
        print(i, v, (k, v), Vec(i, None), Span(i), sep="|", end=" %d */\\n")
        print(f"{v:8.3f} {k:+05d} {v!r} {i=} {'é':>{3}} {v > 0} {complex(v, 1)} {x.dtype}", "-" * 3)
    """)
    x, n, m, out = arguments()
    assert_like_python("cpu", kernel, 1, x[11:], n[6:], m, out)
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) == 4 and lines[2:] == lines[:2]
