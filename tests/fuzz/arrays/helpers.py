"""A helper that works on arrays of its own and gives a number, for kernels that are otherwise scalar."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fuzz import groups, memory
from fuzz.arrays.expressions import ArrayContext, Scope
from fuzz.arrays.generator import work
from fuzz.arrays.shapes import Type
from fuzz.expressions import expression
from fuzz.tree import FLOATS, INT, Block, statement

_WEIGHED = """\
def weighed(a):
    flat = a.ravel().astype(np.float64)
    return (flat / np.arange(1, len(flat) + 1)).sum()"""


@dataclass
class _HelperContext(ArrayContext):
    parts: dict = field(default_factory=dict)
    """For each parameter that is an array, its type and what the kernel passes."""
    copies: list = field(default_factory=list)

    def argument(self, stem, type, is_shared=False):
        text = super().argument(stem, type, is_shared)
        name = text.partition("[")[0]
        self.parts[name] = type, text
        self.copies += [statement(f"{name} = {name}.copy()")] * (stem == "own")
        return name

    def alias(self, text, type):
        alias = self.name("alias")
        self.copies.append(statement(f"{alias} = {text}"))
        return alias


class Helper(NamedTuple):
    """Its first argument is `{0}`, a float, and it gives a `float64`."""

    name: str
    type: str
    arguments: list[str]
    """They may use `i`, the item's number."""
    arrays: dict
    """The type of each argument that is an array, by its position."""


def new_helper(cx):
    type, known = cx.rng.choice([t for t in cx.types if t in FLOATS[1:]] or FLOATS[1:]), set(cx.program.parameters)
    types = [type] * 4 + ["np.int32"]
    own = _HelperContext(cx.rng, cx.program, types, 0, (0, 1), counter=cx.counter, is_exact=False, most_elements=24)
    scope = Scope([], {"number": Type(type)})
    body = work(own, scope, cx.one_of(0, 1, 1, 2), ["none", "one", "short", "medium"])
    arrays = {name: own.shape for name, own in [*scope.variables.items(), *own.rows.items()][:4]}
    total = " + ".join(f"weighed({name})" if shape else f"np.float64({name})" for name, shape in arrays.items())
    added = [name for name in cx.program.parameters if name not in known]
    passed = {"number": "{0}", "i": "i", "uniform": "uniform % 4"} | {n: own.parts.get(n, (0, n))[1] for n in added}
    name = cx.name("work")
    cx.program.definitions["weighed"] = _WEIGHED
    cx.program.definitions[name] = statement(
        f"def {name}({', '.join(passed)}):\n    {{0}}\n    {{1}}\n    return {total}",
        statement("\n".join(map(str, own.copies)) or "pass"),
        Block(body),
    )
    return Helper(name, type, list(passed.values()), {list(passed).index(n): t for n, (t, _) in own.parts.items()})


def call_on_arrays(cx, scope):
    helper = new_helper(cx)
    number = expression(cx, scope, helper.type if helper.type in cx.types else INT, 1)
    arguments = ", ".join([f"{helper.type}({{0}})", *helper.arguments[1:]])
    call = f"{groups.keep(cx, scope, helper.type)} {helper.type}({helper.name}({arguments}))"
    return statement(f"i = {memory.linear_id(cx)}\n{call}", number)
