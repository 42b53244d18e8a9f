"""What tests may change about a compile. No option changes a result."""

from dataclasses import dataclass

OPTIONAL = ("layout", "unroll", "checks", "interior", "coarsen", "loops", "narrow")
"""The names of the steps that only make code faster."""


@dataclass(frozen=True)
class Options:
    without: tuple[str, ...] = ()
    """Optional steps to leave out."""
