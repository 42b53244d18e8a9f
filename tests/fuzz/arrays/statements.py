"""Statements that make, alias and store to arrays, in branches and loops."""

from fuzz.arrays.expressions import Expressions
from fuzz.arrays.shapes import Axis, Type, literal, subscript
from fuzz.tree import TRUTH, Block, statement

_HELPERS = {
    "bumped": "def bumped(a, b):\n    a[...] = b\n    return a",
    "either": "def either(c, a, b):\n    if c:\n        return a\n    return b",
    "Pair": "class Pair(typing.NamedTuple):\n    first: object\n    second: object",
}


class Statements(Expressions):
    def block(self, count, **inner):
        own = Statements(self.cx, self.scope.inner(**inner))
        return Block([own.any() for _ in range(count)])

    def any(self):
        scope = self.scope
        forms = {self.declare: 3, self.store: 5, self.update: 4, self.shift: 1.5, self.scatter: 3, self.select: 1}
        forms |= {self.rebind: 2 + 5 * bool(scope.depth), self.method: 0.5} if scope.variables else {}
        forms |= {self.branch: 2, self.loop: 2, self.over_rows: 0.5} if scope.depth < 2 else {}
        forms |= {self.leave: 1} if scope.in_loop else {}
        forms |= {self.collide: 1, self.finish: 0.5} if self.cx.is_exact else {}
        forms |= {self.one_by_one: 1}
        return self.cx.weighted(forms)()

    def target_type(self):
        """Mostly that of something that exists, so that stores and reads meet."""
        known = [*self.cx.rows.values(), *self.scope.variables.values()]
        known = [type for type in known if type.shape and not any(axis.is_masked for axis in type.shape)]
        if known and self.cx.chance(0.85):
            type = self.cx.recent(known)
            shape = [axis.base if axis.base and not axis.selector else axis for axis in type.shape]
            return type.shaped(*shape[len(shape) > 1 and self.cx.chance(0.2) :])
        type = self.any_type()
        return type.shaped(*(axis.base if axis.is_masked else axis for axis in type.shape))

    def condition(self):
        if self.cx.chance(0.5):
            return statement(self.cx.one_of("i % 2", "i % 3 == 1", "i > 4", "uniform > 1", "i >= uniform"))
        return self.value(Type(TRUTH), 1)

    def writable(self, type):
        """A new array, or another name for one."""
        cx = self.cx
        if not type.shape or any(axis.is_masked for axis in type.shape) or cx.chance(0.5):
            return statement("{0}", self.new(type, cx.rng.choice(cx.depths)))
        if cx.chance(0.6):
            return self.place(type)
        cx.program.definitions |= _HELPERS
        templates = "({1} if {0} else {2})", "either({0}, {1}, {2})", "bumped({1}, {2})", "Pair({1}, {2}).second"
        return statement(cx.rng.choice(templates), self.condition(), self.writable(type), self.writable(type))

    def declare(self):
        cx = self.cx
        type = cx.one_of(self.target_type, self.target_type, self.any_type, lambda: self.any_type(0))()
        if type.shape and not type.shape[0].selector and cx.chance(0.2):
            type = type.with_axis(0, type.shape[0].padded, 1)
        value, name = self.writable(type), cx.name("v")
        self.scope.variables[name] = type
        return statement(f"{name} = {{0}}", value)

    def rebind(self):
        variables = self.scope.variables
        name = self.cx.recent(list(variables))
        others = [other for other, type in variables.items() if type == variables[name] and other != name]
        if others and self.cx.chance(0.5):
            other = self.cx.rng.choice(others)
            return statement(self.cx.one_of(f"{name}, {other} = {other}, {name}", f"{name} = {other}"))
        return statement(f"{name} = {{0}}", self.writable(variables[name]))

    def store(self):
        type = self.target_type()
        if self.cx.chance(0.25):
            return statement("{0} = {1}", self.element(type), self.value(type.shaped()))
        return statement(f"{{0}}[{self.cx.one_of(':', '...')}] = {{1}}", self.place(type), self.right_side(type))

    def element(self, type):
        while True:
            place = self.place(type.shaped())
            if place.template.endswith("]"):
                return place

    def right_side(self, type):
        return self.value(type) if self.cx.chance(0.7) else self.operand(type, 1)

    def symbol(self, type):
        return self.cx.rng.choice({"b": "&|^", "f": "++-*"}.get(type.kind, "++-*&|^")) + "="

    def update(self):
        type = self.target_type()
        names = [name for name, own in self.scope.variables.items() if own == type]
        by_name = names and self.cx.chance(0.6)
        target = statement(self.cx.rng.choice(names)) if by_name else statement("{0}[...]", self.place(type))
        return statement(f"{{0}} {self.symbol(type)} {{1}}", target, self.right_side(type))

    def shift(self):
        """A store that overlaps its source."""
        cx, type = self.cx, self.target_type()
        place = cx.rng.randrange(len(type.shape))
        parts = cx.one_of(("1:", ":-1"), (":-1", "1:"), (":", "::-1"), ("2:", ":-2"), (":", ":1"))
        left, right = (subscript(place, part) for part in parts)
        right = ".T" if type.shape == type.shape[::-1] and parts[0] == ":" and len(type.shape) > 1 else right
        return statement(f"{{0}}{left} {cx.one_of('=', self.symbol(type))} {{0}}{right}", self.place(type))

    def scatter(self):
        cx, type = self.cx, self.target_type()
        symbol, place = cx.one_of("=", self.symbol(type)), cx.rng.randrange(len(type.shape))
        axis = type.shape[place]
        if not axis.least or cx.chance(0.25):
            mask = self.value(type.of(TRUTH), 1)
            right = cx.one_of(self.value(type.shaped(), 0), statement("{0}[{1}]", self.value(type), mask))
            return statement(f"{{0}}[{{1}}] {symbol} {{2}}", self.place(type), mask, right)
        masks = [other for other in self.scope.axes if other.is_masked and other.base == axis]
        picked = cx.rng.choice(masks) if masks else self.any_axis(type)
        index = statement(picked.selector) if masks else self.index(axis, type.shaped(picked), cx.one_of(0, 0, 1))
        right = self.right_side(type.with_axis(place, picked, 1))
        return statement(f"{{0}}{subscript(place, '{1}')} {symbol} {{2}}", self.place(type), index, right)

    def method(self):
        type = self.target_type()
        template = self.cx.one_of("{0}.fill({1})", "{0}.sort(kind='stable')")
        return statement(template, self.place(type), self.value(type.shaped(), 0))

    def select(self):
        """A new axis, whose length depends on the data."""
        cx = self.cx
        base = cx.rng.choice([axis for axis in self.scope.axes if not axis.selector])
        if cx.chance(0.5):
            name = cx.name("mask")
            line = statement(f"{name} = {{0}}.copy()", self.value(Type(TRUTH, (base,)), 1))
        else:
            name, bound = cx.name("cut"), base.padded.padded
            bounds = (self.index(bound, Type("np.int64"), 0) for _ in range(2))
            templates = "{0}, None", "{1}", "{0}, {1}", "{0}, {0} + 3", "{0}, None, 2", "{0}, None, -1"
            line = statement(f"{name} = slice({cx.rng.choice(templates)})", *bounds)
        self.scope.axes += [Axis(f"len(np.arange({base.length})[{name}])", 0, base.most, base, name)] * 3
        return line

    def branch(self):
        template = self.cx.one_of("if {0}:\n    {1}", "if {0}:\n    {1}\nelse:\n    {2}")
        condition, count = self.condition(), 1 + ("{2}" in template)
        return statement(template, condition, *(self.block(self.cx.one_of(1, 1, 2)) for _ in range(count)))

    def loop(self):
        passes = self.cx.one_of("2", "3", "i % 4", "uniform", "uniform + i % 2")
        return statement(f"for _ in range({passes}):\n    {{0}}", self.block(self.cx.one_of(1, 2, 2), in_loop=True))

    def over_rows(self):
        type, name = self.target_type(), self.cx.name("row")
        axis = self.any_axis(type)
        if axis.most > 20 or axis.is_masked or len(type.shape) > 2:
            return self.loop()
        inner = Statements(self.cx, self.scope.inner())
        inner.scope.variables[name] = type
        return statement(f"for {name} in {{0}}:\n    {{1}}", self.place(type.with_axis(0, axis)), inner.block(1))

    def one_by_one(self):
        """Scalar code between array operations, which a team must run once, and in its turn."""
        type = self.target_type()
        type, symbol = type.shaped(type.shape[-1]), self.cx.one_of("=", self.symbol(type))
        passes = self.cx.one_of("range(min(2, len({0})))", "range(len({0}))", "range(1, len({0}), 5)")
        return statement(f"for k in {passes}:\n    {{0}}[k] {symbol} {{1}}[k // 2]", self.place(type), self.place(type))

    def collide(self):
        """All items add integers to the same few rows."""
        type = self.target_type().of("np.int32")
        type = type.shaped(*(axis.stored for axis in type.shape[self.cx.chance(0.3) :]))
        cells = self.cx.argument("cells", type.with_axis(0, literal(2)), is_shared=True)
        template = self.cx.one_of(f"{cells}[i % 2] += {{0}}", f"lw.atomic.add({cells}, i % 2, {{0}})")
        return statement(template, self.value(type))

    def finish(self):
        return statement("if {0}:\n    return", self.condition())

    def leave(self):
        return statement(f"if {{0}}:\n    {self.cx.one_of('break', 'continue')}", self.condition())
