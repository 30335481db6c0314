"""The examples in the docs and the docstrings run, and the links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import minigrad

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / f"{page.stem}_examples.py"  # a real file, since errors and pictures quote their source
    script.write_text("\n".join(examples(page)), encoding="utf-8")
    exec(compile(script.read_text(encoding="utf-8"), str(script), "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    targets += re.findall(r'src="([^"]+)"', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manual_lists_every_public_name():
    text = " ".join(
        (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in ("pytorch", "training", "api")
    )
    listed, nn = set(re.findall(r"\w+", text)), minigrad.nn
    owners = (
        minigrad,
        minigrad.ones(1),
        minigrad.autograd,
        minigrad.func,
        minigrad.linalg,
        minigrad.optim,
        nn,
        nn.functional,
    )
    names = {name for owner in owners for name in getattr(owner, "__all__", dir(owner)) if name[0] != "_"}
    modules = {each.name.rpartition(".")[2] for each in pkgutil.walk_packages(minigrad.__path__, "minigrad.")}
    assert {name for name in names - modules if not {name, name.rstrip("_")} & listed} == set()


def test_the_examples_in_docstrings_give_what_they_show():
    names = [each.name for each in pkgutil.walk_packages(minigrad.__path__, "minigrad.") if "__main__" not in each.name]
    results = [
        doctest.testmod(importlib.import_module(name), extraglobs={"minigrad": minigrad})
        for name in ["minigrad", *names]
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
