"""Loops and look-ups as people write them, each of which has a pass of its own, and near misses of those."""

import random
import re
import textwrap

from fuzz import generator, memory, statements
from fuzz.context import Agreement, Context
from fuzz.expressions import Expressions, expression
from fuzz.program import Array, Program
from fuzz.tree import INT, INTEGERS, TRUTH, Block, statement


def generate(seed, brief=False):
    rng = random.Random(f"idioms {seed}")
    size = rng.choice([(rng.randint(1, 200),), (rng.randint(1, 3), rng.randint(30, 99)), (33, rng.randint(4, 40))])
    types = [INT, "np.float32", rng.choice([*INTEGERS, "np.float32", "np.float64", "np.float16"])]
    common = [sample, row_loop, whole_arrays, cases, pairs, ragged_nest, few_passes_act, digits]
    form = rng.choice([shared_list, row_again, padded_list, hidden_border, cut_window, best_few, *common, *common])
    if form is digits:
        size = (rng.choice([1, 2, 3, 5]) * rng.choice([2, 4, 7, 9]) * rng.choice([3, 8, 17, 20, 32]),)
    program = Program([(size, rng.randrange(10**6))], None, as_if="large")
    splits = ("common passes",)
    favoured = {row_loop: ("teams",), pairs: splits, padded_list: splits, ragged_nest: ("resume",)}
    favoured |= {few_passes_act: ("sift",), digits: ("rows",)}
    program.favoured = favoured.get(form, ("patches",))
    cx = Context(rng, program, list(dict.fromkeys(types)), rng.choice([0, 0, 0.1]), (0, 1), more={form: 1.0})
    generator.write_kernel(cx, brief)
    if form is digits:  # Its rows need not divide another size.
        program.launches.append(((rng.choice([size[0] // 2, size[0] // 3, rng.randint(1, size[0])]),), seed))
    return program


def _input(cx, type, *shape):
    array = Array(cx.name("a"), type, list(shape))
    cx.program.parameters[array.name] = array
    return array.name


def _loop_scope(scope, counter, most):
    inner = scope.inner(agreement=Agreement.NONE, may_break=None, passes=30)
    inner.values[counter], inner.ranges[counter] = INT, (0, most - 1)
    return inner


def sample(cx, scope):
    """Neighbouring elements around a place that comes from a float."""
    type, length, channels = cx.rng.choice(cx.stored_types), cx.one_of(1, 2, 7, 64, 300, 1500), cx.one_of(1, 1, 1, 2, 3)
    array, place, name = _input(cx, type, 3, length, channels), cx.name("place"), cx.name("v")
    scaled = f"np.float32(g{len(cx.size) - 1}) * {cx.one_of(0.3, 0.5, 1.7, 2.5, -0.4, 3e7)} + {cx.one_of(0, -3, 0.5)}"
    position = cx.one_of(scaled, scaled, "{0}", f"({scaled} if {{2}} else {{0}})")
    whole = cx.one_of("int(#)", "math.floor(#)", "int(np.int32(#))").replace("#", position)
    whole = cx.one_of(whole, whole, whole, f"g{len(cx.size) - 1} // {cx.one_of(2, 3)}")
    border = cx.one_of("min(max(#, 0), @ - 1)", "min(max(#, 0), @ - 1)", "(#) % @", "(# if 0 <= # < @ else 0)")
    border = ("min(#, @ - 1)" if cx.chance(4 * cx.risk) else border).replace("@", f"{array}.shape[1]")
    steps = cx.one_of((0,), (0, 1), (0, 1), (1, 0), (-1, 0, 1), (0, 2))
    rows = cx.one_of(["0"], ["0"], ["uniform % 3"], ["{1} % 3"], ["{1} % 3", "g0 % 3"])
    taps = [
        f"{array}[{row}, {border.replace('#', f'{place} + {step}')}, {channel}]"
        for row in rows
        for step in steps
        for channel in range(channels)
    ]
    children = expression(cx, scope, "np.float32"), Expressions(cx, scope).some_int(), expression(cx, scope, TRUTH)
    scope.variables[name], scope.values[place] = type, INT
    lines = (f"{name} = {name} * {type}(3) + {tap}" for tap in taps[1:])
    return statement("\n".join([f"{place} = {whole}", f"{name} = {taps[0]}", *lines]), *children)


def digits(cx, scope):
    """Places along several axes, taken from a flat id in the usual ways. Not every divisor fits the others."""
    type, name, left, lengths = cx.rng.choice(cx.stored_types), cx.name("v"), cx.size[0], []
    for _ in range(cx.one_of(1, 1, 2, 3)):
        fitting = [length for length in range(1, left + 1) if left % length == 0]
        lengths.append(cx.rng.choice(fitting) + cx.chance(0.1))
        left = max(left // lengths[-1], 1)
    array = _input(cx, type, cx.size[0], *lengths[::-1])
    sizes = [cx.one_of(str(length), f"{array}.shape[-{k + 1}]") for k, length in enumerate(lengths)]
    rest, places, lines = cx.name("rest"), [cx.name("place") for _ in lengths], []
    for k, (place, size) in enumerate(zip(places, sizes, strict=True)):
        below, within = " * ".join(["1", *sizes[:k]]), " * ".join(sizes[k::-1])
        lines += cx.one_of(
            [f"{rest}, {place} = divmod({rest}, {size})"],
            [f"{place} = {rest} - {rest} // {size} * {size}", f"{rest} //= {size}"],
            [f"{place} = g0 // ({below}) % {size}", f"{rest} = g0 // ({within})"],
            [f"{place} = int(np.int32(g0) % ({within}) // ({below}))", f"{rest} //= {size}"],
        )
    beside = [
        cx.one_of(place, f"max({place} - 1, 0)", f"({place} + 1) % {size}", f"{place} + {int(cx.chance(cx.risk))}")
        for place, size in zip(places, sizes, strict=True)
    ]
    here, there = (f"{array}[{rest}, {', '.join(each[::-1])}]" for each in (places, beside))
    scope.variables[name] = type
    scope.values.update(dict.fromkeys([rest, *places], INT))
    return statement("\n".join([f"{rest} = g0", *lines, f"{name} = {here} * {type}(3) + {there}"]))


def hidden_border(cx, scope):
    """A `while`, a mask, `abs` or a remainder brings a neighbour's place back inside its array."""
    type, name, place, axis = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("place"), len(cx.size) - 1
    array, shifts = _input(cx, type, max(cx.size[axis] - cx.one_of(0, 0, 1, 9), 1)), _input(cx, "np.int64", 3)
    step = cx.one_of(f"{place} = -{place} - 1 if {place} < 0 else 2 * @ - 1 - {place}", f"{place} %= @")
    loop = cx.one_of(
        f"while {place} < 0 or {place} >= @:\n    {step}\n    {name} += {{0}}",
        f"while {place} >= @:\n    {place} -= @\nwhile {place} < 0:\n    {place} += @",
        f"{place} = ({place} + @) % @",
        f"{place} = ({place} & {(1 << cx.size[axis].bit_length()) - 1}) % @",
        f"{place} = min(abs({place}), @ - 1)",
        f"{place} = ({place} {cx.one_of('+', '-')} int({shifts}[uniform % 3]){cx.one_of('', '', ' // 2**58')}) % @",
    ).replace("@", f"len({array})")
    child = expression(cx, scope, type, 0)
    scope.variables[name], scope.values[place] = type, INT
    first = f"{name}, {place} = {type}(1), g{axis} + {cx.one_of(-2, -1, 0, 1, 3)}"
    return statement(f"{first}\n{loop}\n{name} += {array}[{place}]", child)


def cut_window(cx, scope):
    """A slice around the item or around any place, which the array's ends cut short."""
    type, name, window = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("window")
    array, radius = _input(cx, type, *(length + cx.one_of(0, 0, 2) for length in cx.size)), cx.one_of(1, 2, 3)
    places = [
        cx.one_of(f"g{axis}", f"g{axis}", f"({{0}} % {length})", f"np.int32(g{axis})")
        for axis, length in enumerate(cx.size)
    ]
    forms = ["max(# - R, 0) : # + R + 1", "# : # + R + 1", "max(# - R, 0) : min(# + 1, @)", "# : # + min(R + 1, @ - #)"]
    forms += ["# - min(#, R) : # + 1", "# - min(R, #, @ - 1 - #) : # + min(R, #, @ - 1 - #) + 1"]
    forms += ["# - R : # + 1"] * cx.chance(4 * cx.risk)
    slices = [
        cx.rng.choice(forms).replace("#", place).replace("@", f"{array}.shape[{axis}]")
        for axis, place in enumerate(places)
    ]
    whole = cx.one_of("#.sum()", "#.max()", "(# * #).min()", "np.sort(#.ravel())[#.size // 2]", "#.cumsum()[-1]")
    lines = [
        f"{window} = {array}[{', '.join(slices).replace('R', str(radius))}]",
        f"{name} = {whole.replace('#', window)} + {window}.size",
    ]
    child = Expressions(cx, scope).some_int()
    scope.variables[name] = type
    return statement("\n".join([*lines, f"{name} = {type}({name})"]), child)


def best_few(cx, scope):
    """Keeps the least of some values in order, with where each came from, in one of the usual ways."""
    type, name, counter, size = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("k"), cx.one_of(1, 2, 5, 8)
    values = _input(cx, type, cx.one_of(3, 20), cx.size[-1])
    last = size - 1 + cx.chance(cx.risk)
    insertion = cx.one_of(
        f"at = {last}\nwhile at > 0 and best[at - 1] > new:\n    best[at], whence[at] = best[at - 1], whence[at - 1]\n"
        f"    at -= 1\nbest[at], whence[at] = new, {counter}",
        f"at = {last - 1}\nwhile at >= 0 and best[at] > new:\n    best[at + 1] = best[at]\n    at -= 1\n"
        f"best[at + 1] = new\nwhence[0] += at",
        f"for at in range({last}, 0, -1):\n    if best[at - 1] <= new:\n        break\n"
        f"    best[at], best[at - 1] = best[at - 1], new\n    whence[at] = {counter}",
        f"for at in range({last + 1}):\n    if new < best[at]:\n        best[at], whence[at] = new, {counter}\n"
        "        break",
    )
    insertion = cx.one_of(insertion, f"if new < best[-1]:\n{textwrap.indent(insertion, '    ')}")
    lines = [
        f"best, whence = lw.private_array({size}, {type}), lw.private_array({size}, np.int32)",
        f"for at in range({size}):\n    best[at] = {values}[at % 3, 0]",
        f"for {counter} in range(len({values})):\n    new = {values}[{counter}, g{len(cx.size) - 1}]",
        textwrap.indent(insertion, "    "),
        f"{name} = {type}(0)\nfor at in range({size}):",
        f"    {name} = {name} * {type}(3) + best[at] + {type}(whence[at] & 63)",
    ]
    own = {word: cx.name(word) for word in ("best", "whence", "at", "new")}
    scope.variables[name] = type
    return statement(re.sub(r"\b(best|whence|at|new)\b", lambda word: own[word[0]], "\n".join(lines)))


def shared_list(cx, scope):
    """Runs of neighbours walk the same stretch of an array."""
    type, name, counter, cell = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("k"), cx.name("cell")
    ends, values, inner = _input(cx, "np.uint8", 500, 2), _input(cx, type, 3, 24), _loop_scope(scope, counter, 24)
    place = cx.one_of(f"g{len(cx.size) - 1} // {cx.one_of(1, 3, 5, 11, 40)}", "{0} % 2", "{0} % 500")
    start = cx.one_of("0", f"int({ends}[{cell}, 0]) % 12")
    stop = f"int({ends}[{cell}, 1]) % {25 + cx.chance(4 * cx.risk)}"
    term = f"{values}[{cx.one_of(0, 0, f'{cell} % 3', 'g0 % 3')}, {counter}]"
    tail = cx.one_of("", "", "\n    if {2}:\n        break")
    children = Expressions(cx, scope).some_int(), expression(cx, inner, type, 0), expression(cx, inner, TRUTH, 1)
    scope.variables[name] = type
    loop = f"for {counter} in range({start}, {stop}):\n    {name} += {term} * {{1}}{tail}"
    return statement(f"{cell} = {place}\n{name} = {type}(0)\n{loop}", *children)


def padded_list(cx, scope):
    """Each item goes down its own column as far as its count says, and appends some of what it meets."""
    type, name, counter, kept = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("k"), cx.name("kept")
    item = f"g{len(cx.size) - 1}"
    counts, values = _input(cx, "np.uint8", cx.size[-1]), _input(cx, type, 40, cx.size[-1])
    out, inner = memory.new_output(cx, type, 40), _loop_scope(scope, counter, 40)
    least, spread = cx.one_of((0, 41), (30, 11), (33, 3), (-2, 9))
    stop = f"{least + cx.chance(4 * cx.risk)} + int({counts}[{item}]) % {spread}"
    step = f"{name} = {name} * {type}(3) + {values}[{counter}, {item}]"
    append = f"if {{0}}:\n        {out.element(kept)} = {name}\n        {kept} += 1"
    children = [expression(cx, inner, TRUTH, 1)]
    scope.variables[name], scope.values[kept] = type, INT
    loop = f"for {counter} in range({cx.one_of(0, 0, 'uniform % 40')}, {stop}):\n    {step}\n    {append}"
    return statement(f"{name}, {kept} = {type}(0), 0\n{loop}", *children)


def few_passes_act(cx, scope):
    """Tests, which may fault or depend on earlier passes, pick some passes of a loop for any statements."""
    type, name, counter, item = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("k"), f"g{len(cx.size) - 1}"
    length, inner = cx.one_of(7, 32, 33, 75), _loop_scope(scope, counter, 75)
    values, keys = _input(cx, type, length), _input(cx, "np.uint8", length + cx.one_of(0, 0, 0, -cx.chance(cx.risk)))
    own = f"{{0}} % {length + 1}"
    passes = cx.one_of(f"len({values})", f"len({values})", own, f"{item} // 9 % 5, {own}", f"2, len({values})")
    pick = f"(int({keys}[{counter}]) + {item}) % {cx.one_of(2, 5, 40)} != 0"
    tests = [pick, *cx.rng.sample([f"{counter} == {item}", "{1}", f"{name} % 5 == 4"], cx.one_of(0, 0, 1, 2))]
    cx.rng.shuffle(tests)
    children = Expressions(cx, scope).some_int(), expression(cx, inner, TRUTH, 1), statements.block(cx, inner)
    loop = f"{name} = ({name} * 3 + {counter}) % 1000\n{{2}}"
    for test in tests:
        indented = loop.replace("\n", "\n    ")
        loop = cx.one_of(f"if {test}:\n    continue\n{loop}", f"if not ({test}):\n    {indented}")
    scope.variables[name] = INT
    return statement(f"{name} = 0\nfor {counter} in range({passes}):\n{textwrap.indent(loop, '    ')}", *children)


def ragged_nest(cx, scope, levels=None):
    """Loops in loops, of other lengths in each pass and each item, with any statements before and after the inner."""
    levels, counter, trail = levels or cx.one_of(2, 2, 3), cx.name("k"), cx.name("trail")
    inner = scope.inner(agreement=Agreement.NONE, may_break=Agreement.NONE, passes=30)
    inner.values[counter], inner.ranges[counter] = INT, (0, 5)
    item = f"g{len(cx.size) - 1}"
    count = cx.one_of(*[f"({{0}} % 7 + {item} * {item} // 3) % 6"] * 2, *["3 + uniform % 3"] * (levels > 1))
    header = cx.one_of(
        f"for {counter} in range({count}):",
        f"{counter} = 0\nwhile {counter} < {count}:\n    {counter} += 1",
        f"{counter} = 0\nwhile True:\n    {counter} += 1\n    if {counter} >= {count}:\n        break",
    )
    length, body = Expressions(cx, scope).some_int(), [statements.block(cx, inner, 1)]
    if levels > 1:
        test, side = expression(cx, inner, TRUTH, 1), inner.inner()
        around = cx.one_of("{0}", "{0}", "if {1}:\n    {0}", "if {1}:\n    pass\nelse:\n    {0}")
        body.append(statement(around, ragged_nest(cx, inner if around == "{0}" else side, levels - 1), test))
        body += [statements.leave(cx, inner)] * cx.chance(0.4) + [statements.block(cx, inner, 1)]
    scope.variables[trail] = INT
    step = f"{trail} = ({trail} * 7 + {counter}) % 1000"
    return statement(f"{trail} = 1\n{header}\n    {{1}}\n    {step}", length, Block(body))


def row_again(cx, scope):
    """Each pass of an outer loop reads the item's own row."""
    type, name, outer, counter = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("k"), cx.name("k")
    length = cx.rng.randint(17, 34)
    rows = _input(cx, type, cx.size[-1], length + 1)
    column = cx.one_of(counter, counter, f"{counter} + 1", f"{counter} + {outer} % 2")
    header = f"for {outer} in range({cx.one_of('20 + uniform % 2', '{0} % 3')}):"
    inner = f"for {counter} in range({cx.one_of(0, 1)}, {rows}.shape[1] - 1):"
    step = f"{name} = {name} * {type}(3) + {rows}[g{len(cx.size) - 1}, {column}]"
    children = [Expressions(cx, scope).some_int()]
    scope.variables[name] = type
    return statement(f"{name} = {type}(0)\n{header}\n    {inner}\n        {step}", *children)


def row_loop(cx, scope):
    """A loop fills the item's own row. Its passes may need each other, and may run off an array's end."""
    type, counter, length = cx.rng.choice(cx.stored_types), cx.name("k"), cx.one_of(5, 19, 32, 45, 70)
    row, inner = memory.new_output(cx, type, length), _loop_scope(scope, counter, length)
    places = [counter] * 4 + [f"({length - 1} - {counter})", f"({counter} // 2)", f"max({counter} - 1, 0)", "0"]
    source = f"{_input(cx, type, length + 2 - 2 * cx.chance(4 * cx.risk))}[{counter} + {cx.one_of(0, 1, '{0} % 3')}]"
    value = cx.one_of(source, "{1}", f"{source} + {{1}}", f"{source} - {row.element(cx.rng.choice(places))}")
    step = f"{row.element(cx.rng.choice(places))} {cx.one_of('', '', '+')}= {value}"
    step = cx.one_of(step, step, f"if {{2}}:\n        {step}")
    stop = cx.one_of(length, length, f"{{0}} % {length + 1}")
    passes = cx.one_of(stop, stop, f"1, {stop}", f"{{0}} % 4, {stop}, {cx.one_of(1, 2, 3)}", f"{stop} - 1, -1, -1")
    children = Expressions(cx, scope).some_int(), expression(cx, inner, type, 1), expression(cx, inner, TRUTH, 1)
    after = f"{row.element(0)} += {row.element(length - 1)}"
    return statement(f"for {counter} in range({passes}):\n    {step}\n{after}", *children)


def whole_arrays(cx, scope):
    """Windows, planes, products with the item's own row, a loop's state, and a sum before and after a store."""
    name, state, counter, item = cx.name("v"), cx.name("state"), cx.name("k"), f"g{len(cx.size) - 1}"
    count, length, height = cx.size[-1], cx.one_of(9, 17, 24, 33), cx.one_of(2, 3, 18)
    own, plane = f"{_input(cx, 'np.int64', count, length)}[{item}]", _input(cx, "np.int64", height, length)
    width, step = (
        cx.one_of(f"{plane}.shape[0]", "5", "(uniform & 7)", f"(uniform % 5 - {int(cx.risk > 0)})"),
        cx.one_of(1, 1, 2),
    )
    image = _input(cx, "np.int64", 20, step * count + cx.one_of(20, 20, 2))
    passes, change = f"for {counter} in range({cx.one_of(3, '{0} % 3')}):\n   ", cx.one_of("@[2] += 1", "pass")
    lines = cx.one_of(
        f"# = {image}[1 : 1 + {width}, {step} * {item} : {step} * {item} + {width}].sum()",
        f"# = ({_input(cx, 'np.int64', count, height, length)}[{item}, {cx.one_of(':', '1:', ':, 1:')}] * 3).sum()",
        f"# = {cx.one_of(f'{plane}.dot({own})', f'(({plane} - {own}) ** 2).sum(axis=1)')}.max()",
        f"# = np.int64(0)\n{passes} # = # * 3 + ({plane}[{counter} % 2] * {own}).sum()",
        f"@ = {own}\n{passes} @ = @[::-1] * 3 + @.sum()\n# = @[1] ^ {own}[1]",
        f"@ = {own} + 1\n{passes} if {{1}}:\n        @ = @ * 5\n    {change}\n# = @.sum()",
        f"@ = {own}.copy()\n# = @.sum()\n{change}\n# = # * 3 + @.sum()",
    )
    children = Expressions(cx, scope).some_int(), expression(cx, scope, TRUTH)
    scope.variables[name] = "np.int64"
    return statement(lines.replace("#", name).replace("@", state), *children)


def _guarded_read(cx, type):
    """A condition, and a read that is valid where that holds, and perhaps everywhere."""
    item, count, shift = f"g{len(cx.size) - 1}", cx.size[-1], cx.one_of(0, 0, 1, 2, -1)
    length = max(count + cx.one_of(0, 0, 2, -1, -9), 1)
    array = _input(cx, type, *(cx.size[:-1] if cx.chance(0.5) else ()), length, cx.one_of(1, 1, 3))
    rows = "g0, " * (len(cx.program.parameters[array].shape) == 3)
    return f"0 <= {item} + {shift} < {array}.shape[-2]", f"{array}[{rows}{item} + {shift}, -1]"


def cases(cx, scope):
    """The sides of branches, and loops that end early, assign the item's own elements."""
    type, counter = cx.rng.choice(cx.stored_types), cx.name("k")
    out, (is_valid, read) = memory.new_output(cx, type, cx.one_of(1, 1, 3)), _guarded_read(cx, type)

    def assignment(value):
        return f"{out.element(cx.rng.randrange(out.channels))} {cx.one_of('', '', '+')}= {value}"

    first, second, third = (cx.one_of(assignment(value), assignment(value), "pass") for value in (read, "{1}", "{1}"))
    chain = f"if {is_valid} and {{2}}:\n    {first}\nelif {{3}}:\n    {second}\nelse:\n    {third}"
    root = cx.one_of("np.sqrt(np.float32(#))", "abs(np.float64(#) + 1.5j)", "np.hypot(np.float32(#), np.float32(0))")
    near = f"{root.replace('#', '{1}')} {cx.one_of('<', '<=', '>', '>=')} {cx.one_of(2, 1, 2.5, 0.1, 3)}"
    chain = chain.replace("{3}", cx.one_of("{3}", near))
    chosen = assignment(f"({read} if {is_valid} and {{2}} else {{1}})")
    ending = cx.one_of("break", "continue", "pass")
    loop = f"for {counter} in range({cx.one_of('{0} % 4', '70', 'uniform % 3')}):\n    if {is_valid} and {{2}}:"
    loop += f"\n        {first}\n        {ending}\n    {second}"
    lines = cx.rng.sample([assignment("{1}"), chain, chosen, loop], cx.rng.randint(1, 3))
    truths = (expression(cx, scope, TRUTH, 1) for _ in range(2))
    return statement("\n".join(lines), Expressions(cx, scope).some_int(), expression(cx, scope, type, 1), *truths)


def pairs(cx, scope):
    """Each item meets the others, or those before or after it, and passes over some."""
    type, name, other, counter = cx.rng.choice(cx.stored_types), cx.name("v"), cx.name("v"), cx.name("k")
    item, count, (is_valid, read) = f"g{len(cx.size) - 1}", cx.size[-1], _guarded_read(cx, type)
    values, inner = _input(cx, type, count), _loop_scope(scope, counter, count)
    passes = cx.one_of(f"len({values})", f"{item} + 1, len({values})", item, f"{item}, {count // 2}", f"3, {item} + 1")
    tests = [f"{counter} == {item}", f"not {is_valid}", "{0}", f"{values}[{counter}] < {name}"]
    lines = [f"if {test}:\n        continue" for test in cx.rng.sample(tests, cx.rng.randint(0, 3))]
    lines.insert(cx.rng.randint(0, len(lines)), f"{other} += {values}[{counter}]")
    lines.append(f"if {is_valid}:\n        {name} = {name} * {type}(3) + {read}")
    lines.append(f"    if {{1}}:\n            {other} = max({other}, {name}) - {read}")
    children = [expression(cx, inner, TRUTH, 1) for _ in range(2)]
    scope.variables[name] = type
    loop = "\n    ".join([f"for {counter} in range({passes}):", *lines])
    return statement(f"{name} = {other} = {type}(0)\n{loop}\n{name} += {other}", *children)
