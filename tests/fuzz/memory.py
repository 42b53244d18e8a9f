"""Arguments, tables, and indexes of the kinds that the optimiser looks for: affine, clamped, wrapped and wild."""

import math

import numpy as np

from fuzz.program import Array, Output
from fuzz.tree import FLOAT, INT, INTEGERS, TRUTH, dtype_of, typed


def new_input(cx, scope, type):
    ndim = cx.one_of(1, len(cx.size), len(cx.size), len(cx.size) + 1)
    partners = [output.name for output in cx.outputs if not output.alias_of and output.type == type]
    array = Array(cx.name("a"), type, [cx.one_of(1, 2, 3, 4) for _ in range(ndim)], grows=True)
    if partners and cx.chance(0.15):
        array.beside = cx.rng.choice(partners)
    cx.program.parameters[array.name] = array
    scope.readable.append(array)


def new_table(cx, scope, type):
    name, length = cx.name("TABLE"), cx.one_of(2, 5, 8, 16, 17, 32, 33, 64, 100, 128, 256, 512)
    high = 4 if cx.smooth else cx.one_of(16, 128, 256, 2**16, 2**31)
    formula = f"(k * {cx.rng.randrange(2**31)} >> 5) % {high} - {cx.one_of(0, 0, high // 2)}"
    if type == INT:
        cx.program.definitions[name] = f"{name} = tuple({formula} for k in range({length}))"
    else:
        values = f"np.array([{formula} for k in range({length})]).astype({type})"
        cx.program.definitions[name] = f"{name} = {values}\n{name}.flags.writeable = False"
    scope.readable.append(Array(name, type, [length]))


def new_output(cx, type, channels):
    ids, shape = [f"g{axis}" for axis in range(len(cx.size))], list(cx.size)
    style = cx.weighted({"plain": 8, "ghosts": 2, "reversed": 1, "transposed": 1, "flat": 2, "spread": 1})
    if style == "ghosts":
        ids, shape = [f"{place} + 1" for place in ids], [extent + 2 for extent in shape]
    elif style == "reversed":
        ids[-1] = f"n{len(ids) - 1} - 1 - {ids[-1]}"
    elif style == "transposed":
        ids, shape = ids[::-1], shape[::-1]
    elif style == "flat":
        ids, shape = [linear_id(cx)], [math.prod(shape)]
    elif style == "spread":
        ids[-1], shape[-1] = f"2 * {ids[-1]} + 1", 2 * shape[-1]
    layout = cx.one_of("last", "first", "merged") if channels > 1 else None
    if layout == "merged":
        ids[-1], shape[-1] = f"({ids[-1]}) * {channels} + c", shape[-1] * channels
    elif layout:
        ids, shape = ([*ids, "c"], [*shape, channels]) if layout == "last" else (["c", *ids], [channels, *shape])
    output = Output(cx.name("out"), type, tuple(shape), ", ".join(ids), channels)
    cx.program.parameters[output.name] = output
    cx.outputs.append(output)
    return output


def new_neighbourhood(cx, type, radius):
    """A new input, as a function from an offset along each axis to the text that reads that neighbour of the item."""
    border = cx.one_of("ghosts", "ghosts", "clamped", "wrapped", "tested", "mirrored")
    channels = cx.one_of([], [], [], [2], [3], [4])
    array = Array(cx.name("a"), type, [extent + 2 * radius * (border == "ghosts") for extent in cx.size] + channels)
    cx.program.parameters[array.name] = array
    extents = [cx.one_of(f"n{axis}", f"{array.name}.shape[{axis}]") for axis in range(len(cx.size))]
    template = {
        "ghosts": f"{{0}} + {radius - cx.chance(4 * cx.risk)}",
        "clamped": "min(max({0}, 0), {1} - 1)",
        "wrapped": "({0}) % {1}",
        "tested": "{0}",
        "mirrored": "min(abs({0}), {1} - 1)",
    }[border]

    def neighbour(offsets):
        places = [(f"g{axis} + {offset}", extents[axis]) for axis, offset in enumerate(offsets)]
        parts = [template.format(*place) for place in places] + [str(cx.rng.randrange(count)) for count in channels]
        text = f"{array.name}[{', '.join(parts)}]"
        inside = " and ".join(f"0 <= {place} < {extent}" for place, extent in places)
        return f"({text} if {inside} else {type}(1))" if border == "tested" else text

    return neighbour


def new_walk(cx, type, counter, count):
    """The text that reads a new input along one of its axes, which `counter` indexes itself or through another."""
    axis, step = cx.rng.randrange(len(cx.size)), cx.one_of(1, 1, 1, 2, 3)
    along = f"{step} * {counter}", step * count - step + 1 - cx.chance(4 * cx.risk)
    across = f"g{axis}", cx.size[axis]
    if cx.chance(0.2):
        places = Array(cx.name("a"), "np.int32", [count])
        cx.program.parameters[places.name] = places
        along = f"int({places.name}[{counter}])" + ("" if cx.chance(4 * cx.risk) else " % 11"), 11
    flat = f"{across[0]} * {along[1]} + {along[0]}", across[1] * along[1]
    sliding = f"{across[0]} + {along[0]}", across[1] + along[1] - 1
    axes = cx.one_of([along], [across, along], [along, across], [flat], [sliding]) if across[1] < 1000 else [sliding]
    array = Array(cx.name("a"), type, [extent for _, extent in axes])
    cx.program.parameters[array.name] = array
    return f"{array.name}[{', '.join(text for text, _ in axes)}]"


def new_alias(cx, output):
    """The same memory as another argument; for integers, perhaps with the other sign."""
    type = output.type
    if type in INTEGERS:
        type = cx.rng.choice([other for other in INTEGERS if dtype_of(other).itemsize == dtype_of(type).itemsize])
    alias = Output(cx.name("same"), type, output.shape, output.place, output.channels, output.name)
    cx.program.parameters[alias.name] = alias
    cx.outputs.append(alias)


def linear_id(cx):
    text = "g0"
    for axis in range(1, len(cx.size)):
        text = f"({text}) * n{axis} + g{axis}"
    return text


def own_element(cx, output, any_int):
    if output.channels > 1 and cx.chance(0.2):
        return typed(output.type, output.element(f"{{0}} % {output.channels}"), any_int())
    return typed(output.type, output.element(cx.rng.randrange(output.channels)))


def element(cx, scope, array, any_int):
    """`any_int` makes an expression of any value."""
    parts, children = [], []
    for axis in range(len(array.shape)):
        parts.append(index(cx, scope, array, axis).replace("{}", f"{{{len(children)}}}"))
        if "{" in parts[-1]:
            children.append(any_int())
    return typed(array.type, f"{array.name}[{cx.one_of(', ', ', ', '][').join(parts)}]", *children)


def index(cx, scope, array, axis):
    """An index that is in bounds, unless a risk is taken. `{}` in it stands for any `int`."""
    least = array.shape[axis]
    extent = f"{array.name}.shape[{axis}]" if axis else f"len({array.name})"
    style = cx.weighted({"affine": 8, "clamped": 2, "wrapped": 2, "wild": 3, "masked": 1, "constant": 2})
    if axis >= len(cx.size) and cx.chance(0.7):
        style = "constant"
    if style == "constant":
        return str(cx.rng.randrange(-min(least, 2), min(least, 4)))
    if style == "masked":
        return f"{{}} & {(1 << least.bit_length() - 1) - 1 + (cx.chance(3 * cx.risk) << 32)}"
    if style == "wild" or not scope.ranges:
        return f"{{}} % ({extent} + 1)" if cx.chance(cx.risk) else f"{{}} % {extent}"
    text, low, high = affine(cx, scope, axis)
    if style == "affine" and (array.grows or high - low < least) and fits_in_memory(array, axis, high - low + 3):
        shift = -low + (cx.one_of(0, 0, 1, 2) if array.grows else 0) - cx.chance(cx.risk)
        if array.grows:
            array.shape[axis] = max(least, high + shift + 1 - cx.chance(cx.risk))
        return f"{text} + {shift}" if shift else text
    if array.grows and axis < len(cx.size) and fits_in_memory(array, axis, cx.size[axis]):
        array.shape[axis] = max(least, cx.size[axis])
    text = f"{text} + {cx.rng.randint(-2, 2)}"
    if style == "wrapped":
        return f"({text}) % {extent}"
    return cx.one_of(
        f"min(max({text}, 0), {extent} - 1)",
        f"max(0, min({extent} - 1, {text}))",
        f"({text} if 0 <= {text} < {extent} else 0)",
    )


def fits_in_memory(array, axis, extent):
    return math.prod(array.shape) // array.shape[axis] * extent < 100_000


def affine(cx, scope, axis):
    """A sum of multiples of ids and counters, with its lowest and highest value."""
    names = list(scope.ranges)
    first = f"g{axis}" if f"g{axis}" in names and cx.chance(0.7) else cx.recent(names)
    terms = [(first, cx.one_of(1, 1, 1, 1, 1, 1, 2, 3, 4, -1))]
    if cx.chance(0.3):
        terms.append((cx.recent(names), cx.one_of(1, 1, -1, 2, 8)))
    text = " + ".join(name if factor == 1 else f"{factor} * {name}" for name, factor in terms)
    low, high = (sum(pick(factor * end for end in scope.ranges[name]) for name, factor in terms) for pick in (min, max))
    if cx.chance(0.07):
        divisor = cx.one_of(2, 3, 4)
        return f"({text}) // {divisor}", low // divisor, high // divisor
    return text, low, high


def literal(cx, type):
    """A Python number that fits `type`."""
    if type == TRUTH:
        return cx.one_of(True, False)
    if type == FLOAT or dtype_of(type).kind in "fc":
        if cx.smooth:
            return cx.one_of(0.0, 1.0, -1.0, 0.5, 2.0, 0.1, -0.75, 1, 2)
        return cx.one_of(0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, 3.0, -2.5, 255.0, 1e-3, 1e4, 1, 2, 7)
    limits = np.iinfo(dtype_of(type))
    if cx.smooth or cx.chance(0.75):
        return cx.one_of(0, 1, 1, 2, 3, 4, 5, 7, 8, 10, 15, 16, 31, 100, *([-1, -2, -7] if limits.min else []))
    near = cx.one_of(2**7, 2**8, 2**15, 2**16, 46341, 2**24, 2**28, 2**31, 2**31, 2**32, 2654435761, 2**40, 2**63)
    return min(max(near * cx.one_of(1, 1, -1) + cx.one_of(0, 0, -1, -1, 1, -40), limits.min), limits.max, 2**63 - 1)
