"""Runs Lanewise, from its wheel, on another platform's CPython: Windows under Wine, or AArch64 Linux under QEMU.

    python tools/emulate.py windows FOLDER install          makes FOLDER if need be, and installs this checkout there
    python tools/emulate.py windows FOLDER python ARGS...   runs that Python, as in: python -m pytest tests/host
    python tools/emulate.py windows FOLDER demos            runs every demo
    python tools/emulate.py windows FOLDER noise            compares the noise demo's bits and time with this machine's

`arm` goes in place of `windows`. It needs x86-64 Linux with micromamba and uv, and Wine or qemu-user.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
VERSION = "3.12"
LANEWISE = ("-c", "from lanewise.cli import app; app()")
DEMOS = ("noise", "simple", "stencil", "subgroups", "reduce", "gemm")


class Guest:
    """A foreign CPython, kept in a folder."""

    emulator: str
    conda_platform: str
    conda_packages: tuple[str, ...] = ()
    wheel_platform: str
    constraints: tuple[str, ...] = ()
    site_packages: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.root = self.folder / "python"
        self.environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def adapt(self) -> None:
        """Makes the installed Python fit to be emulated."""
        raise NotImplementedError

    def command(self) -> list[str]:
        raise NotImplementedError

    def install(self) -> None:
        if not self.root.exists():
            create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix", self.root]
            packages = [f"python={VERSION}", *self.conda_packages]
            subprocess.run([*create, "--platform", self.conda_platform, *packages], check=True)
        self.adapt()
        with tempfile.TemporaryDirectory() as wheels:
            subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", wheels, PROJECT], check=True)
            (wheel,) = Path(wheels).glob("*.whl")
            # Unlike pip, uv reads the dependencies' markers for the platform that it installs for.
            install = ["uv", "pip", "install", "--quiet", "--link-mode=copy", "--reinstall-package=lanewise"]
            platform = ["--python-version", VERSION, "--python-platform", self.wheel_platform, "--only-binary=:all:"]
            target = ["--target", self.root / self.site_packages]
            subprocess.run([*install, *platform, *target, f"{wheel}[test]", *self.constraints], check=True)

    def start(self, *arguments: str, cwd: str | None = None) -> subprocess.Popen[bytes]:
        """Its output is a pipe, since Wine gives Python no usable handle for a file."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*self.command(), *arguments], env=self.environment, cwd=cwd, **pipes)

    def run(self, *arguments: str, cwd: str | None = None) -> int:
        with self.start(*arguments, cwd=cwd) as process:
            while output := process.stdout.read1():
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        return process.returncode


class Windows(Guest):
    emulator = "wine"
    conda_platform = "win-64"
    wheel_platform = "x86_64-pc-windows-msvc"
    constraints = ("typer<0.28",)  # Later ones load a library that needs bcryptprimitives.dll, which Wine 8 lacks.
    site_packages = "Lib/site-packages"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.environment |= {
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEDEBUG": "-all",
            # Microsoft's C library, which comes with Python, in place of Wine's. No debugger or installer may wait.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=",
        }

    def adapt(self) -> None:
        # Wine 8 has neither WMI's answers nor CopyFile2. Without them, `platform` and `shutil` take other ways.
        (self.root / "DLLs/_wmi.pyd").unlink(missing_ok=True)
        (self.root / self.site_packages / "wine.pth").write_text("import _winapi; vars(_winapi).pop('CopyFile2', 0)\n")
        if not (self.folder / "wine").exists():
            subprocess.run(["wine", "winecfg", "-v", "win10"], env=self.environment, capture_output=True, check=True)

    def command(self) -> list[str]:
        return ["wine", str(self.root / "python.exe")]


class Arm(Guest):
    emulator = "qemu-aarch64"
    conda_platform = "linux-aarch64"
    conda_packages = ("sysroot_linux-aarch64=2.28",)
    wheel_platform = "aarch64-manylinux_2_28"
    site_packages = f"lib/python{VERSION}/site-packages"

    def adapt(self) -> None:
        """Python is told that a script is its executable, so that the processes which it starts are emulated too."""
        script = Path(self.command()[0])
        libraries = ["-L", self.root / "aarch64-conda-linux-gnu/sysroot", "-E", f"LD_LIBRARY_PATH={self.root}/lib"]
        # QEMU's default processor signs pointers, which is slow to emulate.
        words = [self.emulator, "-cpu", "neoverse-n1", *libraries, "-0", script, self.root / f"bin/python{VERSION}"]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        script.chmod(0o755)

    def command(self) -> list[str]:
        return [str(self.root / "bin/emulated-python")]


def run_demos(guest: Guest) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        commands = [["devices"], *(["demo", name] for name in DEMOS)]
        failed = [command[-1] for command in commands if guest.run(*LANEWISE, *command, cwd=scratch)]
    print(f"Failed: {', '.join(failed)}" if failed else "Every demo passed.")
    return bool(failed)


def compare_noise(guest: Guest, rounds: int) -> int:
    """The two take turns, so that a disturbance meets both."""
    arguments = (*LANEWISE, "demo", "noise", "50", "--device", "cpu", "--json")
    results: dict[str, list[dict]] = {"here": [], "emulated": []}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(rounds):
            native = subprocess.run([sys.executable, *arguments], cwd=scratch, stdout=subprocess.PIPE, check=True)
            results["here"].append(json.loads(native.stdout)["results"][0])
            results["emulated"].append(json.loads(guest.start(*arguments, cwd=scratch).communicate()[0])["results"][0])
    best = {place: min(result["kernel_seconds"] for result in found) for place, found in results.items()}
    for place, found in results.items():
        print(f"{place:<9}{best[place] * 1e3:>9.3f} ms   {found[0]['sha256']}")
    same = len({result["sha256"] for found in results.values() for result in found}) == 1
    print(
        f"The bits are {'the same' if same else 'DIFFERENT'}, in {best['emulated'] / best['here']:.2f} times the time."
    )
    return not same


def main() -> int:
    guests = {"windows": Windows, "arm": Arm}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="how often `noise` runs each side")
    parser.add_argument("platform", choices=guests)
    parser.add_argument("folder", type=Path)
    parser.add_argument("action", choices=("install", "python", "demos", "noise"))
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    guest = guests[options.platform](options.folder)
    needed = [guest.emulator, *(("micromamba", "uv") if options.action == "install" else ())]
    if missing := [program for program in needed if not shutil.which(program)]:
        parser.error(f"install {' and '.join(missing)} first")
    if options.action == "install":
        guest.install()
        return 0
    if not (guest.root / guest.site_packages / "lanewise").exists():
        parser.error(f"{options.folder} has no Lanewise for {options.platform}; run the action `install` first")
    if options.action == "python":
        return guest.run(*options.arguments)
    return run_demos(guest) if options.action == "demos" else compare_noise(guest, options.rounds)


if __name__ == "__main__":
    sys.exit(main())
