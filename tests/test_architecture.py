"""The layering of imports, the separation of fits from presentation, and the documentation of the library."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module

import pytest

import epicurves as ec
from epicurves.core.bundle import PACKAGE, ROOT
from epicurves.pipeline.fingerprint import compute_fingerprint
from epicurves.pipeline.methods import METHODS

# From the bottom up. A module may import its own layer and those below it.
LAYERS = [
    {"core"},
    {"data"},
    {"io", "stats"},
    {"curves"},
    {"fda"},
    {"clustering", "forecasting", "fuzzy", "regression", "surveillance"},
    {"report"},
    {"plots"},
    {"scripts", "pipeline", "__main__"},
]
MODULES = {
    ".".join(path.relative_to(directory.parent).with_suffix("").parts): path
    for directory in (PACKAGE, ROOT / "scripts")
    for path in directory.rglob("*.py")
    if path.name != "__init__.py"
}
EXPORTS = {name: getattr(ec, name) for name in ec.__all__ if name != "InputError"}


def find_imports(path):
    """Yield the project's modules that the file imports, including inside functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            # The fingerprint of a job's code follows absolute imports only.
            assert node.level == 0 and node.module != "epicurves", path
            yield from MODULES.keys() & {
                node.module,
                *(f"{node.module}.{alias.name}" for alias in node.names),
            }
        elif isinstance(node, ast.Import):
            yield from MODULES.keys() & {alias.name for alias in node.names}


IMPORTS = {module: set(find_imports(path)) for module, path in MODULES.items()}


def get_layer(module):
    package = module.removeprefix("epicurves.").split(".")[0]
    return next(index for index, packages in enumerate(LAYERS) if package in packages)


def find_dependencies(module):
    return IMPORTS[module].union(*map(find_dependencies, IMPORTS[module]))


def test_imports_follow_the_layers():
    pairs = [(module, imported) for module in IMPORTS for imported in IMPORTS[module]]
    assert [(module, imported) for module, imported in pairs if get_layer(imported) > get_layer(module)] == []


def test_imports_have_no_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_package_initializers_import_nothing():
    assert [path for path in PACKAGE.glob("*/**/__init__.py") if set(find_imports(path))] == []


def test_every_script_is_a_registered_method_or_a_stage():
    scripts = {path.stem for path in (ROOT / "scripts").glob("[a-z]*.py")}
    assert scripts == {*METHODS, "read", "scale", "draw", "claims", "report"}


def test_planning_a_study_imports_no_numerical_library():
    code = "import sys, epicurves.pipeline.study; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pydantic" in imported and not {"numpy", "matplotlib"} & set(imported)


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_a_fit_depends_on_neither_text_nor_figures(method):
    presentation = ("epicurves.report.", "epicurves.plots.", "epicurves.pipeline.")
    assert [name for name in find_dependencies(method.script_module) if name.startswith(presentation)] == []
    libraries = compute_fingerprint(method.script_module).libraries
    assert "numpy" in libraries and not {"matplotlib", "snakemake"} & set(libraries)
    assert "absent" not in libraries.values()


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_every_figure_and_table_has_a_caption(method):
    figures, report = import_module(method.plot_module).FIGURES, import_module(method.report_module)
    assert report.DESCRIPTION and all(
        function.caption for function in [*figures.values(), *report.TABLES.values()]
    )
    assert figures and set(method.figures) <= set(figures)


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_every_export_has_explicit_typed_and_documented_parameters(export):
    docstring = inspect.getdoc(export)
    sections = set(re.findall(r"^(\w+)\n-+$", docstring, re.MULTILINE))
    assert {
        "Parameters",
        "Attributes" if inspect.isclass(export) else "Returns",
        "References",
        "Examples",
    } <= sections
    documented = {
        name
        for names in re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", docstring, re.MULTILINE)
        for name in names.split(", ")
    }
    for name, parameter in inspect.signature(export).parameters.items():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL), name
        assert parameter.annotation is not parameter.empty and str(parameter.annotation) != "typing.Any", name
        assert name in documented
