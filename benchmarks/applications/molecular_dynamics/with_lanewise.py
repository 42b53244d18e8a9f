"""The example itself."""

from benchmarks.applications.molecular_dynamics import REPORT
from examples.molecular_dynamics import Atoms, melt


def run(position, velocity, side, steps, device):
    return melt(Atoms(position, velocity, side, device), range(steps // REPORT))
