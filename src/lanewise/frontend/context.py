"""The state of one translation, and the builder through which all of it emits."""

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from lanewise.ir import (
    BOOL,
    I32,
    OPERATIONS,
    Attribute,
    Block,
    Buffer,
    Builder,
    Const,
    Fault,
    Field,
    Function,
    Op,
    Space,
    Type,
    Value,
    const,
    storage_type,
)
from lanewise.ir.evaluation import fold
from lanewise.ir.forms import Form
from lanewise.ir.messages import MAX_REPORTED_VALUES, Message, Site

from .limits import MAX_OPERATIONS
from .refusals import Refusal
from .translation import Capture, FromEnd, Reads, Role
from .traps import Traps
from .values.classes import Array, Frame, Scalar, Term
from .values.kinds import DTYPES, Kind, part_count

_Made = TypeVar("_Made")
TRUE, FALSE = const(BOOL, True), const(BOOL, False)


class NeedsGroups(Exception):
    """The kernel turns out to be a group kernel. Its ids are computed differently, so translation starts again."""


class Context(Builder):
    frame: Frame
    call: Callable[..., Term]
    """Compiles a call of any callable value."""
    inline: Callable[[Hashable, tuple[Term, ...], Callable[[], Term]], Term]
    """Runs the body of a call, unless `control/repeats.py` can do without."""
    taken_home: Callable[..., Array]
    """From `arrays/homes.py`, which joins need, and which needs joins."""
    start_generator: Callable[[ast.FunctionDef, Frame], Term]
    """From `control/generators.py`, likewise: expressions need it, and it needs statements."""
    structured_table: Callable[..., Term]
    """From `arrays/structured.py`, likewise for captures."""
    later: Callable[[], "Context"]
    """Starts another with the same routines, for library code that is compiled after this translation."""
    routines: dict[Hashable, Any]

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.captures: dict[Hashable, Capture] = {}
        self.reads = Reads()
        self.traps = Traps()
        self.from_end: set[FromEnd] = set()
        self.node: ast.AST | None = None
        self.active_calls: list[tuple[Term, ...] | None] = []
        self.private_buffers: list[Buffer] = []
        self.made: list[Hashable] = []
        """Where each new array so far was made."""
        self.carried: list[Array] = []
        """The arrays with which the loops around here began this pass."""
        self.nominal: dict[Value, tuple[Const, Value]] = {}
        """For the length of a slice such as `a[i : i + 3]`, that constant and the condition on which it holds."""
        self.wanted_axes: set[tuple[str, int]] = set()
        """Arguments' axes whose lengths, as constants, might have avoided a refusal."""
        self.memo: dict[Hashable, Any] = {}
        """Tables, local arrays and loops' types, each made once. Keys start with a word that says which."""
        self.announced: Form | None = None
        """Of the value that the kernel gave to `intrinsics.announce`."""
        self.open_rules: list[object] = []
        """Each `lw.custom_vjp` whose halves are being compiled."""
        self.selectors: dict[Buffer, Const] = {}
        self.work = 0
        self.nesting = 0
        self.in_filter = False
        """Whether this is the `if` of a generator of constant length, which its variables' known values must decide."""
        self.rolled_loops = 0
        """How many loops of generators could have been unrolled, and were not."""

    def at(self, node: ast.expr | ast.stmt | ast.pattern) -> None:
        """Says which piece of source the next operations and refusals belong to."""
        self.node = node
        frame = self.frame
        if not frame.is_library:
            filename = frame.function.__code__.co_filename
            self.site = Site(filename, node.lineno, node.col_offset, frame.name, frame.caller)

    def spend(self, work: int = 1) -> None:
        self.work += work
        if self.work > MAX_OPERATIONS:
            raise Refusal(
                f"With its calls inlined and its tuples unrolled, the kernel is over the limit of {MAX_OPERATIONS:,} "
                "operations: turn repeated calls into a loop over a range, or split the kernel."
            )

    def emit(
        self,
        code: str,
        args: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attr: Attribute = None,
        blocks: Sequence[Block] = (),
    ) -> Op:
        self.spend()
        return super().emit(code, args, types, attr, blocks)

    def pure(
        self, code: str, *args: Value, type: Type | None = None, attr: Attribute = None, exact: bool = False
    ) -> Value:
        """Folds an operation on known values, which is how expressions of constants become constants."""
        if args and isinstance(args[0], Const):
            if code == "select":
                return args[1] if args[0].value else args[2]
            known = [arg for arg in args if isinstance(arg, Const)]
            if len(known) == len(args):
                result = fold(code, known, type or (BOOL if OPERATIONS[code].compares else args[-1].type))
                if result is not None:
                    return result
        return super().pure(code, *args, type=type, attr=attr, exact=exact)

    def require(self, condition: Value, kind: type[BaseException], *message: str | Scalar) -> None:
        """A run-time check in the user's code. Library code is trusted."""
        if not self.frame.is_library:
            self.insist(condition, kind, *message)

    def insist(self, condition: Value, kind: type[BaseException], *message: str | Scalar) -> None:
        if condition is TRUE:
            return
        values = [part for piece in message if isinstance(piece, Scalar) for part in piece.parts]
        parts = tuple(piece if isinstance(piece, str) else Field(piece.kind, "", "s") for piece in message)
        self.fault(condition, Fault(kind, Message(parts)), values)

    def fault(self, condition: Value, fault: Fault, values: Sequence[Value]) -> None:
        room = MAX_REPORTED_VALUES - self.function.ndim
        if len(values) > room:
            raise Refusal(f"An error's message can hold {room} run-time values, and this has {len(values)}: use fewer.")
        self.check(condition, fault, values)

    def new_buffer(self, kind: Kind, ndim: int, space: Space = Space.PRIVATE, purpose: str = "") -> Buffer:
        """For a new array. It is the same each time that a loop's body is compiled again, so that types settle."""
        place = self.frame.chain, self.node, kind, ndim, space, purpose
        self.made.append(place)
        name, cell = f"array of line {self.site.lineno}", storage_type(DTYPES[kind])
        buffer = Buffer(name, cell, space, ndim=ndim, cells=part_count(kind))
        return self.once(("new array", place, self.made.count(place)), lambda: buffer)

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """The entry of `memo`, which is made when it is first asked for."""
        if key not in self.memo:
            self.memo[key] = make()
        found: _Made = self.memo[key]
        return found

    def selector_of(self, buffer: Buffer) -> Const:
        return self.selectors.setdefault(buffer, const(I32, len(self.selectors)))

    def note_widening(self, operands: Sequence[Kind], result: Kind) -> None:
        if not self.frame.is_library:
            self.traps.note_widening(self.site, operands, result)

    def note_from_end(self, index: int, role: Role) -> None:
        self.from_end.add((self.site.filename, self.site.lineno, self.site.column, index, role))

    def group_size(self) -> tuple[int, ...]:
        """The group's size. Asking for it makes this a group kernel."""
        if self.function.group_size is None:
            raise NeedsGroups
        return self.function.group_size
