"""The guest's packages import one way. The modules are parsed here, and not imported."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[2] / "pool/guest"
# A package may import from those with a lower number.
LAYERS = {"common": 0, "files": 1, "archive": 2, "codemode": 2, "web": 2, "worker": 3, "init": 4}
MODULES = {(path.parent.name, path.stem): path for path in ROOT.glob("*/[a-z]*.py")}


def imports(module):
    """The guest modules that one imports anywhere: at the top, in a function, or for types."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [module[0]] * (node.level == 1) + (node.module.split(".") if node.module else [])
            yield from (tuple([*base, alias.name][:2]) for alias in node.names)


def test_a_package_imports_only_from_lower_ones():
    assert {package for package, _ in MODULES} == set(LAYERS)
    for module in MODULES:
        for other in imports(module):
            assert other in MODULES, (module, other)
            assert other[0] == module[0] or LAYERS[other[0]] < LAYERS[module[0]], (module, other)


def test_no_modules_import_each_other_in_a_cycle():
    graph = {module: set(imports(module)) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_a_package_has_a_description_and_no_code():
    """The build does not embed __init__.py, so code there would never run."""
    for package in LAYERS:
        tree = ast.parse((ROOT / package / "__init__.py").read_text(encoding="utf-8"))
        assert ast.get_docstring(tree) and len(tree.body) == 1, package
