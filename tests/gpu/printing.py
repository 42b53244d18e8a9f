"""Generates and compiles C with no device."""

import os

import pytest
import testing_devices

from lanewise.analysis.speculation import Specialiser
from lanewise.targets import c
from lanewise.transforms.options import Options

only_gpus = pytest.mark.skip_on("cpu", reason="it tests the C printer")


def generated(kernel, size, *arguments, group_size=None, dialect="cuda", **limits):
    call = testing_devices.call_of(kernel, size, *arguments, group_size=group_size)
    kinds = call.kernel.function.slots
    slots = [place << 40 if kinds[place].role == "address" else number for place, number in enumerate(call.slots)]
    return c.generate(call.kernel.function, Specialiser().assume(slots), dialect, c.Limits(**limits), Options())


def ptx_of(kernel):
    """CI must have NVRTC."""
    if not os.environ.get("CI"):
        pytest.importorskip("cuda.bindings")
    from lanewise.drivers.cuda.nvrtc import compile_source

    return compile_source(kernel.source.encode(), kernel.options, "sm_90", output="PTX").decode()
