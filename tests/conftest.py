"""A private cache, IR verification, and the fixtures that run a test on several devices.

    device             the CPU at each SIMD width, `debug`, and every OpenCL and CUDA device
    backend_device     one device of each back end, for tests that do not depend on the SIMD width
    compiled_device    `backend_device` without `debug`, for large launches and for comparing bits

`--devices cpu-avx2,opencl`, or LANEWISE_TEST_DEVICES, narrows all three. Two marks skip a device by name:
`skip_on("debug", reason="...")` takes back ends or devices, and `needs("float64", "exact")` fields of `Device`.
Two skip a system: `posix(reason="it forks")` skips Windows, and `linux(reason="it reads /proc")` macOS too.

Only `--full` runs the tests marked `slow`, and, unless they are named, the narrower SIMD widths and OpenCL on a CPU.
"""

import os
import platform
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

os.environ["LANEWISE_VERIFY"] = "1"
os.environ.pop("LANEWISE_DEVICE", None)
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")  # Or PoCL builds a kernel anew for each group size.

_STARTUP = Path(__file__).parent / "startup"  # For this process, and those that tests start.
runpy.run_path(str(_STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))

import testing_devices  # noqa: E402
import testing_platforms  # noqa: E402

import lanewise as lw  # noqa: E402
from lanewise.targets.cpu import jit  # noqa: E402

_FIXTURES = ("device", "backend_device", "compiled_device")
_SYSTEM_MARKS = {"posix": os.name == "posix", "linux": sys.platform == "linux"}


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        default=os.environ.get("LANEWISE_TEST_DEVICES", ""),
        help="comma-separated devices or back ends, such as cpu-avx2,debug,opencl,cuda:0 (default: all)",
    )
    parser.addoption("--full", action="store_true", help="also the slow tests, and every SIMD width and OpenCL device")


def pytest_configure(config):
    config.addinivalue_line("markers", "skip_on(*devices, reason): skip on these devices or back ends")
    config.addinivalue_line("markers", "needs(*fields): skip on a device where one of these fields is false")
    config.addinivalue_line("markers", "slow: only with --full")
    for mark in _SYSTEM_MARKS:
        config.addinivalue_line("markers", f"{mark}(reason): skip on any other system")
    if not hasattr(config, "workerinput"):  # The workers of pytest-xdist inherit the folder.
        cache = os.environ["LANEWISE_CACHE"] = tempfile.mkdtemp(prefix="lanewise-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--full"):
        pytest.skip("slow: only with --full")
    for mark in item.iter_markers():
        if not _SYSTEM_MARKS.get(mark.name, True):
            pytest.skip(f"{mark.name} only: {mark.kwargs['reason']}")


def pytest_generate_tests(metafunc):
    for fixture in _FIXTURES:
        if fixture in metafunc.fixturenames and not _is_parametrised(metafunc, fixture):
            metafunc.parametrize(fixture, _names_for(fixture, metafunc.config), indirect=True)


def _is_parametrised(metafunc, fixture):
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0].replace(",", " ").split() if isinstance(mark.args[0], str) else mark.args[0]
        if fixture in names:
            return True
    return False


def _names_for(fixture, config):
    choice = config.getoption("--devices")
    try:
        names = testing_devices.choose(choice)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    if not choice and not testing_devices.names_in("opencl"):
        names.append("opencl")
    if fixture != "device":
        names = testing_devices.first_of_each_backend(names)
    return [name for name in names if name != "debug" or fixture != "compiled_device"]


@pytest.fixture(autouse=True, scope="session")
def _check_what_is_linked():
    """This process may happen to have a symbol that others lack, such as a helper in libgcc."""
    load = jit.load

    def checked_load(code, exports, imports=None):
        testing_platforms.assert_links_on(sys.platform, code, imports or ())
        return load(code, exports, imports)

    with mock.patch.object(jit, "load", checked_load):
        yield


def _open(request):
    name = request.param
    if name == "opencl":
        if os.environ.get("CI") and (platform.system(), platform.machine()) == ("Linux", "x86_64"):
            pytest.fail('CI needs an OpenCL device; pip install ".[test]" brings one', pytrace=False)
        pytest.skip("there is no OpenCL device")
    for mark in request.node.iter_markers("skip_on"):
        if name in mark.args or testing_devices.backend_of(name) in mark.args:
            pytest.skip(f"{name}: {mark.kwargs['reason']}")
    device = testing_devices.open_device(name)
    is_spare = device.kind == "cpu" and device is not lw.device("cpu") and name != "debug"
    if is_spare and not (request.config.getoption("--full") or request.config.getoption("--devices")):
        pytest.skip(f"{name}: only with --full")
    for mark in request.node.iter_markers("needs"):
        for field in mark.args:
            if not getattr(device, field):
                pytest.skip(f"{name}: {field} is false")
    return device


@pytest.fixture
def device(request):
    return _open(request)


@pytest.fixture
def backend_device(request):
    return _open(request)


@pytest.fixture
def compiled_device(request):
    return _open(request)
