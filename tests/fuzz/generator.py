"""From a seed to a program: its launch, types and arguments, its body, and perhaps a planted fault."""

import itertools
import math
import random

from fuzz import groups, memory, statements
from fuzz.context import Agreement, Context, Scope
from fuzz.expressions import expression
from fuzz.program import Program
from fuzz.tree import COMPLEX, FLOAT, FLOATS, INT, INTEGERS, RECORD, TRUTH, statement

_TYPE_WEIGHTS = {
    **dict.fromkeys((*INTEGERS, *FLOATS, TRUTH, FLOAT, RECORD), 1.0),
    **dict.fromkeys(COMPLEX, 0.4),
    **{"np.int32": 4, "np.float32": 5, "np.uint32": 2, "np.uint8": 2, RECORD: 2},
}
_GROUP_SIZES = (
    (1,), (3,), (4,), (8,), (16,), (20,), (32,), (32,), (33,), (48,), (64,), (64,), (96,), (100,), (128,), (256,),
    (4, 8), (8, 8), (3, 5), (2, 16), (16, 4), (5, 1), (8, 16), (2, 32), (2, 2, 8), (4, 4, 4), (3, 2, 5), (2, 8, 2),
)  # fmt: skip
_SMALL_GROUP_SIZES = ((1,), (3,), (4,), (8,), (8,), (12,), (16,), (32,), (33,), (2, 4), (3, 2), (2, 2, 2))
_RECORD = """\
{header}
    a: object
    b: object

    def __add__(self, other):
        return Record(self.a + other.a, self.b + other.b)

    def crossed(self, other):
        return Record(self.a, other.b)

    @property
    def doubled(self):
        return self + self"""


def generate(seed, brief=False, more=None):
    """A brief kernel has one statement of work, shallow expressions and one launch. For `more`, see `Context`."""
    rng = random.Random(seed)
    program, risk = short_launch(rng, rng.random() < 0.3, 20) if more else _first_launch(rng), 0.0
    if program.group_size is None and rng.random() < 0.15:
        risk = 0.1
    first = rng.choice([*INTEGERS, *FLOATS, "np.int32", "np.int32", "np.float32", "np.float32", "np.float32"])
    others = rng.choices(list(_TYPE_WEIGHTS), list(_TYPE_WEIGHTS.values()), k=rng.choice([0, 0, 1, 1, 2, 3]))
    depths = rng.choice([(0, 1), (0, 1, 1), (0, 1, 1, 2), (1, 1, 2), (0, 1, 2, 3)])
    depths = (0, 1) if brief else depths
    cx = Context(rng, program, list(dict.fromkeys([INT, first, *others])), risk, depths, more=more or {})
    write_kernel(cx, brief)
    if not brief and cx.chance(0.3):
        _launch_again(cx)
    return program


def write_kernel(cx, brief):
    program, scope = cx.program, Scope(may_return=Agreement.NONE)
    body = program.body.children
    body += _ids(cx, scope)
    _arguments(cx, scope)
    for _ in range(0 if brief else cx.one_of(0, 0, 0, 1, 1, 2)):
        statements.module_function(cx, scope)
    is_tiny = program.group_size is None and cx.chance(0.15)
    if not is_tiny:
        body += [statements.declare(cx, scope, type) for type in cx.types]
    first_free = len(body)
    if is_tiny:
        body += [statements.store(cx, scope) for _ in range(cx.one_of(1, 1, 3))]
    else:
        body += itertools.islice(_work(cx, scope), 1 if brief else None)
    if cx.more:
        body.append(cx.rng.choice(list(cx.more))(cx, scope))
    if cx.chance(0.1) and not cx.smooth:
        body.insert(cx.rng.randint(first_free, len(body)), _planted_fault(cx, scope))
    elif not cx.risk and cx.chance(0.15):
        program.options["checked"] = False
    scope.agreement = scope.may_return = Agreement.NONE
    body += _results(cx, scope)


def _first_launch(rng):
    group_size, kind = None, rng.choices(["small", "large", "groups"], [4, 3, 3])[0]
    ndim = rng.choice([1, 1, 2, 2, 3])
    if kind == "groups":
        group_size = rng.choice(_GROUP_SIZES)
        counts = [1] * len(group_size)
        while math.prod(counts) * math.prod(group_size) <= 64 and rng.random() < 0.8:
            counts[rng.randrange(len(counts))] += 1
        size = tuple(count * extent for count, extent in zip(counts, group_size, strict=True))
    else:
        highest = {"small": [(130,), (5, 37), (3, 4, 19)], "large": [(9000,), (45, 300), (13, 19, 140)]}[kind][ndim - 1]
        size = tuple(rng.randint(1 if kind == "small" else high // 5, high) for high in highest)
        if rng.random() < 0.15:
            size = (*size[:-1], 1 << size[-1].bit_length() - 1)
        elif ndim > 1 and rng.random() < 0.15:
            size = (*size[:-2], size[-1], rng.randint(1, 4))
    options = {"sub_group_size": rng.choice([4, 8, 16, 32])} if group_size else {}
    every_item_counts = kind == "groups" or (kind == "small" and rng.random() < 0.3)
    launches, as_if = [(size, rng.randrange(10**6))], rng.choices(["small", "large", "huge"], [3, 6, 1])[0]
    hint = (*[1] * (len(size) - 1), rng.choice([4, 7, 8, 32, 64])) if rng.random() < 0.08 else None
    return Program(launches, group_size, options, every_item_counts=every_item_counts, as_if=as_if, hint=hint)


def short_launch(rng, has_groups, most_items, most_axes=3):
    """For kernels that `debug` runs slowly."""
    group_size = rng.choice(_SMALL_GROUP_SIZES) if has_groups else None
    if group_size:
        size = (*group_size[:-1], group_size[-1] * rng.choice([1, 2] if math.prod(group_size) < 16 else [1]))
    else:
        size = tuple(rng.randint(1, 4) for _ in range(min(rng.choice([0, 0, 1, 1, 2]), most_axes - 1)))
        size += (rng.randint(1, max(most_items // math.prod(size), 2)),)
    options = {"sub_group_size": rng.choice([4, 4, 8, 32])} if group_size else {}
    program = Program([(size, rng.randrange(10**6))], group_size, options, every_item_counts=True)
    program.as_if = rng.choice(["small", "large", "large"])
    return program


def _launch_again(cx):
    """Other data, strides and sizes try the guards of what was compiled before. A size that is too large faults."""
    program, size = cx.program, list(cx.size)
    if cx.chance(0.5):
        size = program.group_size or [cx.rng.randint(1, extent) for extent in size]
    elif cx.chance(0.5) and not program.group_size and program.options.get("checked", True):
        size[cx.rng.randrange(len(size))] += 1
    program.launches.insert(cx.one_of(0, 1, 1), (tuple(size), cx.rng.randrange(10**6)))


def _ids(cx, scope):
    lines = []
    for axis, extent in enumerate(cx.size):
        lines += [f"g{axis} = lw.global_id({axis})", f"n{axis} = lw.global_size({axis})"]
        scope.values[f"n{axis}"], scope.ranges[f"g{axis}"] = INT, (0, extent - 1)
    for axis, extent in enumerate(cx.program.group_size or ()):
        lines.append(f"l{axis} = lw.local_id({axis})")
        scope.ranges[f"l{axis}"] = (0, extent - 1)
    if cx.program.group_size:
        lines.append("me = lw.local_linear_id()")
        scope.ranges["me"] = (0, cx.group_items - 1)
        scope.agreement = scope.may_return = Agreement.GROUP
    cx.program.parameters["uniform"] = "data.scalar('uniform', int)"
    scope.values |= dict.fromkeys(("uniform", *scope.ranges), INT)
    return map(statement, lines)


def _arguments(cx, scope):
    for type in cx.stored_types:
        output = memory.new_output(cx, type, cx.one_of(1, 1, 2, 3, 4))
        if cx.chance(0.2):
            memory.new_alias(cx, output)
        for _ in range(cx.one_of(1, 1, 2)):
            memory.new_input(cx, scope, type)
    for type in cx.types:
        if type not in (RECORD, FLOAT) and cx.chance(0.3 if type == "np.uint8" else 0.15):
            memory.new_table(cx, scope, type)
        if type != RECORD and cx.chance(0.5):
            name = cx.name("s")
            cx.program.parameters[name], scope.values[name] = f"data.scalar({name!r}, {type})", type
    if RECORD in cx.types:
        header = cx.one_of("class Record(typing.NamedTuple):", "@dataclasses.dataclass(frozen=True)\nclass Record:")
        cx.program.definitions[RECORD] = _RECORD.format(header=header)
        cx.record_fields = a, b = cx.rng.choice(cx.real_types), cx.rng.choice(cx.real_types)
        cx.program.parameters["record"] = f"Record(data.scalar('a', {a}), data.scalar('b', {b}))"
        scope.values["record"] = RECORD


def _work(cx, scope):
    if len(cx.size) > 1 and cx.chance(0.3):
        yield statements.stencil(cx, scope)
    elif cx.chance(0.15):
        yield statements.long_loop(cx, scope)
    for _ in range(cx.one_of(0, 1, 1, 1, 2, 2, 3, 5)):
        yield statements.any_statement(cx, scope)
    if cx.program.group_size:
        yield groups.any_statement(cx, scope, statements.block)
        yield from statements.block(cx, scope, 1).children


def _planted_fault(cx, scope):
    count = math.prod(cx.size)
    culprit, item = cx.one_of(0, count // 2, count - 1), f"({memory.linear_id(cx)})"
    array, miss = scope.readable[0].name, f"({item} - {culprit})"
    return statement(
        cx.one_of(
            f"assert {miss} != 0",
            f"if {miss} == 0:\n    raise KeyError('planted')",
            f"_ = 7 // {miss}",
            f"_ = 1 << abs({miss}) - 1",
            f"_ = np.uint8(256 - min(abs({miss}), 9))",
            f"_ = {array}[: int({miss} != 0) - 1]",
            f"_ = {array}[int({miss} == 0) << 32]",
            f"_ = lw.private_array(2, np.int8)[min(abs({miss}), 2) - 1]",
        )
    )


def _results(cx, scope):
    """Stores every variable, so that none of the work is dead."""
    values = {}
    for name, type in scope.variables.items():
        parts = zip((f"{name}.a", f"{name}.b"), cx.record_fields, strict=True) if type == RECORD else [(name, type)]
        for text, part in parts:
            values.setdefault({INT: "np.int64", FLOAT: "np.float64"}.get(part, part), []).append(text)
    for array in scope.private:
        values.setdefault(array.type, []).append(
            memory.element(cx, scope, array, lambda: expression(cx, scope, INT, 0))
        )
    for type, texts in values.items():
        output = memory.new_output(cx, type, len(texts))
        yield from (statement(f"{output.element(channel)} = {text}") for channel, text in enumerate(texts))
