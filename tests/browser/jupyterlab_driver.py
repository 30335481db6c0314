"""Start JupyterLab and Chromium, and run notebooks there as a person would."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import nbformat
from playwright.sync_api import sync_playwright

PATIENCE = 120  # seconds
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep cells that are off screen in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
FLAGS = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
FLAGS += ["--LabApp.extension_manager=readonly"]  # the default one asks PyPI for a list of extensions


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@dataclass
class Server:
    url: str
    token: str
    folder: Path

    def open(self, page, path=""):
        """Log in and show a notebook, or else whatever the server opens by default."""
        page.set_default_timeout(PATIENCE * 1000)
        where = f"lab/workspaces/{uuid.uuid4().hex}/tree/{quote(path)}" if path else ""
        page.goto(f"{self.url}{where}?token={self.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run_all(self, page):
        """Run every cell of the open notebook, and wait for the last."""
        page.evaluate("async () => { await jupyterapp.commands.execute('notebook:run-all-cells') }")

    def run_cells(self, page, cells):
        name = f"{uuid.uuid4().hex}.ipynb"
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), self.folder / name)
        self.open(page, name)
        self.run_all(page)
        assert page.locator("[data-mime-type$='.error'], [data-mime-type$='.stderr']").all_inner_texts() == []
        return page

    def stop_kernels(self, page):
        headers = {"Authorization": f"token {self.token}"}
        for session in page.request.get(f"{self.url}api/sessions", headers=headers).json():
            page.request.delete(f"{self.url}api/sessions/{session['id']}", headers=headers)


@contextmanager
def serve(scratch, command=(sys.executable, "-m", "jupyterlab"), environment=os.environ):
    """Run `command` in an empty folder under `scratch`, with none of the user's own Jupyter settings."""
    folder, home = scratch / "work", scratch / "jupyter"
    folder.mkdir(exist_ok=True)
    for name, values in SETTINGS.items():
        file = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    own = {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
    own["IPYTHONDIR"] = str(home / "ipython")
    with open(scratch / "server.log", "w") as log:
        process = subprocess.Popen([*command, *FLAGS], cwd=folder, env={**environment, **own}, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in (log := (scratch / "server.log").read_text()):
            assert process.poll() is None and time.monotonic() < deadline, log
            time.sleep(0.1)
        info = json.loads(next((home / "runtime").glob("jpserver-*.json")).read_text())
        yield Server(info["url"], info["token"], Path(info["root_dir"]))
    finally:
        process.terminate()
        process.wait(PATIENCE)
