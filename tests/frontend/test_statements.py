"""Statements do what CPython does, and the IR has the forms that the passes look for."""

import numpy as np
import pytest
from conformance.support import assert_like_python, fault_of
from frontend.kernels import arguments, define, translated

import lanewise as lw
from lanewise import ir

CASES = {
    "unpacking": """
        a, (b, *c), *d, e = i, (k, v, 3), 5
        [p, q, r] = s = m[i]
        first, *others = m[i, :3]
        total: float
        twice: np.float32 = 2 * i
        out[i, :9] = a, b, c[0], len(d), e, p + q * r, s[1], first + others[-1], twice
    """,
    "lists": """
        pair = [k, k + 1] if v > 0 else [2 * k, -k]
        rows = [[row * column for column in pair] for row in range(3)]
        out[i, :6] = len(rows), sum(pair), max(pair), rows[2][-1], pair[i % 2], isinstance(pair, list)
        for place, item in enumerate(reversed([*pair, *list(WEIGHTS)])):
            out[i, 6 + place] = item
    """,
    "walrus": """
        while (rest := k % 5) > 0:
            k -= 1
            out[i, rest] = 1
        if (square := v * v) > 2:
            out[i, 0] = square + rest
    """,
    "views": """
        out[i, ::-3][1] = 1
        out[i, 8:2:-2] = 2
        out[i][10:-20 : i + 1] = 3
        out[i, 20:23] = m[i]
        out[i, 21:24] = out[i, 20:23]
        out[..., 30][i] = len(x[i:3]) + m.T[::-1, i][0] + m[None, i].shape[1] + m[i:, 1:].size
    """,
    "loops over tuples": """
        for f, w in zip((abs, np.square, lambda t: -t), (1, 0.5, np.float32(2))):
            if k == 7:
                continue
            out[i, 0] += f(v) * w
            if k > 3:
                break
        else:
            out[i, 1] = 1
        for place, square in enumerate(reversed(SQUARES), 1):
            if square < k:
                out[i, 2] = place
                return
        for a, b in zip(m[i], WEIGHTS):
            out[i, 3] += a * b
    """,
    "ranges": """
        for a, b in enumerate(range(k, -4, -3)):
            out[i, a % 5] += b
        for a in reversed(range(i, 20, k or 1)):
            out[i, 6] = out[i, 6] * 2 + a
        for a in range(3):
            last = a + v
        out[i, 7] = last + a + len(range(k, i, 2))
    """,
    "a temporary of many types": """
        if k > 2:
            t = (v, v)
            out[i, 0] = t[1]
        else:
            t = np.uint64(i)
            out[i, 0] = t
        t = m[i]
        out[i, 1] = t[0]
    """,
    "closures": """
        def scaled(factor):
            if factor is None:
                return lambda t: t
            return lambda t: t * factor + shift
        def doubled(function):
            return lambda *args, **keywords: 2 * function(*args, **keywords)
        @doubled
        def shifted(t, *, by=i):
            return t + by + shift
        triple, shift = scaled(3), 0
        for j in range(k % 4):
            shift += j
            out[i, j] = triple(v) + shifted(j, by=1) + scaled(None)(j)
        twice = lambda f, t: f(f(t))
        out[i, 5] = twice(lambda t: twice(triple, t), i)
    """,
    "a closure after an early exit": """
        if x.ndim == 1:
            if k == 7:
                return
            w = v + 1
            def shifted(t):
                return t + w
        out[i, 0] = shifted(v)
    """,
    "arrays that swap": """
        old, new = lw.private_array(3, np.int64), lw.private_array(3, np.int64)
        for j in range(k % 5):
            for c in range(3):
                new[c] = old[(c + 1) % 3] + m[i, c]
            old, new = new, old
        out[i, :3] = (old, m[i], lw.private_array(3, np.int64))[i % 3]
    """,
    "a constant that settles a condition": """
        mask = None
        if k > 0 and mask is not None and mask[i]:
            mask[i] = 0
        if v or mask is None or mask[i]:
            out[i, 0] = k > 2 and mask is not None and mask[i]
        out[i, 1] = (i > 3) is True
    """,
    "states": """
        colour = Colour.RED
        if v > 1:
            colour = Colour.BLUE
        out[i, 0] = colour
    """,
    "many early exits": "def find():\n"
    + "".join(f"    if k == {value}: return {value * 3}\n" for value in range(40))
    + "    return -1\nout[i, 0] = find()",
}


@pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")
@pytest.mark.parametrize("body", CASES.values(), ids=CASES)
def test_like_python(body):
    assert_like_python("cpu", define(body), 12, *arguments())


FAULTS = [
    ("for j in (-1, 0): out[i, j] = 1", IndexError, "never counts from the end"),
    ("j = -1; j = j; out[i, 0] = WEIGHTS[j]", IndexError, "index -1 is out of bounds for a tuple of length 5"),
    ("out[i, 0] = m[i, i // 11 * 3]", IndexError, r"index \(11, 3\) is out of bounds for m, whose shape is \(12, 3\)"),
    ("out[i, 0] = max(*x[i : i + 2])", IndexError, "must have its whole length of 2"),
    ("a, b = m[i]", ValueError, "of length 3, into 2 values"),
    ("for j in range(0, 3, k): pass", ValueError, "must not be zero"),
    ("for j in range(i): pass\nout[i, 0] = j", UnboundLocalError, "`j` is read before"),
    ("out[i, 0] = i / k", ZeroDivisionError, "division by zero"),
    ("out[i, 0] = np.int8(i * 12)", OverflowError, "132 out of bounds for int8"),
    ("assert k < 100, f'{k} is over {100}'", AssertionError, "255 is over 100"),
    ("out[i, 0] = max(m[i, i % 4 :])", ValueError, "empty"),
]


@pytest.mark.parametrize(("body", "kind", "message"), FAULTS)
def test_fault(body, kind, message):
    error = fault_of(kind, lw.kernel(define(body)), 12, *arguments())
    assert error.lineno == 3 + body.count("\n")
    with pytest.raises(kind, match=message):
        raise error


def codes(block):
    return [op.code for op in block.ops if not op.is_pure and op.code not in ("check", "load")]


def test_a_break_at_the_top_of_a_loop_needs_no_branch():
    body = translated(define("for j in range(k):\n    if v > 4: break\n    v *= v\nout[i, 0] = v")).body
    (loop,) = (op for op in body.ops if op.code == "loop")
    assert codes(loop.blocks[0]) == ["break_if", "break_if"]


def test_what_follows_an_early_return_goes_into_the_other_side():
    assert codes(translated(define("if k > 3: return\nout[i, 0] = 1\nout[i, 1] = 2")).body) == ["if"]


def test_tables_are_narrow_and_made_once():
    function = translated(define("out[i, 0] = GRID[k][i] + GRID[i][k] + SQUARES[k] + v * WEIGHTS[k]"))
    used = {arg.op.buffer for op in function.body.walk() for arg in op.args if arg.op and arg.op.code == "load"}
    tables = {(buffer.type, buffer.length) for buffer in used if buffer.space is ir.Space.TABLE}
    assert {(ir.U8, 12), (ir.I32, 300), (ir.F32, 5)} <= tables and (ir.F64, 5) not in tables
    assert sum(buffer.length == 12 for buffer in used) == 1


def test_a_local_array_is_one_allocation_for_each_chain_of_calls():
    kernel = define(
        "for j in (0, 1): scratch()[0] = j\nscratch()[0] = 2", "def scratch(): return lw.local_array(4, np.int32)"
    )
    assert len(translated(kernel, group_size=4).buffers(ir.Space.LOCAL)) == 2


def test_a_group_size_is_only_a_hint_to_a_kernel_without_groups():
    assert translated(define("lw.atomic.add(n, 0, 1)"), group_size=5).group_size is None
    assert translated(define("out[i, 0] = lw.local_id(0)"), group_size=4).group_size == (4,)


def test_a_loop_is_typed_afresh_for_each_item_of_a_tuple():
    kernel = define("""
        for place in (0, 1):
            total = 0.0
            for j in range(k % 3 + 1):
                total += (np.float64(0.1), np.float32(0.1))[place]
            out[i, place] = total * 0.1
    """)
    assert_like_python("cpu", kernel, 12, *arguments())


def test_an_overflow_on_a_path_not_taken_raises_nothing():
    def kernel(small, out):
        i = lw.global_id(0)
        best = small[i]
        for j in range(1000, -1, -250):
            if j == 0:
                best = j
                break
        out[i] = min(small[i], 1000 + i) + best

    with pytest.warns(lw.KernelWarning):
        assert_like_python("cpu", kernel, 3, np.arange(3, dtype=np.uint8), np.zeros(3))
