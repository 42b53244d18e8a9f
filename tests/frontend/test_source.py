"""Source as people have it, and the guards on what a kernel reads from outside."""

import ast
import doctest
import functools
import linecache
import types

import numpy as np
import pytest
from frontend.kernels import run_text

import lanewise as lw
from lanewise.runtime.binding.arguments import bind

PLAIN = """import lanewise as lw

def twice(value):
    return value - -value

@lw.kernel
def kernel(out):
    if lw.global_id(0) == 0:
        out[0] = twice(21)
"""

FILES = {
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "CRLF and a BOM": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode(),
    "accents": PLAIN.replace("value", "größe").replace("twice", "ﬁé").encode(),
    "Latin-1": ("# coding: latin-1\n" + PLAIN.replace("value", "größe")).encode("latin-1"),
    "a form feed and no last newline": PLAIN.replace("\n\n", "\n\f\n").rstrip().encode(),
    "future annotations": b"from __future__ import annotations\n" + PLAIN.replace("(value)", "(value: Later)").encode(),
    "a guarded import": PLAIN.replace("import lanewise as lw", "try: import lanewise as lw\nfinally: pass").encode(),
    "indented, with text at the margin": b"""import lanewise as lw
class Holder:
    if True:
        @staticmethod
        @lw.kernel(
            checked=False)
        def kernel(out):
            '''A docstring
at the margin.'''
# A comment at the margin.
            out[0] = \\
42
kernel = Holder.kernel
""",
    "one name twice": (PLAIN.replace("21", "1") + PLAIN).encode(),
}


def result_of(kernel, *args):
    """What the kernel stores, which these tests keep constant so that they need no back end."""
    function = bind(kernel, 1, (np.zeros(1), *args), None, None).kernel.function
    (store,) = (op for op in function.body.walk() if op.code == "store")
    return store.args[1].value


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_files_as_people_save_them(tmp_path, content):
    path = tmp_path / "it's 100% é.py"
    path.write_bytes(content)
    assert result_of(load(path)["kernel"]) == 42


def load(path):
    namespace = {"__name__": "loaded"}
    exec(compile(path.read_bytes(), str(path), "exec"), namespace)
    return namespace


def test_a_notebook_compiles_each_statement_alone_and_may_run_a_cell_again():
    namespace = {"__name__": "__main__"}
    for count, text in enumerate([PLAIN, "def twice(value):\n    return value\n"]):
        filename = f"/nowhere/ipykernel_1/{count}.py"
        linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
        for statement in ast.parse(text).body:
            exec(compile(ast.Module([statement], []), filename, "exec"), namespace)
        assert result_of(namespace["kernel"]) == (42, 21)[count]


def test_a_doctest():
    text = """
    >>> @lw.kernel
    ... def kernel(out):
    ...     out[0] = lw.round_up(40, 7)
    >>> result_of(kernel)
    42.0
    """
    example = doctest.DocTestParser().get_doctest(text, {"lw": lw, "result_of": result_of}, "example", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


@lw.kernel
def apply(out, function):
    out[0] = function(10)


def test_lambdas_that_share_a_line():
    functions = lambda a: a + 1, lambda a: a + 2, lambda a: (lambda a: a * 3)(a), (lambda b: lambda a: a * b)(4)
    assert [result_of(apply, function) for function in functions] == [11, 12, 30, 40]


def test_a_function_whose_assertions_pytest_has_rewritten():
    def checked(a):
        assert a > 0, "positive"
        return a + 1

    assert result_of(apply, checked) == 11


def test_decorated_helpers():
    def plus_one(function):
        @functools.wraps(function)
        def wrapper(*args, **keywords):
            return function(*args, **keywords) + 1

        return wrapper

    helpers = plus_one(lambda a: a), functools.cache(lambda a: a), functools.partial(pow, exp=2)
    assert [result_of(apply, helper) for helper in helpers] == [11, 10, 100]


@pytest.mark.parametrize("edit", [("21", "22"), ("value - -value", "-value - value"), ("== 0:", "== 0 ((")])
def test_a_file_edited_after_import_is_refused(tmp_path, edit):
    path = tmp_path / "edited.py"
    path.write_text(PLAIN)
    kernel = load(path)["kernel"]
    path.write_text(PLAIN.replace(*edit))
    with pytest.raises(lw.CompileError, match="changed since it was loaded"):
        result_of(kernel)


def test_an_edit_elsewhere_in_the_file_does_no_harm_and_a_reload_takes_effect(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(PLAIN)
    kernel = load(path)["kernel"]
    path.write_text("# Two new\n# lines.\n" + PLAIN)
    assert result_of(kernel) == 42
    path.write_text(PLAIN.replace("21", "4"))
    assert result_of(load(path)["kernel"]) == 8


def test_a_kernel_with_no_source_says_what_to_do():
    namespace = {}
    exec(PLAIN, namespace)
    with pytest.raises(lw.CompileError, match="has none .* define it in a file") as caught:
        result_of(namespace["kernel"])
    assert caught.value.lineno == 6


REBOUND = """
class Settings:
    gain = 1
    def offset(self): return 0
    @classmethod
    def bias(cls): return 0
settings = Settings()
def helper(a=1, *, b=0): return a + b
def make():
    factor = 1
    def kernel(out):
        out[0] = abs(-SIZE) * factor * settings.gain * module.scale * helper() + settings.offset() + Settings.bias()
    return kernel
kernel, SIZE = make(), 1
"""


@pytest.mark.parametrize(
    "change",
    [
        "SIZE = 5",
        "abs = lambda a: 5",
        "kernel.__closure__[0].cell_contents = 5",
        "settings.gain = 5",
        "Settings.gain = 5",
        "Settings.offset = lambda self: 4",
        "Settings.bias = classmethod(lambda cls: 4)",
        "settings.offset = lambda: 4",
        "module.scale = 5",
        "helper = lambda: 5",
        "helper.__defaults__ = (5,)",
        "helper.__kwdefaults__ = {'b': 4}",
        "helper.__code__ = (lambda a, *, b: 5).__code__",
    ],
)
def test_rebinding_takes_effect(change):
    module = types.ModuleType("settings")
    module.scale = 1
    namespace = run_text(REBOUND, {"__name__": "rebound", "module": module})
    kernel = lw.kernel(namespace["kernel"])
    first = bind(kernel, 1, (np.zeros(1),), None, None).kernel
    assert result_of(kernel) == 1 and first.is_current()
    run_text(change, namespace)
    assert result_of(kernel) == 5


def test_constant_lambdas_that_share_a_line():
    def kernel(out, first, second):
        out[:] = first(0), second(0)

    out = np.zeros(2)
    lw.launch(lw.kernel(kernel), 1, out, *(lambda: (lambda x: 7, lambda x: -1))())
    assert out.tolist() == [7, -1]
