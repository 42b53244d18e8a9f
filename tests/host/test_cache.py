"""The disk cache finds what it should, never gives the wrong code, and costs only a compile when it is harmed."""

import errno
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.drivers.base import Backend
from lanewise.runtime.kernel import definition
from lanewise.targets import cache
from lanewise.targets.cpu import jit, store
from lanewise.transforms.options import OPTIONAL, Options

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs owners, modes and resource limits")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    lw.launch(lw.kernel(lambda: None), 1)  # The pool's own entry stays out of this folder.
    monkeypatch.setenv("LANEWISE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    texts, emit_object = [], jit.emit_object
    monkeypatch.setattr(jit, "emit_object", lambda text, *rest: texts.append(text) or emit_object(text, *rest))
    return texts


def lookup(table, scale=1.0, message="too large", **options):
    """A kernel that is new to this process's memory."""
    definition._recent.clear()

    @lw.kernel(**options)
    def kernel(places, out):
        i = lw.global_id(0)
        assert places[i] < 2, message
        out[i] = table[places[i]] * scale

    return kernel


def run(kernel, places=(0, 1), step=1):
    out = np.zeros(len(places) * step)[::step]
    lw.launch(kernel, out.shape, np.array(places), out)
    return out.tolist()


def test_what_changes_the_code_changes_the_key(folder, compiles, monkeypatch):
    for _ in range(2):
        assert run(lookup((1.0, 2.0))) == [1, 2]
        assert run(lookup((1.0, 3.0))) == [1, 3]
        assert not np.signbit(run(lookup((1.0, 2.0), 0.0))).any()
        assert np.signbit(run(lookup((1.0, 2.0), -0.0))).all()
        assert run(lookup((1.0, 2.0), fast_math=True)) == [1, 2]
        with pytest.raises(AssertionError, match="another text"):
            run(lookup((1.0, 2.0), message="another text"), (0, 2))
        assert len(compiles) == 6
    monkeypatch.setattr(Backend, "options", Options(without=OPTIONAL))
    run(lookup((1.0, 2.0)))
    monkeypatch.setattr(store, "compiler_digest", lambda: b"another release")
    run(lookup((1.0, 2.0)))
    assert len(compiles) == 8


def test_the_compiler_s_own_source_is_in_the_key(tmp_path, monkeypatch):
    package = shutil.copytree(Path(lw.__file__).parent, tmp_path / "lanewise", ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(store, "__file__", str(package / "targets/cpu/store.py"))
    digests = [store.compiler_digest.__wrapped__()]
    for name in (
        "transforms/pipeline.py",
        "targets/cpu/generator.py",
        "drivers/host/native/pool.ll",
        "ir/nodes.py",
    ):
        with open(package / name, "a") as file:
            file.write("\n")
        digests.append(store.compiler_digest.__wrapped__())
    assert len(set(digests)) == 5


def test_each_variant_is_found_in_any_order(folder, compiles):
    counts = []
    for steps in [(1, 2), (2, 1)]:
        kernel = lookup((1.0, 2.0))
        for step in steps:
            assert run(kernel, step=step) == [1, 2]
        counts.append(len(compiles))
    assert counts == [2, 2]


def test_a_full_row_makes_room(folder, monkeypatch):
    monkeypatch.setattr(store, "ENTRIES_IN_A_ROW", 1)
    kernel = lookup((1.0, 2.0))
    assert run(kernel) == run(kernel, step=2) == run(lookup((1.0, 2.0))) == [1, 2]
    assert len(os.listdir(folder)) == 1


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]]
)
def test_a_damaged_entry_is_compiled_again(folder, compiles, harm):
    run(lookup((1.0, 2.0)))
    [entry] = folder.iterdir()
    entry.write_bytes(harm(entry.read_bytes()))
    assert run(lookup((1.0, 2.0))) == run(lookup((1.0, 2.0))) == [1, 2]
    assert len(compiles) == 2


def test_one_entry_copied_over_another(folder):
    for key in "ab":
        cache.write("test", [key], key.encode())
    first, second = folder.iterdir()
    second.write_bytes(first.read_bytes())
    assert [cache.cached("test", [key], key.encode) for key in "ab"] == [b"a", b"b"]


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file is in the way")
    assert run(lookup((1.0, 2.0))) == [1, 2]
    assert folder.read_text() == "a file is in the way"


def test_a_read_only_cache_still_serves(folder, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    cache.write("test", ["old"], b"old")
    monkeypatch.setattr(os, "open", refuse)  # Modes would not stop root.
    monkeypatch.setattr(os, "utime", refuse)
    assert [cache.cached("test", [key], lambda: b"built") for key in ("old", "new")] == [b"old", b"built"]


@posix_only
def test_a_full_disk_leaves_nothing_behind(folder):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        payload = cache.cached("test", ["large"], lambda: bytes(50_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert payload == bytes(50_000) and os.listdir(folder) == []


@posix_only
def test_it_trusts_only_its_own_user(folder, monkeypatch):
    cache.write("test", ["key"], b"code")
    [entry] = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    entry.chmod(0o620)
    assert cache.read("test", ["key"]) is None
    entry.chmod(0o600)
    assert cache.read("test", ["key"]) == b"code"
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.read("test", ["key"]) is None


def test_the_cap_removes_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    folder.mkdir()
    (folder / "a note.txt").write_text("not ours")
    for number in range(300):
        for entry in folder.iterdir() if number % 10 == 0 else ():
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        cache.cached("test", ["favourite"], lambda number=number: bytes([number]))
        cache.write("test", [str(number)], bytes(1000))
    assert 50_000 < sum(entry.stat().st_size for entry in folder.iterdir()) <= 100_008
    assert cache.read("test", ["favourite"]) == b"\0" and (folder / "a note.txt").exists()


SCRIPT = """
import math

@lw.kernel
def kernel(x, out):
    i = lw.global_id(0)
    a, b, c = x[i], 2 * x[i], 0.0
    for k in range(i):
        if a < b:
            a, c = a + math.exp(-b), c + k
    out[i] = a + b + c

out = np.zeros(50)
lw.launch(kernel, 50, np.arange(50.0), out)
print(out.sum())
try:
    lw.launch(kernel, 51, np.arange(51.0), out)
except IndexError as error:
    assert (error.filename, error.lineno) == (__file__, kernel.__wrapped__.__code__.co_firstlineno + 7)
    print("compiled" if "lanewise.targets.cpu.generator" in sys.modules else "loaded")
"""


def test_eight_processes_fill_one_cache_and_a_ninth_compiles_nothing(scripts, tmp_path):
    folder = tmp_path / "cache"
    processes = [scripts.start(SCRIPT, LANEWISE_CACHE=folder, PYTHONHASHSEED=seed) for seed in range(8)]
    [total] = {scripts.output(process).split()[0] for process in processes}
    entries = sorted(os.listdir(folder))
    moved = "import llvmlite.binding\nllvmlite.binding.parse_assembly = None\n" + SCRIPT
    assert scripts.run(moved, LANEWISE_CACHE=folder, PYTHONHASHSEED=9).split() == [total, "loaded"]
    assert sorted(os.listdir(folder)) == entries


def test_a_writer_killed_midway(scripts, folder):
    text = """
    from lanewise.targets import cache

    def hang(*arguments):
        print("writing", flush=True)
        time.sleep(100)

    os.replace = hang
    cache.write("test", ["key"], b"new")
    """
    cache.write("test", ["key"], b"old")
    process = scripts.start(text)
    assert process.stdout.readline() == "writing\n"
    process.kill()
    process.wait()
    assert cache.read("test", ["key"]) == b"old"
    cache.write("test", ["key"], b"newer")
    assert cache.read("test", ["key"]) == b"newer"
