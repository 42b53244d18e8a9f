"""The source's own shape. import-linter holds the layers; this holds what lies within them."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import lanewise as lw

ROOT = Path(lw.__file__).parent


def test_no_modules_import_each_other_in_a_circle():
    paths = {".".join(("lanewise", *path.relative_to(ROOT).with_suffix("").parts)): path for path in ROOT.rglob("*.py")}
    modules = {name.removesuffix(".__init__") for name in paths}
    imports = {}
    for name, path in paths.items():
        found = imports[name.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                found |= {f"{base}.{a.name}" if f"{base}.{a.name}" in modules else base for a in node.names} & modules
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(modules)


def test_the_library_uses_no_private_name_of_another_part():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "library").rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self"}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | {"_replace"}
    assert not {name for name in used - own if name.startswith("_") and not name.endswith("__")}
