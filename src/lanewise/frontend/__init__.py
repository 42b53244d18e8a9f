"""From a Python function and a signature to typed IR, by partial evaluation of its source."""

from .objects.structure import MISSING
from .refusals import NeedsLengths
from .translation import Capture, Translation, Trap
from .translator import translate

__all__ = ["MISSING", "Capture", "NeedsLengths", "Translation", "Trap", "translate"]
