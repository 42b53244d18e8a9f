"""From a seed to a host function: launches, copies and library calls on arrays that it overwrites and aliases."""

import random

from fuzz.context import Context
from fuzz.program import Program
from fuzz.tree import Block, statement

_OWN_PLACE = {
    "product": "out[i] = np.sin(a[i]) * b[i] + s",
    "linear": "out[i] = 0.5 * a[i] - 0.25 * b[i]",
    "in_place": "out[i] = np.tanh(out[i] * a[i] + s)",
    "added": "out[i] += np.cos(a[i] * b[i]) * s",
    "partly": "if a[i] > 0.1:\n        out[i] = np.sin(b[i] * s)",
    "twice": "out[i] = np.cos(a[i]) + s\n    out[i] = np.sin(out[i] * b[i]) + np.sin(a[i])",
    "constant": "if i % 2:\n        out[i] = 0.75",
    "looped": "for _ in range(i % 4):\n        out[i] = np.sin(out[i] * a[i] + b[i])",
}
"""Kernels in which an input may be the output too."""
_ANY_PLACE = {
    "wrapped": "out[i] = np.sin(a[max(i - 1, 0)] * b[i]) - s * np.sin(a[(i + 1) % len(a)])",
    "gathered": "out[i] = np.tanh(a[i * i % len(a)] * b[0])",
    "scattered": "out[i * i % len(a)] += np.sin(a[i] * s) * np.cos(b[i])",
    "whole": "out[i] = np.tanh(a @ b + a[i] * s)",
    "wave": "out[i] = a[i] - 0.5 * out[i] + 0.2 * np.sin(b[i]) * (a[i - 1] - 2 * a[i] + a[i + 1])",
}
_OTHERS = {
    "term": "@lw.kernel\ndef term(a, b, s):\n    i = lw.global_id(0)\n    return np.sin(a[i] * s) * b[i]",
    "packed": "@lw.kernel\ndef packed(out, rest):\n    i, (a, (b, s)) = lw.global_id(0), rest\n"
    "    out[i] = np.sin(a[i] - s) * np.cos(b[i])",
    "rows": "@lw.kernel\ndef rows(table, a, t, u):\n    i = lw.global_id(0)\n"
    "    table[t, i] = np.sin(table[u, i] * a[i])\n"
    "    if a[i] > 0:\n        table[t, i] = np.cos(table[t, i]) * table[u, i]",
    "blend": "def blend(a, b):\n    return np.sin(a) * np.cos(b)",
}
_VIEWS = {
    "1 * n": ["", "", "", "[::-1]"],
    "n + 2": ["[:-2]", "[1:-1]", "[2:]"],
    "2 * n": ["[::2]", "[1::2]"],
    "2, n": ["[0]", "[1]"],
    "n, 2": ["[:, 0]", "[:, 1]"],
}
"""For each shape, its views of length n. Those of the last three shapes do not meet."""
_APART = tuple(_VIEWS)[2:]


def generate(seed, brief=False):
    rng = random.Random(seed)
    program = Program([((rng.choice([3, 4, 7, 12]),), rng.randrange(10**6))], None, name="chain")
    modes, type = rng.choice([("vjp",), ("vjp",), ("vjp", "jvp")]), rng.choice(["float64"] * 4 + ["float32"])
    program.settings = {"KIND": "gradients", "MODES": modes, "PRECISION": type}
    program.settings["MEMORY"] = rng.choice([None, None, 300, 1000])
    for name, body in (_OWN_PLACE | _ANY_PLACE).items():
        program.definitions[name] = f"@lw.kernel\ndef {name}(out, a, b, s):\n    i = lw.global_id(0)\n    {body}"
    program.definitions |= _OTHERS
    chain = _Chain(Context(rng, program, [f"np.{type}"], 0.0, ()))
    program.body.children += [chain.any(0) for _ in range(rng.randint(2, 4 if brief else 10))]
    program.body.children.append(chain.result())
    return program


class _Chain:
    def __init__(self, cx):
        self.cx, type = cx, cx.types[0]
        # Few kernels a seed, since compiling them takes most of its time.
        self.kernels = cx.rng.sample([*_OWN_PLACE, *_ANY_PLACE, "packed"], 2)
        shapes = ["1 * n", "1 * n", *cx.rng.choices(list(_VIEWS), k=cx.one_of(1, 2))]
        self.shapes = {cx.name("a"): shape for shape in shapes}
        self.scalars = [cx.name("s"), cx.name("s")]
        parameters = cx.program.parameters
        parameters |= {"host": "data.host", "n": "data.items", "noise": f"data.noise({type})"}
        for name, shape in self.shapes.items():
            parameters[name] = f"data.part({name!r}, {type}, {shape.replace('n', 'items').split(', ')}, None)"
        parameters |= {name: f"data.scalar({name!r}, {type})" for name in self.scalars}

    def any(self, depth):
        forms = {self.launch: 10, self.copy: 2, self.fill: 1, self.element: 1.5, self.renew: 2, self.swap: 1}
        forms |= {self.scalar: 1.5, self.reduction: 1, self.library: 1, self.rows: 2, self.disturb: 1}
        nests = {self.loop: 3, self.branch: 0.7} if depth < 2 else {}
        form = self.cx.weighted(forms | nests)
        return form(depth) if form in nests else statement(form())

    def view(self):
        name = self.cx.rng.choice(list(self.shapes))
        return name, self.cx.rng.choice(_VIEWS[self.shapes[name]])

    def text(self):
        return "".join(self.view())

    def source(self, written, may_be_same):
        """A view that does not race with `written`."""
        if self.cx.chance(0.1):
            return "noise"
        while True:
            name, index = self.view()
            if name != written[0] or (may_be_same if index == written[1] else self.shapes[name] in _APART):
                return name + index

    def number(self):
        return self.cx.one_of(*self.scalars * 2, f"{self.cx.types[0]}(0.6)")

    def launch(self):
        cx, kernel, out = self.cx, self.cx.rng.choice(self.kernels), self.view()
        a, b = (self.source(out, kernel not in _ANY_PLACE) for _ in range(2))
        rest = f"({a}, ({b}, {self.number()}))" if kernel == "packed" else f"{a}, {b}, {self.number()}"
        call = f"launch({kernel}, {'range(1, n - 1)' if kernel == 'wave' else 'n'}, {''.join(out)}, {rest})"
        return f"with host.Queue() as queue:\n    queue.{call}" if cx.chance(0.15) else f"host.{call}"

    def rows(self):
        tables = [name for name, shape in self.shapes.items() if shape == "2, n"]
        if not tables:
            return self.launch()
        table, rows = self.cx.rng.choice(tables), self.cx.one_of("0, 1", "1, 0", "0, 0", "1, 1")
        return f"host.launch(rows, n, {table}, {self.source((table, None), False)}, {rows})"

    def copy(self):
        return f"{self.text()}[...] = {self.cx.one_of(self.text(), self.text(), 'noise')}"

    def fill(self):
        return f"{self.text()}[{self.cx.one_of('...', '1:', '::2')}] = {self.number()}"

    def element(self):
        element = f"{self.text()}[{self.cx.one_of(0, 1, 2)}]"
        return self.cx.one_of(f"{element} = {self.number()}", f"{self.cx.rng.choice(self.scalars)} = {element}")

    def twins(self):
        """Two names of one shape, which may be one name."""
        name = self.view()[0]
        return name, self.cx.rng.choice([other for other in self.shapes if self.shapes[other] == self.shapes[name]])

    def renew(self):
        name, other = self.twins()
        made = "host.asarray({}, copy=True)", "host.zeros_like({})", "host.asarray(host.stop_gradient({}), copy=True)"
        return f"{name} = {self.cx.rng.choices(made, [3, 2, 1])[0].format(other)}"

    def swap(self):
        return "{0}, {1} = {1}, {0}".format(*self.twins())

    def scalar(self):
        template = self.cx.one_of("np.sin({} * {})", "np.tanh({} - {})", "{} / (1 + {} ** 2)", "-abs({}) / 2 + {} / 2")
        return f"{self.cx.rng.choice(self.scalars)} = {template.format(self.number(), self.number())}"

    def reduction(self):
        launch = f"host.launch(term, n, {self.text()}, {self.text()}, {self.number()}, reduce=operator.add)"
        value = self.cx.one_of(launch, launch, f"host.reduce({self.text()})", f"host.reduce({self.text()}, max)")
        return f"{self.cx.rng.choice(self.scalars)} = np.sin({value} / n)"  # A loop of whole sums would be chaotic.

    def library(self):
        a, b = self.text(), self.text()
        value = self.cx.one_of(f"host.scan({a})", f"host.sort({a})", f"host.vectorize(blend)({a}, {b})")
        return f"{self.text()}[...] = {value}"

    def disturb(self):
        return "noise[...] = 0.5 - 0.9 * noise[::-1]"  # The oracle's functions round otherwise than NumPy's.

    def block(self, depth):
        return Block(self.any(depth + 1) for _ in range(self.cx.one_of(1, 2, 2, 3)))

    def loop(self, depth):
        return statement(f"for _ in range({self.cx.one_of(2, 3, 3 if depth else 12)}):\n    {{0}}", self.block(depth))

    def branch(self, depth):
        return statement(f"if {self.cx.rng.choice(self.scalars)} > 0.05:\n    {{0}}", self.block(depth))

    def result(self):
        names = [name for name in (*self.shapes, *self.scalars) if self.cx.chance(0.5)]
        return statement(f"return ({''.join(f'{name}, ' for name in names)}{self.text()},)")
