"""Random statements. Every loop is bounded, and items write one element only in ways that commute."""

import math

from fuzz import groups, memory
from fuzz.context import Agreement, Scope
from fuzz.expressions import Expressions, expression
from fuzz.program import Array
from fuzz.tree import COMPLEX, FLOAT, FLOATS, INT, INTEGERS, RECORD, TRUTH, Block, statement, typed

_MOST_PASSES = 30


def block(cx, scope, count=None):
    """It adds what it declares to `scope`."""
    return Block(any_statement(cx, scope) for _ in range(count or cx.one_of(1, 1, 2, 2, 3)))


def any_statement(cx, scope):
    nests = 0.5**scope.depth * (scope.depth < 4)
    loops = nests * (scope.passes * 2 <= _MOST_PASSES)
    forms = {declare: 2, assign: 5, branch: 4 * nests, range_loop: 2.5 * loops, while_loop: 1.5 * loops}
    forms |= {search_loop: 0.8 * loops * (scope.passes < 4)}
    forms |= {array_loop: 0.7 * loops, private_array: 0.8, view: 0.5, leave: 2.5 * (scope.depth > 0)}
    forms |= {store_private: 2 * bool(scope.private), nested_function: 0.5 * (scope.depth == 0)}
    if scope.in_kernel:
        forms |= cx.more if scope.passes < 5 else {}
        forms |= {unpack: 0.7, own_atomic: 0.5, long_loop: 0.3 * (scope.passes == 1)}
        forms |= {
            store: 3,
            reread: nests,
            stencil: 0.5 * (scope.passes == 1),
            atomic: 1.5 * cx.program.every_item_counts,
            shared_update: 2 * cx.program.every_item_counts,
            lone_update: cx.program.every_item_counts,
        }
    if scope.agreement < Agreement.NONE:
        forms[lambda cx, scope: groups.any_statement(cx, scope, block)] = 9 * nests + 1
    return cx.weighted(forms)(cx, scope)


def declare(cx, scope, type=None):
    name, type = cx.name("v"), type or cx.rng.choice(cx.types)
    value = expression(cx, scope, type)
    scope.variables[name] = type
    return statement(f"{name} = {{0}}", value)


def assign(cx, scope):
    if not scope.variables:
        return declare(cx, scope)
    name, other = (cx.rng.choice(list(scope.variables)) for _ in range(2))
    type = scope.variables[name]
    if cx.chance(0.15):
        values = (expression(cx, scope, scope.variables[target], 1) for target in (name, other))
        return statement(f"{name}, {other} = {{0}}, {{1}}", *values)
    return statement(f"{name} {update_symbol(cx, type)}= {{0}}", expression(cx, scope, type))


def update_symbol(cx, type):
    if type in (TRUTH, RECORD):
        return cx.one_of("", "^" if type == TRUTH else "+")
    return cx.one_of("", "+", "+", "-", "^" if type == INT or type in INTEGERS else "*")


def store_in(cx, scope, element):
    """The element is no child of the statement, so that the shrinker keeps it an element."""
    type, symbol = element.type, update_symbol(cx, element.type) if cx.chance(0.5) else ""
    others = [other for other in cx.real_types if other not in (INT, FLOAT)]
    if not symbol and others and cx.chance(0.2):
        type = cx.rng.choice(others)
    target = f"{element.template} {symbol}= {{{len(element.children)}}}"
    return statement(target, *element.children, expression(cx, scope, type))


def store(cx, scope):
    return store_in(cx, scope, memory.own_element(cx, cx.rng.choice(cx.outputs), Expressions(cx, scope).some_int))


def reread(cx, scope):
    """Reads one element before and after a store that may change it, perhaps through another argument."""
    output, name, numbers = cx.rng.choice(cx.outputs), cx.name("v"), Expressions(cx, scope)
    twins = [other for other in cx.outputs if (other.alias_of or other.name) == (output.alias_of or output.name)]
    element = output.element(cx.rng.randrange(output.channels))
    change = store_in(cx, scope, memory.own_element(cx, cx.rng.choice(twins), numbers.some_int))
    around = cx.one_of("{0}", "if {1}:\n    {0}", "for _ in range({2} % 3):\n    {0}")
    children = change, numbers.truth(1), numbers.some_int()
    scope.variables[name] = output.type
    return statement(
        f"{name} = {element}\n{around}\n{name} {'^' if output.type == TRUTH else '+'}= {element}", *children
    )


def store_private(cx, scope):
    return store_in(cx, scope, memory.element(cx, scope, cx.recent(scope.private), Expressions(cx, scope).some_int))


def private_array(cx, scope):
    array = Array(cx.name("p"), cx.rng.choice(cx.stored_types), cx.one_of([1], [3], [4], [8], [21], [70], [2, 3]))
    numbers = Expressions(cx, scope)
    stores = Block(store_in(cx, scope, memory.element(cx, scope, array, numbers.some_int)) for _ in range(2))
    scope.private.append(array)
    return statement(f"{array.name} = lw.private_array({tuple(array.shape)}, {array.type})\n{{0}}", stores)


def unpack(cx, scope):
    """Neighbouring elements from anywhere in a new input, as when a pixel is looked up."""
    names = [cx.name("v") for _ in range(cx.one_of(2, 3, 3, 4))]
    array = Array(cx.name("a"), cx.rng.choice(cx.stored_types), [cx.one_of(5, 20, 300), len(names)])
    cx.program.parameters[array.name], row = array, Expressions(cx, scope).some_int()
    scope.variables |= dict.fromkeys(names, array.type)
    return statement(f"{', '.join(names)} = {array.name}[{{0}} % len({array.name})]", row)


def view(cx, scope):
    arrays = [array for array in scope.readable if array.grows]
    if not arrays:
        return declare(cx, scope)
    array, name, numbers = cx.rng.choice(arrays), cx.name("view"), Expressions(cx, scope)
    if len(array.shape) > 1 and cx.chance(0.7):
        part, shape = memory.index(cx, scope, array, 0).replace("{}", "{0}"), array.shape[1:]
    else:
        start = f"{{0}} % len({array.name})"
        part, shape = cx.one_of(f"{start} :", f": {start} + 1"), [1, *array.shape[1:]]
    value = statement(f"{name} = {array.name}[{part}]", numbers.some_int())
    twins = [other for other in arrays if other.type == array.type and len(other.shape) == len(shape)]
    if twins and cx.chance(0.4):
        shape = [1] * len(shape)
        value = statement(f"{{0}}\nif {{1}}:\n    {name} = {cx.rng.choice(twins).name}", value, numbers.truth(1))
    scope.readable.append(Array(name, array.type, shape))
    return value


def atomic(cx, scope):
    """Each array takes one kind of operation, whose order does not matter."""
    kind = cx.one_of("add", "add", "min", "max", "and_", "or_", "xor")
    type = cx.one_of(*INTEGERS, *FLOATS[1:] * (kind in ("min", "max") and not cx.smooth))
    cells = Array(cx.name("cells"), type, [cx.one_of(1, 3, 16, 256)])
    cx.program.parameters[cells.name] = cells
    place = memory.element(cx, scope, cells, Expressions(cx, scope).some_int)
    index = place.template.removeprefix(f"{cells.name}[").removesuffix("]")
    # A zero's sign would depend on the order.
    value = f"({{{len(place.children)}}} or {type}(1))" if cx.chance(0.7) else "1"
    return statement(f"lw.atomic.{kind}({cells.name}, {index}, {value})", *place.children, expression(cx, scope, type))


def shared_update(cx, scope):
    """Items collide, on integers, with operators whose order does not matter."""
    cells = Array(cx.name("cells"), cx.one_of(*INTEGERS), [cx.one_of(1, 3, 16, 256) for _ in range(cx.one_of(1, 1, 2))])
    cells.grows = cx.chance(0.7)
    cx.program.parameters[cells.name] = cells
    symbols = cx.one_of("+-", "+-", "+-", "|", "&", "^")
    lines, children = [], []
    for _ in range(cx.one_of(1, 1, 2)):
        place = memory.element(cx, scope, cells, Expressions(cx, scope).some_int)
        target = place.template.format(*(f"{{{len(children) + k}}}" for k in range(len(place.children))))
        children += [*place.children, expression(cx, scope, cells.type)]
        lines.append(f"{target} {cx.rng.choice(symbols)}= {{{len(children) - 1}}}")
    return statement("\n".join(lines), *children)


def lone_update(cx, scope):
    """Floats, in an element that is the item's own by a formula that the compiler cannot see through."""
    cells, place = Array(cx.name("cells"), cx.one_of(*FLOATS), [math.prod(cx.size)]), memory.linear_id(cx)
    cx.program.parameters[cells.name] = cells
    types = [cx.one_of(cells.type, cells.type, *FLOATS) for _ in range(cx.one_of(1, 2))]
    target = f"{cells.name}[({place}) ** 2 // max({place}, 1)]"
    lines = (f"{target} {cx.one_of('+', '-')}= {{{k}}}" for k in range(len(types)))
    return statement("\n".join(lines), *(expression(cx, scope, type) for type in types))


def own_atomic(cx, scope):
    """On an element that no other item touches, every atomic has one result."""
    outputs = [out for out in cx.outputs if out.type in (*INTEGERS, *FLOATS)]
    if not outputs:
        return store(cx, scope)
    output = cx.rng.choice(outputs)
    index = output.element(cx.rng.randrange(output.channels)).removeprefix(f"{output.name}[").removesuffix("]")
    calls = ["add(#, {0})", "min(#, {0})", "max(#, {0})", "exchange(#, {0})", "store(#, {0})", "load(#)"]
    calls += ["xor(#, {0})", "compare_exchange(#, {1} & 3, {0})"] * (output.type in INTEGERS)
    call = cx.rng.choice(calls).replace("#", f"{output.name}, ({index},)")
    operands = [expression(cx, scope, output.type, 1) for _ in range(2)]
    if output.type in FLOATS and call.startswith("add"):  # With the old value unused, its terms may be regrouped.
        return statement(f"{memory.new_output(cx, output.type, 1).element(0)} = lw.atomic.{call}", *operands)
    return statement(f"{groups.keep(cx, scope, output.type)} lw.atomic.{call}", *operands)


def branch(cx, scope):
    lines, children = [], []
    for keyword in cx.one_of(["if"], ["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"]):
        if keyword != "else":
            keyword += f" {{{len(children)}}}"
            children.append(expression(cx, scope, TRUTH))
        lines.append(f"{keyword}:\n    {{{len(children)}}}")
        children.append(block(cx, scope.inner(agreement=Agreement.NONE)))
    return statement("\n".join(lines), *children)


def leave(cx, scope):
    ways = ["break", "continue"] * 2 * (scope.may_break == Agreement.NONE) + ["return"] * (
        scope.may_return == Agreement.NONE
    )
    if not ways:
        return assign(cx, scope)
    way, children = cx.rng.choice(ways), [expression(cx, scope, TRUTH)]
    children.append(block(cx, scope.inner(agreement=Agreement.NONE), 1) if cx.chance(0.3) else Block([]))
    if way == "return" and scope.result:
        way = "return {2}"
        children.append(expression(cx, scope, scope.result))
    return statement(f"if {{0}}:\n    {{1}}\n    {way}", *children)


def loop(cx, scope, header, children, passes, values, ranges):
    """`header` is the template of the loop up to its body."""
    inner = scope.inner(agreement=Agreement.NONE, may_break=Agreement.NONE, passes=scope.passes * passes)
    inner.values |= values
    inner.ranges |= ranges
    template, children = f"{header}\n    {{{len(children)}}}", [*children, block(cx, inner)]
    if cx.chance(0.15):
        template += f"\nelse:\n    {{{len(children)}}}"
        children.append(block(cx, scope.inner(agreement=Agreement.NONE), 1))
    return statement(template, *children)


def most_passes(cx, scope):
    return min(cx.one_of(2, 3, 3, 4, 5, 8, 9, 17), _MOST_PASSES // scope.passes)


def range_loop(cx, scope):
    name, passes = cx.name("k"), most_passes(cx, scope)
    start, step = cx.one_of(0, 0, 0, -1, 1, 5), cx.one_of(1, 1, 1, 1, 2, 3, -1, -2)
    count = cx.one_of(str(passes), f"{{0}} % {passes + 1}", f"min({{0}} & 255, {passes})")
    ends = sorted((start, start + (passes - 1) * step))
    values, ranges, numbers = {name: INT}, {name: tuple(ends)}, Expressions(cx, scope)
    header = f"for {name} in range({start}, {start} + {step} * ({count}), {step}):"
    if cx.chance(0.2):
        first, ranges = cx.name("first"), {}
        steps = f"{step} * (1 + ({{2}} & 1))"
        header = f"{first} = {{1}} >> 2\nfor {name} in range({first}, {first} + {step} * ({count}), {steps}):"
    elif (start, step) == (0, 1) and cx.chance(0.3):
        # The counter outlives its loop.
        result = loop(cx, scope, f"{name} = -1\n{header}", [numbers.some_int()], passes, values, ranges)
        scope.values[name] = INT
        return result
    return loop(cx, scope, header, [numbers.some_int() for _ in range(3)], passes, values, ranges)


def while_loop(cx, scope):
    name, passes = cx.name("w"), most_passes(cx, scope)
    header = cx.one_of(
        f"{name} = 0\nwhile {name} < {passes} and {{0}}:\n    {name} += 1",
        f"{name} = 0\nwhile True:\n    {name} += 1\n    if {name} > {passes} or {{0}}:\n        break",
        f"{name} = {{1}} % {passes + 1} + 1\nwhile {name} > 1:\n    {name} -= 1",
    )
    children = [expression(cx, scope, TRUTH), Expressions(cx, scope).some_int()]
    return loop(cx, scope, header, children, passes, {name: INT}, {name: (1, passes)})


def search_loop(cx, scope):
    """Halving, doubling or bisection: loops whose variables have ranges that take reasoning."""
    name, high, middle = cx.name("w"), cx.name("high"), cx.name("middle")
    fall = cx.one_of("//= 2", ">>= 2", "//= 10", f"&= {name} - 1")
    header = cx.one_of(
        f"{name} = {{0}} & 255\nwhile {name} > 0:\n    {name} {fall}",
        f"{name} = 1 + ({{0}} & 3)\nwhile {name} < {{1}} % 60:\n    {name} {cx.one_of('*= 2', '<<= 1', '*= 3')}",
        f"{name}, {high} = 0, {{0}} % 40\nwhile {name} < {high}:\n    {middle} = ({name} + {high}) // 2\n"
        f"    if {middle} < {{1}} % 40:\n        {name} = {middle} + 1\n    else:\n        {high} = {middle}",
    )
    children = [Expressions(cx, scope).some_int() for _ in range(2)]
    result = loop(cx, scope, header, children, 6, {name: INT}, {name: (0, 255)})
    scope.values[name] = INT
    return result


def array_loop(cx, scope):
    name, counter, passes = cx.name("x"), cx.name("k"), most_passes(cx, scope)
    arrays = [array for array in scope.readable + scope.private if len(array.shape) == 1 and array.type != INT]
    if arrays and cx.chance(0.7):
        array = cx.recent(arrays)
        type, values, children = array.type, f"{array.name}[: min({passes}, len({array.name}))]", []
    else:
        type, values, passes = cx.rng.choice(cx.types), "({0}, {1})", 2
        children = [expression(cx, scope, type, 1) for _ in range(2)]
    header = f"for {counter}, {name} in " + cx.one_of(
        f"enumerate({values}):", f"enumerate(reversed({values})):", f"zip(range({passes}), {values}):"
    )
    return loop(cx, scope, header, children, passes, {name: type, counter: INT}, {counter: (0, passes - 1)})


def long_loop(cx, scope):
    """A sum along rows and columns of new inputs, too long to unroll, as in a matrix product or a sparse one."""
    type, name, counter = cx.rng.choice([t for t in cx.stored_types if t != TRUTH]), cx.name("v"), cx.name("k")
    count = cx.rng.randint(17, 30)
    start = statement(f"{name} = {{0}}", expression(cx, scope, type, 0))
    scope.variables[name] = type
    inner = scope.inner(agreement=Agreement.NONE, may_break=Agreement.NONE, passes=_MOST_PASSES)
    inner.values[counter], inner.ranges[counter] = INT, (0, count - 1)
    factor = (
        typed(type, memory.new_walk(cx, type, counter, count)) if cx.chance(0.5) else expression(cx, inner, type, 0)
    )
    body = [statement(f"{name} += {memory.new_walk(cx, type, counter, count)} * {{0}}", factor)]
    if cx.chance(0.3):
        body.insert(cx.one_of(0, 1), any_statement(cx, inner))
    stop = cx.one_of(str(count), f"min(uniform & 63, {count})", f"{{1}} % {count + 1}", f"min(n0 + 17, {count})")
    header = f"for {counter} in range({cx.one_of(0, 0, 1, 'g0 % 3')}, {stop}):"
    return statement(f"{{0}}\n{header}\n    {{2}}", start, Expressions(cx, scope).some_int(), Block(body))


def stencil(cx, scope):
    """A weighted sum of neighbours, written out or as loops."""
    type, name, radius = cx.rng.choice([t for t in cx.stored_types if t != TRUTH]), cx.name("v"), cx.one_of(1, 1, 2)
    neighbour, axes = memory.new_neighbourhood(cx, type, radius), range(len(cx.size))
    start = statement(f"{name} = {{0}}", expression(cx, scope, type, 0))
    scope.variables[name] = type
    if cx.chance(0.5):
        offsets = [
            [cx.rng.randint(-radius, radius) * cx.chance(0.6) for _ in axes] for _ in range(cx.rng.randint(3, 9))
        ]
        taps = (statement(f"{name} += {neighbour(place)} * {memory.literal(cx, type)}") for place in offsets)
        return statement("{0}\n{1}", start, Block(taps))
    counters = [cx.name("d") if axis >= len(axes) - 2 or radius == 1 else 0 for axis in axes]
    inner = scope.inner(agreement=Agreement.NONE, may_break=Agreement.NONE, passes=_MOST_PASSES)
    inner.values |= dict.fromkeys(filter(None, counters), INT)
    tap = statement(f"{name} += {neighbour(counters)} * {{0}}", expression(cx, inner, type, 0))
    nest = Block([leave(cx, inner), tap] if cx.chance(0.2) else [tap])
    for counter in filter(None, reversed(counters)):
        nest = statement(f"for {counter} in range({-radius}, {radius + 1}):\n    {{0}}", nest)
    return statement("{0}\n{1}", start, nest)


def function(cx, scope, inner, result=None):
    """The definition of a helper whose body has the scope `inner`. `scope` may call it from now on."""
    name = cx.name("helper")
    result = result or cx.rng.choice([type for type in cx.types if type not in (TRUTH, *COMPLEX)])
    parameters = {cx.name("v"): type for type in (INT, result, cx.rng.choice(cx.types))}
    inner.variables, inner.result, inner.may_return, inner.passes = dict(parameters), result, Agreement.NONE, 5
    body = block(cx, inner)
    value = expression(cx, inner, result)
    scope.functions.append((name, list(parameters.values()), result))
    return name, statement(f"def {name}({', '.join(parameters)}):\n    {{0}}\n    return {{1}}", body, value)


def nested_function(cx, scope):
    inner = scope.inner(agreement=Agreement.NONE, may_break=None, values=scope.values | scope.variables)
    return function(cx, scope, inner)[1]


def module_function(cx, scope):
    tables = [array for array in scope.readable if array.name in cx.program.definitions]
    inner = Scope(readable=tables, functions=list(scope.functions), in_kernel=False, depth=1)
    name, definition = function(cx, scope, inner)
    cx.program.definitions[name] = definition
