"""Long runs of the fuzzer: `python -m fuzz --count 20000`, in the folder `tests`."""

import collections
import concurrent.futures
import os
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal

import testing_devices
import typer
from rich.progress import Progress

from fuzz.check import Target, check, every_target, target_for
from fuzz.kinds import GENERATORS
from fuzz.shrink import shrink
from fuzz.workers import Worker


def main(
    kind: Annotated[Literal[*GENERATORS], typer.Option(help="What the programs are made of.")] = "scalars",
    count: Annotated[int, typer.Option(help="How many kernels.")] = 1000,
    first: Annotated[int, typer.Option(help="The first seed.")] = 0,
    devices: Annotated[str, typer.Option(help="Devices or back ends, such as cpu-avx2,opencl,cuda.")] = "cpu",
    every: Annotated[bool, typer.Option(help="Each kernel on each device, also without each optional pass.")] = False,
    brief: Annotated[bool, typer.Option(help="Shorter kernels, which compile sooner.")] = False,
    workers: Annotated[int, typer.Option(help="How many processes.")] = os.cpu_count(),
    patience: Annotated[float, typer.Option(help="The seconds after which a kernel counts as hung.")] = 60,
    minutes: Annotated[float, typer.Option(help="Start no kernel after this long.")] = float("inf"),
    shrinks: Annotated[int, typer.Option(help="How many failures of each kind to shrink.")] = 2,
    verify: Annotated[bool, typer.Option(help="Verify the IR after each pass.")] = True,
    out: Annotated[Path, typer.Option(help="The folder for failing kernels.")] = Path("fuzz-failures"),
    replay: Annotated[Path | None, typer.Option(help="Only check this saved kernel, in this process.")] = None,
):
    """Compares random kernels with CPython, bit for bit. The seed chooses each one's device and optional passes."""
    if replay:
        failure = check(replay.read_text(), Target.of_saved(replay.read_text()))
        print(failure.details if failure else "It agrees with CPython.")
        raise typer.Exit(bool(failure))
    generate = GENERATORS[kind]
    names, seeds = testing_devices.choose(devices), iter(range(first, first + count))
    agreed, failed, start = collections.Counter(), collections.Counter(), time.monotonic()

    def report(seed, target, failure, worker):
        def still_fails(source):
            return getattr(worker.check(source, target), "kind", None) == failure.kind

        failed[failure.kind] += 1
        progress.console.out(f"seed {seed} on {target}: {failure.kind}", highlight=False)
        program = generate(seed, brief)
        if failed[failure.kind] <= shrinks and failure.kind != "hang":
            failure = worker.check(str(shrink(program, still_fails)), target) or failure
        out.mkdir(parents=True, exist_ok=True)
        notes = f"Seed {seed} on {target}: {failure.kind}\n{failure.details}".splitlines()
        (out / f"seed_{seed}.txt").write_text("".join(f"# {note}\n" for note in notes) + str(program))

    def work(worker):
        for seed in seeds:
            program = generate(seed, brief)
            for target in every_target(names) if every else [target_for(seed, names, program.favoured)]:
                if failure := worker.check(str(program), target):
                    report(seed, target, failure, worker)
                    break
                agreed[target.device] += 1
            progress.advance(task)
            if time.monotonic() - start > 60 * minutes:
                break
        worker.close()

    with tempfile.TemporaryDirectory() as cache, Progress(transient=True) as progress:
        os.environ.update(LANEWISE_CACHE=cache, LANEWISE_THREADS="2", OPENBLAS_NUM_THREADS="1")
        os.environ.update({"LANEWISE_VERIFY": "1"} if verify else {})
        task = progress.add_task("kernels", total=count)
        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            try:
                list(pool.map(work, [Worker(patience) for _ in range(workers)]))
            finally:
                collections.deque(seeds, maxlen=0)  # After Ctrl-C, the workers find no more seeds.
    print(f"{agreed.total()} agreed in {time.monotonic() - start:.0f} s: {dict(sorted(agreed.items()))}")
    if failed:
        print(f"{failed.total()} failed, and are in {out}: {dict(failed)}")
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
