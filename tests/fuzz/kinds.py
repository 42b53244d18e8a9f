"""The kinds of random program, each a function of a seed and of whether to be brief."""

import functools
import random

from fuzz import generator as scalars
from fuzz import idioms
from fuzz.arrays import generator as arrays
from fuzz.arrays.helpers import call_on_arrays
from fuzz.elements import generator as elements
from fuzz.gradients import chains, kernels
from fuzz.library import generator as library
from fuzz.python_forms import FORMS

_SINGLE = {
    "scalars": scalars.generate,
    "arrays": arrays.generate,
    "both": functools.partial(scalars.generate, more={call_on_arrays: 1.5}),
    "python": functools.partial(scalars.generate, more=FORMS),
    "idioms": idioms.generate,
    "elements": elements.generate,
    "derivatives": kernels.with_derivatives,
    "gradients": kernels.differentiated,
    "chains": chains.generate,
    "library": library.generate,
}


def mixed(seed, brief=False):
    return random.Random(f"kind {seed}").choice(list(_SINGLE.values()))(seed, brief)


GENERATORS = _SINGLE | {"mixed": mixed}
