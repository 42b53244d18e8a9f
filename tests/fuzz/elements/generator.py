"""From a seed to a kernel in which each item works on its own two records, in every way that a field can be named."""

import importlib.util
import random
from typing import NamedTuple

from fuzz.program import Program
from fuzz.tree import statement, typed

_CODES = {
    "whole": ["u1", "i2", "u2", "i4", "i8"],
    "real": ["f2", "f4", "f4", "f8", *["bfloat16"] * bool(importlib.util.find_spec("ml_dtypes"))],
    "date": ["M8[M]", "M8[D]", "M8[5m]", "M8[ms]"],
    "span": ["m8[W]", "m8[h]", "m8[3s]", "m8[us]"],
}
_FORMS = {
    "whole": [
        ("({0} + {1})", "whole", "whole"), ("({0} ^ {1})", "whole", "whole"), ("np.int32({0} < {1})", "real", "real"),
        ("np.int32({0} >= {1})", "date", "date"), ("np.int32({0} != {1})", "span", "span"),
        ("np.int8(np.isnat({0}))", "date"), ("({0} // {1})", "span", "span"), ("{0}.astype(np.int64)", "date"),
    ],
    "real": [
        ("({0} + {1})", "real", "real"), ("({0} * {1})", "real", "real"), ("({0} / np.float32(3))", "real"),
        ("abs({0})", "real"), ("np.float32({0})", "whole"), ("({0} / {1})", "span", "span"),
    ],
    "date": [
        ("({0} + {1})", "date", "span"), ("np.maximum({0}, {1})", "date", "date"), ("{0}.astype('M8[Y]')", "date"),
        ("np.fmin({0}, {1})", "date", "date"),
    ],
    "span": [
        ("({0}.astype('M8[s]') - {1})", "date", "date"), ("({0} - {1})", "span", "span"), ("(-{0})", "span"),
        ("({0} % {1})", "span", "span"), ("({0} * 3)", "span"), ("({0} // 7)", "span"),
    ],
}  # fmt: skip


class Field(NamedTuple):
    keys: tuple[str, ...]
    code: str
    length: int
    """Of its sub-array, if it has one."""


def generate(seed, brief=False):
    rng = random.Random(seed)
    launches = [((rng.choice([1, 5, 16, 37, 70]),), rng.randrange(10**6)) for _ in range(1 if brief else 2)]
    program = Program(launches, None, as_if=rng.choice(["small", "large", "large"]), settings={"KIND": "elements"})
    writer = _Writer(rng, program)
    start, step = rng.choice([(0, 1), (0, 1), (1, 1), (-40, 3), (2**33, -2)])
    outer = rng.choice([0, 0, 0, 1, 4, 7])
    program.settings["IDS"] = outer, start, step
    program.body.children += [statement(f"i = (lw.global_id({outer}) - {start}) // {step}")]
    program.body.children += [writer.statement() for _ in range(rng.randint(2, 4 if brief else 9))]
    return program


class _Writer:
    """`p` and `q` have the same fields, each in a layout of its own."""

    def __init__(self, rng, program):
        self.rng, self.parameters = rng, program.parameters
        codes = [(category, code) for category, own in _CODES.items() for code in rng.sample(own, rng.randint(1, 2))]
        if ("real", "bfloat16") in codes and ("real", "f2") in codes:  # No type holds both, so kernels refuse them.
            codes.remove(("real", "f2"))
        self.fields = {category: [] for category in _CODES}
        for k, (category, code) in enumerate(rng.sample(codes, len(codes))):
            keys = (*["inner"] * (rng.random() < 0.3), f"f{k}")
            self.fields[category].append(Field(keys, code, rng.choice([0, 0, 0, 3])))
        every = [tuple(field) for own in self.fields.values() for field in own]
        program.definitions["FIELDS"] = f"FIELDS = {sorted(every, key=lambda field: field[0][-1])}"
        self.parameters.update({name: f"data.records({name!r}, FIELDS)" for name in "pq"})

    def statement(self, may_nest=True):
        rng, category = self.rng, self.rng.choice(list(_CODES))
        field, choice = rng.choice(self.fields[category]), rng.random()
        value, cast = self.value(category, 2), f"{{0}}.astype({field.code!r})"
        if choice < 0.15 and may_nest:
            head = rng.choice(["if {0} & 1:", "for _ in range({0} & 3):"])
            return statement(head + "\n    {1}", self.value("whole", 1), self.statement(may_nest=False))
        if choice < 0.3:
            a, b = self.record(), self.record()
            forms = f"{a} = {b}", f"{a}, {b} = {b}.copy(), {a}.copy()", f"{rng.choice('pq')}[i, ::-1] = q[i].copy()"
            return statement(rng.choice(forms))
        if choice < 0.4 and field.length:
            return statement(f"{self.place(field)}[1:] = {self.place(field)}[:-1]")
        return statement(
            f"{self.element(field)} {'=' if category == 'date' else rng.choice(['=', '+='])} {cast}", value
        )

    def value(self, category, depth):
        rng = self.rng
        if depth and rng.random() < 0.7:
            template, *operands = rng.choice(_FORMS[category])
            return typed(category, template, *(self.value(operand, depth - 1) for operand in operands))
        field = rng.choice(self.fields[category])
        if rng.random() < 0.25:
            form = rng.choice(["scalar", "cell", "column"])
            name = f"{form}_{field.keys[-1]}"
            self.parameters[name] = f"data.loose({name!r}, {field.code!r})"
            return typed(category, name + {"scalar": "", "cell": "[()]", "column": "[i]"}[form])
        return typed(category, self.element(field))

    def record(self):
        return f"{self.rng.choice('pq')}[i, {self.rng.choice(['0', '-1', 'i % 2'])}]"

    def place(self, field):
        array, _, index = self.record().partition("[")
        steps = [f"[{key!r}]" for key in field.keys]
        steps.insert(self.rng.randint(0, len(steps)), f"[{index}")
        return array + "".join(steps)

    def element(self, field):
        return self.place(field) + f"[{self.rng.choice(['0', '-1', 'i % 3'])}]" * bool(field.length)
