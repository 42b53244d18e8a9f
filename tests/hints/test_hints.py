"""The annotations, as a user's type checker sees them."""

import re
import subprocess
import sys
import types
from pathlib import Path

import pytest
from hints import every_name

import lanewise as lw

pytestmark = pytest.mark.slow

PROGRAM = Path(every_name.__file__)


def test_the_program_has_every_public_name_and_runs():
    names = {f"lw.{name}" for name in lw.__all__}
    for name in lw.__all__:
        if isinstance(module := getattr(lw, name), types.ModuleType):
            names |= {f"lw.{name}.{member}" for member in module.__all__}
    text = PROGRAM.read_text(encoding="utf-8")
    assert {name for name in names if not re.search(rf"{re.escape(name)}\b", text)} == set()
    every_name.main()


def test_the_program_passes_strict_mypy(tmp_path):
    pytest.importorskip("mypy")
    # As with an installed package, only the user's file is judged. The skipped packages are optional, and slow to read.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {Path(__file__).parents[2] / 'src'}\nfollow_imports = silent\n"
        "[mypy-torch.*,jax.*,scipy.*,cuda.*,pyopencl.*,llvmlite.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = true\n",
        encoding="utf-8",
    )
    command = [sys.executable, "-m", "mypy", "--strict", str(PROGRAM)]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
