"""Statements that take a derivative inside a kernel.

Its last bits differ between `debug` and the compiler, so it goes straight to an output that nothing reads.
"""

from fuzz import memory, statements
from fuzz.arrays.helpers import new_helper
from fuzz.context import Agreement
from fuzz.expressions import expression
from fuzz.tree import FLOATS, INT, statement

_REVERSE = (
    "lw.grad(@)(#)",
    "lw.grad(@)(#)",
    "sum(lw.value_and_grad(@)(#))",
    "lw.vjp(@, #)[1]($)[0]",
    "lw.grad(lambda x: (@(x), x), has_aux=True)(#)[0]",
)
_FORWARD = ("lw.jvp(@, (#,), ($,))[1]",) * 2


def _derivative(cx, function, point, type):
    """The text of a derivative of a function of one float; now and then a second one."""
    templates = _REVERSE + _FORWARD * cx.program.settings["IS_FORWARD"]
    if cx.chance(0.2):
        function = f"(lambda y: {_derivative(cx, function, 'y', type)})"
    return cx.rng.choice(templates).replace("#", point).replace("$", f"{type}(-0.75)").replace("@", function)


def _unread_element(cx, type):
    output = memory.new_output(cx, type, 1)
    cx.outputs.remove(output)
    return output.element(0)


def of_scalars(cx, scope):
    type = cx.rng.choice([type for type in cx.types if type in FLOATS])
    values, readable = scope.values | scope.variables, scope.readable + scope.private
    inner = scope.inner(agreement=Agreement.NONE, may_break=None, values=values, readable=readable, private=[])
    inner.in_kernel, inner.depth = False, 1
    # A nested helper may store its argument, which a derivative must refuse.
    inner.functions = [function for function in scope.functions if function[0] in cx.program.definitions]
    name, definition = statements.function(cx, scope, inner, type)
    _, (_, _, other), _ = scope.functions.pop()
    last = "x" if other == type and cx.chance(0.5) else "{3}"
    slope = _derivative(cx, f"(lambda x: {name}({{1}}, x, {last}))", "{2}", type)
    arguments = (expression(cx, scope, own, 1) for own in (INT, type, other))
    return statement(f"{{0}}\n{_unread_element(cx, type)} += {slope}", definition, *arguments)


def of_arrays(cx, scope):
    helper, slopes = new_helper(cx), cx.name("slopes")
    places = [0, *(place for place, type in helper.arrays.items() if type.kind == "f" and cx.chance(0.8))]
    total = " + ".join([f"{slopes}[0]", *(f"weighed({slopes}[{k}])" for k in range(1, len(places)))])
    lines = f"{slopes} = lw.grad({helper.name}, {tuple(places)})({', '.join(helper.arguments)})"
    if cx.program.settings["IS_FORWARD"] and cx.chance(0.3):
        given = ", ".join(f"p{k}" if k in places else text for k, text in enumerate(helper.arguments))
        primals = "".join(f"{helper.arguments[k]}, " for k in places)
        tangents = "".join(f"np.cos({helper.arguments[k]}), " for k in places)
        function = f"lambda {', '.join(f'p{k}' for k in places)}: {helper.name}({given})"
        lines, total = f"{slopes} = lw.jvp({function}, ({primals}), ({tangents}))", f"{slopes}[1]"
    target = _unread_element(cx, "np.float64")
    number = statement(f"{helper.type}({{0}})", expression(cx, scope, cx.types[1], 1))
    return statement(f"i = {memory.linear_id(cx)}\n{lines}\n{target} += {total}", number)
