"""The benchmarks compare like with like. Nothing here asserts a time."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from benchmarks import arguments, contenders, ispc, vectors
from benchmarks.cases import c_arguments
from benchmarks.suites import CASES

ROOT = Path(__file__).parents[2]

TINY = {name: program(program.tiny) for name, program in CASES.items() if program.cpu}


def having(peer):
    return [name for name, case in TINY.items() if getattr(case, peer)]


def fresh(name):
    return CASES[name](CASES[name].tiny)


def assert_agrees(name, theirs):
    case = fresh(name)
    assert not case.agrees(case.output, theirs)
    assert case.agrees(case.run(), theirs)


def assert_agrees_with(peer, name):
    if reason := peer.missing():
        pytest.skip(reason)
    case = fresh(name)
    for run in peer.configurations(case).values():
        assert_agrees(name, peer.result(case, run, TINY[name].output))


def run_benchmark(*arguments, peers):
    command = [sys.executable, "-m", "benchmarks.cpu", "--repeats", "1", *arguments]
    environment = os.environ | {"LANEWISE_PEERS": str(peers), "COLUMNS": "1000"}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::lanewise.KernelWarning")]


@pytest.mark.parametrize("name", having("opencl"))
def test_a_kernel_agrees_with_its_opencl_twins(name):
    devices = [device for device in lw.devices() if device.backend == "opencl"]
    if not devices:
        pytest.skip("there is no OpenCL device")
    module = lw.Module.from_source(TINY[name].source(".cl"), devices[0])
    for form in range(len(TINY[name].opencl)):
        case = fresh(name)
        for launch in case.opencl[form]:
            arguments = c_arguments(launch)
            lw.launch(module[launch.kernel], launch.size, *arguments, group_size=launch.group_size, device=devices[0])
        assert_agrees(name, case.output)


@pytest.mark.parametrize("name", having("ispc"))
def test_a_kernel_agrees_with_its_ispc_twins(name):
    assert_agrees_with(contenders.Ispc("ISPC", targets=tuple(ispc.targets()[:1])), name)


@pytest.mark.parametrize("name", [name for name, case in TINY.items() if not case.opencl])
def test_a_kernel_with_no_opencl_twin_agrees_with_cpython(name):
    assert_agrees(name, fresh(name).run("debug"))


@pytest.mark.parametrize("name", having("torch"))
def test_a_kernel_agrees_with_pytorch(name):
    assert_agrees_with(contenders.PyTorch("PyTorch"), name)


@pytest.mark.parametrize("name", ["ray_trace", "nbody"])
def test_the_forms_with_scalars_and_with_arrays_agree(name):
    result, with_scalars, with_arrays = vectors.forms(64, 64, "cpu")[name]
    with_scalars()
    expected = result.to_numpy().copy()
    result[...] = 0
    with_arrays()
    assert expected.any() and np.isclose(result.to_numpy(), expected, atol=0.01).mean() > 0.99


def test_a_method_and_records_do_the_work_of_plain_arguments():
    body, records = arguments.Particles(9, np.asarray), np.ones(9, arguments.LAYOUTS["packed"])
    arrays = np.ones((5, 9), np.float32)
    lw.launch(arguments.step_arrays, 9, *arrays, arguments.DT)
    lw.launch(arguments.step_records, 9, records, arguments.DT)
    lw.launch(body.step, 9)
    for (name, _), expected in zip(arguments.FIELDS, arrays, strict=True):
        assert (records[name] == expected).all() and (getattr(body, name) == expected).all()


def test_numba_runs_a_function_with_helpers_and_a_private_array():
    assert_agrees_with(contenders.Numba("Numba"), "own_stacks")


def test_missing_peers_are_named(tmp_path):
    report = json.loads(run_benchmark("stencil_64", "--json", peers=tmp_path).stdout)
    assert list(report["missing"]) == ["ISPC", "Intel OpenCL"]
    assert report["cases"]["stencil_64"]["ratio"] is None and report["geometric_means"] == {}


def test_another_checkout_runs_its_own_source(tmp_path):
    shutil.copytree(lw.__path__[0], tmp_path / "lanewise")
    table = run_benchmark("stencil_64", "--against", tmp_path, peers=tmp_path)
    assert table.returncode == 0 and f"Other checkout from {tmp_path.resolve() / 'lanewise'}" in table.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--suite", "cor"], "no suite is named cor"),
        (["--suite", "core", "sharpen"], "no benchmark is named sharpen"),
        (["--against", "docs"], "docs has no package lanewise"),
    ],
)
def test_a_wrong_name_is_refused(tmp_path, arguments, message):
    refusal = run_benchmark(*arguments, peers=tmp_path)
    assert refusal.returncode == 2 and message in refusal.stderr
