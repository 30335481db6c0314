"""The explorer in real JupyterLab and as a saved page. The numbers on the screen must be the engine's."""

import numpy as np
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

BROADCAST = """
import minigrad
x = minigrad.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], requires_grad=True)
b = minigrad.tensor([0.5, -1.0, 2.0], requires_grad=True)
z = x + b
loss = (z * z).sum()
explorer = minigrad.explore(loss)
"""
NETWORK = """
import minigrad
from minigrad import nn
model = nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Tanh(), nn.Linear(3, 1)))
explorer = minigrad.explore(model, minigrad.ones(1, 2), depth=1)
"""


def executed(code):
    variables = {}
    exec(code, variables)
    return variables


@pytest.fixture(params=["in JupyterLab", "saved and offline"])
def show(request, page, tmp_path):
    """`show(code)` displays the `explorer` that the code makes, and returns its element."""

    def in_lab(code):
        return request.getfixturevalue("run_in_lab")(code + "explorer").locator(".mg-explorer")

    def saved(code):
        executed(code)["explorer"].save(tmp_path / "a page.html")
        page.context.set_offline(True)
        page.goto((tmp_path / "a page.html").as_uri())
        return page.locator(".mg-explorer")

    errors = []
    page.on("pageerror", lambda error: "explorer" in (error.stack or "").lower() and errors.append(error))
    yield in_lab if request.param == "in JupyterLab" else saved
    assert errors == []


def assert_shows(figure, expected):
    expect(figure.locator(".cell")).to_have_count(expected.numel())
    shown = [float(text.replace("−", "-")) for text in figure.locator(".cell").all_inner_texts()]
    np.testing.assert_allclose(shown, expected.detach().flatten().numpy(), rtol=1e-3)


def test_stepping_and_clicking(show):
    engine = executed(BROADCAST + "z.retain_grad(); loss.backward()")
    z, b = engine["z"], engine["b"]
    explorer = show(BROADCAST)
    panel, box = explorer.locator(".panel"), explorer.locator("g.node", has_text="z = x + b")

    explorer.get_by_role("button", name="Next").click()
    expect(panel.locator("h3")).to_have_text("z = x + b")
    assert_shows(panel.locator(".result"), z)
    outline = box.locator("path").first.get_attribute("d")

    explorer.press("End")
    explorer.press("ArrowLeft")
    expect(panel).to_contain_text("b was broadcast to (2, 3), so sum over dim 0")
    assert_shows(panel.locator("figure.incoming"), z.grad)
    assert_shows(panel.locator("figure.part"), b.grad)
    assert box.locator("path").first.get_attribute("d") == outline

    panel.locator("figure.part .cell").nth(1).click()
    lit = panel.locator("figure.incoming .cell.lit")
    expect(lit).to_have_count(2)
    assert [each.get_attribute("data-cell") for each in lit.all()] == ["1", "4"]
    expect(panel.locator(".terms")).to_contain_text(f"g[0, 1] + g[1, 1]= 2 + 8= {b.grad[1]:g}")

    explorer.get_by_role("button", name="Back").click(click_count=2)
    expect(panel).to_contain_text("z was used twice")
    assert_shows(panel.locator("figure.before"), z.grad / 2)
    assert_shows(panel.locator("figure.total"), z.grad)

    box.locator("text").first.click()
    expect(panel.locator("dd.strides")).to_have_text("(3, 1)")
    assert_shows(panel.locator("figure.own"), z)
    panel.get_by_text("Jacobian").first.click()
    assert_shows(panel.locator("details").first, z.flatten().diag())


def test_playing_reaches_the_end(show):
    explorer = show("import minigrad\nexplorer = minigrad.explore(minigrad.ones(1, requires_grad=True).exp())\n")
    explorer.get_by_role("button", name="Play").click()
    expect(explorer.locator(".panel")).to_contain_text("Backward is done")


def test_opening_and_closing_a_fold(show):
    picture = show(NETWORK).locator(".viewport")
    expect(picture).to_contain_text("1: Sequential")
    expect(picture).not_to_contain_text("Tanh")
    picture.locator("text", has_text="1: Sequential").click()
    expect(picture).to_contain_text("Tanh")
    picture.locator("text", has_text="1: Sequential").click()
    expect(picture).not_to_contain_text("Tanh")


def test_a_name_stays_text(show, page):
    name = "</script><img src=x onerror=alert(1)>"
    explorer = show(BROADCAST + f"explorer = minigrad.explore(loss, names={{{name!r}: x}})\n")
    expect(explorer.locator(".panel")).to_contain_text(name)
    assert explorer.locator("img").count() == 0


def test_two_explorers_and_a_slider(run_in_lab):
    cube = "minigrad.explore(lambda w: w**3, minigrad.tensor(1.0, requires_grad=True), sliders={'w': (-2, 2, 1)})"
    page = run_in_lab(BROADCAST + "explorer", cube)
    first, second = (page.locator(".mg-explorer").nth(at) for at in (0, 1))
    second.press("End")
    expect(second.locator("figure.total .cell")).to_have_text("3")
    page.locator(".noUi-handle").press("ArrowRight")
    expect(second.locator("figure.total .cell")).to_have_text("12")
    expect(first.locator(".panel")).to_contain_text("Watch the gradient being computed")
