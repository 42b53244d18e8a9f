"""The `lanewise` command. It exits with 1 when a result is wrong, and with 2 for a bad argument."""

import contextlib
import io
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn, TypeVar

import numpy as np
import rich
import typer
from rich.table import Table
from rich.text import Text

import lanewise as lw

from .demos import Report, gemm, noise, reduce, simple, stencil, stencil_mpi, subgroups
from .runtime.device import missing_backends

if TYPE_CHECKING:
    from mpi4py import MPI

_Value = TypeVar("_Value")

app = typer.Typer(
    help="Plain Python on every SIMD lane and core of a CPU, or on a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
demo = typer.Typer(help="Five small programs, each checked against NumPy.", no_args_is_help=True)
app.add_typer(demo, name="demo")

DeviceOption = Annotated[str | None, typer.Option(help='An id from "lanewise devices", or gpu, cuda or opencl.')]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Transpose = Annotated[Literal["N", "T", "C"] | None, typer.Argument(case_sensitive=False, show_default="N")]
Extent = Annotated[int | None, typer.Argument(min=1, show_default="10")]
Leading = Annotated[int | None, typer.Argument(min=-1, show_default="-1, which pads")]
GroupHint = Annotated[int | None, typer.Argument(min=1, help="A group-size hint.")]

DEVICE_FIELDS = (
    "id name vendor platform backend kind compute_units max_group_size sub_group_sizes local_memory global_memory "
    "float64 exact"
).split()


@app.callback()
def tolerate_any_console() -> None:
    # A file's or a device's name may have letters that the console's code page lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command()
def devices(as_json: JsonOption = False) -> None:
    """List the devices, and say why a back end is missing."""
    with _bad_arguments():
        found = [{field: getattr(device, field) for field in DEVICE_FIELDS} for device in lw.devices()]
    if as_json:
        print(json.dumps({"devices": found, "missing": missing_backends()}, indent=2))
        return
    for fields in found:
        print(fields.pop("id"))
        table = Table(show_header=False, box=None, padding=(0, 0, 0, 2))
        for field, value in fields.items():
            table.add_row(field, Text(f"{value:,} bytes" if field.endswith("memory") else str(value)))
        rich.print(table)
    for backend, reason in missing_backends().items():
        print(f"{backend} is missing: {reason}")


@demo.command("noise")
def demo_noise(
    iterations: Annotated[int, typer.Argument(min=1, help="The best of this many runs is shown.")] = 3,
    gx: GroupHint = None,
    gy: GroupHint = None,
    size: Annotated[int, typer.Option(min=1, max=2**24, help="The image's width and height.")] = 768,
    out: Annotated[Path, typer.Option(dir_okay=False, help="Where to write the PNG.")] = Path("noise.png"),
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw Perlin turbulence on each device, and on one lane of one thread."""
    from PIL import Image

    hint = _together("GX and GY", gy, gx) or None
    if not out.parent.is_dir():
        _refuse(f"cannot write {out}: there is no folder {out.parent}")
    with _bad_arguments():
        report, image = noise.run(_chosen(device), size, iterations, hint)
    try:
        Image.fromarray((image.clip(0, 1) * 255).round().astype(np.uint8)).save(out, "PNG")
    except OSError as error:
        _refuse(f"cannot write {out}: {error.strerror}")
    _finish(report | {"out": str(out)}, noise.show, as_json)


@demo.command("simple")
def demo_simple(device: DeviceOption = None, as_json: JsonOption = False) -> None:
    """Run a kernel, and the device's own toolchain, on the same queue and memory."""
    with _bad_arguments():
        _finish(simple.run(_chosen(device)), simple.show, as_json)


@demo.command("stencil")
def demo_stencil(
    size: Annotated[int, typer.Option(min=1, max=2**16, help="The side of the cube's interior.")] = 64,
    iterations: Annotated[int, typer.Option(min=1)] = 10,
    group: Annotated[tuple[int, int, int], typer.Option(help="A group-size hint.")] = (16, 4, 4),
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Iterate a 27-point stencil. Under mpiexec, each rank takes a slab of the cube."""
    if min(group) < 1:
        _refuse(f"--group needs three positive numbers, not {' '.join(map(str, group))}")
    if (world := _mpi_world()) is None:
        with _bad_arguments():
            report: Report | None = stencil.run(_chosen(device), size, iterations, group)
    else:
        with _stopping_every_rank(world):
            report = stencil_mpi.run(world, device, size, iterations, group)
    if report:
        _finish(report, stencil.show, as_json)


@demo.command("subgroups")
def demo_subgroups(device: DeviceOption = None, as_json: JsonOption = False) -> None:
    """Shuffle values between the lanes of a sub-group."""
    with _bad_arguments():
        _finish(subgroups.run(_chosen(device)), subgroups.show, as_json)


@demo.command("reduce")
def demo_reduce(
    count: Annotated[int, typer.Option(min=1, max=2**48, help="How many integers to add.")] = 128,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add up integers by a tree in local memory."""
    with _bad_arguments():
        _finish(reduce.run(_chosen(device), count), reduce.show, as_json)


# Unknown options are let through so that -1 can be an argument.
@demo.command("gemm", context_settings={"ignore_unknown_options": True})
def demo_gemm(
    precision: Annotated[Literal["S", "D", "C", "Z"], typer.Argument(case_sensitive=False)] = "D",
    ta: Transpose = None,
    tb: Transpose = None,
    m: Extent = None,
    n: Extent = None,
    k: Extent = None,
    iterations: Annotated[int, typer.Argument(min=1)] = 500,
    lda: Leading = None,
    ldb: Leading = None,
    ldc: Leading = None,
    backend: Annotated[str | None, typer.Option(help="cublas, mkl, scipy or lanewise. Default: the best.")] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time a matrix product, on the best GPU or else the CPU."""
    transposes = _together("TA and TB", ta, tb) or ("N", "N")
    sizes = _together("M, N and K", m, n, k) or (10, 10, 10)
    leading = _together("LDA, LDB and LDC", lda, ldb, ldc) or (-1, -1, -1)
    with _bad_arguments():
        chosen = lw.device(device or ("gpu" if any(d.kind == "gpu" for d in lw.devices()) else "cpu"))
        _finish(gemm.run(chosen, precision, transposes, sizes, iterations, leading, backend), gemm.show, as_json)


def _chosen(name: str | None) -> list[lw.Device]:
    return [device for device in lw.devices() if device.id != "debug"] if name is None else [lw.device(name)]


def _together(names: str, *values: _Value | None) -> tuple[_Value, ...]:
    """All of the values, or none."""
    given = tuple(value for value in values if value is not None)
    if given and len(given) < len(values):
        _refuse(f"{names} must be given together")
    return given


def _finish(report: Report, show: Callable[[Report], None], as_json: bool) -> None:
    passed = all(result["passed"] for result in report["results"])
    if as_json:
        print(json.dumps({"passed": passed, **report}, indent=2))
    else:
        show(report)
    if not passed:
        raise typer.Exit(1)


def _refuse(problem: object) -> NoReturn:
    print(f"Error: {problem}", file=sys.stderr)
    raise typer.Exit(2)


_BAD_ARGUMENTS = (lw.LaunchError, lw.DeviceError, MemoryError)


@contextlib.contextmanager
def _bad_arguments() -> Iterator[None]:
    try:
        yield
    except _BAD_ARGUMENTS as error:
        _refuse(error)


def _mpi_world() -> "MPI.Intracomm | None":
    """MPI's world, if a launcher started this process as one of several."""
    launched = os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or "1"
    if launched == "1":
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # the second when mpi4py finds no MPI library
        _refuse('running under mpiexec needs mpi4py and an MPI library: pip install "lanewise[mpi]"')
    if str(MPI.COMM_WORLD.size) != launched:
        _refuse("this mpiexec does not belong to the MPI library that mpi4py loaded: use the one beside python")
    return MPI.COMM_WORLD


@contextlib.contextmanager
def _stopping_every_rank(world: "MPI.Intracomm") -> Iterator[None]:
    """The other ranks would wait for ever for one that had failed alone."""
    try:
        yield
    except stencil_mpi.SharedError as error:
        if world.rank == 0:
            _refuse(error)
        raise typer.Exit(2) from None
    except _BAD_ARGUMENTS as error:
        _abort(world, f"Error on rank {world.rank}: {error}", 2)
    except BaseException:
        _abort(world, traceback.format_exc(), 1)


def _abort(world: "MPI.Intracomm", message: str, code: int) -> None:
    print(message, file=sys.stderr, flush=True)
    time.sleep(0.5)  # mpiexec drops the output that it has not forwarded when a rank aborts.
    world.Abort(code)
