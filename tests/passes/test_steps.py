"""Each pass by itself, as text in and text out."""

import re
import textwrap

import pytest

from lanewise.analysis.speculation import Assumptions
from lanewise.ir import show, verify
from lanewise.ir.parser import parse
from lanewise.transforms.groups.converge import converge
from lanewise.transforms.items.coarsen import coarsen
from lanewise.transforms.loops.hoisting import hoist_loads
from lanewise.transforms.loops.unroll import unroll
from lanewise.transforms.lower import expansion
from lanewise.transforms.lower.lowering import lower
from lanewise.transforms.lower.narrow import narrow
from lanewise.transforms.scalar.checks import remove_checks
from lanewise.transforms.scalar.layout import specialise_layout
from lanewise.transforms.scalar.simplify import Simplifier

VECTORS = "kernel k(x: float32[1], y: float32[1]) ndim=1"


def launch(size=100, x=1 << 20, y=2 << 20, length=100):
    """Assumptions for `VECTORS`, at these addresses."""
    return Assumptions([(size, x, length, 1, y, length, 1)])


def after(step, body, *arguments, head=VECTORS):
    """The operations that `step` makes of those in `body`."""
    function = parse(head + textwrap.indent(textwrap.dedent(body), "  "))
    verify(function)
    result = step(function, *arguments)
    verify(result)
    lines = show(result, remark=lambda site: "").splitlines()[1:]
    return textwrap.dedent("\n".join(line for line in lines if not re.match(r"  (argument|fault) ", line)))


def text(body):
    return textwrap.dedent(body).strip()


def test_indexes_by_axis_become_an_offset():
    body = """
        %i: i64 = global_id[0]
        %p: i64 = element[@m] %i, 2:i64
        store[@m] %p, 1.0:f32
    """
    assert after(expansion.flatten_indexes, body, head="kernel k(m: float32[2]) ndim=1") == text("""
        %0: i64 = global_id[0]
        %1: i64 = slot[4 m stride 0]
        %2: i64 = mul %0, %1
        %3: i64 = slot[5 m stride 1]
        %4: i64 = mul %3, 2:i64
        %5: i64 = add %2, %4
        store[@m] %5, 1.0:f32
    """)


RELOAD = """
    %a: f32 = load[@x] 0:i64
    store[@y] 0:i64, %a
    %b: f32 = load[@x] 0:i64
    store[@y] 1:i64, %b
"""


@pytest.mark.parametrize(("y", "loads"), [(2 << 20, 1), ((1 << 20) + 396, 2), ((1 << 20) + 400, 1)])
def test_a_load_is_reused_only_across_stores_to_another_alias_class(y, loads):
    assert after(specialise_layout, RELOAD, launch(y=y)).count("load") == loads


def test_an_overlap_joins_only_the_arguments_that_it_concerns():
    function = parse("""
        kernel k(x: float32[1], y: float32[1], z: float32[1]) ndim=1
          %a: f32 = load[@x] 0:i64
          %b: f32 = load[@z] 0:i64
          store[@y] 0:i64, %a
          store[@y] 1:i64, %b
    """)
    result = specialise_layout(function, Assumptions([(1, 4096, 9, 1, 4100, 9, 1, 8192, 9, 1)]))
    assert list(map(result.is_alone, result.arguments)) == [False, False, True]


def test_constants_fold_and_a_cheap_branch_becomes_a_select():
    body = """
        %a: f32 = load[@x] 0:i64
        %c: bool = lt %a, 0.0:f32
        %r: f32 = if %c
          %k: f32 = fma 2.0:f32, 3.0:f32, 1.0:f32
          %n: f32 = mul %a, %k
          yield %n
        else
          yield %a
        store[@y] 0:i64, %r
    """
    assert after(lambda function: Simplifier(function).run(), body) == text("""
        %0: f32 = load[@x] 0:i64
        %1: bool = lt %0, 0.0:f32
        %2: f32 = mul %0, 7.0:f32
        %3: f32 = select %1, %2, %0
        store[@y] 0:i64, %3
    """)


def counting(stop, step="store[@y] %k, 1.0:f32"):
    return f"""
        %n: i64 = slot[2 x shape 0]
        loop 0:i64 as (%k: i64)
          %done: bool = le {stop}, %k
          break_if %done
          {step}
          %next: i64 = add %k, 1:i64
          yield %next
    """


def test_a_short_loop_is_unrolled():
    assert after(unroll, counting("2:i64")) == "store[@y] 0:i64, 1.0:f32\nstore[@y] 1:i64, 1.0:f32"
    assert "loop" in after(unroll, counting("%n"))


def test_a_fixed_load_leaves_its_loop_unless_the_loop_may_write_it():
    body = counting("%n", "%a: f32 = load[@x] 0:i64\n          store[@y] %k, %a")
    apart = "\n        argument @x: f32 class 0\n        argument @y: f32 class 1"
    assert re.search("load.*loop", after(hoist_loads, apart + body, lambda load: True), re.DOTALL)
    assert re.search("loop.*load", after(hoist_loads, body, lambda load: True), re.DOTALL)


@pytest.mark.parametrize(("size", "stays"), [(100, False), (101, True)])
def test_a_check_goes_if_the_launch_cannot_fail_it(size, stays):
    body = """
        fault @bounds: IndexError 'out of bounds'
        %i: i64 = global_id[0]
        %n: i64 = slot[2 x shape 0]
        %inside: bool = within %i, %n
        check[@bounds] %inside, %i
    """
    assert ("check" in after(remove_checks, body, launch(size))) == stays


def test_neighbouring_items_share_a_load():
    body = """
        argument @x: f32 class 0
        argument @y: f32 class 1
        %i: i64 = global_id[0]
        %j: i64 = add %i, 1:i64
        %a: f32 = load[@x] %i
        %b: f32 = load[@x] %j
        %s: f32 = add %a, %b
        store[@y] %i, %s
    """
    result = after(coarsen, body, 0, 4)
    assert (result.count("load"), result.count("store")) == (5, 4)


DIVISION = """
    %i: i64 = global_id[0]
    %q: i64 = floordiv %i, 3:i64
    store[@y] %q, 1.0:f32
"""


def test_an_id_is_divided_in_32_bits():
    assert after(narrow, DIVISION, launch()) == text("""
        %0: i32 = global_id[0]
        %1: u32 = cast %0
        %2: u32 = quot.exact %1, 3:u32
        %3: i32 = cast %2
        store[@y] %3, 1.0:f32
    """)


def test_floored_division_is_lowered_to_unsigned():
    result = after(lower, DIVISION, ())
    assert "floordiv" not in result and "u64 = quot" in result


CALLS = """
    routine @both as (%v: f32)
      %square: f32 = mul %v, %v
      %cube: f32 = mul %square, %v
      yield %square, %cube
    %a: f32 = load[@x] 0:i64
    %b: f32 = call[@both 0] %a
    %c: f32 = call[@both 1] %a
    %d: f32 = call[@both 0] %c
    store[@y] 0:i64, %b
    store[@y] 1:i64, %d
"""


def test_two_results_of_one_call_share_its_expansion():
    assert after(expansion.expand_calls, CALLS, 99) == text("""
        %0: f32 = load[@x] 0:i64
        %1: f32 = mul %0, %0
        %2: f32 = mul %1, %0
        %3: f32 = mul %2, %2
        store[@y] 0:i64, %1
        store[@y] 1:i64, %3
    """)


def test_a_kernel_that_would_grow_too_long_keeps_its_calls(monkeypatch):
    monkeypatch.setattr(expansion, "_SMALLEST_SHARED", 1)
    assert after(expansion.expand_calls, CALLS, 2).count("call[") == 3
    assert "call" not in after(expansion.expand_calls, CALLS, 3)


def test_a_barrier_under_a_varying_condition_gets_a_vote():
    body = """
        %j: i64 = local_id[0]
        %c: bool = lt %j, 99:i64
        if %c
          barrier
    """
    assert after(converge, body, head=f"{VECTORS} group=(8,) unsafe") == text("""
        %0: i64 = local_id[0]
        %1: bool = lt %0, 99:i64
        %2: bool = any %1
        if %2
          barrier
    """)


def test_a_store_outdates_only_the_loads_that_it_may_change():
    body = """
        %i: i64 = global_id[0]
        %next: i64 = add %i, 1:i64
        %a: f32 = load[@x] %next
        store[@x] %i, %a
        %b: f32 = load[@x] %next
        store[@x] 0:i64, %b
        %c: f32 = load[@x] %next
        store[@x] %i, %c
    """
    assert after(lambda function: Simplifier(function).run(), body).count("load") == 2
