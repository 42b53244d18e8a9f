"""Random expressions of a given type.

Both sides of a join have one type, since CPython would not combine them. No NaN's sign or payload can reach a result.
"""

import numpy as np

from fuzz import memory
from fuzz.tree import COMPLEX, FLOAT, FLOATS, INT, INTEGERS, RECORD, TRUTH, dtype_of, typed

_LIBRARY_FUNCTIONS = ("exp", "log", "sin", "cos", "tanh", "arctan")


def expression(cx, scope, type, depth=None):
    return Expressions(cx, scope).any(type, cx.one_of(*cx.depths) if depth is None else depth)


class Expressions:
    def __init__(self, cx, scope, in_index=False):
        self.cx, self.scope, self.in_index = cx, scope, in_index

    def any(self, type, depth):
        if type == TRUTH:
            return self.truth(depth)
        if depth <= 0:
            return self.leaf(type)
        forms = {self.conditional: 2, self.call: 2, self.from_tuple: 0.4}
        if type == RECORD:
            forms[self.record] = 4
        elif type in COMPLEX:
            forms[self.complex] = 8
        elif type == INT or type in INTEGERS:
            forms |= {self.arithmetic: 8, self.division: 3, self.shift: 2, self.integer_function: 2, self.cast: 3}
        else:
            forms |= {self.arithmetic: 8, self.float_function: 3, self.cast: 3}
        if type in self.cx.real_types:
            forms[self.extreme] = 2
        return self.cx.weighted(forms)(type, depth - 1)

    def leaf(self, type):
        cx, scope = self.cx, self.scope
        names = self.names_of(type)
        arrays = [array for array in scope.readable + scope.private if array.type == type]
        outputs = [output for output in cx.outputs if output.type == type and scope.in_kernel]
        records = self.names_of(RECORD) if type in cx.record_fields else []
        sources = {"name": 6 * bool(names), "array": 2 * bool(arrays), "own": bool(outputs), "field": 3 * bool(records)}
        source = cx.weighted(sources | {"made": 0.1})
        if source == "name":
            return typed(type, cx.recent(names))
        if source == "array":
            return memory.element(cx, scope, cx.recent(arrays), self.some_int)
        if source == "own":
            return memory.own_element(cx, cx.rng.choice(outputs), self.some_int)
        if type == RECORD:
            return self.record(type, 0)
        if source == "field":
            return typed(type, f"{cx.recent(records)}.{'ab'[cx.record_fields.index(type)]}")
        return self.cast(type, 0)

    def some_int(self):
        """For an index. Indexes nest no more than twice."""
        if self.in_index:
            return typed(INT, self.cx.recent(self.names_of(INT)))
        inner = Expressions(self.cx, self.scope, in_index=True)
        return inner.cast(INT, 0) if self.cx.chance(0.4) else inner.any(INT, self.cx.one_of(0, 0, 1))

    def names_of(self, type):
        return [name for name, other in (self.scope.values | self.scope.variables).items() if other == type]

    def literal(self, type):
        value = memory.literal(self.cx, type)
        return f"({value})" if str(value).startswith("-") else str(value)

    def operand(self, type, depth):
        """What gives `type` when it meets `type`. It has no type of its own, so the shrinker leaves it in place."""
        cx = self.cx
        if cx.chance(0.35):
            return typed(None, self.literal(type))
        if type != INT and cx.chance(0.12):
            is_guarded = type in INTEGERS and not cx.chance(cx.risk)
            return typed(None, "({0} & 127)" if is_guarded else "{0}", self.any(INT, depth))
        if type not in (INT, FLOAT) and cx.chance(0.2):
            others = [other for other in cx.real_types if other not in (INT, FLOAT)]
            narrower = [other for other in others if np.can_cast(dtype_of(other), dtype_of(type))]
            return self.any(cx.one_of(type, *narrower), depth)
        return self.any(type, depth)

    def arithmetic(self, type, depth):
        symbol = self.cx.rng.choice("+++--**&|^" if type == INT or type in INTEGERS else "+++--***/")
        template = self.cx.one_of("({0} # {1})", "({0} # {1})", "({1} # {0})").replace("#", symbol)
        template = "({0} / (abs({1}) + 0.5))" if symbol == "/" and self.cx.smooth else template
        return typed(type, template, self.any(type, depth), self.operand(type, depth))

    def division(self, type, depth):
        cx = self.cx
        template = cx.one_of("({0} // #)", "({0} // #)", "({0} % #)", "({0} % #)", "divmod({0}, #)[1]")
        if cx.chance(0.55):
            divisor = memory.literal(cx, type) or 6
            return typed(type, template.replace("#", f"({divisor})"), self.any(type, depth))
        divisor = "{1}" if cx.chance(cx.risk) else cx.one_of("({1} | 1)", f"({{1}} or {type}(3))", "(({1} & 15) + 1)")
        return typed(type, template.replace("#", divisor), self.any(type, depth), self.any(type, depth))

    def shift(self, type, depth):
        cx = self.cx
        symbol, bits = cx.one_of("<<", ">>", ">>"), 8 * dtype_of(type).itemsize
        if cx.chance(0.6):
            count = cx.one_of(1, 2, 3, bits // 2 - 1, bits // 2, bits - 1, bits)
            return typed(type, f"({{0}} {symbol} {count})", self.any(type, depth))
        count = "{1}" if cx.chance(cx.risk) else f"({{1}} & {cx.one_of(3, bits - 1, 2 * bits - 1)})"
        return typed(type, f"({{0}} {symbol} {count})", self.any(type, depth), self.any(type, depth))

    def integer_function(self, type, depth):
        templates = [
            "(-{0})",
            "(~{0})",
            "abs({0})",
            "({0} ** 2)",
            "({0} and {1})",
            "({0} or {1})",
            "({0} ** ({1} & 3))",
        ]
        templates += ["lw.mul_high({0}, {1})", "lw.count_leading_zeros({0})", f"{type}(np.bitwise_count({{0}}))"]
        return self.applied(type, self.cx.rng.choice(templates), depth)

    def float_function(self, type, depth):
        if self.cx.smooth:
            return self.applied(type, f"{type}({self.cx.rng.choice(self.cx.smooth)})", depth)
        templates = ["(-{0})", "abs({0})", "lw.fma({0}, {1}, {2})", "({0} // {1})", "({0} % {1})"]
        if type == FLOAT:
            templates += ["math.sqrt({0})"]
        else:
            templates += [f"np.{name}({{0}})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")]
            templates += [f"(np.{name}({{0}}, {{1}}) + 0.0)" for name in ("maximum", "fmin")]
        if type in FLOATS[1:] and self.cx.chance(0.2):
            templates = [f"np.{name}({{0}})" for name in _LIBRARY_FUNCTIONS]
        return self.applied(type, self.cx.rng.choice(templates), depth)

    def complex(self, type, depth):
        templates = "({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} / {1})", "(-{0})", "{0}.conjugate()"
        return self.applied(type, self.cx.one_of(*templates), depth)

    def extreme(self, type, depth):
        bound = f"{type}({self.literal(type)})"
        templates = "min({0}, {1})", "max({0}, {1})", f"min({{0}}, {bound})", f"max({bound}, {{0}})"
        return self.applied(
            type, self.cx.one_of(*templates, f"min(max({{0}}, {bound}), {{1}})", "({0} if {0} < {1} else {1})"), depth
        )

    def applied(self, type, template, depth):
        return typed(type, template, *(self.any(type, depth) for number in range(3) if f"{{{number}}}" in template))

    def cast(self, type, depth):
        cx = self.cx
        if type in COMPLEX:
            parts = (self.any(cx.rng.choice(cx.real_types), depth) for _ in range(2))
            return typed(type, f"{type}(complex(float({{0}}), float({{1}})))", *parts)
        source = cx.rng.choice([other for other in cx.types if other != RECORD])
        if depth == 0 and not self.names_of(source):
            source = INT
        value, template = self.any(source, depth), f"{type}({{0}})"
        if source in COMPLEX:
            template = f"{type}({{0}}.{cx.one_of('real', 'imag')})"
        elif source == INT and type in INTEGERS and not cx.chance(cx.risk):
            template = cx.one_of(f"{type}(np.int64({{0}}))", f"{type}(np.int64({{0}}))", f"{type}({{0}} % 101)")
        elif type == INT and (source == FLOAT or source in FLOATS):
            template = f"{cx.one_of('int', 'int', 'round', 'math.floor', 'math.ceil')}({{0}})"
        elif cx.smooth and (source == INT or source in INTEGERS):
            template = f"{type}({{0}} % 5)"
        elif source in INTEGERS and type.startswith("np.") and dtype_of(source).itemsize == dtype_of(type).itemsize:
            template = cx.one_of(template, template if type == "np.bool_" else f"lw.bitcast({{0}}, {type})")
        return typed(type, template, value)

    def conditional(self, type, depth):
        test, value = self.truth(depth), self.any(type, depth)
        if type != RECORD and self.cx.chance(0.3):
            return typed(type, f"{type}({{1}} if {{0}} else {self.literal(type)})", test, value)
        return typed(type, "({1} if {0} else {2})", test, value, self.any(type, depth))

    def from_tuple(self, type, depth):
        return typed(type, "({0}, {1}, {2})[{3} % 3]", *(self.any(type, depth) for _ in range(3)), self.some_int())

    def call(self, type, depth):
        functions = [function for function in self.scope.functions if function[2] == type]
        if not functions or self.scope.passes > 8:
            return self.any(type, depth + 1)
        name, parameters, _ = self.cx.recent(functions)
        places = ", ".join(f"{{{number}}}" for number in range(len(parameters)))
        return typed(type, f"{name}({places})", *(self.any(parameter, min(depth, 1)) for parameter in parameters))

    def record(self, type, depth):
        if depth > 0 and self.cx.chance(0.5):
            return self.applied(type, self.cx.one_of("({0} + {1})", "{0}.crossed({1})", "{0}.doubled"), depth)
        return typed(type, "Record({0}, {1})", *(self.any(field, depth) for field in self.cx.record_fields))

    def truth(self, depth):
        cx, scope = self.cx, self.scope
        symbol = cx.one_of("<", "<", "<=", ">", ">=", "==", "!=")
        forms = {"compare": 6, "id": 3 * bool(scope.ranges), "logic": 3 * (depth > 0), "other": 1}
        form = cx.weighted(forms | {"stored": 2 * (TRUTH in cx.types)})
        if form == "stored":
            return self.leaf(TRUTH)
        if form == "id":
            text, low, high = memory.affine(cx, scope, cx.rng.randrange(len(cx.size)))
            bound = cx.one_of(low, low + 1, high - 1, high, high + 1, cx.rng.randint(low, high))
            return typed(
                TRUTH, cx.one_of(f"({text} {symbol} {bound})", f"(({text}) % {cx.one_of(2, 3, 8)} {symbol} 1)")
            )
        if form == "logic":
            template = cx.one_of("({0} and {1})", "({0} or {1})", "(not {0})", "({0} & {1})", "({0} ^ {1})")
            return self.applied(TRUTH, template, depth - 1)
        type = cx.rng.choice(cx.real_types)
        value, constant = self.any(type, depth - 1), self.literal(type)
        if form == "other":
            templates = "bool({0})", f"({{0}} in (1, {constant}, 3))", f"(0 <= {{0}} {symbol} {constant})"
            return typed(TRUTH, cx.one_of(*templates, "math.isnan({0})", "np.isfinite({0})"), value)
        if cx.chance(0.4):
            return typed(TRUTH, f"({{0}} {symbol} {constant})", value)
        other = self.any(cx.one_of(type, cx.rng.choice(cx.real_types)), depth - 1)
        return typed(TRUTH, f"({{0}} {symbol} {{1}})", value, other)
