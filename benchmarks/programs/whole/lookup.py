"""Cross-sections for neutron transport: each item interpolates between two adjacent rows of each nuclide's table."""

import numpy as np

import lanewise as lw
from benchmarks.cases import Case, Launch, floats

CHANNELS = 4


@lw.kernel
def cross_sections(energies, tables, densities, out):
    i = lw.global_id(0)
    position = energies[i] * (tables.shape[1] - 1)
    row = int(position)
    fraction = position - row
    totals = lw.private_array(CHANNELS, np.float32)
    for nuclide in range(len(tables)):
        for c in range(CHANNELS):
            low, high = tables[nuclide, row, c], tables[nuclide, row + 1, c]
            totals[c] += densities[nuclide] * (low + fraction * (high - low))
    for c in range(CHANNELS):
        out[i, c] = totals[c]


def case(n: int) -> Case:
    tables, out = floats(1, (16, 11_303, CHANNELS)), np.zeros((n, CHANNELS), np.float32)
    ours = (floats(0, n, 0, 0.999), tables, floats(2, len(tables)), out)
    twins = [[Launch(name, (n,), (*ours, *tables.shape[:2]))] for name in ("cross_sections", "scalar")]
    return Case([Launch(cross_sections, (n,), ours)], out, __file__, opencl=twins, tolerance=2e-3)
