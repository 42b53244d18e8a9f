"""Takes the speckle out of an ultrasound image by anisotropic diffusion, with two launches a step."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats, relay

STEPS = 4


def slopes(image, y, x):
    height, width = image.shape
    around = (
        image[max(y - 1, 0), x],
        image[min(y + 1, height - 1), x],
        image[y, max(x - 1, 0)],
        image[y, min(x + 1, width - 1)],
    )
    return tuple(value - image[y, x] for value in around)


@lw.kernel
def conduct(image, speckle: np.float32, conductance):
    y, x = lw.global_id()
    here, differences = image[y, x], slopes(image, y, x)
    gradient, curvature = sum(d * d for d in differences) / (here * here), sum(differences) / here
    spread = 1 + 0.25 * curvature
    variation = (0.5 * gradient - 0.0625 * curvature * curvature) / (spread * spread)
    conductance[y, x] = min(max(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0), 1)


@lw.kernel
def diffuse(image, conductance, out):
    y, x = lw.global_id()
    height, width = image.shape
    north, south, west, east = slopes(image, y, x)
    below, right = conductance[min(y + 1, height - 1), x], conductance[y, min(x + 1, width - 1)]
    out[y, x] = image[y, x] + 0.125 * (conductance[y, x] * (north + west) + below * south + right * east)


def case(n: int) -> Case:
    images, conductance = relay(floats(0, (n, n), 1, 2.7), STEPS), np.zeros((n, n), np.float32)
    steps = []
    for old, new in images:
        steps.append(Launch(conduct, (n, n), (old, np.float32(0.07), conductance)))
        steps.append(Launch(diffuse, (n, n), (old, conductance, new)))
    twin = [Launch(step.kernel.__name__, (n, n), (*step.arguments, n, n)) for step in steps]
    return Case(steps, images[-1][1], __file__, opencl=[twin], tolerance=1e-4)
