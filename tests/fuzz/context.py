"""What the parts of the generator share: the random choices, the program so far, and the names in scope."""

import copy
import enum
import itertools
import math
import random
from dataclasses import dataclass, field

from fuzz.program import Program
from fuzz.tree import COMPLEX, FLOAT, INT, RECORD, TRUTH


class Agreement(enum.IntEnum):
    """Which items are sure to be at this point of the kernel together."""

    GROUP = 0
    SUB_GROUP = 1
    NONE = 2


@dataclass
class Scope:
    variables: dict = field(default_factory=dict)
    """The type of each name that may be assigned."""
    values: dict = field(default_factory=dict)
    """The type of each name that is only read."""
    ranges: dict = field(default_factory=dict)
    """The lowest and highest value of ids and counters."""
    readable: list = field(default_factory=list)
    private: list = field(default_factory=list)
    functions: list = field(default_factory=list)
    """A name, the parameters' types and the result's type, for each."""
    in_kernel: bool = True
    """False in a helper of the module, which sees only its parameters."""
    agreement: Agreement = Agreement.NONE
    may_break: Agreement | None = None
    """The agreement that a `break` or `continue` needs, if one is allowed. So too for `return`."""
    may_return: Agreement | None = None
    result: str | None = None
    yields: str | None = None
    """In a generator, the type of its items."""
    passes: int = 1
    """How often this code may run for one item."""
    depth: int = 0

    def inner(self, **changes):
        fields = {name: copy.copy(value) for name, value in vars(self).items()}
        return Scope(**{**fields, "depth": self.depth + 1, **changes})


@dataclass
class Context:
    rng: random.Random
    program: Program
    types: list[str]
    """The few types that this kernel works with, so that its values meet."""
    risk: float
    """The chance that an operation goes without the guard that keeps it from faulting."""
    depths: tuple[int, ...]
    """Of its expressions."""
    outputs: list = field(default_factory=list)
    record_fields: tuple[str, str] = ("", "")
    tastes: dict = field(default_factory=dict)
    counter: itertools.count = field(default_factory=itertools.count)
    more: dict = field(default_factory=dict)
    """The weight of each further form of statement, a function of the context and a scope in the kernel."""
    smooth: tuple[str, ...] = ()
    """Templates of functions of floats. A kernel that has them is for derivatives: its numbers stay near 1."""

    @property
    def size(self):
        return self.program.launches[0][0]

    @property
    def group_items(self):
        return math.prod(self.program.group_size)

    @property
    def stored_types(self):
        return [type for type in self.types if type not in (INT, FLOAT, RECORD)]

    @property
    def real_types(self):
        return [type for type in self.types if type not in (*COMPLEX, TRUTH, RECORD)]

    def name(self, stem):
        return f"{stem}{next(self.counter)}"

    def chance(self, probability):
        return self.rng.random() < probability

    def one_of(self, *options):
        return self.rng.choice(options)

    def weighted(self, weights):
        """Each kernel has its own taste for every option, so some hold few kinds of things, many times over."""
        names = [getattr(option, "__name__", option) for option in weights]
        for name in names:
            self.tastes.setdefault(name, self.one_of(0.02, 0.3, 1, 1, 3))
        tuned = [weight * self.tastes[name] for name, weight in zip(names, weights.values(), strict=True)]
        return self.rng.choices(list(weights), tuned)[0]

    def recent(self, options):
        """One of these, and more often a late one."""
        return options[max(self.rng.randrange(len(options)), self.rng.randrange(len(options)))]
