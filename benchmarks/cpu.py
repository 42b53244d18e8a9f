"""Times Lanewise against its peers on the CPU: python -m benchmarks.cpu [--suite NAME] [CASES] [--mode MODE]"""

import contextlib
import dataclasses
import enum
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

import lanewise as lw
from benchmarks import ispc, report
from benchmarks.contenders import Contender, IntelOpenCL, Ispc, Lanewise, Numba, PyTorch
from benchmarks.machine import THREADS
from benchmarks.suites import CASES, SUITE_OF, SUITES, choose
from benchmarks.worker import Worker

TURN_SECONDS = 0.06


class Mode(enum.StrEnum):
    default = enum.auto()
    fast = enum.auto()
    avx2 = enum.auto()
    checks = enum.auto()
    threads = enum.auto()


FIELDS: dict[Mode, list[Contender]] = {
    Mode.default: [Lanewise("Lanewise"), Ispc("ISPC"), IntelOpenCL("Intel OpenCL"), Numba("Numba"), PyTorch("PyTorch")],
    Mode.fast: [
        Lanewise("Lanewise", fast=True, checked=False),
        Ispc("ISPC", fast=True),
        IntelOpenCL("Intel OpenCL", fast=True),
        Numba("Numba", fast=True),
        PyTorch("PyTorch"),
    ],
    Mode.avx2: [
        Lanewise("Lanewise", environment={"_LANEWISE_ISA": "avx2"}),
        Ispc("ISPC", targets=ispc.TARGETS["avx2"]),
    ],
    Mode.checks: [Lanewise("Lanewise"), Lanewise("Unchecked", checked=False)],
    Mode.threads: [
        Lanewise("Lanewise", environment={"LANEWISE_THREADS": "2"}),
        Lanewise("One thread", environment={"LANEWISE_THREADS": "1"}),
    ],
}


def rivals_of(name: str) -> set[str]:
    return {*SUITES[SUITE_OF[name]].rivals, "Unchecked", "One thread"}


def measure(name: str, workers: list[Worker], rivals: Collection[str], repeats: int) -> report.Row:
    """The workers take turns, so that a drift in the machine's speed meets them all."""
    loading = {worker: worker.load(name) for worker in workers}
    workers = [worker for worker, has_twin in loading.items() if has_twin.result()]
    chosen = {worker: worker.choose(min(repeats, 3)) for worker in workers}
    turns = [{worker: worker.time(TURN_SECONDS) for worker in workers} for _ in range(repeats)]
    case, (_, ours) = CASES[name](CASES[name].tiny), chosen[workers[0]]
    timings = {
        worker.contender.name: report.Timing(
            seconds=min(turn[worker] for turn in turns), configuration=label, agrees=case.agrees(ours, result)
        )
        for worker, (label, result) in chosen.items()
    }
    return report.row_of(timings, rivals)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Default: every case of the suites.")] = None,
    suite: Annotated[list[str] | None, typer.Option(help=f"{', '.join(SUITES)} or all. Default: core, wider.")] = None,
    mode: Mode = Mode.default,
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 7,
    numba: Annotated[bool, typer.Option("--numba", help="Also time tuned Numba, which is slow to compile.")] = False,
    against: Annotated[
        Path | None, typer.Option(file_okay=False, help="Also time the Lanewise in another checkout's src folder.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Name each peer's fastest configuration.")] = False,
    chart: Annotated[Path | None, typer.Option(dir_okay=False, help="Also draw the result as this PNG.")] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Speed-up is the time of the suite's fastest rival over Lanewise's. Exits 1 if results disagree."""
    names = choose("cpu", suite or [], names or [])
    field = list(FIELDS[mode])
    if against:
        if not (against / "lanewise" / "__init__.py").exists():
            raise typer.BadParameter(f"{against} has no package lanewise: name the checkout's src folder")
        field.insert(1, dataclasses.replace(field[0], name="Other checkout", import_path=(str(against.resolve()),)))
    always = {"Lanewise", "Other checkout", *["Numba"] * numba}
    field = [contender for contender in field if contender.name in always.union(*map(rivals_of, names))]
    missing = {contender.name: reason for contender in field if (reason := contender.missing())}
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(contender)) for contender in field if contender.name not in missing]
        versions = {worker.contender.name: worker.version.result() for worker in workers}
        rows = {}
        for name in names:
            entered = [worker for worker in workers if worker.contender.name in always | rivals_of(name)]
            rows[name] = measure(name, entered, rivals_of(name), repeats)
    processor, threads = lw.device("cpu").name, 2 if mode is Mode.threads else THREADS
    title = f"{processor}, {threads} threads, mode {mode}"
    if as_json:
        facts = {"contenders": list(versions), "versions": versions, "missing": missing}
        report.print_json(rows, mode=mode, processor=processor, threads=threads, **facts)
    else:
        report.show(f"{title}; best times in ms", rows, versions, verbose)
        for name, reason in missing.items():
            print(f"{name} is missing: {reason}")
    if chart:
        from benchmarks.chart import draw

        draw(title, rows, chart)
    report.exit_if_any_disagree(rows)


if __name__ == "__main__":
    typer.run(main)
