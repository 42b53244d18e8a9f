"""Barriers, votes and shuffles. The pass `converge` has seen to it that a whole warp or group enters them together.

A run of ids lies inside a warp or a native sub-group where the device has one that is wide enough. Elsewhere the
whole group takes part, and values pass through local memory.

PoCL miscompiles barriers under conditions, or takes minutes over them. For it, a kernel is one loop around one barrier:
an item notes where it is, jumps to that barrier, and jumps back.
"""

import math

from lanewise.ir import BOOL, U32, U64, Block, Function, Type
from lanewise.ir.operations import SYNCHRONISES

from . import clusters
from .dialects import Dialect
from .expressions import Expressions, operand, word_type
from .limits import WARP, Limits
from .plan import Plan
from .writer import Writer


def native_width(function: Function, dialect: Dialect, limits: Limits) -> int | None:
    """The size of the warps or sub-groups that hold the function's runs. None if it has no runs, or none can."""
    widths = [op.scope for op in function.body.walk() if op.has(SYNCHRONISES) and op.scope]
    if not widths:
        return None
    needed = min(max(widths), math.prod(function.group_size or ()))
    sizes = dialect.runs.sizes or (limits.sub_group_sizes if limits.free_barriers else ())
    return min((size for size in sizes if size >= needed), default=None)


class Groups:
    """Each method prints the statements that it needs. What it gives is an expression, to be used at once."""

    def __init__(self, plan: Plan, expressions: Expressions, out: Writer) -> None:
        function, limits = plan.function, plan.limits
        self.expressions = expressions
        self.dialect = expressions.dialect
        self.out = out
        self.items = math.prod(function.group_size or ())
        self.width, self._layout = plan.width, plan.layout
        self.scratch: dict[str, tuple[Type, int]] = {}
        """The local arrays that emulation has asked for."""
        self._has_one_barrier = not limits.free_barriers and any(op.has(SYNCHRONISES) for op in function.body.walk())
        self._resumptions = 0
        self.leave = "goto lw_end;" if self._has_one_barrier else "return;"
        """How an item ends early."""

    def barrier(self, scope: int | None = None) -> None:
        if self._has_one_barrier:
            self._resumptions += 1
            self.out.line(f"lw_next = {self._resumptions}; goto lw_barrier; lw_resume{self._resumptions}:;")
        elif scope and self.width:
            self.out.line(self.dialect.runs.barrier)
        else:
            self.out.line(clusters.BARRIER if self._layout.cluster > 1 else self.dialect.barrier)

    def start_pass(self, body: Block) -> None:
        """Of a loop in which items meet. PoCL's compiler crashes if a loop that is jumped into can skip the barrier."""
        if self._has_one_barrier and not any(op.has(SYNCHRONISES) for op in body.ops):
            self.barrier()

    def any(self, condition: str, scope: int | None) -> str:
        """For the group, it is a barrier too."""
        if scope:
            return f"{operand(self.ballot(condition, scope))} != 0"
        if (blocks := self._layout.cluster) > 1:
            self.scratch["lw_rows"] = (U32, 2 * blocks)
            vote = self.expressions.helper("bool", "lw_vote", "bool p, u32* votes", *clusters.vote(blocks))
            return f"{vote}({condition}, lw_rows + (lw_rows_turn ^= {blocks}))"
        if "any" in self.dialect.operations:
            return self.expressions.builtin("any", BOOL, condition)
        self.scratch["lw_votes"] = (U32, 3)
        vote = self.expressions.helper(
            "u32",
            "lw_vote",
            "bool p, __local u32* votes, u32 last",
            "// Three cells take turns, so that clearing the next one disturbs no item that still reads the last.",
            "u32 turn = (last + 1) % 3;",
            "if (get_local_id(0) == 0) votes[(turn + 1) % 3] = 0;",
            "if (p) votes[turn] = 1;",
            "return turn;",
        )
        self.out.line(f"lw_votes_turn = {vote}({condition}, lw_votes, lw_votes_turn);")
        self.barrier()
        return "lw_votes[lw_votes_turn] != 0"

    def ballot(self, condition: str, scope: int) -> str:
        runs = self.dialect.runs
        if self.width:
            bits = runs.ballot.format(operand(condition))
            return bits if scope >= self.width else f"({bits} >> ({runs.lane} & ~{scope - 1})) & {(1 << scope) - 1}u"
        ballot = self.expressions.helper(
            "u32",
            "lw_ballot",
            "__local u32* cells, u32 width",
            "u32 first = get_local_id(0) & ~(width - 1), bits = 0;",
            f"for (u32 k = 0; k < width && first + k < {self.items}; k++) bits |= cells[first + k] << k;",
            "return bits;",
        )
        cells = self._share(condition, U32)
        return f"{ballot}({cells} + {cells}_turn, {scope})"

    def shuffle(self, value: str, type: Type, place: str, scope: int) -> str:
        word = self.expressions.to_word(value, type)
        place = f"{operand(place)} & {min(scope, self.width or scope) - 1}"
        if self.width:
            runs = self.dialect.runs
            lane = place if scope >= self.width else f"({runs.lane} & ~{scope - 1}) | ({place})"
            return self.expressions.from_word(runs.shuffle.format(word, lane), type)
        cells = self._share(word, word_type(type))
        return self.expressions.from_word(f"{cells}[{cells}_turn + (lw_item & ~{scope - 1}) + ({place})]", type)

    def _share(self, word: str, type: Type) -> str:
        """Fills half of a local array with each item's word. The halves take turns, so one barrier is enough."""
        cells = "lw_long_words" if type is U64 else "lw_words"
        half = -(-self.items // WARP) * WARP
        self.scratch[cells] = (type, 2 * half)
        self.out.line(f"{cells}_turn ^= {half}; {cells}[{cells}_turn + lw_item] = {word};")
        self.barrier()
        return cells

    def frame(self) -> tuple[list[str], list[str]]:
        """The statements that go before and after the printed body."""
        before = [f"{'volatile ' * self._has_one_barrier}u32 {cells}_turn = 0;" for cells in self.scratch]
        first_vote = ["if (lw_item == 0) lw_votes[1] = 0;", self.dialect.barrier] * ("lw_votes" in self.scratch)
        if not self._has_one_barrier:
            # No block's memory may be used before it has started.
            return before + first_vote + [clusters.BARRIER] * (self._layout.cluster > 1), []
        cases = [f"    case {number}: goto lw_resume{number};" for number in range(1, self._resumptions + 1)]
        # Volatile, so that the compiler cannot see through the jumps and restore what they replace.
        before += [*self.out.take_declarations("goto lw_barrier;"), *first_vote, "volatile u32 lw_next = 0;"]
        after = ["lw_end: lw_next = 0;", f"lw_barrier: {self.dialect.barrier}", "if (lw_next != 0) goto lw_again;"]
        return [*before, "lw_again: switch (lw_next) {", *cases, "}"], after
