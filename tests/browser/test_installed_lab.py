"""Installed away from the checkout and with no Graphviz on PATH, `minigrad lab` serves lesson 1, which draws."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from jupyterlab_driver import serve

ROOT = Path(__file__).parents[2]
# The dependencies and the build backend are those of the environment that runs the tests.
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel(scratch):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", scratch, ROOT)
    return next(scratch.glob("minigrad-*.whl"))


def git_url(scratch):
    """A repository of the working tree as it is now, committed or not."""
    clone = scratch / "clone"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        run("git", *settings, *step, cwd=clone)
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_lab_serves_lesson_one_and_it_draws(source, tmp_path, page):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--no-compile", "--target", site, source(tmp_path))
    environment = {**os.environ, "PYTHONPATH": str(site), "PATH": str(site / "bin")}
    where = "import minigrad.cli; print(minigrad.cli.NOTEBOOKS)"
    assert Path(run(sys.executable, "-c", where, env=environment, cwd=tmp_path).strip()).is_relative_to(site)

    with serve(tmp_path, [site / "bin" / "minigrad", "lab", "my lessons"], environment) as server:
        assert sorted(os.listdir(server.folder)) == sorted(each.name for each in ROOT.glob("notebooks/*.ipynb"))
        with pytest.raises(HTTPError, match="403"):
            build_opener(ProxyHandler({})).open(f"{server.url}api/contents")  # without the token
        server.open(page)
        server.run_all(page)
        assert page.locator(".jp-Notebook h1").inner_text().startswith("1. A first graph")
        assert page.locator("[data-mime-type='application/vnd.jupyter.error']").all_inner_texts() == []
        graph = page.locator(".jp-OutputArea-output svg", has_text="gradient").first
        graph.scroll_into_view_if_needed()
        assert "L = d * a" in " ".join(graph.text_content().split())
