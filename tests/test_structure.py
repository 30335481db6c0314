"""The package keeps its layers, its quick import and its docstrings."""

import ast
import importlib
import importlib.util
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import minigrad

PACKAGE = Path(minigrad.__file__).parent
LAYERS = [
    {"core"},
    {"ops"},
    {"autograd"},
    {"_constructors", "_lacking", "_pickling", "_printing"},
    {"_tensor"},
    {"func", "linalg", "testing", "cuda", "backends", "nn", "optim", "utils", "serialization"},
    {"compiler"},
    {"viz"},
    {"course", "cli", "__main__", "__init__"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
NAMESPACES = ["", ".autograd", ".autograd.functional", ".course", ".cuda", ".func", ".linalg", ".nn", ".nn.functional"]
NAMESPACES += [".nn.init", ".nn.utils", ".optim", ".optim.lr_scheduler", ".testing", ".utils.checkpoint", ".utils.data"]


def imported_on_load(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            module = importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
            yield from (f"{module}.{alias.name}".split(".")[1] for alias in statement.names)


def test_a_folder_imports_only_from_those_above_it():
    upward = [
        (str(path), name)
        for path in PACKAGE.rglob("*.py")
        for name in imported_on_load(path)
        if RANK.get(name, RANK["__init__"]) > RANK[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert upward == []


def test_import_loads_only_numpy():
    code = "import sys, numpy; before = set(sys.modules); import minigrad.nn; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names - {"numpy"} == {"minigrad"}


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_every_public_name_has_a_docstring(namespace):
    module = importlib.import_module("minigrad" + namespace)
    found = {name: getattr(module, name) for name in getattr(module, "__all__", dir(module)) if name[0] != "_"}
    found = {name: each for name, each in found.items() if getattr(each, "__module__", "").startswith("minigrad")}
    for name, owner in list(found.items()):
        if inspect.isclass(owner):
            members = {key: getattr(owner, key) for key in vars(owner) if key[0] != "_"}
            found |= {
                f"{name}.{key}": each
                for key, each in members.items()
                if inspect.isfunction(each) or isinstance(each, property)
            }
    assert [name for name, each in found.items() if not inspect.getdoc(each)] == []
