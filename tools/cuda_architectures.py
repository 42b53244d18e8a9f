"""Compiles the kernels of some tests for every GPU from Turing on that the installed NVRTC knows. It needs no GPU.

    python tools/cuda_architectures.py [--every N] [tests/conformance ... and other arguments for pytest]

The tests hand their CUDA C to NVRTC for one architecture. A kernel that fails for another fails its test.
"""

import argparse
import itertools
import sys
from unittest import mock

import pytest

from lanewise.drivers.cuda import nvrtc, versions
from lanewise.targets.cpu import isa


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth kernel")
    options, pytest_arguments = parser.parse_known_args()
    compile_source, numbers, compiled = nvrtc.compile_source, itertools.count(), set()

    def compile_for_all(source, flags, architecture, *rest, **keywords):
        result = compile_source(source, flags, architecture, *rest, **keywords)
        if source not in compiled and next(numbers) % options.every == 0:
            for other in versions.architectures():
                compile_source(source, flags, other)
            compiled.add(source)
        return result

    with mock.patch.object(nvrtc, "compile_source", compile_for_all):
        status = pytest.main(
            ["--full", "-k", f"cpu-{next(iter(isa.available()))} or cuda", *(pytest_arguments or ["tests/conformance"])]
        )
    print(
        "NVRTC {}.{}".format(*versions.of_nvrtc()), f"compiled {len(compiled)} kernels for", *versions.architectures()
    )
    return status or not compiled


if __name__ == "__main__":
    sys.exit(main())
