"""Fixtures for tests that need a process of their own, and for telling which way a launch went."""

import os
import subprocess
import sys
import textwrap

import pytest
import testing_devices

PRELUDE = "import os, sys, threading, time\nimport numpy as np\nimport lanewise as lw\n"


class Scripts:
    """Each script is a file, since a kernel needs its source. It starts with `PRELUDE`."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def start(self, text, *arguments, **environment):
        path = self.folder / f"script{len(self.processes)}.py"
        path.write_text(PRELUDE + textwrap.dedent(text), encoding="utf-8")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, str(path), *map(str, arguments)]
        settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | {name: str(v) for name, v in environment.items()}
        self.processes.append(subprocess.Popen(command, env=settings, **pipes))
        return self.processes[-1]

    def output(self, process):
        output, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return output.strip()

    def run(self, text, *arguments, **environment):
        return self.output(self.start(text, *arguments, **environment))


@pytest.fixture
def scripts(tmp_path):
    scripts = Scripts(tmp_path)
    yield scripts
    for process in scripts.processes:
        with process:
            process.kill()


@pytest.fixture
def bindings(monkeypatch):
    return testing_devices.count_bindings(monkeypatch)
