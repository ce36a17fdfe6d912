"""Imports point one way, and only tasks and sources know which of them is which."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = {"beam_env": "beam_env", **{name: f"beam_align.{name}" for name in ("agents", "baselines", "experiments")}}
FILES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for folder, package in LAYERS.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """The project's modules that one imports, be it inside a function."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in FILES else node.module for name in names}
    return found & FILES.keys()


def test_no_import_circle():
    assert len(list(TopologicalSorter({module: imports(module) for module in FILES}).static_order())) == len(FILES) > 80


def test_imports_point_down_the_layers():
    def layer(module):
        return next(number for number, package in enumerate(LAYERS.values()) if module.startswith(package))

    assert not [(one, other) for one in FILES for other in imports(one) if layer(other) > layer(one)]
    shell = "beam_align.experiments.cli"
    assert {
        one for one in FILES for other in imports(one) if other.startswith(shell) and not one.startswith(shell)
    } == {"beam_align.experiments.run"}


def test_nothing_else_branches_on_an_id_or_a_kind_of_source():
    """`replication` lists results by their ids, and `migrations` reads what release 0.1 wrote about its sources."""
    kinds = r"Beam\w+-v0|align|access|simulator|tr38901|rays|sweeps|powers|indices|cost|uma|umi"
    names = rf"""ALIGN\w*|ACCESS|["']({kinds})["']"""
    branch = re.compile(rf"(==|!=|\bis|\bcase|\bif .* in) \(?({names})(?!\w)|({names}) (==|!=)")
    exempt = (
        "beam_env.tasks",
        "beam_env.sources",
        "beam_env.recording",
        "beam_env.user_arrays",
        "beam_align.experiments.replication",
        "beam_align.experiments.migrations",
    )
    assert not [
        (module, found[0])
        for module, path in FILES.items()
        if not module.startswith(exempt)
        for found in branch.finditer(path.read_text())
    ]


def test_every_folder_says_what_lives_there_and_every_public_name_has_a_docstring():
    for module, path in FILES.items():
        tree = ast.parse(path.read_text())
        public = [
            node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name[0] != "_"
        ]
        assert not [getattr(node, "name", module) for node in (tree, *public) if not ast.get_docstring(node)], module
