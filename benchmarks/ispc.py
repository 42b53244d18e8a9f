"""Builds ISPC twins into libraries, which run without the compiler. `python -m benchmarks.ispc` builds them all."""

import ctypes
import hashlib
import itertools
import subprocess
import tempfile
from pathlib import Path

import llvmlite.binding

from benchmarks.machine import PEERS
from benchmarks.suites import CASES

COMPILER = PEERS / "bin" / "ispc"
LIBRARIES = PEERS / "ispc-twins"
TASKS = Path(__file__).parent / "peers" / "ispc_tasks.c"
FAST_FLAGS = ("--opt=fast-math", "--math-lib=fast", "-DINV_SQRT=rsqrt")
TARGETS = {
    "avx512bw": ("avx512skx-i32x16", "avx512skx-i32x8"),
    "avx2": ("avx2-i32x8", "avx2-i32x16"),
    "sse4.2": ("sse4-i32x4", "sse4-i32x8"),
    "neon": ("neon-i32x4", "neon-i32x8"),
}
"""By the feature of the processor that they need."""


def targets() -> list[str]:
    """Those of this processor's two widest instruction sets."""
    features = llvmlite.binding.get_host_cpu_features()
    usable = [feature for feature in TARGETS if features.get(feature)]
    return [target for feature in usable[:2] for target in TARGETS[feature]]


def library(source: str, target: str, flags: tuple[str, ...] = ()) -> ctypes.CDLL:
    options = ["-O3", "--pic", "--woff", "--opt=disable-assertions", f"--target={target}", *flags]
    key = hashlib.sha256(repr((options, source, TASKS.read_text())).encode()).hexdigest()
    path = LIBRARIES / f"{target}-{key[:16]}.so"
    if not path.exists():
        if not COMPILER.exists():
            raise FileNotFoundError(f"{path} is not built, and there is no {COMPILER}: run python -m benchmarks.ispc")
        LIBRARIES.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LIBRARIES) as folder:
            text, compiled, linked = (Path(folder, name) for name in ("twin.ispc", "twin.o", "twin.so"))
            text.write_text(source)
            subprocess.run([COMPILER, *options, text, "-o", compiled], check=True)
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-fopenmp", TASKS, compiled, "-o", linked], check=True)
            linked.replace(path)
    return ctypes.CDLL(str(path))


def version() -> str:
    prelude = TASKS.with_name("prelude.ispc").read_text()
    return "{}.{}".format(*divmod(library(prelude, targets()[0]).ispc_version(), 1000))


def main() -> None:
    cases = [program(program.tiny) for program in CASES.values()]
    sources = {case.source(".ispc") for case in cases if case.ispc}
    for source, target, flags in itertools.product(sources, targets(), [(), FAST_FLAGS]):
        library(source, target, flags)
    print(f"{LIBRARIES} has {len(sources)} programs from ISPC {version()}, for {', '.join(targets())}")


if __name__ == "__main__":
    main()
