"""Real JupyterLab, on loopback and with its token on, driven in headless Chromium."""

import pytest
from jupyterlab_driver import chromium, serve


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def page(browser):
    """A blank page in a browser profile of its own."""
    with browser.new_context(viewport={"width": 1200, "height": 1000}) as context:
        yield context.new_page()


@pytest.fixture
def run_in_lab(lab_server, page):
    """`run_in_lab(cell, cell, ...)` runs these cells as a new notebook, and returns the page that shows it."""
    yield lambda *cells: lab_server.run_cells(page, cells)
    lab_server.stop_kernels(page)
