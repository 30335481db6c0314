"""Run a notebook in a kernel of its own, and collect what its checks say."""

from __future__ import annotations

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from typing import Any

import nbformat
from jupyter_client.blocking import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from .verdicts import FAILED, PASSED

NOT_CHECKED = {"status": "not checked", "message": "Its check is missing, or its cell did not run to the end."}
GRACE = 5  # seconds that a cell gets to stop once it is interrupted


@dataclass
class Report:
    """The marks of one notebook. It is true if every cell ran and every exercise passed."""

    path: Path
    exercises: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def score(self) -> int:
        """How many exercises passed."""
        return sum(each["status"] == PASSED for each in self.exercises.values())

    def __bool__(self) -> bool:
        return self.score == len(self.exercises) and not self.problems

    def __str__(self) -> str:
        width = max(map(len, self.exercises), default=0)
        lines = [f"{self.path}: {self.score}/{len(self.exercises)}"]
        for name, each in self.exercises.items():
            reason = f": {each['message']}" if each["status"] == FAILED else ""
            lines.append(f"  {int(each['status'] == PASSED)}/1  {name:{width}}  {each['status']}{reason}")
        lines += [f"  !    {problem}" for problem in self.problems]
        return "\n".join("".join(char if char.isprintable() else " " for char in line) for line in lines)

    def as_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        return {
            "notebook": str(self.path),
            "score": self.score,
            "out_of": len(self.exercises),
            "exercises": [
                {"name": name, "score": int(each["status"] == PASSED), **each} for name, each in self.exercises.items()
            ],
            "problems": self.problems,
        }

    def note(self, message: dict[str, Any], where: str) -> None:
        """Keep what matters in a message from the kernel. Other output is dropped, so no amount of it fills memory."""
        content = message["content"]
        if message["msg_type"] == "error":
            self.problems.append(f"{where} raised {content['ename']}: {content['evalue'][:200]}")
        elif message["msg_type"] == "display_data" and (said := content["metadata"].get("minigrad")):
            self.exercises |= {name: NOT_CHECKED for name in said["siblings"] if name not in self.exercises}
            self.exercises[said["exercise"]] = {"status": said["status"], "message": said["message"]}


def mark(path: Path, timeout: float) -> Report:
    """Execute a notebook in its own folder, giving each cell `timeout` seconds. Saved outputs count for nothing."""
    report = Report(path)
    try:
        cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        code = {f"cell {number}": cell.source for number, cell in enumerate(cells, 1) if cell.cell_type == "code"}
        checked = re.findall(r"^check\((\w+)\)", "\n".join(code.values()), re.MULTILINE)
    except Exception as error:  # nbformat has no one class for a malformed file
        cause = error.strerror if isinstance(error, OSError) else str(error)[:200]
        report.problems.append(f"cannot be read as a notebook: {cause}")
        return report
    report.exercises = dict.fromkeys(checked, NOT_CHECKED)
    try:
        with _kernel(path.parent) as (manager, client):
            for where, source in code.items():
                request = client.execute(source, allow_stdin=False, stop_on_error=False)
                if _finishes(manager, client, request, timeout, report, where):
                    continue
                manager.interrupt_kernel()
                report.problems.append(f"{where} was interrupted after {timeout:g} s")
                if not _finishes(manager, client, request, GRACE, Report(path), where):
                    raise RuntimeError(f"{where} would not stop, so the cells after it did not run")
    except RuntimeError as error:
        report.problems.append(str(error))
    return report


def _finishes(
    manager: KernelManager, client: BlockingKernelClient, request: str, seconds: float, report: Report, where: str
) -> bool:
    """Pass a running cell's messages to the report until the cell ends or the time is up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            message = client.get_iopub_msg(timeout=0.2)
        except Empty:
            if manager.is_alive():
                continue
            raise RuntimeError(f"Python exited or crashed by {where}, so the cells after it did not run") from None
        if message["parent_header"].get("msg_id") == request:
            report.note(message, where)
            if message["content"].get("execution_state") == "idle":
                return True
    return False


@contextmanager
def _kernel(folder: Path) -> Iterator[tuple[KernelManager, BlockingKernelClient]]:
    # With no folders to search, the only kernel is this Python, whichever one the notebook was saved with.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    manager.start_kernel(cwd=str(folder), extra_arguments=["--HistoryManager.enabled=False"], **quiet)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
