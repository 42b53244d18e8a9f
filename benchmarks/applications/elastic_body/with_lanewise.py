"""The example itself."""

from benchmarks.applications.elastic_body import FRAMES, ROUNDS
from examples.elastic_body import Scene, aim, flight


def run(*inputs, device):
    scene = Scene(*inputs)
    throw = aim(scene, range(ROUNDS), device)
    return throw, flight(throw, scene, FRAMES, device)
