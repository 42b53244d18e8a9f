"""Times Lanewise against CUDA C and PyTorch: python -m benchmarks.gpu [--suite NAME] [CASES] [--fast] [--json]

It needs an NVIDIA GPU, the `cuda` extra and CuPy, which launches the twins and keeps the time for all sides.
"""

import functools
import importlib.metadata
import itertools
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
import typer

import lanewise as lw
from benchmarks import report
from benchmarks.cases import Case, Launch, c_arguments
from benchmarks.contenders import Configurations, Run, dividing, in_turn, regrouped
from benchmarks.machine import ROOT
from benchmarks.programs.small import advance, increment
from benchmarks.suites import CASES, SUITES, choose

QUALIFIERS = {
    "kernel": 'extern "C" __global__',
    "global": "",
    "local": "__shared__",
    "constant": "__device__ const",  # __constant__ serves one address of a warp at a time.
    "restrict": "__restrict__",
}
BLOCKS = [(256,), (128,), (64,), (512,), (1024,), (4, 64), (8, 32), (4, 32), (16, 16), (2, 4, 32)]
RUNS = 3
"""Queued back to back in each timing, so that the GPU never waits for Python."""


def compile_twin(case: Case, architecture: str, fast: bool) -> bytes:
    """The OpenCL C twins as a cubin, with NVRTC's default flags or its fastest."""
    from cuda.core import Program, ProgramOptions

    text = re.sub(rf"\b({'|'.join(QUALIFIERS)})\b", lambda match: QUALIFIERS[match[0]], case.source(".cl"))
    text = re.sub(r"\((\w+)\)\{", r"\1{", text)  # C's compound literals, as C++ writes them
    header = (ROOT / "benchmarks" / "peers" / "opencl_as_cuda.h").read_text()
    options = ProgramOptions(arch=architecture, device_as_default_execution_space=True, use_fast_math=fast or None)
    return bytes(Program(header + text, "c++", options).compile("cubin").code)


class Bench:
    def __init__(self, fast: bool, repeats: int) -> None:
        import cupy

        self.cupy, self.fast, self.repeats = cupy, fast, repeats
        self.stream = cupy.cuda.Stream(non_blocking=True).use()
        self.queue = lw.Queue.from_native(self.stream)

    def seconds(self, run: Run) -> float:
        start, end = self.cupy.cuda.Event(), self.cupy.cuda.Event()
        run()
        start.record()
        for _ in range(RUNS):
            run()
        end.record()
        self.queue.wait()
        end.synchronize()
        return self.cupy.cuda.get_elapsed_time(start, end) / 1e3 / RUNS

    def lanewise(self, case: Case, on_device: dict[int, object], checked: bool) -> Configurations:
        options = functools.cache(lambda kernel: kernel.options(fast_math=self.fast, checked=checked))
        wrapped = functools.cache(lambda key: lw.asarray(on_device[key]))

        def bound(launch: Launch) -> Run:
            arguments = [wrapped(id(a)) if id(a) in on_device else a for a in launch.arguments]
            kernel = options(launch.kernel)
            return functools.partial(self.queue.launch, kernel, launch.size, *arguments, group_size=launch.group_size)

        return {"": in_turn(map(bound, case.launches))}

    def cuda_c(self, case: Case, on_device: dict[int, object]) -> Configurations:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(compile_twin(case, f"sm_{self.cupy.cuda.Device().compute_capability}", self.fast))
            file.flush()
            module = self.cupy.RawModule(path=file.name)
            module.compile()

        def bound(launch: Launch) -> Run:
            block = launch.group_size[::-1]
            grid = tuple(length // step for length, step in zip(launch.size[::-1], block, strict=True))
            arguments = tuple(on_device.get(id(a), a) for a in c_arguments(launch))
            return functools.partial(module.get_function(launch.kernel), grid, block, arguments)

        forms = regrouped(case.opencl, lambda size: dividing(size, BLOCKS))
        return {label: in_turn(map(bound, twin)) for label, twin in forms.items()}

    def pytorch(self, case: Case, on_device: dict[int, object]) -> Configurations:
        import torch

        torch.cuda.set_stream(torch.cuda.ExternalStream(self.stream.ptr))
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        return {
            f"form {number}" if len(case.torch) > 1 else "": functools.partial(
                twin.function,
                torch,
                *(torch.from_dlpack(on_device[id(a)]) if id(a) in on_device else a for a in twin.arguments),
            )
            for number, twin in enumerate(case.torch, 1)
        }

    def measure(self, case: Case, checks: bool) -> report.Row:
        calls = [*case.launches, *itertools.chain(*case.opencl), *case.torch]
        arrays = {id(a): a for call in calls for a in call.arguments if isinstance(a, np.ndarray)}
        on_device = {key: self.cupy.asarray(array) for key, array in arrays.items()}
        output = on_device[id(case.output)]
        start = output.copy()
        rival, twins = ("CUDA C", self.cuda_c) if case.opencl else ("PyTorch", self.pytorch)
        field = {"Lanewise": self.lanewise(case, on_device, checked=not self.fast)}
        if checks:
            field["Unchecked"] = self.lanewise(case, on_device, checked=False)
        field[rival] = twins(case, on_device)
        labels = {name: min(runs, key=lambda label: self.seconds(runs[label])) for name, runs in field.items()}
        chosen = {name: field[name][label] for name, label in labels.items()}
        turns = [{name: self.seconds(run) for name, run in chosen.items()} for _ in range(self.repeats)]
        results, timings = {}, {}
        for name, run in chosen.items():
            output[...] = start
            returned = run()
            results[name] = (self.cupy.from_dlpack(returned) if name == "PyTorch" else output).copy()
            seconds = statistics.median(turn[name] for turn in turns)
            agrees = case.agrees(results["Lanewise"], results[name])
            timings[name] = report.Timing(seconds=seconds, configuration=labels[name], agrees=agrees)
        return report.row_of(timings, [rival])

    def launch_costs(self, count: int = 5000) -> dict[str, float]:
        """The host's seconds for each of many small launches that are queued and then waited for."""
        array = self.cupy.zeros(256, np.float32)
        ours, queue = lw.zeros(256, np.float32, device="cuda"), lw.Queue("cuda")
        raw = self.cupy.RawKernel('extern "C" __global__ void add(float* a) { a[threadIdx.x] += 1; }', "add")
        source = 'extern "C" __global__ void advance(float* a, double t) { a[threadIdx.x] += (float)t; }'
        raw_advance = self.cupy.RawKernel(source, "advance")
        times = itertools.count(0.0, 1e-6)
        launches = {
            "Lanewise": lambda: queue.launch(increment, 256, ours),
            "CuPy": lambda: raw((1,), (256,), (array,)),
            "Lanewise, changing scalar": lambda: queue.launch(advance, 256, ours, next(times)),
            "CuPy, changing scalar": lambda: raw_advance((1,), (256,), (array, next(times))),
            "Lanewise, CuPy's array": lambda: queue.launch(increment, 256, array),
        }
        best = dict.fromkeys(launches, float("inf"))
        for _ in range(self.repeats):
            for name, launch in launches.items():
                start = time.perf_counter()
                for _ in range(count):
                    launch()
                queue.wait()
                self.stream.synchronize()
                best[name] = min(best[name], (time.perf_counter() - start) / count)
        return best


def peer_versions(rows: dict[str, report.Row]) -> dict[str, str]:
    from cuda.bindings import nvrtc

    versions = {"CUDA C": "by NVRTC {}.{}".format(*nvrtc.nvrtcVersion()[1:])}
    if any("PyTorch" in row["timings"] for row in rows.values()):
        versions["PyTorch"] = importlib.metadata.version("torch")
    return versions


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Default: every case of the suites.")] = None,
    suite: Annotated[list[str] | None, typer.Option(help=f"{', '.join(SUITES)} or all. Default: core, wider.")] = None,
    fast: Annotated[bool, typer.Option("--fast", help="fast_math=True, checked=False against fast math.")] = False,
    checks: Annotated[bool, typer.Option("--checks", help="Also time Lanewise with checked=False.")] = False,
    repeats: Annotated[int, typer.Option(min=1, help="Turns that each contender gets.")] = 5,
    verbose: Annotated[bool, typer.Option("--verbose", help="Name each peer's fastest configuration.")] = False,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Speed-up is the twin's time, at the best of several block shapes, over Lanewise's. Exits 1 on a mismatch."""
    names = choose("gpu", suite or [], names or [])
    device, mode = lw.device("cuda"), "fast" if fast else "default"
    bench = Bench(fast, repeats)
    with ThreadPoolExecutor() as threads:  # Making the inputs takes longer than the kernels do.
        cases = list(threads.map(lambda name: CASES[name](CASES[name].gpu), names))
    rows = {name: bench.measure(case, checks) for name, case in zip(names, cases, strict=True)}
    versions, launch = peer_versions(rows), bench.launch_costs()
    if as_json:
        report.print_json(rows, device=device.name, mode=mode, versions=versions, launch=launch)
    else:
        report.show(f"{device.name}, mode {mode}; median times in ms", rows, versions, verbose)
        costs = "; ".join(f"{name} {seconds * 1e6:.2f} µs" for name, seconds in launch.items())
        print(f"A queued launch, against CuPy {bench.cupy.__version__}: {costs}")
    report.exit_if_any_disagree(rows)


if __name__ == "__main__":
    typer.run(main)
