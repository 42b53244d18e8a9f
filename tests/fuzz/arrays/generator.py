"""From a seed to a kernel on whole arrays. Each item writes only its own part of each argument."""

import random

from fuzz.arrays.expressions import ArrayContext, Scope
from fuzz.arrays.shapes import LENGTHS, Axis, literal, subscript
from fuzz.arrays.statements import Statements
from fuzz.program import Program
from fuzz.tree import INTEGERS, TRUTH, statement

_COMMON_TYPES = ("np.int32", "np.int64", "np.float32", "np.float32", "np.float64")
_STEMS = {"none": 0.5, "one": 0.5, "short": 4, "medium": 2, "long": 3, "vast": 0.2}


def generate(seed, brief=False):
    """A brief kernel has fewer statements, and one launch."""
    rng = random.Random(seed)
    launches = [((rng.choice([1, 3, 5, 16, 19, 37, 64, 70]),), rng.randrange(10**6)) for _ in range(2)]
    as_if = rng.choices(["small", "large", "huge"], [3, 6, 1])[0]
    program = Program(launches[: 1 if brief or rng.random() < 0.75 else 2], None, as_if=as_if)
    is_exact = rng.random() < 0.7
    types = [rng.choice(_COMMON_TYPES if is_exact else ("np.float32", "np.float64"))] * 3
    types += rng.choices(
        [*_COMMON_TYPES, *INTEGERS, TRUTH, *["np.float16"] * (not is_exact)], k=rng.choice([0, 0, 1, 2])
    )
    depths = rng.choice([(0, 1), (0, 1, 1), (1, 1, 2), *[(0, 1, 2, 3)] * (not brief)])
    cx = ArrayContext(rng, program, types, 0.0, depths, is_exact=is_exact)
    write_kernel(cx, rng.choice([1, 2] if brief else [1, 2, 3, 3, 4, 6]), list(_STEMS))
    program.settings = {"KIND": "arrays", "IS_EXACT": is_exact}
    return program


def write_kernel(cx, count, stems):
    body, scope = cx.program.body.children, Scope([])
    cx.program.parameters["uniform"] = "data.length('short')"
    body += [statement("i = lw.global_id(0)"), *work(cx, scope, count, stems)]
    if cx.is_exact and cx.chance(0.06):
        body.append(_planted_fault(Statements(cx, scope)))
    for name, type in scope.variables.items():
        body.append(_result(cx, name, type))


def work(cx, scope, count, stems):
    """Statements that may use the names `i` and `uniform`."""
    cx.program.favoured = ("teams",)
    axes = [line for _ in range(cx.one_of(1, 1, 2, 2, 3)) for line in _new_axis(cx, scope, stems)]
    writer = Statements(cx, scope)
    return [*axes, writer.declare(), *(writer.any() for _ in range(count))]


def _new_axis(cx, scope, stems):
    """Its length is a literal, an integer argument, or that of an argument."""
    if cx.chance(0.3):
        scope.axes.append(literal(cx.one_of(2, 3, 3, 4)))
        return
    stem = cx.rng.choices(stems, [_STEMS[stem] for stem in stems])[0]
    name = cx.name(stem)
    scope.axes.append(Axis(name, *LENGTHS[stem]))
    if cx.chance(0.3):
        cx.program.parameters[name] = f"data.length({name!r})"
    else:
        ruler = cx.name("ruler")
        cx.program.parameters[ruler] = f"data.part({ruler!r}, np.int8, [{name!r}], None)"
        yield statement(f"{name} = len({ruler})")


def _planted_fault(writer):
    cx, type = writer.cx, writer.target_type()
    miss = f"int(i == {cx.one_of(0, 2, 'lw.global_size(0) - 1')})"
    templates = (
        f"_ = {{0}}[np.arange(len({{0}})) + {miss}]",
        f"_ = {{0}} * {{0}}[2 * {miss} :]",
        f"{{0}}[2 * {miss} :] = {{0}}",
        f"_ = {{0}}[: 1 - {miss}].max()",
        f"_ = {{0}}[np.ones(len({{0}}) + 1, bool)[1 - {miss} :]]",
    )
    return statement(cx.rng.choice(templates), writer.place(type))


def _result(cx, name, type):
    """Stores a variable, so that none of the work is dead."""
    out = cx.argument("out", type.shaped(*(axis.stored for axis in type.shape)))
    value = f"assert {name}.dtype == {type.dtype}\n"
    cuts = "".join(subscript(k, f": {name}.shape[{k}]") for k, axis in enumerate(type.shape) if axis.selector)
    return statement(f"{value}{out}{cuts} = {name}")
