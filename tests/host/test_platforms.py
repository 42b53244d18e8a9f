"""Code for every platform, checked on any; and machines, consoles and paths that are unlike the usual ones."""

import ctypes
import dataclasses
import json
import os
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import testing_devices
import testing_platforms

import lanewise as lw
from lanewise.demos import noise
from lanewise.drivers.host import native
from lanewise.drivers.host.device import CpuBackend
from lanewise.drivers.host.native import abi
from lanewise.targets import cache
from lanewise.targets.cpu import isa, jit
from lanewise.targets.cpu.jit import load as unchecked_load

each_platform = pytest.mark.parametrize(("system", "processor"), isa.TRIPLES)


@lw.kernel
def needs_helpers(halves, wide, out):
    """All that a C compiler would hand to its run-time library, and a frame of several pages."""
    i = lw.global_id(0)
    table = lw.private_array(96, np.float64)
    table[wide[i] % 96] = out[i] % 0.3 + out[i] ** 1.5
    halves[i] = np.float16(table[i % 96]) * halves[i]
    wide[i] = wide[i] // (wide[i] % 7 + 1) + int(out[i])
    out[i] = table[(i + 1) % 96] + np.uint64(wide[i])


def arguments():
    return np.linspace(0, 3, 200, dtype=np.float16), np.arange(200), np.linspace(1, 9, 200)


@each_platform
def test_the_native_code_needs_only_cpython_and_the_system(system, processor):
    target = testing_platforms.target(system, processor)
    module = native.module_for(target)
    python = [name for name in module.imports if hasattr(ctypes.pythonapi, name) and name.startswith("Py")]
    testing_platforms.assert_links_on(system, jit.emit_object(module.text, target), python)


@each_platform
def test_kernels_need_only_the_system(system, processor):
    image = np.zeros((64, 64), np.float32)
    for launch in ((needs_helpers, 200, *arguments()), (noise.turbulence, image.shape, image)):
        code = testing_platforms.compile_for(
            testing_devices.call_of(*launch), testing_platforms.target(system, processor)
        )
        testing_platforms.assert_links_on(system, code)
        # Unwinding tables would have to be registered with the system, in a way of its own.
        assert b"__compact_unwind" not in code and b"eh_frame" not in code


@each_platform
def test_a_missing_helper_would_be_noticed(system, processor):
    text = "define i128 @f(i128 %a, i128 %b) nounwind { %c = udiv i128 %a, %b  ret i128 %c }"
    with pytest.raises(AssertionError, match="__udivti3"):
        testing_platforms.assert_links_on(system, jit.emit_object(text, testing_platforms.target(system, processor)))


@pytest.mark.linux(reason="there, the same linker takes both formats")
def test_a_kernel_compiled_for_macos_links_and_runs(monkeypatch):
    expected, found = arguments(), arguments()
    lw.launch(needs_helpers, 200, *expected, device="cpu")
    native.symbols()

    def load_mach_o(code, exports, imports=None):
        """On a Mac, LLVM adds the underscores."""
        assert code.startswith(b"\xcf\xfa\xed\xfe")
        needed = {name: abi.address_of(name.lstrip("_")) for name in testing_platforms.undefined_symbols(code)}
        addresses = {f"_{name}": address for name, address in (needed | dict(imports or {})).items()}
        library = unchecked_load(code, [f"_{name}" for name in exports], addresses)
        return {name: library[f"_{name}"] for name in exports} | {"": library}

    monkeypatch.setattr(jit, "load", load_mach_o)
    backend = CpuBackend()
    backend.isa = dataclasses.replace(backend.isa, name="as on a Mac", system="darwin")
    lw.launch(needs_helpers, 200, *found, device=lw.Device(backend))
    assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]


def llvm_type(c_type, long):
    words = re.findall(r"\w+|\*|\.\.\.", c_type)
    if "*" in words or {"PyThread_type_lock", "PyCapsule_Destructor"} & set(words):
        return "ptr"
    if words.count("long") == 2 or {"Py_ssize_t", "Py_hash_t", "size_t", "PY_TIMEOUT_T", "int64_t"} & set(words):
        return "i64"
    return long if "long" in words else next((word for word in words if word in ("void", "double", "...")), "i32")


def split_outside_brackets(text):
    return [part.strip() for part in re.sub(r"\([^()]*\)", lambda found: "*" * ("*" in found[0]), text).split(",")]


@pytest.mark.parametrize(("system", "long"), [("linux", "i64"), ("win32", "i32")])
def test_calls_of_cpython_have_the_types_of_its_headers(system, long):
    headers = "".join(path.read_text("utf-8") for path in Path(sysconfig.get_path("include")).rglob("*.h"))
    if not headers:
        pytest.skip("CPython's headers are not installed")
    headers = re.sub(r"/\*.*?\*/|//[^\n]*", "", headers, flags=re.DOTALL)
    prototypes = re.findall(r"PyAPI_FUNC\(([^)]*)\)[\s\w]*?\b(Py\w+)\s*\(([^;]*)\)\s*;", headers)
    types = {
        name: [llvm_type(part, long) for part in (result, *split_outside_brackets(parameters))]
        for result, name, parameters in prototypes
    }
    module = native.module_for(testing_platforms.target(system, "x86_64"))
    calls = re.findall(r"call (\w+) (?:\(([^)]*)\) )?@(Py\w+)\(([^)]*)\)", module.text)
    assert len(calls) > 20
    for result, variadic, name, passed in calls:
        written = [part.split()[0] for part in (variadic or passed or "void").split(",")]
        assert [result, *written] == types[name], name


DEVICES = """
from lanewise.cli import app

@lw.kernel
def count(out):
    out[lw.global_id(0)] = lw.global_id(0)

out = np.zeros(3, np.int32)
try:
    lw.launch(count, 3, out)
except lw.DeviceError as error:
    print(error)
for _ in range(2):
    lw.launch(count, 3, out, device="debug")  # The remedy.
assert out.tolist() == [0, 1, 2]
app(["devices", "--json"])
"""

LLVM = "import llvmlite.binding as llvm\n"
UNFIT = {
    "old x86-64": (
        LLVM + "llvm.get_process_triple, llvm.get_host_cpu_features = lambda: 'x86_64-pc', lambda: {'sse2': True}",
        "x86-64 with SSE4.2",
    ),
    "RISC-V": (LLVM + "llvm.get_process_triple = lambda: 'riscv64-unknown-linux-gnu'", "(riscv64) on"),
    "32 bits": (LLVM + "llvm.get_process_triple = lambda: 'i686-pc-windows-msvc'", "64-bit Python"),
    "another system": ("from lanewise.targets.cpu import isa\nisa.TRIPLES.clear()", f"on {sys.platform};"),
    "no executable memory": ("import ctypes\nctypes.CDLL(None).prctl(65, 1, 0, 0, 0)", "make memory executable"),
}


@pytest.mark.parametrize("machine", UNFIT)
def test_an_unfit_machine_is_a_device_error(scripts, machine):
    change, reason = UNFIT[machine]
    if "prctl" in change and (sys.platform != "linux" or ctypes.CDLL(None).prctl(66, 0, 0, 0, 0) < 0):
        pytest.skip("this system has no PR_SET_MDWE")
    error, _, listing = scripts.run(change + DEVICES, OCL_ICD_VENDORS=os.devnull).partition("\n")
    listing = json.loads(listing)
    assert reason in error and reason in listing["missing"]["cpu"]
    assert "cpu" not in [device["id"] for device in listing["devices"]]


def test_a_long_path_with_accents_and_a_narrow_console(scripts, tmp_path):
    folder = tmp_path.joinpath("Zoë 漢字", *["a long name" * 5] * 5)
    try:
        folder.mkdir(parents=True)
    except FileNotFoundError:
        pytest.skip("this Windows has long paths turned off")
    text = """
        from lanewise.cli import app
        app(["demo", "noise", "1", "--size", "8", "--device", "cpu", "--out", sys.argv[1]])
    """
    entries = []
    for _ in range(2):
        output = scripts.run(text, folder / "ŋoise.png", LANEWISE_CACHE=folder, PYTHONIOENCODING="ascii")
        assert output.endswith("\\u014boise.png") and (folder / "ŋoise.png").exists()
        entries.append({(path.name, path.stat().st_ino) for path in folder.glob("*.lwc")})
    assert entries[0] and entries[0] == entries[1]


def test_a_cache_entry_that_another_process_holds_open_does_no_harm(tmp_path, monkeypatch):
    """Windows neither replaces nor removes such a file."""
    monkeypatch.setenv("LANEWISE_CACHE", str(tmp_path))
    cache.write("kind", ["key"], b"first")
    (entry,) = tmp_path.iterdir()
    with entry.open("rb"):
        cache.write("kind", ["key"], b"second")
        assert cache.read("kind", ["key"]) in (b"first", b"second")
    assert list(tmp_path.iterdir()) == [entry]
