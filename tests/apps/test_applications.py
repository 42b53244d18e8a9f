"""The applications' twins compute what the examples do. Nothing here asserts a time."""

import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.applications.__main__ import NAMES

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", NAMES)
def test_the_twins_agree(name):
    peers = importlib.import_module(f"benchmarks.applications.{name}").PEERS["cpu"]
    if not any(map(importlib.util.find_spec, peers)):
        pytest.skip(f"{' and '.join(peers)} missing")
    command = [sys.executable, "-m", "benchmarks.applications", "--tiny", "--repeats", "1", name]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"COLUMNS": "1000"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"| {name} " in done.stdout and "The twins agree" in done.stdout


def test_the_elastic_body_agrees_with_jax():
    pytest.importorskip("jax")
    application, ours, theirs = (
        importlib.import_module(f"benchmarks.applications.elastic_body{part}")
        for part in ("", ".with_lanewise", ".with_jax")
    )
    inputs = application.inputs(application.SIZES["tiny"])
    throw, path = result = ours.run(*inputs, device="cpu")
    assert application.agrees(result, theirs.run(*inputs, device="cpu"))
    assert not application.agrees(result, (throw, path[::-1]))
