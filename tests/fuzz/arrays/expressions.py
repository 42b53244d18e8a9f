"""Expressions of a wanted type and shape: places that can be stored to, new arrays, and any value."""

from dataclasses import dataclass, field

import numpy as np

from fuzz.arrays.shapes import Type, literal, subscript, view
from fuzz.context import Context
from fuzz.tree import TRUTH, dtype_of, statement, typed


@dataclass
class Scope:
    axes: list
    variables: dict = field(default_factory=dict)
    depth: int = 0
    in_loop: bool = False

    def inner(self, in_loop=False):
        return Scope(list(self.axes), dict(self.variables), self.depth + 1, self.in_loop or in_loop)


@dataclass
class ArrayContext(Context):
    is_exact: bool = True
    """No result depends on the order of a sum or on the math library, so NumPy must give the same."""
    most_elements: int = 2500
    rows: dict = field(default_factory=dict)
    """The type of each part of an argument that is the item's own to write, by its text."""
    inputs: dict = field(default_factory=dict)
    """The same for what is only read."""

    def argument(self, stem, type, is_shared=False):
        """The text of the item's part of a new one."""
        name, lengths = self.name(stem), [axis.length for axis in type.shape]
        place = None if is_shared else self.one_of(0, 0, 0, len(lengths))
        if not is_shared:
            lengths.insert(place, "items")
        self.program.parameters[name] = f"data.part({name!r}, {type.dtype}, {lengths}, {place})"
        return name if is_shared else name + subscript(place, "i")

    def alias(self, text, type):
        """The text of the same part, through another argument."""
        name, alias = text.partition("[")[0], self.name("alias")
        self.program.parameters[alias] = f"data.alias({name!r}, {type.dtype})"
        return text.replace(name, alias)


class Expressions:
    def __init__(self, cx, scope):
        self.cx, self.scope = cx, scope

    def any_axis(self, beside, least=0):
        most = self.cx.most_elements
        fitting = [axis for axis in self.scope.axes if axis.least >= least and axis.most * beside.most <= most]
        return self.cx.rng.choice(fitting or [literal(2)])

    def any_type(self, ndim=None):
        type = Type(self.cx.rng.choice(self.cx.types))
        for _ in range(self.cx.one_of(1, 1, 1, 1, 2, 2, 2, 3) if ndim is None else ndim):
            type = type.shaped(*type.shape, self.any_axis(type))
        return type

    def place(self, type):
        """A view of a variable or of the item's own row. It has no type, so the shrinker leaves it a place."""
        arrays = {name: own for name, own in self.scope.variables.items() if own.shape}
        return statement(self._view(type, arrays | self.cx.rows, self.cx.rows, "own"))

    def input(self, type):
        return typed(type, self._view(type, self.cx.inputs, self.cx.inputs, "x"))

    def _view(self, type, arrays, arguments, stem):
        cx = self.cx
        while True:
            views = [(text, view(cx.rng, own.shape, type.shape)) for text, own in arrays.items() if own[0] == type[0]]
            texts = [text + index for text, index in views if index is not None]
            if texts and cx.chance(0.9):
                return cx.rng.choice(texts)
            shape = [a.base if a.selector else cx.one_of(a, a, a, a.padded, a.padded, a.doubled) for a in type.shape]
            own = type.shaped(*(shape or [self.any_axis(type, least=1).stored]))
            text = cx.argument(stem, own, is_shared=stem == "x" and cx.chance(0.3))
            arguments[text], arrays = own, {text: own}
            if stem == "own" and cx.chance(0.2):
                arguments[cx.alias(text, own)] = own

    def value(self, type, depth=None):
        cx = self.cx
        depth = cx.rng.choice(cx.depths) if depth is None else depth
        if depth > 0 and cx.chance(0.85):
            return self.viewed(type, depth) if type.shape and cx.chance(0.12) else self.new(type, depth)
        names = [name for name, own in self.scope.variables.items() if own == type]
        if names and cx.chance(0.5):
            return typed(type, cx.recent(names))
        for place, axis in enumerate(type.shape):
            if axis.is_masked:
                whole = self.value(type.with_axis(place, axis.base, 1), 0)
                return typed(type, "{0}" + subscript(place, axis.selector), whole)
        return typed(type, "{0}", self.place(type)) if cx.chance(0.6) else self.input(type)

    def viewed(self, type, depth):
        """A view of what an expression made."""
        cx, first = self.cx, type.shape[0]
        if cx.chance(0.25):
            turned = self.value(type.shaped(*type.shape[::-1]), depth)
            return typed(type, f"{{0}}.reshape({type.lengths})", turned)
        whole = type.with_axis(0, first.base if first.selector else cx.one_of(first, first.padded, first.doubled), 1)
        index = f"[{first.selector}]" if first.selector else view(cx.rng, whole.shape, type.shape)
        return typed(type, "{0}" + index, self.new(whole, depth))

    def new(self, type, depth):
        ndim, is_number = len(type.shape), type.kind != "b"
        forms = {self.arithmetic: 8, self.function: 3, self.choice: 2, self.cast: 1, self.gather: 2}
        forms |= {self.reduction: 3 if ndim else 10} if ndim < 3 else {}
        forms |= {self.product: 2} if is_number and ndim < 3 else {}
        forms |= {self.made: 2, self.joined: 1, self.running: 1} if ndim else {}
        forms |= {self.inexact: 5} if type.kind == "f" and not self.cx.is_exact else {}
        return self.cx.weighted(forms)(type, max(depth - 1, 0))

    def operand(self, type, depth):
        """What broadcasts to `type`, and does not change it."""
        cx = self.cx
        if cx.chance(0.15) and type.kind != "b":
            return statement(cx.one_of("0.5", "2", "-1.25") if type.kind == "f" else cx.one_of("1", "2", "7"))
        if cx.chance(0.3):
            one = cx.one_of(literal(1), *(axis for axis in self.scope.axes if axis.most == 1 == axis.least))
            shape = [cx.one_of(axis, axis, one) for axis in type.shape]
            type = type.shaped(*shape[cx.rng.randint(0, len(shape)) :])
        return self.value(type.of(self.narrower(type)) if cx.chance(0.2) else type, depth)

    def narrower(self, type):
        return self.cx.rng.choice([t for t in (*self.cx.types, type.dtype) if _promotes(t, type.dtype)])

    def arithmetic(self, type, depth):
        cx = self.cx
        if type.kind == "b" and cx.chance(0.7):
            compared = type.of(cx.rng.choice(cx.types))
            template = f"({{0}} {cx.one_of('<', '>', '<=', '!=', '==')} {{1}})"
            return typed(type, template, self.value(compared, depth), self.operand(compared, depth))
        symbols = {"b": "&|^", "f": "++-**"}.get(type.kind, "++-**&|^")
        templates = [f"({{{k}}} {symbol} {{{1 - k}}})" for symbol in symbols for k in (0, 1)]
        templates += ["np.maximum({0}, {1})", "np.minimum({1}, {0})"]
        templates += ["({1} / (abs({0}) + 1))"] * (type.kind == "f")
        return typed(type, cx.rng.choice(templates), self.value(type, depth), self.operand(type, depth))

    def function(self, type, depth):
        templates = {
            "b": ["(~{0})", "np.logical_not({0})"],
            "f": ["(-{0})", "np.abs({0})", "np.sqrt(abs({0}) + 1)", "np.floor({0})", "np.clip({0}, -1, 2)"],
        }.get(type.kind, ["(-{0})", "(~{0})", "({0} // 3)", "({0} % 5)", "({0} >> 1)", "({0} ** 2)"])
        return typed(type, self.cx.rng.choice(templates + ["{0}.copy()"] * bool(type.shape)), self.value(type, depth))

    def choice(self, type, depth):
        template = "np.where({0}, {1}, {2})" if type.shape else f"{type.dtype}(np.where({{0}}, {{1}}, {{2}}))"
        return typed(type, template, self.value(type.of(TRUTH), depth), self.value(type, depth), self.operand(type, 0))

    def cast(self, type, depth):
        source = type.of(self.cx.rng.choice(self.cx.types))
        if source.kind == "f" and type.kind in "iu":  # NumPy does not say what a float out of range becomes.
            return typed(type, f"{{0}}.astype(np.int32).astype({type.dtype})", self.whole_numbers(source, depth))
        return typed(type, f"{{0}}.astype({type.dtype})", self.value(source, depth))

    def whole_numbers(self, type, depth):
        return statement(f"{type.dtype}(np.rint(np.fmin(np.fmax({{0}}, -9), 9)))", self.value(type, depth))

    def addend(self, type, depth):
        """Values whose products can be added in any order, if the kernel is an exact one."""
        if type.kind != "f" or not self.cx.is_exact:
            return self.value(type, depth)
        if depth == 0 and not any(axis.is_masked for axis in type.shape) and self.cx.chance(0.7):
            return statement("{0}", statement(self.input(type).template))
        return self.whole_numbers(type, depth)

    def index(self, axis, type, depth):
        return statement(f"({{0}} % {axis.length})", self.value(type.of(self.cx.one_of("np.int32", "np.int64")), depth))

    def gather(self, type, depth):
        cx, axis = self.cx, self.any_axis(type.shaped(*type.shape[1:]), least=1)
        if not type.shape or cx.chance(0.5):
            return typed(type, "{0}[{1}]", self.value(type.shaped(axis), depth), self.index(axis, type, depth))
        if cx.chance(0.25):
            other = self.any_axis(type.shaped(axis), least=1)
            indexes = self.index(axis, type, 0), self.index(other, type.shaped(type.shape[-1]), 0)
            return typed(type, "{0}[{1}, {2}]", self.value(type.shaped(axis, other), depth), *indexes)
        place = cx.rng.randrange(len(type.shape))
        source = type.with_axis(place, self.any_axis(type, least=1), 1)
        index = self.index(source.shape[place], type.shaped(type.shape[place]), depth)
        return typed(type, "{0}" + subscript(place, "{1}"), self.value(source, depth), index)

    def reduced(self, type):
        """A type with an axis more, or two, and the keywords that reduce it to `type`."""
        cx = self.cx
        place = cx.rng.randint(0, len(type.shape))
        source = type.with_axis(place, self.any_axis(type))
        if type.shape:
            return source, f"axis={cx.one_of(place, place - len(source.shape))}", source.shape[place].least
        source = cx.one_of(source, source, source.with_axis(0, self.any_axis(source)))
        return source, "axis=None", min(axis.least for axis in source.shape)

    def reduction(self, type, depth):
        cx, (source, axis, least) = self.cx, self.reduced(type)
        if type.kind == "b":
            return typed(type, f"{{0}}.{cx.one_of('any', 'all')}({axis})", self.value(source, depth))
        if type.dtype == "np.int64" and cx.chance(0.5):
            name = cx.one_of("count_nonzero", *["argmax", "argmin"] * least)
            return typed(type, f"np.int64(np.{name}({{0}}, {axis}))", self.value(source.of(cx.recent(cx.types)), depth))
        if cx.chance(0.35):
            call = f"{cx.one_of('max', 'min')}({axis}{'' if least else ', initial=1'})"
            return typed(type, f"{{0}}.{call}", self.value(source, depth))
        name = "prod" if type.kind != "f" and cx.chance(0.15) else "sum"
        return typed(type, f"{{0}}.{name}({axis}{_kept(type)})", self.addend(source, depth))

    def product(self, type, depth):
        cx, inner = self.cx, self.any_axis(type)
        if len(type.shape) == 2 and cx.chance(0.25):
            return typed(type, "np.outer({0}, {1})", *(self.value(type.shaped(axis), depth) for axis in type.shape))
        if type.shape == (literal(3),) and cx.chance(0.4):
            return typed(type, "np.cross({0}, {1})", self.value(type, depth), self.value(type, depth))
        split = 1 if len(type.shape) == 2 else cx.rng.randint(0, len(type.shape))
        sides = type.shaped(*type.shape[:split], inner), type.shaped(inner, *type.shape[split:])
        template = cx.one_of("({0} @ {1})", "({0} @ {1})", "np.dot({0}, {1})")
        return typed(type, template, *(self.addend(side, depth) for side in sides))

    def made(self, type, depth):
        cx, first, dtype = self.cx, type.shape[0], type.dtype
        options = [(f"np.zeros({type.lengths}, {dtype})",), (f"np.full({type.lengths}, {{0}})", type.shaped())]
        options += [("np.ones_like({0})", type)]
        if len(type.shape) == 1:
            options += [(f"np.arange({first.length}).astype({dtype})",)] * 2
        if len(type.shape) == 2:
            options += [(f"np.eye({first.length}, {type.shape[1].length}, dtype={dtype})",)] * 2
        template, *parts = cx.rng.choice(options)
        return typed(type, template, *(self.value(part, depth) for part in parts))

    def joined(self, type, depth):
        place = self.cx.rng.randrange(len(type.shape))
        axis = type.shape[place]
        if axis.is_literal:
            part = type.shaped(*type.shape[:place], *type.shape[place + 1 :])
            items = "".join(f"{{{k}}}, " for k in range(axis.most))
            template = f"np.stack(({items}), {place})" if place or self.cx.chance(0.3) else f"np.array([{items}])"
            return typed(type, template, *(self.value(part, depth * (k == 0)) for k in range(axis.most)))
        ends = subscript(place, "2:"), subscript(place, ":2")
        template = f"np.concatenate(({{0}}{ends[0]}, {{1}}{ends[1]}), {place})"
        return typed(type, template, self.value(type, depth), self.value(type, 0))

    def running(self, type, depth):
        cx = self.cx
        place = cx.rng.randrange(len(type.shape))
        if type.kind != "b" and cx.chance(0.5):
            return typed(type, f"np.cumsum({{0}}, {place}{_kept(type)})", self.addend(type, depth))
        if not type.shape[place].selector and cx.chance(0.4):
            source = type.with_axis(place, type.shape[place].padded, 1)
            return typed(type, f"np.diff({{0}}, axis={place})", self.value(source, depth))
        name = cx.one_of("sort", "argsort") if type.dtype == "np.int64" else "sort"
        return typed(type, f"np.{name}({{0}}, {place}, kind='stable')", self.value(type, depth))

    def inexact(self, type, depth):
        cx = self.cx
        if len(type.shape) == 1 and type.most <= 4 and type.dtype != "np.float16" and cx.chance(0.15):
            matrix = f"(np.tanh({{0}}) + 5 * np.eye({type.shape[0].length}, dtype={type.dtype}))"
            sides = self.value(type.shaped(*type.shape * 2), 0), self.value(type, depth)
            return typed(type, f"np.linalg.solve({matrix}, {{1}})", *sides)
        source, axis, least = self.reduced(type)
        if len(type.shape) < 3 and least and cx.chance(0.4):
            name = cx.one_of("mean", "mean", "var", "linalg.norm", "linalg.norm", "median")
            return typed(type, f"np.{name}({{0}}, {axis})", self.value(source, depth))
        templates = "np.exp(-abs({0}))", "np.tanh({0})", "np.sin({0})", "np.log1p(abs({0}))", "({0} ** 3)"
        return typed(type, cx.rng.choice(templates), self.value(type, depth))


def _kept(type):
    """The keyword that keeps a sum from widening."""
    return "" if type.kind == "f" or type.dtype.endswith("64") else f", dtype={type.dtype}"


def _promotes(one, other):
    return np.promote_types(dtype_of(one), dtype_of(other)) == dtype_of(other)
