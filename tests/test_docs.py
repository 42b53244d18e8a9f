"""Runs the manual. A page's `python` blocks share one namespace; those fenced as `python cuda` need such a GPU.

A block that imports an optional package which is not installed is left out, so later blocks must not depend on it.
"""

import re
import sys
import types
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import lanewise as lw

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("*/README.md"), *ROOT.glob("docs/*.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
OPTIONAL = {"dask", "jax", "mpi4py", "pyopencl", "torch"}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Each block's label, and its code padded so that a traceback has the page's line numbers."""
    fences = [token for token in tokens(page) if token.type == "fence" and token.info.startswith("python")]
    return [(fence.info, "\n" * (fence.map[0] + 1) + fence.content) for fence in fences]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("error::lanewise.KernelWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    module = types.ModuleType(f"manual_{page.stem.replace('-', '_')}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    missing = set()
    for number, (label, code) in enumerate(blocks(page)):
        if label == "python cuda" and not any(device.backend == "cuda" for device in lw.devices()):
            missing.add("CUDA")
            continue
        path = tmp_path / f"{page.stem}-{number}.py"
        path.write_text(code, encoding="utf-8")
        try:
            exec(compile(code, path, "exec"), module.__dict__)
        except ModuleNotFoundError as error:
            if error.name not in OPTIONAL:
                raise
            missing.add(error.name)
    if missing:
        pytest.skip(f"every block ran but those that need {', '.join(sorted(missing))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [
        child.attrs.get("href") or child.attrs["src"] for child in inline if child.type in ("link_open", "image")
    ]
    for target in (target for target in targets if "://" not in target):
        name, _, anchor = target.partition("#")
        path = page.parent / (name or page.name)
        assert path.exists() and (not anchor or anchor in anchors(path)), target


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    names = set(lw.__all__)
    for member in (getattr(lw, name) for name in lw.__all__):
        if isinstance(member, types.ModuleType):
            names.update(getattr(member, "__all__", ()))
        elif isinstance(member, type):
            names.update(name for name in vars(member) if not name.startswith("_"))
    assert names - words - {"__version__"} == set()
