"""With `--full`, each kernel that this suite runs on the best CPU is also compiled for macOS on Arm, and by NVRTC."""

import importlib.util
import os

import pytest
import testing_devices
import testing_platforms

import lanewise as lw
from lanewise.analysis.speculation import Specialiser
from lanewise.targets import c
from lanewise.targets.cpu import isa
from lanewise.transforms.options import Options


def compile_for_macos_on_arm(call):
    code = testing_platforms.compile_for(call, testing_platforms.target("darwin", "aarch64"))
    testing_platforms.assert_links_on("darwin", code)


def compile_for_cuda(call):
    from lanewise.drivers.cuda.nvrtc import compile_source

    slots = call.slots
    kernel = c.generate(call.kernel.function, Specialiser().assume(slots), "cuda", c.Limits(), Options())
    assert compile_source(kernel.source.encode(), kernel.options, "sm_90")


def missing_targets():
    """Those that cannot run the suite here. CI must have NVRTC; elsewhere it is used if it is installed."""
    has_nvrtc = os.environ.get("CI") or importlib.util.find_spec("cuda")
    targets = [] if "neon" in isa.available() else [compile_for_macos_on_arm]
    return targets + ([compile_for_cuda] if has_nvrtc and not testing_devices.names_in("cuda") else [])


@pytest.fixture(autouse=True)
def _also_compile_for_missing_targets(request, monkeypatch):
    launch, calls = lw.launch, {}

    def noting_launch(kernel, size, *arguments, group_size=None, device=None):
        try:
            return launch(kernel, size, *arguments, group_size=group_size, device=device)
        finally:
            if device is lw.device("cpu"):
                note(kernel, size, *arguments, group_size=group_size)

    def note(*arguments, group_size):
        try:
            call = testing_devices.call_of(*arguments, group_size=group_size)
        except (lw.CompileError, lw.LaunchError):  # The test is of a refusal, or of another library's array.
            return
        if call.kernel.programs:
            calls.setdefault(call.kernel, call)

    if request.config.getoption("--full") and not request.config.getoption("--devices"):
        monkeypatch.setattr(lw, "launch", noting_launch)
    yield
    for call in calls.values():
        for compile_for_target in missing_targets():
            compile_for_target(call)


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.filterwarnings("ignore::lanewise.KernelWarning"))
