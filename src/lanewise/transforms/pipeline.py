"""How a target's list of steps is run, and the steps that every such list starts with."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lanewise.analysis.speculation import Assumptions
from lanewise.compiling import stop_if_abandoned
from lanewise.ir import Function, verify

from .arrays.lowering import fix_short_lengths, has_arrays, has_nested_folds, prepare_arrays, to_loops
from .arrays.teams import Crew
from .autodiff.columns import sum_columns
from .autodiff.levels import is_backward_pass
from .autodiff.rolling import roll_loops
from .autodiff.step import differentiate, settle_rules
from .loops.counting import count_from_zero
from .loops.unroll import unroll
from .lower.expansion import expand_calls, flatten_indexes
from .lower.updates import guard_races, settle_updates
from .options import Options
from .scalar.checks import remove_checks
from .scalar.deferring import defer_stores
from .scalar.fast_math import relax
from .scalar.layout import specialise_layout
from .scalar.promote import promote
from .scalar.roots import compare_squares


@dataclass(frozen=True)
class Abilities:
    """What the passes need to know of a target."""

    has_rsqrt: bool
    emulated: frozenset[str]
    """Which of `scale`, `fma` (on f32), `from_half` and `to_half` it has no instruction for."""
    most_growth: float
    """The operations that second and later copies of routines may add, before a kernel shares them instead."""
    widest_atomic: int = 64
    """In bits."""
    fast_memory: int = 1 << 18
    """The bytes of a new array that one item may keep, before computing its elements again is cheaper."""
    crew: Crew | None = None
    checkpoint_room: int = 1 << 12
    """The bytes that one item may keep of a loop for its gradient, before running passes again is cheaper."""
    private_room: float = math.inf
    """The bytes of new arrays that one item can have, before they move to slower memory."""

    @property
    def is_cpu(self) -> bool:
        return self.crew is not None and self.crew.vector_bits > 0


@dataclass
class Draft:
    """A variant on its way through the steps. A target adds fields for what its own steps decide."""

    function: Function
    assumptions: Assumptions
    abilities: Abilities
    options: Options

    def functions(self) -> Iterable[Function]:
        return [self.function]


_Draft = TypeVar("_Draft", bound=Draft)
Step = tuple[str, Callable[[_Draft], Function | None]]
"""A name, and what either gives the draft's next function or changes the draft in place."""


def _expand(draft: Draft) -> Function:
    return expand_calls(draft.function, 0 if "long" in draft.options.forced else draft.abilities.most_growth)


def _prepare_arrays(draft: Draft) -> Function | None:
    if not has_arrays(draft.function):
        return None
    fuses = "fusion" not in draft.options.without
    splits = "interior" not in draft.options.without
    return prepare_arrays(draft.function, draft.assumptions, draft.abilities.fast_memory, fuses, splits)


def _fix_products(draft: Draft) -> Function | None:
    """Other lengths wait, since a derivative would unroll loops that a team can share."""
    is_wanted = draft.abilities.is_cpu and has_nested_folds(draft.function)
    return fix_short_lengths(draft.function, draft.assumptions) if is_wanted else None


def _differentiate(draft: Draft) -> Function | None:
    source, assumptions = draft.function, draft.assumptions
    function = differentiate(source, assumptions, draft.abilities.checkpoint_room)
    if function is None or not is_backward_pass(source):  # Only that one's sums may be regrouped.
        return function
    function = sum_columns(function, assumptions, "columns" in draft.options.forced)
    function = settle_updates(function, assumptions, draft.abilities.widest_atomic)
    return roll_loops(function, assumptions) if has_arrays(source) else function


def _expand_arrays(draft: Draft) -> Function | None:
    crew = None if "teams" in draft.options.without else draft.abilities.crew
    is_forced = "teams" in draft.options.forced
    return to_loops(draft.function, draft.assumptions, crew, is_forced, draft.abilities.private_room)


def _unroll(draft: Draft) -> Function:
    return unroll(draft.function, is_gang=draft.function.team > 0 and draft.abilities.is_cpu)


COMMON: list[Step[Draft]] = [
    ("races", lambda draft: guard_races(draft.function, draft.assumptions)),
    ("rules", lambda draft: settle_rules(draft.function)),
    ("flatten", lambda draft: flatten_indexes(draft.function)),
    ("layout", lambda draft: specialise_layout(draft.function, draft.assumptions)),
    ("arrays", _prepare_arrays),
    ("layout", _fix_products),
    ("derivatives", _differentiate),
    ("updates", lambda draft: settle_updates(draft.function, draft.assumptions, draft.abilities.widest_atomic)),
    ("array loops", _expand_arrays),
    ("unroll", _unroll),
    ("promote", lambda draft: promote(draft.function)),
    ("expand", _expand),
    ("checks", lambda draft: remove_checks(draft.function, draft.assumptions)),
    ("unroll", lambda draft: count_from_zero(draft.function, draft.assumptions)),
    ("promote", lambda draft: defer_stores(draft.function, draft.assumptions)),
    ("roots", lambda draft: compare_squares(draft.function)),
    ("fast_math", lambda draft: relax(draft.function, draft.abilities.has_rsqrt)),
]


def run(steps: Sequence[Step[_Draft]], draft: _Draft) -> _Draft:
    verifies = os.environ.get("LANEWISE_VERIFY")
    for name, step in [("translate", lambda draft: None), *steps]:
        stop_if_abandoned()
        if name not in draft.options.without:
            draft.function = step(draft) or draft.function
            for function in draft.functions() if verifies else ():
                verify(function, after=name)
    return draft
