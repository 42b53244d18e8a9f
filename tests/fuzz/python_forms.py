"""Random generators, folds, `match`, lists, dicts, unset variables, exceptions and borrowed helpers."""

from fuzz import statements
from fuzz.context import Agreement
from fuzz.expressions import Expressions, expression
from fuzz.tree import FLOATS, INT, INTEGERS, TRUTH, Block, statement

_DEEPEST = 3
_SPECIAL = "erf erfc erfinv gamma gammaln digamma expit logit ndtr ndtri j0 j1 i0".split()
_STEP = "class Step(enum.IntEnum):\n    LEFT = 0\n    RIGHT = 1\n    STAY = 2"
_PLANTED = "class PlantedError(LookupError):\n    def __init__(self, value):\n        super().__init__(f'at {value}')"


def yielding(cx, scope):
    if scope.yields is None:
        return generator_loop(cx, scope)
    if cx.chance(0.25) and scope.depth <= _DEEPEST:
        before, items = _items(cx, scope, scope.yields)
        return statement("{0}\nyield from {1}", before, items)
    return statement("yield {0}", expression(cx, scope, scope.yields))


def _inner(scope, **changes):
    return scope.inner(agreement=Agreement.NONE, passes=scope.passes * 2, **changes)


def _items(cx, scope, type):
    """Statements to run first, and an iterable of this type. It may read variables that its consumer assigns."""
    inner = _inner(scope, may_break=None, may_return=Agreement.NONE, result=None, yields=type)
    inner.values, inner.variables = scope.values | scope.variables, {}
    name, numbers = cx.name("k"), Expressions(cx, scope)
    if cx.chance(0.5):
        function, inner.variables[name] = cx.name("generator"), INT
        body = [*statements.block(cx, inner).children, statement("{0}", yielding(cx, inner))]
        body += statements.block(cx, inner, 1).children if cx.chance(0.3) else []
        # The last line keeps it a generator, whatever the shrinker drops.
        definition = statement(f"def {function}({name}):\n    {{0}}\n    yield from ()", Block(body))
        return definition, statement(f"{function}({{0}})", numbers.some_int())
    inner.values[name] = INT
    pairs = f"_, {name} in itertools.product((0, 1), range({{1}} % 3))"
    source = cx.one_of(f"{name} in range({{1}} % 5)", f"{name} in range(3)", f"{name} in [{{1}}, 2]", pairs)
    template = f"({{0}} for {source}{cx.one_of('', ' if {2}')})"
    children = expression(cx, inner, type), numbers.some_int(), expression(cx, inner, TRUTH)
    return Block([]), statement(template, *children)


def generator_loop(cx, scope):
    if scope.depth > _DEEPEST:
        return statements.assign(cx, scope)
    type, name, place = cx.rng.choice(cx.types), cx.name("x"), cx.name("k")
    header = cx.one_of(f"_, {name} in zip(range(3), {{1}})", f"{place}, {name} in enumerate({{1}})", f"{name} in {{1}}")
    values = {name: type} | ({place: INT} if place in header else {})
    return statements.loop(cx, scope, f"{{0}}\nfor {header}:", list(_items(cx, scope, type)), 2, values, {})


def fold(cx, scope):
    types = [type for type in cx.types if type in (*INTEGERS, *FLOATS)]
    if scope.depth > _DEEPEST:
        return statements.assign(cx, scope)
    type, name = cx.rng.choice(types), cx.name("v")
    template = cx.one_of(
        "sum({1}, {2})", "math.prod({1}, start={2})", "max({1}, default={2})", "min({1}, key=abs, default={2})",
        "next({1}, {2})", f"{type}(any({{1}}))", f"{type}(all(map(np.isfinite, {{1}})))", f"{type}({{2}} in {{1}})",
        "functools.reduce(operator.sub, filter(None, {1}), {2})",
    )  # fmt: skip
    children = *_items(cx, scope, type), expression(cx, scope, type, 0)
    scope.variables[name] = type
    return statement(f"{{0}}\n{name} = {template}", *children)


def match(cx, scope):
    if scope.depth > _DEEPEST:
        return statements.assign(cx, scope)
    cx.program.definitions["Step"], name, numbers = _STEP, cx.name("k"), Expressions(cx, scope)
    subject, patterns = cx.one_of(
        ("{0} % 5", ["0", "1 | 3", f"(2 | 4) as {name}"]),
        ("Step({0} % 3)", ["Step.LEFT", "Step.RIGHT | Step.STAY"]),
        ("{0} & 1, {1} % 3", ["0, 0", f"(1, {name}) | ({name}, 2)", f"[{name}, *_]", "_, 1 | 2"]),
    )
    lines, children = [f"match {subject}:"], [numbers.some_int(), numbers.some_int()]
    for pattern in cx.rng.sample(patterns, cx.rng.randint(1, len(patterns))) + ["_"] * cx.chance(0.5):
        inner = scope.inner(agreement=Agreement.NONE)
        inner.values |= {name: INT} if name in pattern else {}
        guard = f" if {{{len(children)}}}" * cx.chance(0.3)
        lines.append(f"    case {pattern}{guard}:\n        {{{len(children) + 1}}}")
        children += [expression(cx, inner, TRUTH), statements.block(cx, inner, 1)]
    return statement("\n".join(lines), *children)


def container(cx, scope):
    type, name, table = cx.rng.choice(cx.types), cx.name("v"), cx.name("TABLE")
    cx.program.definitions[table] = f"{table} = {{0: 2, 3: 1, -1: 0, 'places': [1, 0, 2]}}"
    template = cx.one_of(
        "([{0}] + [{1}] * 2)[{2} % 3]", "[item for item in reversed([{0}, {1}])][{2} & 1]",
        "{ 4: {0}, 5: {1} }[4 + ({2} & 1)]", "dict(a={0}, b={1})['b']", "{0} if {2} in range(-3, 90, 4) else {1}",
        f"[{{0}}, {{1}}, {{0}}][{table}['places'][{{2}} % 3]]",
    )  # fmt: skip
    children = expression(cx, scope, type), expression(cx, scope, type), Expressions(cx, scope).some_int()
    scope.variables[name] = type
    return statement(f"{name} = {template}", *children)


def sometimes_set(cx, scope):
    """With the kernel's risk, it is read where it may be unset, or an exception of the kernel's own is raised."""
    type, name, flag, result = cx.rng.choice(cx.types), cx.name("maybe"), cx.name("flag"), cx.name("v")
    cx.program.definitions["PlantedError"] = _PLANTED
    setting = cx.one_of(f"if {flag}:", f"for _ in range(2 * bool({flag})):")
    reading = f"{result} = {name} if {flag} else {{2}}"
    if cx.chance(3 * cx.risk):
        reading = cx.one_of(f"{result} = {name}", f"if not {flag}:\n    raise PlantedError(uniform)\n{result} = {name}")
    children = expression(cx, scope, TRUTH), expression(cx, scope, type), expression(cx, scope, type)
    scope.variables[result] = type
    return statement(f"{flag} = {{0}}\n{setting}\n    {name} = {{1}}\n{reading}", *children)


def borrowed(cx, scope):
    """One of SciPy's functions, called by generated code."""
    type, name, helper = cx.one_of(*FLOATS[1:]), cx.name("v"), cx.name("helper")
    if type not in cx.types:
        return statements.assign(cx, scope)
    text = f"import scipy.special\ndef f(x): return scipy.special.{cx.rng.choice(_SPECIAL)}(x)"
    cx.program.definitions[helper] = f"{helper} = lw.define({text!r})['f']"
    value = expression(cx, scope, type)
    scope.variables[name] = type
    return statement(f"{name} = {helper}({{0}})", value)


FORMS = {yielding: 4, generator_loop: 1.5, fold: 2, match: 2, container: 1.5, sometimes_set: 1, borrowed: 0.3}
