"""The one table of operations: their types, traits, meaning and cost.

A pure operation never traps and may run where its result is not needed. Where its meaning says "unspecified", any
value may come out; the front end guards such cases with a `check` or a `select`.
"""

import enum
from dataclasses import dataclass


class Trait(enum.IntFlag):
    """What an operation does, apart from giving its results. One with none is *pure*."""

    READS = enum.auto()
    WRITES = enum.auto()
    """With `READS`: the memory in `Op.buffer`."""
    ORDERS = enum.auto()
    """Other items' writes may show after it, and this item's to them."""
    SYNCHRONISES = enum.auto()
    """All the items of `Op.scope` enter it together."""
    FAULTS = enum.auto()
    PRINTS = enum.auto()
    STEERS = enum.auto()
    """It runs blocks, leaves one, or depends on which lanes run its own."""
    MARKS = enum.auto()
    """It says which derivative to take. `transforms/autodiff/` leaves none."""


READS, WRITES, ORDERS, SYNCHRONISES, FAULTS, PRINTS, STEERS, MARKS = map(int, Trait)
ACCESSES, REPORTS = READS | WRITES, FAULTS | PRINTS


@dataclass(frozen=True, slots=True)
class Operation:
    operands: str
    """The arguments' common type: any of b(ool), i(nteger), f(loat). Empty where the verifier has a rule of its own."""
    arity: int | None
    meaning: str
    traits: int = 0
    attribute: str = ""
    """The property of `Op` that gives its attribute, if it has one."""
    commutes: bool = False
    compares: bool = False
    cost: int = 1
    """Rough cycles for one vector, for heuristics."""


def _effect(traits: int, attribute: str, arity: int | None, meaning: str, cost: int = 1) -> Operation:
    return Operation("", arity, meaning, traits, attribute, cost=cost)


OPERATIONS: dict[str, Operation] = {
    # The launch. All but `slot` give an i64, or an i32 once narrowed.
    "slot": Operation("", 0, "that slot of the launch, in a smaller integer type if narrowed", 0, "slot", cost=0),
    "global_id": Operation("", 0, "the id along that axis; not in group kernels", 0, "axis", cost=0),
    "group_id": Operation("", 0, "the group's place along that axis", 0, "axis", cost=0),
    "local_id": Operation("", 0, "the place in the group along that axis", 0, "axis", cost=0),
    "local_index": Operation("", 0, "the linear id in the group", cost=0),
    # Arithmetic. Integers wrap; floats round to nearest even, once, and keep subnormals.
    "add": Operation("if", 2, "a + b", commutes=True),
    "sub": Operation("if", 2, "a - b"),
    "mul": Operation("if", 2, "a * b", commutes=True),
    "neg": Operation("if", 1, "-a"),
    "div": Operation("f", 2, "a / b", cost=6),
    "fma": Operation("f", 3, "a * b + c"),
    "sqrt": Operation("f", 1, "the square root", cost=9),
    "abs": Operation("f", 1, "a without its sign bit"),
    "floor": Operation("f", 1, "the whole float at or below a"),
    "ceil": Operation("f", 1, "the whole float at or above a"),
    "trunc": Operation("f", 1, "the whole float towards zero"),
    "rint": Operation("f", 1, "the nearest whole float, ties to even"),
    "scale": Operation(
        "f", 2, "a * 2**b, for 1/4 <= |a| <= 4 and whole |b| <= 240 (f32) or 2000 (f64); NaN if a is; else unspecified"
    ),
    "rsqrt": Operation("f", 1, "1 / sqrt(a) within a few ULP; made only under fast_math, for targets that list it"),
    "floordiv": Operation("i", 2, "a // b; the minimum by -1 wraps; unspecified for b == 0. Passes lower it", cost=12),
    "mod": Operation("i", 2, "a % b, with the sign of b; unspecified for b == 0. Passes lower it", cost=12),
    "quot": Operation(
        "i",
        2,
        "a / b, unsigned; passes make it, never with b == 0. If it is `exact`, neither has its top bit set",
        cost=12,
    ),
    "mul_high": Operation("i", 2, "the upper half of the full product", commutes=True, cost=4),
    "min": Operation("i", 2, "the smaller", commutes=True),
    "max": Operation("i", 2, "the larger", commutes=True),
    # Bits.
    "and": Operation("bi", 2, "a & b", commutes=True),
    "or": Operation("bi", 2, "a | b", commutes=True),
    "xor": Operation("bi", 2, "a ^ b", commutes=True),
    "not": Operation("bi", 1, "every bit flipped"),
    "shl": Operation("i", 2, "a << b; unspecified unless 0 <= b < bits"),
    "shr": Operation("i", 2, "a >> b, arithmetic if signed; unspecified unless 0 <= b < bits"),
    "clz": Operation("i", 1, "the count of leading zero bits; all of them for 0"),
    "popcount": Operation("i", 1, "the count of one bits"),
    # Comparisons. With a NaN, only `ne` is true.
    "eq": Operation("bif", 2, "a == b", commutes=True, compares=True),
    "ne": Operation("bif", 2, "a != b", commutes=True, compares=True),
    "lt": Operation("if", 2, "a < b", compares=True),
    "le": Operation("if", 2, "a <= b", compares=True),
    "within": Operation("i", 2, "0 <= a < b, for a b that is not negative", compares=True),
    "likely": Operation("b", 1, "a, which is worth trying to prove true for a whole launch. Passes remove it", cost=0),
    "item_id": Operation(
        "i",
        2,
        "a, which is below b: the id, along that axis, of the item that the code stands in for",
        0,
        "axis",
        cost=0,
    ),
    "select": Operation("", 3, "b if a else c"),
    # Conversions, to the result's type.
    "cast": Operation(
        "",
        1,
        "integers wrap; to a float rounds once; a float truncates and saturates, NaN to 0, unless `exact` says that it "
        "fits; never to bool",
        attribute="is_near_zero",
    ),
    "bitcast": Operation("", 1, "the same bits, between a float and an integer of one size", cost=0),
    "from_half": Operation("", 1, "the f32 of a float16's u16 bits"),
    "to_half": Operation("", 1, "the u16 bits of an f32 rounded to float16"),
    # These two stand for several operations each, until a pass spells them out.
    "element": Operation("", None, "the offset of the element with these indexes, one for each axis", 0, "buffer"),
    "call": Operation("", None, "one result of a routine of the math library", 0, "callee"),
    # Whole arrays, which `transforms/arrays/` turns into loops. A block's parameters are an index into the shape.
    "map": _effect(
        WRITES | STEERS,
        "buffer",
        None,
        "takes (*shape, *offsets still in use, or -1); makes a new array of what its block yields, if anything; "
        "gives its first offset and its strides",
    ),
    "each": _effect(STEERS, "", None, "takes a shape; runs its block for each index, in any order"),
    "fold": _effect(
        STEERS,
        "",
        None,
        "takes (count, *the results for a count of 0); combines what its first block yields by its second, in the "
        "order of `lw.reduce`",
    ),
    "flat": Operation("i", 1, "a, an offset whose array is walked with other strides than its own", cost=0),
    "by_value": Operation(
        "", 0, "whether the arrays that join in this buffer may be copied there", 0, "buffer", cost=0
    ),
    # Derivatives. A mark's first argument is the result of its `watch`, or of the `sweeping` of a custom rule.
    "graft": Operation("if", 2, "a, with the derivative of b", cost=0),
    "chain": Operation("f", 2, "a * b, but 0 where a is 0"),
    "once": Operation("f", 1, "a, of which a second derivative is refused", cost=0),
    "last_slope": Operation("f", 1, "1, the slope of a `once` of a", cost=0),
    "followed": Operation("", 0, "whether the function takes any derivative", cost=0),
    "pushed": Operation("", 0, "whether it takes one in forward mode", cost=0),
    "watch": _effect(MARKS, "shadowing", 0, "starts the code that is differentiated"),
    "push": _effect(MARKS, "", 1, "ends it, for forward mode"),
    "unwatch": _effect(MARKS, "", 1, "ends it, for reverse mode"),
    "pull": _effect(MARKS, "", 1, "sweeps back over it, from the cells of its sinks to those of its sources"),
    "source": _effect(MARKS | ACCESSES, "buffer", 3, "takes (mark, offset, v); gives v, whose derivative is the cell"),
    "sink": _effect(MARKS | ACCESSES, "buffer", 3, "takes (mark, offset, v); the cell is the derivative of v"),
    "touch": _effect(MARKS | ACCESSES, "buffer", 1, "tells passes that a `pull` beside it uses the buffer"),
    "sweeping": _effect(MARKS, "", 0, "false, but a sweep back enters the `if` that tests it"),
    # Memory. The first argument is a signed offset in cells.
    "load": _effect(READS, "buffer", 1, "the cell"),
    "store": _effect(WRITES, "buffer", 2, "writes the second argument"),
    "atomic": _effect(
        ACCESSES | ORDERS,
        "atomic",
        None,
        "takes (offset), (offset, v) or (offset, expected, v); gives the old value",
        20,
    ),
    "update": _effect(
        ACCESSES, "buffer", 1, "replaces the cell, in one step, by what its pure block makes of it. A pass settles how"
    ),
    "clear": _effect(WRITES, "buffer", 0, "zeroes a private buffer"),
    "fence": _effect(ORDERS, "", 0, "orders this item's accesses for the whole device", 20),
    # Reports.
    "check": _effect(FAULTS, "fault", None, "takes (condition, *global ids, *values); faults if the first is false"),
    "print": _effect(PRINTS, "message", None, "prints the message with its arguments", 100),
    # Groups. Either all items of a scope reach the operation together, or none does.
    "barrier": _effect(SYNCHRONISES | ORDERS, "scope", 0, "waits for the scope"),
    "any": _effect(SYNCHRONISES, "scope", 1, "whether the argument is true for some item of the scope"),
    "shuffle": _effect(SYNCHRONISES, "scope", 2, "a as the item at place b of the run has it, if there is one", 2),
    "ballot": _effect(SYNCHRONISES, "scope", 1, "a u32 with bit k set if the argument is true at place k of the run"),
    # Control.
    "if": _effect(STEERS, "", 1, "runs its first block if the argument is true, else its second; gives what it yields"),
    "loop": _effect(
        STEERS, "passes", None, "runs its block on the arguments, then on what that yields, until a `break_if` holds"
    ),
    "break_if": _effect(STEERS, "", None, "takes (condition, *the loop's results); stands directly in a loop's block"),
    "items": _effect(STEERS, "", None, "the CPU's own: runs its block for the group's items, or the first (count)"),
    # Across the lanes of a CPU's gang that are on. CUDA has `lanes_with`, of a constant True.
    "leader": _effect(STEERS, "", 1, "the first lane's argument"),
    "lanes_with": _effect(STEERS, "", 1, "how many have a true argument, an i64"),
    "least": _effect(STEERS, "", 1, "the smallest argument, an i64"),
    "few_runs": _effect(STEERS, "scope", None, "true only if they form at most that many runs with equal arguments"),
}

ARRAY_LOOPS = ("map", "each", "fold")

ATOMIC_KINDS = (
    "add", "add_in_order", "min", "max", "and", "or", "xor", "exchange", "compare_exchange", "load", "store",
)  # fmt: skip
"""`store` gives the old value too. On floats, `min` and `max` write v only if `v < old` or `v > old`, and
`compare_exchange` compares bits. The float terms of an `add` whose result is unused may be grouped in any way; those of
an `add_in_order`, only in a cell that several items add to."""
