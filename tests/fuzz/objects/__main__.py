"""Long runs: `python -m fuzz.objects --count 2000`, in the folder `tests`."""

import collections
import os
import tempfile
import traceback
from typing import Annotated

import testing_devices
import typer

from fuzz.objects.story import check, generate


def main(
    count: Annotated[int, typer.Option(help="How many seeds.")] = 500,
    first: Annotated[int, typer.Option(help="The first seed.")] = 0,
    devices: Annotated[str, typer.Option(help="Back ends, such as cpu,debug,cuda. Each runs each seed.")] = "cpu,debug",
):
    """Changes the Python objects around a kernel between its launches. Each gives CPython's result, or is refused."""
    names = testing_devices.first_of_each_backend(testing_devices.choose(devices))
    launches, failed = collections.Counter(), set()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(LANEWISE_CACHE=cache, LANEWISE_VERIFY="1")
        for seed in range(first, first + count):
            for name in names:
                try:
                    launches += check(generate(seed), testing_devices.open_device(name))
                except Exception:
                    failed.add(seed)
                    print(f"Seed {seed} on {name}: {traceback.format_exc(-3)}", flush=True)
    print(f"{count - len(failed)} of {count} seeds passed: {launches['agreed']} launches agreed with CPython, ", end="")
    print(f"and {launches['refused']} were refused.")
    raise typer.Exit(bool(failed))


if __name__ == "__main__":
    typer.run(main)
