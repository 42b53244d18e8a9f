"""From a seed to a kernel that takes derivatives, or to one whose launches are differentiated."""

import random

from fuzz import generator as scalars
from fuzz import memory
from fuzz.arrays import generator as arrays
from fuzz.arrays.expressions import ArrayContext
from fuzz.arrays.helpers import call_on_arrays
from fuzz.context import Context
from fuzz.expressions import Expressions, expression
from fuzz.gradients import inside
from fuzz.program import Array
from fuzz.tree import FLOAT, INT, RECORD, statement

_SMOOTH = (
    *(f"np.{name}({{0}})" for name in "sin cos tanh arctan arcsinh sin tanh abs negative square floor".split()),
    *(f"np.{name}(abs({{0}}) + 1.25)" for name in "sqrt log log2 log10 log1p cbrt reciprocal arccosh".split()),
    *(f"np.{name}(np.sin({{0}}) / 2)" for name in "exp exp2 expm1 tan sinh cosh arcsin arccos arctanh".split()),
    *(f"np.{name}({{0}}, {{1}} + 0.3)" for name in "hypot logaddexp maximum minimum fmax copysign".split()),
    "np.arctan2({0}, abs({1}) + 0.5)",
    "np.power(abs({0}) + 0.5, np.sin({1}))",
    "np.remainder({0}, abs({1}) + 0.7)",
    "np.sin({0}) ** 3",
    "np.clip({0}, -0.3, 0.8)",
    "np.where({0} > 0.01, np.sqrt({0}), {1})",
    "lw.fma({0}, {1}, {2})",
    "lw.stop_gradient({0} + 0.3) * {1}",
)
_BENT = """\
@lw.custom_vjp
def bent(x, y):
    return x * y + 0.3


def bent_forward(x, y):
    return bent(x, y), (x, y)


def bent_backward(kept, cotangent):
    return cotangent * np.cos(kept[1]), 2 * cotangent * kept[0]


bent.defvjp(bent_forward, bent_backward)"""


def with_derivatives(seed, brief=False):
    """One plain launch."""
    rng = random.Random(seed)
    program = _program(rng, has_groups=rng.random() < 0.3, most_items=12, modes=())
    return _of_scalars(rng, program, True, {inside.of_scalars: 2} if rng.random() < 0.6 else {inside.of_arrays: 1})


def differentiated(seed, brief=False):
    rng = random.Random(seed)
    modes = rng.choice([("vjp",)] * 3 + [("jvp",) if brief else ("vjp", "jvp")])
    if rng.random() < 0.3:
        return _of_arrays(rng, _program(rng, False, 5, modes, most_axes=1), brief)
    program = _program(rng, rng.random() < 0.3, rng.choice([20, 20, 40, 90]), modes)
    more = rng.choice([{}, {}, {}, {}, {scatter: 2}, {scatter: 2}, {inside.of_scalars: 1}, {call_on_arrays: 0.5}])
    return _of_scalars(rng, program, brief, more)


def _program(rng, has_groups, most_items, modes, most_axes=3):
    program = scalars.short_launch(rng, has_groups, most_items, most_axes)
    is_forward = "jvp" in modes or rng.random() < 0.6
    program.settings = {"KIND": "gradients", "MODES": modes, "IS_FORWARD": is_forward, "REPEATS": rng.choice([1, 1, 2])}
    return program


def _floats(rng):
    return rng.choice([["np.float64"]] * 4 + [["np.float32"]] * 2 + [["np.float32", "np.float64"]])


def _of_scalars(rng, program, brief, more):
    floats = _floats(rng)
    others = rng.choice([[], [], [], [], [FLOAT], [RECORD], ["np.int32"], ["np.complex128"]])
    depths = (0, 1, 1) if brief else rng.choice([(0, 1, 1), (1, 1, 2), (0, 1, 2, 3)])
    smooth = _SMOOTH + ("bent({0}, {1})",) * (0 if program.settings["IS_FORWARD"] else 8)
    cx = Context(rng, program, [INT, *floats, *others], 0.0, depths, more=more, smooth=smooth)
    # These use an atomic's old value, or a type that the kernel lacks, or hold no float.
    cx.tastes = {"own_atomic": 0, "lone_update": 0, "atomic": 0.1, "shared_update": 0.1, "float_function": 2}
    program.definitions["bent"] = _BENT
    program.settings["PRECISION"] = floats[0].removeprefix("np.")
    scalars.write_kernel(cx, brief)
    return program


def _of_arrays(rng, program, brief):
    floats = _floats(rng)
    depths = rng.choice([(0, 1), (0, 1, 1), *[(1, 1, 2)] * (not brief)])
    cx = ArrayContext(rng, program, [*floats * 5, "np.int32"], 0.0, depths, is_exact=False, most_elements=150)
    program.settings["PRECISION"] = floats[0].removeprefix("np.")
    arrays.write_kernel(cx, rng.choice([1, 2] if brief else [1, 2, 3, 4]), ["none", "one", "short", "medium", "long"])
    return program


def scatter(cx, scope):
    """Items collide on floats."""
    cells = Array(cx.name("cells"), cx.types[1], [cx.one_of(1, 3, 16)], grows=cx.chance(0.5))
    cx.program.parameters[cells.name] = cells
    place = memory.element(cx, scope, cells, Expressions(cx, scope).some_int)
    index, value = place.template.removeprefix(f"{cells.name}[").removesuffix("]"), f"{{{len(place.children)}}}"
    templates = f"lw.atomic.add({cells.name}, {index}, {value})", f"{place.template} {cx.one_of('+', '-')}= {value}"
    return statement(cx.rng.choice(templates), *place.children, expression(cx, scope, cells.type))
