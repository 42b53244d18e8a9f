"""One launch's derivatives, straight from its derived kernels, as the host's tape and the frameworks use them."""

import numpy as np
import testing_devices

import lanewise as lw
from lanewise.runtime.kernel.derived import derivatives_of


def _derivatives(kernel, size, args, tracked, device, group_size):
    typed = testing_devices.call_of(kernel, size, *args, group_size=group_size).kernel
    return derivatives_of(typed, tracked, interpreted=lw.device(device).backend == "debug")


def backward(kernel, size, args, tracked, cotangents, device, group_size=None):
    """The cotangent of each tracked argument from before the launch. Both go by the arguments' places."""
    derivatives = _derivatives(kernel, size, args, tracked, device, group_size)
    lengths = [len(axis) if isinstance(axis, range) else axis for axis in (size if type(size) is tuple else [size])]
    shadows = {
        place: np.array(cotangents.get(place, np.zeros(np.shape(args[place]) or lengths)), np.result_type(args[place]))
        for place in derivatives.shadowed
    }
    # What the host need not keep is spoilt.
    leaves = [
        arg if np.isscalar(arg) else arg.copy() if place in derivatives.reads else np.full_like(arg, 77)
        for place, arg in enumerate(args)
    ]
    for derived, own_size in derivatives.backward(size):
        lw.launch(derived, own_size, *leaves, *shadows.values(), device=device, group_size=group_size)
    return [shadows[place].sum() if np.isscalar(args[place]) else shadows[place] for place in tracked]


def forward(kernel, size, args, tangents, device, group_size=None):
    """The tangent of each written array after the launch, by its place."""
    derivatives = _derivatives(kernel, size, args, tuple(tangents), device, group_size)
    shadows = {place: np.array(tangents.get(place, 0 * args[place]))[()] for place in derivatives.shadowed}
    leaves = [arg if np.isscalar(arg) else arg.copy() for arg in args]
    lw.launch(derivatives.forward, size, *leaves, *shadows.values(), device=device, group_size=group_size)
    return {place: shadows[place] for place in derivatives.results}
