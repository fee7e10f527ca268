"""Tests that modules have no import cycles. `make lint` checks the layers, with import-linter."""

import ast
from graphlib import TopologicalSorter

from helpers import ROOT

PACKAGE_DIRECTORIES = ("taichi_pt", "kernels", "scenes", "benchmarks")


def find_modules():
    """Return the path of each module, by its installed name."""
    modules = {}
    for directory in PACKAGE_DIRECTORIES:
        for path in (ROOT / directory).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            modules[name if directory == "taichi_pt" else f"taichi_pt.{name}"] = path
    return modules


def iter_module_level_imports(node, modules):
    """Yield the names of the modules that `node` imports outside its functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield submodule if submodule in modules else node.module
    elif not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from iter_module_level_imports(child, modules)


def test_module_level_imports_have_no_cycles():
    modules = find_modules()
    graph = {
        name: set(iter_module_level_imports(ast.parse(path.read_bytes()), modules))
        for name, path in modules.items()
    }
    assert "taichi_pt.kernels.film.display" in graph["taichi_pt.viewer.display"]
    TopologicalSorter(graph).prepare()  # Raises `CycleError`, which lists the modules in the cycle.
