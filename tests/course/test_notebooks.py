"""Every notebook runs from top to bottom, as shipped and with the solutions filled in, and with no network."""

import re

import nbformat
import pytest
from nbclient import NotebookClient
from notebook_tools import solved

from minigrad.cli import NOTEBOOKS
from minigrad.course.exercises import built_in

ALL = sorted(NOTEBOOKS.glob("*.ipynb"))
LESSONS = sorted(set(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")) - set(NOTEBOOKS.glob("00_*")))
NO_NETWORK = """
def _refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a lesson must not need the network")
__import__("sys").addaudithook(_refuse)
"""


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def exercises_of(path):
    return [exercise.name for exercise in built_in() if exercise.solution.__module__.endswith(path.name[:2])]


def statuses_after_running(notebook, folder):
    notebook.cells.insert(0, nbformat.v4.new_code_cell(NO_NETWORK))
    NotebookClient(notebook, timeout=60, shutdown_kernel="immediate").execute(cwd=folder)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert list(folder.iterdir()) == []
    marks = [output.metadata["minigrad"] for output in outputs if "minigrad" in output.get("metadata", {})]
    return {mark["exercise"]: mark["status"] for mark in marks}


@each(ALL)
def test_runs_unsolved(path, tmp_path):
    statuses = statuses_after_running(nbformat.read(path, 4), tmp_path)
    wrong_on_purpose = {"product_backward": "failed"} if path.stem == "00_start_here" else {}
    assert statuses == dict.fromkeys(exercises_of(path), "not attempted") | wrong_on_purpose


@each(LESSONS)
def test_runs_solved(path, tmp_path):
    statuses = statuses_after_running(solved(nbformat.read(path, 4)), tmp_path)
    assert statuses == dict.fromkeys(exercises_of(path), "passed")


@each(ALL)
def test_ships_clean_and_its_links_lead_somewhere(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    links = re.findall(r"\]\(([^):]+\.ipynb)\)", "\n".join(cell.source for cell in notebook.cells))
    assert [link for link in links if not (NOTEBOOKS / link).exists()] == []


@each(LESSONS)
def test_has_the_parts_of_a_lesson(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    assert 3 <= len(exercises_of(path)) <= 5
    assert "**Predict" in text
    assert re.search(r"mg\.(draw|explore)", text)
    assert "## What carries over to PyTorch" in text


def test_the_course_is_complete():
    assert [int(path.name[:2]) for path in LESSONS] == list(range(1, 15))
