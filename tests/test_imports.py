"""Imports run one way, and `import glmcore` stays light."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import glmcore

PACKAGE = Path(glmcore.__file__).parent

# A part may import from its own layer and from those before it.
LAYERS = [
    ["_types", "errors", "_messages", "_sparse", "_table"],
    ["_graph", "_irls", "_irls_avx2", "_kernel"],
    ["links", "families", "penalties"],
    ["_design", "_host", "_linalg"],
    ["_data"],
    ["_diagnose"],
    ["_optimise"],
    ["_likelihoods"],
    ["_inference"],
    ["_results"],
    ["_api"],
    ["_batches", "_diagnostics", "_paths"],
    ["_comparing"],
    ["plot", "capi", ""],
    ["sklearn"],
]
LAYER = {f"glmcore.{part}".rstrip("."): level for level, parts in enumerate(LAYERS) for part in parts}
HEAVY = ["scipy.stats", "scipy.sparse", "scipy.special", "scipy.optimize", "scipy.interpolate"]
HEAVY += ["pandas", "polars", "pyarrow", "narwhals", "formulaic", "dask", "sklearn", "matplotlib", "tqdm"]

MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in [*PACKAGE.rglob("*.pyi"), *PACKAGE.rglob("*.py")]
}


def imported(module):
    """glmcore's modules that this one imports: as it loads, inside a function, or only for the type checker."""
    path = MODULES[module]
    tree, package = ast.parse(path.read_text("utf-8")), module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            if origin in MODULES:
                yield from (name if (name := f"{origin}.{a.name}") in MODULES else origin for a in node.names)


def part(module):
    return ".".join(module.split(".")[:2])


def loaded_by(statement):
    code = f"import sys\n{statement}\nprint(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split())


def test_no_module_imports_from_a_later_layer():
    assert set(map(part, MODULES)) - set(LAYER) == set(), "Give each new part a layer."
    pairs = {(module, other) for module in MODULES for other in imported(module)}
    assert {(module, other) for module, other in pairs if LAYER[part(other)] > LAYER[part(module)]} == set()


@pytest.mark.parametrize("unit", [str, part], ids=["modules", "parts"])
def test_imports_have_no_circle(unit):
    graph = {unit(module): set() for module in MODULES}
    for module in MODULES:
        graph[unit(module)] |= set(map(unit, imported(module))) - {unit(module)}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for module, path in MODULES.items() if module != "glmcore._irls_avx2")
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_importing_and_fitting_arrays_load_nothing_heavy():
    loaded = loaded_by("import glmcore; glmcore.fit([[0.0], [1.0], [3.0]], [1, 3, 4], 'poisson').se")
    assert (loaded - loaded_by("import scipy.linalg")).intersection(HEAVY) == set()
