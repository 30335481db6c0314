"""`minigrad lab` and `minigrad check`."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from jupyterlab.labapp import LabApp

from minigrad import cli
from minigrad.course import marking

IMPORT = "from minigrad.course import check"
RIGHT = "def product_backward(grad, a, b):\n    return grad * b, grad * a\ncheck(product_backward)"
WRONG = "def measured_slope(f, x, h):\n    return (f(x + h) - f(x)) / h\ncheck(measured_slope)"
BLANK = "def two_paths(x, w):\n    raise NotImplementedError\ncheck(two_paths)"


def write(path, *cells):
    path.parent.mkdir(exist_ok=True)
    kernel = {"name": "someone-elses-conda-env", "display_name": "base"}
    cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


@pytest.fixture
def launches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    calls = []
    monkeypatch.setattr(LabApp, "launch_instance", calls.append)
    return calls


@pytest.mark.parametrize(
    ("arguments", "folder", "passed_on"),
    [
        ([], "minigrad-lessons", []),
        (["my lessons/été"], "my lessons/été", []),
        (["--port", "9000"], "minigrad-lessons", ["--port", "9000"]),
        (["--no-browser", "mine"], "mine", ["--no-browser"]),
        (["--allow-root", "mine"], "mine", ["--allow-root"]),
        (["--port=9000", "mine", "--ip", "::1"], "mine", ["--port=9000", "--ip", "::1"]),
    ],
)
def test_lab_copies_the_lessons_and_passes_options_on(launches, tmp_path, arguments, folder, passed_on):
    assert cli.main(["lab", *arguments]) == 0
    assert (tmp_path / folder / cli.FIRST_LESSON).read_bytes() == (cli.NOTEBOOKS / cli.FIRST_LESSON).read_bytes()
    where = [f"--ServerApp.root_dir={tmp_path / folder}", "--LabApp.default_url=/lab/tree/01_first_graph.ipynb"]
    assert launches == [where + passed_on]


def test_lab_keeps_changed_files_and_restores_deleted_ones(launches, tmp_path, capsys):
    cli.main(["lab", "."])
    (tmp_path / cli.FIRST_LESSON).write_text("my work")
    (tmp_path / "atlas.ipynb").unlink()
    cli.main(["lab", "."])
    assert (tmp_path / cli.FIRST_LESSON).read_text() == "my work"
    assert (tmp_path / "atlas.ipynb").exists()
    assert f"Kept your own {cli.FIRST_LESSON}. " in capsys.readouterr().out


def test_lab_refuses_a_file_as_its_folder(launches, tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert cli.main(["lab", "notes"]) == 1
    assert "it is a file" in capsys.readouterr().err
    assert (launches, (tmp_path / "notes").read_text()) == ([], "mine")


@pytest.mark.parametrize(("step", "code"), [("touch", errno.EROFS), ("write_bytes", errno.ENOSPC)])
def test_lab_names_a_failed_write_and_leaves_no_stump(launches, tmp_path, capsys, monkeypatch, step, code):
    def fail(*arguments, **keywords):
        raise OSError(code, "the cause")

    monkeypatch.setattr(Path, step, fail)
    assert cli.main(["lab", "."]) == 1
    assert "the cause" in capsys.readouterr().err
    assert (launches, list(tmp_path.iterdir())) == ([], [])


def test_check_scores_each_exercise(tmp_path, capsys):
    path = write(tmp_path / "ada.ipynb", IMPORT, "raise ValueError('oops\\x1b[2J')", WRONG, RIGHT, BLANK)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    before = path.read_bytes()
    assert cli.main(["check", str(path)]) == 1
    assert capsys.readouterr().out.splitlines() == [
        f"{path}: 1/4",
        "  0/1  measured_slope    failed: You stepped to one side only. Step `h` to each side, so that the two errors "
        "cancel.",
        "  1/1  product_backward  passed",
        "  0/1  two_paths         not attempted",
        "  0/1  descend           not checked",
        "  !    cell 2 raised ValueError: oops [2J",
    ]
    assert path.read_bytes() == before


def test_broken_and_endless_notebooks_do_not_stop_the_rest(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(marking, "GRACE", 2)
    deaf = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: signal.pause()"
    (tmp_path / "a.ipynb").write_text('{"cells": [')
    write(tmp_path / "b.ipynb", "import os; os._exit(1)", RIGHT)
    write(tmp_path / "c.ipynb", deaf, RIGHT)
    write(tmp_path / "d" / "d.ipynb", "while True: pass", "input()", "1 / 0")
    write(tmp_path / "flood.ipynb", "while True: print('again')")
    write(tmp_path / ".ipynb_checkpoints" / "e.ipynb", "1")
    assert cli.main(["check", str(tmp_path), str(tmp_path / "missing.ipynb"), "--json", "--timeout=1.5"]) == 1
    cut, crashed, stuck, endless, flood, missing = json.loads(capsys.readouterr().out)
    assert "cannot be read as a notebook" in cut["problems"][0]
    assert "exited or crashed" in crashed["problems"][-1]
    assert (crashed["score"], crashed["out_of"], crashed["exercises"][0]["status"]) == (0, 1, "not checked")
    assert "would not stop" in stuck["problems"][-1]
    assert [problem.split(":")[0] for problem in endless["problems"]] == [
        "cell 1 was interrupted after 1.5 s",
        "cell 2 raised StdinNotImplementedError",
        "cell 3 raised ZeroDivisionError",
    ]
    assert "was interrupted" in flood["problems"][0]  # and now and then, that leaves ipykernel stuck in its print
    assert "No such file" in missing["problems"][0]


def test_an_instructors_own_exercise_is_marked(tmp_path):
    (tmp_path / "homework.py").write_text(
        "from minigrad.course import exercise\n"
        "@exercise(cases=lambda random: [(random.number(),)], hint='')\n"
        "def descend(x):\n"  # a built-in exercise has this name too
        "    return x - 1\n"
    )
    cells = ["import homework, os\nos.system('echo noise')", IMPORT, "def descend(x): return -1 + x\ncheck(descend)"]
    path = write(tmp_path / "ada.ipynb", *cells)
    run = subprocess.run([sys.executable, "-m", "minigrad", "check", "--json", path], capture_output=True, text=True)
    (report,) = json.loads(run.stdout)
    assert (run.returncode, report["score"], report["out_of"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "required"), (["check", "."], "no notebooks"), (["check", "a.ipynb", "--timeout=nan"], "positive")],
)
def test_bad_usage_is_explained(launches, capsys, arguments, cause):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert cause in capsys.readouterr().err
