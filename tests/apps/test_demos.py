"""The five demos and `lanewise devices`, through the command line."""

import hashlib
import inspect
import json
import re
import runpy

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import lanewise as lw
from lanewise import cli
from lanewise.demos import gemm, noise, reduce, simple, stencil, subgroups
from lanewise.runtime.device import cpu_variant
from lanewise.targets.cpu import isa

pytestmark = pytest.mark.filterwarnings("error::lanewise.KernelWarning")

NOISE_SHA256 = "e2c001eba605ea3a40fcfb8d45deffc8e202f719563ed4a02f36ba603b4c5f68"
"""Of the image that ISPC's serial C++ example draws, built without fused multiply-add."""


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lanewise(command, status=0):
    result = CliRunner().invoke(cli.app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def results(command):
    report = json.loads(lanewise(f"demo {command} --json").stdout)
    assert report["passed"] and all(result["passed"] for result in report["results"])
    return report["results"]


def noise_digest(device):
    image = np.empty((768, 768), "<f4")
    lw.launch(noise.turbulence, image.shape, image, device=device)
    return hashlib.sha256(image).hexdigest()


def test_devices_lists_each_device_or_why_its_back_end_is_missing():
    report = json.loads(lanewise("devices --json").stdout)
    assert [fields["id"] for fields in report["devices"]] == [device.id for device in lw.devices()]
    text = lanewise("devices").stdout
    for backend in ("cpu", "cuda", "opencl", "debug"):
        present = any(device.backend == backend for device in lw.devices())
        assert (f"{backend} is missing: " in text) != present
    assert "compute_units" in text


@pytest.mark.needs("exact")
@pytest.mark.skip_on("debug", reason="its arithmetic is CPython's")
def test_noise_has_the_bits_of_the_original(device):
    assert noise_digest(device) == NOISE_SHA256


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_noise_has_the_same_bits_at_any_thread_count(threads):
    assert noise_digest(cpu_variant(next(iter(isa.available())), threads=threads)) == NOISE_SHA256


def test_the_numpy_reference_has_the_bits_of_the_original():
    assert hashlib.sha256(noise.reference(768).astype("<f4")).hexdigest() == NOISE_SHA256


def test_noise(backend_device):
    ours, serial = results(f"noise 1 8 2 --size 21 --device {backend_device.id} --out picture")
    assert (ours["device"], serial["device"], serial["speedup"]) == (backend_device.id, "serial", 1)
    assert ours["kernel_seconds"] > 0 and ours["largest_error"] <= 0.0002
    np.testing.assert_allclose(np.asarray(Image.open("picture")), noise.reference(21) * 255, atol=0.6)


def test_simple(backend_device):
    (result,) = results(f"simple --device {backend_device.id}")
    expected = [0, 1, 4, *np.sqrt(np.arange(3, 16))]
    np.testing.assert_allclose([result["lanewise"], result["native"]], [expected, expected], atol=1e-5)


def test_stencil(backend_device):
    (result,) = results(f"stencil --size 5 --iterations 3 --device {backend_device.id}")
    assert result["gflops"] == pytest.approx(53 * 125 * 3 / result["device_seconds"] / 1e9)
    if backend_device.exact:
        assert result["largest_error"] == 0


def test_the_stencil_numbers_its_coefficients_from_the_first_index():
    cube, out = np.zeros((2, 33, 33, 33), np.float32)
    cube[17, 16, 15] = 1
    lw.launch(stencil.stencil, (1, 1, 1), cube, np.arange(27, dtype=np.float32), out)
    assert out[16, 16, 16] == 2 + 3 * 1 + 9 * 0


def test_subgroups(backend_device):
    found = results(f"subgroups --device {backend_device.id}")
    assert [(result["dtype"], result["sub_group_size"], result["values"]) for result in found] == [
        (dtype, 16, [0, 1, *range(14)]) for dtype in ("int32", "int64", "float32")
    ]


@pytest.mark.parametrize("count", [1, 128, 1_000_003])
def test_reduce(backend_device, count):
    if backend_device.id == "debug" and count > 1000:
        pytest.skip("debug runs one item at a time")
    (result,) = results(f"reduce --count {count} --device {backend_device.id}")
    assert result["sums"]["tree"] == result["sums"]["lw.reduce"] == result["sums"]["numpy"]


def test_gemm(backend_device):
    (result,) = results(f"gemm S T N 3 4 5 2 --device {backend_device.id}")
    assert result["backend"] == lw.blas.backends(backend_device)[0]


@pytest.mark.parametrize(
    ("arguments", "start", "operations", "size"),
    [
        ("", "DGEMM,0,0,10,10,10,-1,-1,-1,", 2000, 2400),
        ("z c t 2 3 4 5 4 -1 9", "ZGEMM,3,1,2,3,4,4,-1,9,", 192, 416),
        ("C N C 7 1 2 1 --backend lanewise", "CGEMM,0,3,7,1,2,-1,-1,-1,", 112, 184),
    ],
)
def test_gemm_ends_with_the_line_that_users_parse(arguments, start, operations, size):
    line = lanewise(f"demo gemm {arguments} --device cpu").stdout.splitlines()[-1]
    pattern = r"(\S+) \(bw\),(\S+) \(gflopmax\),(\S+) \(gflopmean\),(\S+) \(smin\),(\S+) \(smean\)"
    bandwidth, best, mean, shortest, usual = map(float, re.fullmatch(start + pattern, line).groups())
    assert [bandwidth * shortest, best * shortest, mean * usual] == pytest.approx(
        [size / 1e9, operations / 1e9, operations / 1e9], rel=1e-4
    )


@pytest.mark.parametrize(
    ("rows", "dtype", "leading"), [(10, "f8", 16), (64, "f8", 72), (127, "f4", 144), (4, "c16", 4)]
)
def test_gemm_pads_its_columns(rows, dtype, leading):
    dtype = np.dtype(dtype)
    assert gemm.matrix("A", (rows, 3), -1, dtype, "cpu").strides == (dtype.itemsize, leading * dtype.itemsize)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("noise --size 21", ["serial", "speed-up", "with transfers", "largest error", "Wrote noise.png"]),
        ("simple", ["Validation passed!"]),
        ("stencil --size 5", ["vendor", "compute units", "ms an iteration", "device time", "GFLOP/s"]),
        ("subgroups", ["sub-group size 16: 0 1 0 1 2 3"]),
        ("reduce", ["platform", "lw.reduce", "NumPy"]),
    ],
)
def test_the_default_is_every_device_but_debug(command, words):
    text = lanewise(f"demo {command}").stdout
    assert [word for word in words if word not in text] == []
    assert [device.id for device in lw.devices() if not re.search(f"^{device.id}", text, re.M)] == ["debug"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("noise 0", "iterations"),
        ("noise 1 8", "GX and GY"),
        ("noise --out nowhere/noise.png", "no folder nowhere"),
        ("simple --device abacus", "abacus"),
        ("stencil --group 0 4 4", "--group"),
        ("stencil --size 10000000", "--size"),
        ("stencil --size 60000 --device cpu", "allocate"),
        ("reduce --count 0", "--count"),
        ("gemm Q", "'Q'"),
        ("gemm D N", "TA and TB"),
        ("gemm D N N 4 4", "M, N and K"),
        ("gemm D N N 4 4 4 1 3 -1 -1", "LDA is 3"),
        ("gemm --backend abacus", "lanewise"),
        ("gemm --bakend scipy", "--bakend"),
    ],
)
def test_a_bad_argument_exits_with_2(command, words):
    assert words in lanewise(f"demo {command}", status=2).stderr


@lw.kernel
def does_nothing(a, b=None, c=None):
    pass


@lw.kernel
def writes_minus_ones(a, b=None):
    out = a if b is None else b
    out[lw.global_id()] = -1


@pytest.mark.parametrize(
    ("module", "kernel", "broken", "command", "words"),
    [
        (noise, "turbulence", writes_minus_ones, "noise --size 4", "pixel (0, 0) is -1.0"),
        (simple, "transform", writes_minus_ones, "simple", "FAILED"),
        (stencil, "stencil", does_nothing, "stencil --size 4", "MISMATCH"),
        (subgroups, "shuffle_lanes", does_nothing, "subgroups", "MISMATCH"),
        (reduce, "sum_groups", writes_minus_ones, "reduce", "fault: "),
    ],
)
def test_a_wrong_result_exits_with_1(monkeypatch, module, kernel, broken, command, words):
    monkeypatch.setattr(module, kernel, broken)
    assert words in lanewise(f"demo {command} --device cpu", status=1).stdout


REDUCE_LINES = inspect.getsource(reduce).splitlines()


@pytest.mark.parametrize("barrier", [n for n, line in enumerate(REDUCE_LINES) if "lw.barrier()" in line])
def test_debug_finds_the_race_when_a_barrier_is_taken_out(barrier, tmp_path):
    lines = [line.replace("lw.barrier()", "pass") if n == barrier else line for n, line in enumerate(REDUCE_LINES)]
    (tmp_path / "racy.py").write_text("\n".join(lines))
    kernel = runpy.run_path(str(tmp_path / "racy.py"))["sum_groups"]
    with pytest.raises(lw.RaceError) as caught:
        lw.launch(kernel, 64, np.ones(64, np.int64), np.zeros(1, np.int64), group_size=64, device="debug")
    named = [lines[int(number) - 1].strip() for number in re.findall(r'racy.py", line (\d+)', str(caught.value))]
    assert len(named) == 2 and all(line.startswith("scratch[me]") for line in named)
