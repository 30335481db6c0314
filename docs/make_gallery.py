"""Draw the pictures of docs/gallery.md and of the README: python docs/make_gallery.py [FOLDER]"""

import shutil
import sys
import tempfile
from pathlib import Path

import minigrad
from minigrad import nn
from minigrad.nn import functional as F


def first_graph():
    a = minigrad.tensor(2.0, requires_grad=True)
    b = minigrad.tensor(-3.0, requires_grad=True)
    c = a * b
    d = c + 10
    L = d * a
    L.backward()
    return minigrad.draw(L)


def broadcast(viewer=minigrad.draw):
    x = minigrad.tensor([[1.0, 2.0, -1.0], [0.0, -1.0, 3.0]])
    W = minigrad.tensor([[0.5, -1.0], [1.0, 0.5], [1.0, 1.0]], requires_grad=True)
    b = minigrad.tensor([0.5, -1.0], requires_grad=True)
    h = x @ W
    z = h + b
    a = z.relu()
    loss = a.mean()
    loss.backward()
    return viewer(loss)


def views():
    x = minigrad.tensor([1.0, 2.0, 3.0], requires_grad=True)
    y = x * 2
    scalar, one, empty = y[0], y[1:2], y[:0]
    z = minigrad.zeros(2)
    z[0] = scalar
    total = minigrad.cat([z, one, empty]).sum()
    total.backward()
    return minigrad.draw(total)


def mlp():
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    images, labels = minigrad.rand(16, 64), minigrad.randint(0, 10, (16,))

    def loss_of(images, labels):
        logits = model(images)
        loss = F.cross_entropy(logits, labels)
        return loss

    return minigrad.draw(loss_of, images, labels)


class Block(nn.Module):
    def __init__(self, width=64, heads=4):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.norm1(x)).split(width, dim=2)
        q, k, v = [part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts]
        scores = q @ k.mT / (width // self.heads) ** 0.5
        weights = scores.softmax(dim=-1)
        mixed = (weights @ v).transpose(1, 2).reshape(batch, length, width)
        h = x + self.project(mixed)
        return h + self.mlp(self.norm2(h))


def transformer_block():
    x = minigrad.randn(8, 32, 64)
    return minigrad.draw(Block(), x)


def rnn():
    W = (minigrad.randn(8, 8) * 0.3).requires_grad_()
    U = minigrad.randn(2, 8, requires_grad=True)
    xs, h = minigrad.randn(200, 2) * 0.1, minigrad.zeros(8)
    for x in xs:
        h = minigrad.tanh(h @ W + x @ U)
    loss = h.sum()
    loss.backward()
    return minigrad.draw(loss)


def worksheet():
    x = minigrad.tensor(3.0, requires_grad=True)
    w = minigrad.tensor(-2.0, requires_grad=True)
    p = w * x
    e = p + x
    loss = e**2
    return minigrad.worksheet(loss)


def photograph_explorer(path):
    from playwright.sync_api import sync_playwright

    explorer = broadcast(minigrad.explore)
    explorer.step = -3
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        explorer.save(saved := Path(folder) / "explorer.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 900}, device_scale_factor=1.5)
        page.goto(saved.as_uri())
        page.locator("figure.part .cell").first.click()
        page.locator(".terms").wait_for()
        page.locator(".mg-explorer").screenshot(path=path, animations="disabled")


PICTURES = (first_graph, broadcast, views, mlp, transformer_block, rnn, worksheet)

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images"
    folder.mkdir(parents=True, exist_ok=True)
    for make in PICTURES:
        minigrad.manual_seed(0)
        make().save(folder / f"{make.__name__.replace('_', '-')}.png")
    photograph_explorer(folder / "explorer.png")
