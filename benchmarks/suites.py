"""Every benchmark, by suite. `CASES["noise"]()` builds one at its size for the CPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import typer

from benchmarks.cases import Case
from benchmarks.programs.arrays import matrices
from benchmarks.programs.arrays import rows as array_rows
from benchmarks.programs.branching import grids, pairs
from benchmarks.programs.core import barriers, black_scholes, mandelbrot, nbody, noise, stencil
from benchmarks.programs.everyday import maps, reductions, updates
from benchmarks.programs.irregular import deferred, occlusion, options, packets, radix_sort, star, volume
from benchmarks.programs.serial import pointers, rays, rows, sweeps
from benchmarks.programs.untuned import bilateral, edges, pendulum, terrain
from benchmarks.programs.whole import bfs, bitonic, fft, fluid, heat, kmeans, lookup, motion, mri, paths, sha1, speckle
from benchmarks.programs.wider import hash_digits, histogram, nearest, ray_trace, sharpen, sparse_matvec


@dataclass(frozen=True)
class Program:
    build: Callable[[int], Case]
    """Takes the problem's scale, and makes the same inputs in every process."""
    tiny: int
    cpu: int | None
    gpu: int | None = None
    in_mean: bool = True

    def __call__(self, n: int | None = None) -> Case:
        return self.build(n or self.cpu or self.gpu or self.tiny)


@dataclass(frozen=True)
class Suite:
    rivals: tuple[str, ...]
    """On the CPU. The fastest of them counts."""
    programs: dict[str, Program]


_ROW_CASES = {
    "sum_rows": partial(array_rows.sum_case, 1),
    "sum_columns": partial(array_rows.sum_case, 0),
    "softmax_rows": array_rows.softmax_case,
    "layer_norm": array_rows.layer_norm_case,
    "cross_entropy": array_rows.cross_entropy_case,
}


def _rows(suffix: str, cpu: int, gpu: int) -> dict[str, Program]:
    shape = array_rows.SHAPES[suffix]
    return {name + suffix: Program(partial(case, shape), 12, cpu, gpu) for name, case in _ROW_CASES.items()}


SUITES = {
    "core": Suite(
        ("ISPC", "Intel OpenCL"),
        {
            "noise": Program(noise.case, 40, 768, 8192),
            "mandelbrot": Program(mandelbrot.case, 40, 1024, 4096),
            "black_scholes": Program(black_scholes.case, 1000, 2**22, 2**26),
            "stencil": Program(stencil.case, 12, None, 512),
            "stencil_64": Program(stencil.case, 12, 64),
            "stencil_256": Program(stencil.case, 12, 256),
            "nbody": Program(nbody.case, 100, 8192, 2**17),
            "tree_reduce": Program(barriers.tree_case, 1024, 2**24, 2**28),
            "tiled_matmul": Program(barriers.matmul_case, 48, 512, 4096),
        },
    ),
    "wider": Suite(
        ("ISPC", "Intel OpenCL"),
        {
            "sharpen": Program(sharpen.case, 37, 2048, 8192),
            "nearest": Program(nearest.case, 100, 2**14, 2**21),
            "sparse_matvec": Program(sparse_matvec.case, 300, 2**18, 2**22),
            "hash_digits": Program(hash_digits.case, 1000, 2**21, 2**26),
            "histogram": Program(histogram.case, 20_000, 2**20, 2**24),
            "ray_trace": Program(ray_trace.case, 64, 1024, 4096),
            "nearest_naive": Program(partial(nearest.case, twin="nearest_naive"), 100, 2**14, 2**21, False),
            "hash_digits_naive": Program(
                partial(hash_digits.case, twin="hash_digits_naive"), 1000, 2**21, 2**26, False
            ),
            "histogram_naive": Program(partial(histogram.case, naive=True), 20_000, 2**20, 2**24, False),
        },
    ),
    "irregular": Suite(
        ("ISPC",),
        {
            "packets": Program(packets.case, 8, 768),
            "radix_sort": Program(radix_sort.case, 200, 10**6),
            "volume": Program(volume.case, 6, 256),
            "star": Program(star.case, 12, 256),
            "deferred": Program(deferred.case, 16, 640),
            "binomial": Program(partial(options.case, options.binomial_put), 5, 2**16),
            "occlusion": Program(occlusion.case, 4, 512),
            "formula": Program(partial(options.case, options.formula_call), 100, 2**17),
        },
    ),
    "branching": Suite(
        ("ISPC",),
        {
            "fire": Program(grids.fire_case, 12, 2048),
            "peaks": Program(grids.peaks_case, 8, 1024),
            "flock": Program(pairs.flock_case, 40, 4096),
            "kendall": Program(pairs.kendall_case, 40, 8192),
        },
    ),
    "untuned": Suite(
        ("ISPC",),
        {
            "terrain": Program(terrain.case, 8, 512),
            "bilateral": Program(bilateral.case, 6, 768),
            "edges": Program(edges.case, 12, 2048),
            "pendulum": Program(pendulum.case, 6, 384),
        },
    ),
    "serial": Suite(
        ("Numba",),
        {
            "own_stacks": Program(rays.bvh_case, 8, 256),
            "voxels": Program(rays.voxels_case, 50, 2**16),
            "recurrence": Program(rows.recurrence_case, 100, 10**6),
            "tridiagonal": Program(rows.tridiagonal_case, 3, 4096),
            "automaton": Program(rows.automaton_case, 20, 2**15),
            "neighbours": Program(pointers.neighbours_case, 4, 32),
            "hash_chains": Program(pointers.hash_chains_case, 256, 2**19),
            "forest": Program(pointers.forest_case, 30, 2**15),
        },
    ),
    "sweeps": Suite(
        ("Numba",),
        {
            "planes": Program(sweeps.planes_case, 8, 128),
            "row_product": Program(sweeps.product_case, 20, 384),
            "sparse_product": Program(sweeps.sparse_product_case, 30, 10_000),
            "rescale": Program(sweeps.rescale_case, 10, 512),
            "factors": Program(sweeps.factors_case, 6, 64),
            "triangle": Program(sweeps.triangle_case, 20, 1500),
        },
    ),
    "everyday": Suite(
        ("PyTorch",),
        {
            "row_sums": Program(partial(reductions.sum_case, 1), 20, 2048, 8192),
            "column_sums": Program(partial(reductions.sum_case, 0), 20, 2048, 8192),
            "softmax": Program(reductions.softmax_case, 20, 2048, 8192),
            "transpose": Program(maps.transpose_case, 20, 2048, 8192),
            "gelu": Program(maps.gelu_case, 12, 2048, 8192),
            "blur": Program(maps.blur_case, 8, 2048, 8192),
            "distances": Program(maps.distances_case, 6, 2048, 8192),
            "small_products": Program(maps.small_products_case, 12, 2048, 8192),
            "dot": Program(updates.dot_case, 20, 2048, 8192, False),
            "scatter": Program(updates.scatter_case, 20, 2048, 8192, False),
        },
    ),
    "arrays": Suite(
        ("PyTorch",),
        {
            **_rows("", 2048, 8192),
            "embedding_bags": Program(array_rows.bags_case, 12, 2048, 8192),
            "matrix_products": Program(partial(maps.small_products_case, kernel=matrices.products), 12, 2048, 8192),
            "matrix_solves": Program(matrices.solves_case, 12, 2048, 8192),
        },
    ),
    "long_rows": Suite(("PyTorch",), _rows("_long", 2828, 2828)),
    "short_rows": Suite(("PyTorch",), _rows("_short", 2828, 2828)),
    "whole": Suite(
        ("Intel OpenCL",),
        {
            "motion": Program(motion.case, 32, 256, 2048),
            "fft": Program(fft.case, 64, 2**20, 2**24),
            "bitonic": Program(bitonic.case, 64, 2**18, 2**23),
            "sha1": Program(sha1.case, 50, 2**18, 2**23),
            "lookup": Program(lookup.case, 50, 2**18, 2**23),
            "mri": Program(mri.case, 50, 2**15, 2**20),
            "bfs": Program(bfs.case, 200, 2**19, 2**22),
            "heat": Program(heat.case, 20, 1024, 4096),
            "kmeans": Program(kmeans.case, 50, 200 * 1024, 2000 * 1024),
            "paths": Program(paths.case, 50, 2**18, 2**22),
            "fluid": Program(fluid.case, 12, 512, 2048),
            "speckle": Program(speckle.case, 20, 1024, 4096),
        },
    ),
}
CASES = {name: program for suite in SUITES.values() for name, program in suite.programs.items()}
SUITE_OF = {name: title for title, suite in SUITES.items() for name in suite.programs}


def choose(device: str, suites: Sequence[str], names: Sequence[str]) -> list[str]:
    """The cases that a command asks for, of those with a size for `device`, which is "cpu" or "gpu"."""
    if unknown := set(suites) - {*SUITES, "all"}:
        raise typer.BadParameter(f"no suite is named {', '.join(sorted(unknown))}; there are {', '.join(SUITES)}, all")
    if not suites:
        suites = ["all"] if names else ["core", "wider"]
    offered = [name for name in CASES if getattr(CASES[name], device) and {SUITE_OF[name], "all"} & set(suites)]
    if unknown := set(names) - set(offered):
        raise typer.BadParameter(f"no benchmark is named {', '.join(sorted(unknown))}; there are {', '.join(offered)}")
    if not offered:
        raise typer.BadParameter(f"{', '.join(suites)} has no benchmark for the {device.upper()}")
    return list(names) or offered
