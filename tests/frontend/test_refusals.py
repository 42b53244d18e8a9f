"""What is outside the language is a `CompileError` with its line, a caret and a remedy."""

import re
import traceback

import pytest
from frontend.kernels import arguments, define, translated

import lanewise as lw

# The last line of each is the one at fault.
CASES = {
    "t = [1, 2]; t.append(3)": "would change a list",
    "t = [1, 2]; t[0] = 3": "cannot change",
    "t = [j for j in range(k)]": "constant length",
    "t = {1: 2}; t[1] = 3": "cannot change",
    "DICT[0] += 1": "cannot change",
    "t = {k: 2}": "must be constants",
    "t = DICT[5]": "no key 5",
    "t = DICT[v]": "int(...)",
    "t = DICT.pop(0)": "cannot change",
    "LIST.append(1)": "would change a list",
    "t = [1]; t += [2]": "would change a list",
    "t = Colour['GREEN']": "no key 'GREEN'",
    "match k > 0:\n    case True: pass": "bool(...)",
    "t = sum(m)": "start=np.zeros(3)",
    "t = {1, k}": "sets",
    "match m[i]:\n    case [a, b, c]: pass": "never matches",
    "match DICT:\n    case {0: a}: pass": "mapping patterns",
    "import os": "top of the file",
    "global LIST": "array argument",
    "del v": "`del`",
    "yield v": "`yield`",
    "with x: pass": "`with`",
    "class Inner: pass": "outside the kernel",
    "return v": "returns nothing",
    "t = WRITABLE[i]": "WRITABLE.flags.writeable = False",
    "t = missing": "`missing` is not defined",
    "t = np.uint64(i) if v else k": "uint64 on one path and int32 on another",
    "t = None\nif k: t = v\nout[i, 0] = t": "on one path",
    "f = abs if k else round": "choose it by a constant",
    "t = (v > 0) + (k > 0)": "two bools",
    "t = v << 1": "does not take float32",
    "t = i * 2**64": "64 bits",
    "t = 2**2**30": "131,072 bits",
    "t = 1j * v < 1": "no order",
    "out[i, 0] = 1j * v": ".real",
    "if x: pass": "ambiguous",
    "t = x[v]": "int(...)",
    "t = x[i > 0]": "single bool",
    "t = x[lw.global_id]": "call it",
    "t = x[i, 0]": "1-D float32 array",
    "t = x.take(0)": "no attribute `take`",
    "t = (v, k)[i]": "one type",
    "t = WEIGHTS[5]": "out of range",
    "t = WEIGHTS[i:]": "constant bounds",
    "WEIGHTS[0] = 1": "lw.private_array",
    "MATRIX[0, 0] = 1": "cannot be written",
    "Vec(v, v).x = 1": "_replace",
    "t = Vec(v)": "missing a required argument",
    "a, b = 1, 2, 3": "3 values into 2",
    "a, b = lw.global_id()": "1-D launch",
    "t = lw.global_id(1)": "no axis 1",
    "for j in range(v): pass": "must be an integer",
    "for j in v: pass": "cannot loop over a float32",
    "t = tuple(j for j in range(k))": "constant length",
    "t = [j for j in range(3) if k]": "constant length",
    "z = zip(WEIGHTS, WEIGHTS); a = tuple(z); b = tuple(z)": "serves once",
    "t = sum((u := j) for j in range(3)) + u": "`:=`",
    "t = sum(a * b for a, b in zip((j for j in n if j), (j for j in n if j)))": "one at most",
    "g = iter(x); t = next(g) + next(g)": "serves once",
    "t = lw.private_array(k, np.int32)": "lw.Const[int]",
    "for j in (1, 2): t = lw.private_array(j, np.int32)": "must be a constant",
    "size = 1; size = 2; t = lw.private_array(size, np.int32)": "assigned once",
    "t = lw.private_array(2, 'U3')": "no type",
    "t = m[i]\nwhile t[0]: t = lw.private_array(3, np.int64)": "make it before the loop",
    "t = np.roll(x, 1)": "for `np.roll(a, k)`, write",
    "t = random.random()": "lw.random.uniform",
    "t = np.random.rand()": "lw.random.uniform",
    "t = sorted(WEIGHTS)": "not available",
    "t = math.sin(v, v)": "cannot be called with",
    "t = math.sine(v)": "no attribute `sine`",
    "t = v(1)": "not a function",
    "lw.launch(kernel, 1)": "not available",
    "t = lw.bitcast(v, np.int64)": "one size",
    "t = lw.random.uniform(0, i, dtype=np.int32)": "float16, float32 or float64",
    "lw.atomic.xor(x, i, 1)": "integers, not float32",
    "lw.atomic.add(m, (i, 0), m[i])": "An atomic on one element needs a number",
    "t = lw.group.reduce((v, k))": "needs an `op`",
    "t = lw.group.reduce((v, k), lambda a, b: a[0])": "the result of `op`",
    "t = lw.group.scan(v, max, exclusive=True)": "pass `initial`",
    "raise ValueError(x)": "cannot carry",
    "raise SystemExit": "subclass of Exception",
    "raise v": "subclass of Exception",
    "raise": "needs an exception",
    "print('%d' % k)": "f-string",
    "print(f'{v:d}')": "Unknown format code",
}


def refusal_of(function):
    with pytest.raises(lw.CompileError) as caught:
        translated(function, group_size=4)
    return caught.value


@pytest.mark.parametrize(("body", "remedy"), CASES.items(), ids=list(CASES))
def test_refused(body, remedy):
    kernel = define(body)
    error = refusal_of(kernel)
    problem, _, quoted, caret = str(error).splitlines()
    assert remedy in problem
    assert (error.filename, error.lineno) == (kernel.__code__.co_filename, 3 + body.count("\n"))
    assert quoted.strip() == body.splitlines()[-1].strip() and caret.strip() == "^"


@pytest.mark.parametrize(
    "helpers",
    [
        "def f(j): return f(j - 1) if j else 0",
        "def f(j): return g(j)\ndef g(j): return f(j)",
        "def f(j, g=abs): return f(j, lambda t: g(t))",
    ],
)
def test_recursion_is_refused_even_on_constants(helpers):
    assert "recursion" in str(refusal_of(define("out[i, 0] = f(2)", helpers))).splitlines()[0]


def test_the_caret_and_the_chain_of_calls():
    helpers = "def outer(é):\n\treturn 1 + inner(é)\ndef inner(é):\n\treturn 'éé' and {é}"
    with pytest.raises(lw.CompileError) as caught:
        lw.launch(lw.kernel(define("t = outer(v)", helpers)), 12, *arguments())
    assert re.sub(r"<cell-\d+>", "cell", str(caught.value)).splitlines()[1:] == [
        '  File "cell", line 4, in inner',
        "    return 'éé' and {é}",
        "                    ^",
        '  called from "cell", line 2, in outer',
        "    return 1 + inner(é)",
        "               ^",
        '  called from "cell", line 3, in kernel',
        "    t = outer(v)",
        "        ^",
    ]
    assert "lanewise/frontend" not in "".join(traceback.format_exception(caught.value))


def test_only_the_side_taken_of_a_constant_is_compiled():
    body = "t = [] if x.ndim == 2 else v\nif x.dtype == np.float64 or len(WEIGHTS) < 5: del t\nout[i, 0] = t"
    assert [op.code for op in translated(define(body)).body.walk()].count("store") == 1


@pytest.mark.parametrize(
    ("body", "group_size", "message"),
    [("lw.barrier()", None, "needs a group_size"), ("t = lw.sub_group.lane()", 12, "make it 32 items")],
)
def test_a_group_size_that_does_not_suit_the_kernel(body, group_size, message):
    with pytest.raises(lw.LaunchError, match=message):
        translated(define(body), group_size=group_size)
