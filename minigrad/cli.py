"""The `minigrad` command: `lab` opens the course, and `check` marks notebooks."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

from . import __version__

PACKAGE = Path(__file__).parent
# A wheel holds the notebooks inside the package, and a checkout beside it.
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent / "notebooks"
FIRST_LESSON = "01_first_graph.ipynb"
DEFAULT_FOLDER = "minigrad-lessons"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = _parser()
    for_lab = arguments[:1] == ["lab"] and not {"-h", "--help"} & set(arguments)
    options = parser.parse_args(["lab"] if for_lab else arguments)
    if not find_spec("jupyterlab"):
        parser.error('this needs the lab extra. In a clone of minigrad, run: pip install ".[lab]"')
    if for_lab:
        return lab(arguments[1:])
    if not options.timeout > 0:
        parser.error("--timeout must be a positive number of seconds")
    if empty := [path for path in options.notebooks if not _notebooks_at(path)]:
        parser.error(f"there are no notebooks in {empty[0]}")
    paths = [found for path in options.notebooks for found in _notebooks_at(path)]
    return check(paths, options.timeout, options.json)


def lab(arguments: list[str]) -> int:
    """Copy the lessons to a folder, and serve it until the user stops JupyterLab."""
    from jupyterlab.labapp import LabApp

    folder, for_jupyter = split_off_folder(arguments, LabApp.flags)
    try:
        kept = copy_lessons(folder)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        print(f"minigrad: cannot put the lessons in {folder}: {cause}.", file=sys.stderr)
        print("Name a folder that you can write to: minigrad lab FOLDER", file=sys.stderr)
        return 1
    print(f"The lessons are in {folder}", flush=True)
    if kept:
        print(f"Kept your own {', '.join(kept)}. To get a fresh copy, rename yours and run this again.", flush=True)
    where = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}"]
    LabApp.launch_instance([*where, *for_jupyter])
    return 0


def split_off_folder(arguments: list[str], flags: Collection[str]) -> tuple[Path, list[str]]:
    """The folder is the first argument that is neither an option nor an option's value. Flags take no value."""
    for position, (before, argument) in enumerate(zip(["", *arguments], arguments)):
        is_value = before.startswith("-") and "=" not in before and before.lstrip("-") not in flags
        if not (argument.startswith("-") or is_value):
            return Path(argument).expanduser().absolute(), arguments[:position] + arguments[position + 1 :]
    return Path(DEFAULT_FOLDER).absolute(), arguments


def copy_lessons(folder: Path) -> list[str]:
    """Add the notebooks that the folder lacks. Return the names of those that it has in another version."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for lesson in sorted(NOTEBOOKS.glob("*.ipynb")):
        target, content = folder / lesson.name, lesson.read_bytes()
        try:
            target.touch(exist_ok=False)
        except FileExistsError:
            if not target.is_file() or target.read_bytes() != content:
                kept.append(lesson.name)
            continue
        try:
            target.write_bytes(content)
        except BaseException:
            target.unlink()  # or the next run would take half a file for the learner's work
            raise
    return kept


def check(paths: list[Path], timeout: float, as_json: bool) -> int:
    """Mark each notebook, and print the marks."""
    from .course.marking import mark

    reports = []
    for path in paths:
        reports.append(mark(path, timeout))
        if not as_json:
            encoding = sys.stdout.encoding  # a learner's error message can hold any character
            print(str(reports[-1]).encode(encoding, "replace").decode(encoding), flush=True)
    if as_json:
        print(json.dumps([report.as_dict() for report in reports], indent=2))
    return 0 if all(reports) else 1


def _notebooks_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(path.rglob("*.ipynb"))  # among them, Jupyter's checkpoints and the ._ files of macOS
    return [each for each in found if not any(part.startswith(".") for part in each.relative_to(path).parts)]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minigrad", description="A hands-on course on autograd.")
    parser.add_argument("--version", action="version", version=f"minigrad {__version__}")
    commands = parser.add_subparsers(required=True, metavar="{lab,check}")
    commands.add_parser(
        "lab",
        help="open the lessons in JupyterLab",
        description="Copy the lessons into a folder and open the first in JupyterLab. No file is ever overwritten.",
        epilog="Any other option goes to JupyterLab, as in: minigrad lab --no-browser --port 9000",
    ).add_argument("folder", nargs="?", metavar="FOLDER", help=f"where your copy lives (default: {DEFAULT_FOLDER})")
    marker = commands.add_parser(
        "check",
        help="run notebooks and score their exercises",
        description="Score each exercise. This EXECUTES the notebooks, with your permissions. It does not save them.",
        epilog="The exit status is 0 if every cell ran and every exercise passed, and 1 if not.",
    )
    marker.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook, or a folder of them")
    marker.add_argument("--json", action="store_true", help="print the scores as JSON")
    marker.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each cell (default: 60)")
    return parser
