"""A benchmark as data: our launches, their twins for each peer, and how closely the results must agree."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import lanewise as lw


@dataclass(frozen=True)
class Launch:
    kernel: object
    """Ours, or the name of one in OpenCL C, whose dimensions are `size` reversed."""
    size: tuple[int, ...]
    arguments: tuple[object, ...]
    group_size: tuple[int, ...] | None = None

    def __call__(self, device: object = "cpu") -> None:
        lw.launch(self.kernel, self.size, *self.arguments, group_size=self.group_size, device=device)

    def explain(self, device: object = "cpu") -> object:
        return lw.explain(self.kernel, self.size, *self.arguments, group_size=self.group_size, device=device)


@dataclass(frozen=True)
class Call:
    function: str | Callable[..., object]
    """The name of an ISPC export, or what the peer's field of `Case` says."""
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Case:
    """All sides share the arrays. Each run does the same work, and one run from the start gives the result.

    A peer may have several twins, and the fastest counts. A twin in C gets a Python `int` as 32 bits.
    """

    steps: Sequence[Launch | Callable[[], object]]
    output: np.ndarray
    module: str = ""
    """The program's `__file__`. Its twins are beside it, in `.ispc` and `.cl`."""
    constants: Mapping[str, object] = field(default_factory=dict)
    """What is a constant in our kernels, as macros for those files."""
    ispc: Sequence[Call] = ()
    opencl: Sequence[Sequence[Launch]] = ()
    """These are the CUDA C twins too."""
    numba: Sequence[Call] = ()
    """Each function takes the module `peers.numba_kernels`, and gives the compiled twin."""
    torch: Sequence[Call] = ()
    """Each function takes the module `torch`, then the arguments as tensors, and gives the result."""
    tolerance: float = 0
    """The allowed difference, as a share of the largest value: peers fuse multiplies and adds."""
    outliers: float = 0
    """The share of values that may differ by more, where one rounding decides a branch."""

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    def run(self, device: object = "cpu") -> np.ndarray:
        for step in self.steps:
            step(device) if isinstance(step, Launch) else step()
        return self.output

    def source(self, suffix: str) -> str:
        macros = "".join(f"#define {name} {value}\n" for name, value in self.constants.items())
        prelude = Path(__file__).parent / "peers" / f"prelude{suffix}"
        return macros + prelude.read_text() + Path(self.module).with_suffix(suffix).read_text()

    def agrees(self, ours: np.ndarray, theirs: np.ndarray) -> bool:
        wide = np.result_type(ours.dtype, np.float64)
        ours, theirs = ours.astype(wide), theirs.astype(wide)
        close = np.abs(ours - theirs) <= self.tolerance * np.abs(theirs).max()
        return bool(theirs.any() and 1 - close.mean() <= self.outliers)


def c_arguments(twin: Launch | Call) -> list[object]:
    return [np.int32(argument) if isinstance(argument, int) else argument for argument in twin.arguments]


def relay(start: np.ndarray, steps: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """What each step reads and writes. Two arrays take turns, so that `start` is there for the next run."""
    turns = np.zeros_like(start), np.zeros_like(start)
    return list(itertools.pairwise([start, *(turns[step % 2] for step in range(steps))]))


def floats(seed: int, shape: int | tuple[int, ...], low: float = 0, high: float = 1) -> np.ndarray:
    return low + (high - low) * np.random.default_rng(seed).random(shape, np.float32)


def integers(seed: int, shape: int | tuple[int, ...], high: int, dtype: type = np.int32) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, high, shape, dtype)
