"""A message names what the user wrote, and its remedy works and keeps the meaning."""

import importlib
import py_compile
import re
import sys
import warnings
import zipfile

import numpy as np
import pytest
from frontend.kernels import arguments, define

import lanewise as lw


def run(body, before="", given=None):
    given = given or arguments(width=2)
    lw.launch(lw.kernel(define(body, before)), len(given[0]), *given)
    return given[-1]


def refusal(body, before=""):
    with pytest.raises(lw.CompileError) as caught:
        run(body, before)
    return str(caught.value)


@pytest.mark.parametrize(
    ("call", "before"),
    [
        ("np.linalg.pinv", ""),
        ("eig", "from numpy.linalg import eig"),
        ("special.airy", "from scipy import special"),
        ("double", "double = np.vectorize(lambda a: 2 * a)"),
        ("numba.float32", "import numba"),
        ("statistics.fmean", "import statistics"),
    ],
)
def test_a_function_is_named_as_it_was_written(call, before):
    if package := re.search("scipy|numba", before):
        pytest.importorskip(package[0])
    message = refusal(f"out[i, 0] = {call}(v)", before)
    assert message.startswith(f"`{call}` is not available") and message.count("line ") == 1


def test_the_remedy_for_an_update_that_wraps_can_be_written():
    body = "total = np.uint16(65535)\n{}\nout[i, 0] = total"
    with pytest.warns(lw.KernelWarning, match="`\\+=` on uint16") as caught:
        expected = run(body.format("total += np.uint16(k) | 1"))
    (remedy,) = re.findall("write `(.*?)`", str(caught[0].message))
    with warnings.catch_warnings(action="error"):
        assert (run(body.format(remedy)) == expected).all()


SOURCE = "import lanewise as lw\n@lw.kernel\ndef kernel(out):\n    größe = 42\n    out[0] = größe\n"


@pytest.fixture
def imported(monkeypatch):
    def load(place):
        monkeypatch.syspath_prepend(place)
        return importlib.import_module("stored_kernel").kernel

    yield load
    sys.modules.pop("stored_kernel", None)


def result_of(kernel):
    lw.launch(kernel, 1, out := np.zeros(1))
    return out[0]


@pytest.mark.parametrize(
    "content", [SOURCE.replace("\n", "\r\n").encode("utf-8-sig"), f"# coding: latin-1\n{SOURCE}".encode("latin-1")]
)
def test_a_zipped_module(tmp_path, imported, content):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("stored_kernel.py", content)
    assert result_of(imported(tmp_path / "code.zip")) == 42


@pytest.mark.parametrize(
    "text", ["{}def later(:\n", "{}x = (1,\n\ny = 2\n", "{}def f():\n    '''open\n", "def early(:\n    pass\n{}"]
)
def test_a_syntax_error_elsewhere_in_the_file(tmp_path, imported, text):
    (path := tmp_path / "stored_kernel.py").write_text(SOURCE, encoding="utf-8")
    kernel = imported(tmp_path)
    path.write_text(text.format(SOURCE), encoding="utf-8")
    assert result_of(kernel) == 42


def test_a_module_that_is_only_bytecode(tmp_path, imported):
    (path := tmp_path / "stored_kernel.py").write_text(SOURCE, encoding="utf-8")
    py_compile.compile(path, path.with_suffix(".pyc"))
    path.unlink()
    kernel = imported(tmp_path)
    with pytest.raises(lw.CompileError, match=r"only a \.pyc file: install stored_kernel\.py"):
        result_of(kernel)
    path.write_text(SOURCE, encoding="utf-8")
    assert result_of(kernel) == 42


def test_a_statement_after_an_assertion_that_pytest_has_rewritten():
    @lw.kernel
    def kernel(out):
        if out[0] > 0:
            assert False  # noqa: B011
            out[0] = 1
        out[0] = 42

    assert result_of(kernel) == 42


GROWTH = "s = {}\nfor t in range(k % 3 + 9): s *= {}\nout[i, 0] = {}"
FACTOR = "math.exp(5e-8 + 0.0 * {})"


@pytest.mark.parametrize(
    "body",
    [
        GROWTH.format("100.0", FACTOR.format("lw.random.normal(1, i, t)"), "s"),
        GROWTH.format("100.0", "v", "math.exp(s) + 1"),
        "s = 1700000001.5 + len(x)\nif k > 999: s = v\nout[i, 0] = s",
        "s: np.float64 = 0\nfor t in range(k): s += v\nout[i, 0] = s",
        "s = (0.1, 0)\nif k: s = (v, 1)\nlw.atomic.add(out, (i, 0), s[0])",
    ],
)
def test_precision_that_a_join_loses(body):
    with pytest.warns(lw.KernelWarning, match="`s` becomes a float32") as caught:
        run(body)
    assert [warning.lineno for warning in caught] == [4]


@pytest.mark.parametrize(
    "body",
    [
        GROWTH.format("np.float32(100.0)", "v", "s"),
        GROWTH.format("100.0", "v", "np.float64(s)"),
        GROWTH.format("100.0", "v", "np.float32(s)"),
        GROWTH.format("100.0", "v", "1 if s > 0 else 2"),
    ],
)
def test_a_cast_says_that_float32_is_meant(body):
    with warnings.catch_warnings(action="error"):
        assert run(body).any()


def test_the_remedy_for_lost_precision_keeps_it():
    with warnings.catch_warnings(action="error"):
        out = run(GROWTH.format("100.0", FACTOR.format("np.float64(lw.random.normal(1, i, t))"), "s"))
    assert out[0, 0] == pytest.approx(100 * np.exp(9 * 5e-8), rel=1e-13)
