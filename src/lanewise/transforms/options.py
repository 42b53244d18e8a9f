"""What tests may change about a compile. No option changes a result."""

from dataclasses import dataclass

OPTIONAL = (
    "layout",
    "fusion",
    "teams",
    "unroll",
    "promote",
    "checks",
    "interior",
    "coarsen",
    "loops",
    "narrow",
    "retries",
    "pairs",
    "roots",
)
"""The names of the steps that only make code faster."""
SCHEDULES = (
    "long",
    "runs",
    "patches",
    "one lane",
    "race",
    "wide",
    "gather instructions",
    "scalar gathers",
    "blocks",
    "reciprocals",
    "short lanes",
    "spread",
    "teams",
    "jam",
    "deep",
    "registers",
    "columns",
    "common passes",
    "resume",
    "sift",
    "rows",
)
"""The choices that only some kernels get, and that any can be made to take."""


@dataclass(frozen=True)
class Options:
    without: tuple[str, ...] = ()
    """Optional steps to leave out."""
    forced: tuple[str, ...] = ()
    """Schedules to take wherever they are possible."""
