"""A variant for the CPU on its way through the steps."""

import functools
from dataclasses import dataclass

from lanewise.targets.cpu.isa import Isa
from lanewise.transforms.pipeline import Draft

from .instructions import Instructions
from .pricing import Pricer
from .small_tables import SmallTables


@dataclass
class CpuDraft(Draft):
    isa: Isa

    @functools.cached_property
    def pricer(self) -> Pricer:
        """First asked for after the common steps."""
        return Pricer(
            SmallTables(self.function, self.assumptions, self.isa), Instructions(self.isa, self.options.forced)
        )
