"""Time a large MLP and a GPT on the GPU, beside PyTorch's CUDA eager mode and minigrad on the CPU.

    python benchmarks/gpu.py [--steps N] [--no-cpu] [--no-torch] [--small]

Both libraries run the same model code from the same weights, in float32 with TF32 off. A column whose
library or device is missing is left out. The exit status is 1 if the first losses disagree.
"""

import argparse
import importlib.util
import math
import statistics
import sys
import time

import numpy as np

import minigrad

AIMS = {"mlp": 0.9, "gpt": 0.6}  # minigrad's speed on the GPU, as a share of PyTorch's


def mlp(T, random, batch=4096, width=4096):
    nn = T.nn
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    return model, random.standard_normal((batch, width), np.float32), random.integers(10, size=batch)


def gpt(T, random, batch=64, width=384, length=256, layers=6, heads=6, vocabulary=65):
    nn = T.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            self.feed = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            )

        def forward(self, x):
            q, k, v = (part.view(batch, length, heads, -1).transpose(1, 2) for part in self.attend(x).split(width, 2))
            seen = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(seen.transpose(1, 2).reshape(x.shape))
            return x + self.feed(x)

    class GPT(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.position = nn.Embedding(vocabulary, width), nn.Parameter(T.zeros(length, width))
            self.body = nn.Sequential(*[Block() for _ in range(layers)], nn.LayerNorm(width))
            self.head = nn.Linear(width, vocabulary)

        def forward(self, tokens):
            return self.head(self.body(self.token(tokens) + self.position)).flatten(0, 1)

    return GPT(), random.integers(vocabulary, size=(batch, length)), random.integers(vocabulary, size=batch * length)


SMALL = {mlp: dict(batch=8, width=16), gpt: dict(batch=2, width=12, length=4, layers=2)}


def measure(T, device, build, sizes, steps):
    """The median seconds of an AdamW training step, and the losses of the two warm-up steps."""
    random = np.random.default_rng(0)
    model, *data = build(T, random, **sizes)
    with T.no_grad():
        for name, parameter in model.named_parameters():
            is_gain = parameter.ndim == 1 and name.endswith("weight")
            parameter.copy_(T.tensor(random.normal(float(is_gain), 0.02, tuple(parameter.shape))))
    inputs, targets = (T.tensor(each, device=device) for each in data)
    optimizer = T.optim.AdamW(model.to(device).parameters(), lr=1e-4)
    seconds, losses = [], []
    for _ in range(2 + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = T.nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        if device == "cuda":
            T.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    return statistics.median(seconds[2:]), losses[:2]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=20, help="timed steps on the GPU; the CPU takes one")
    parser.add_argument("--no-cpu", action="store_true", help="leave out minigrad on the CPU, which is slow")
    parser.add_argument("--no-torch", action="store_true", help="leave out PyTorch")
    parser.add_argument("--small", action="store_true", help="tiny models, to check that the script works")
    options = parser.parse_args(arguments)
    if options.steps < 1:
        parser.error("--steps must be 1 or more")

    columns = {}
    for name in ("minigrad",) if options.no_torch else ("minigrad", "torch"):
        library = importlib.util.find_spec(name) and importlib.import_module(name)
        if library and library.cuda.is_available():
            columns[f"{name} cuda"] = library, "cuda"
            print(f"{name} {library.__version__} on {library.cuda.get_device_name()}")
        else:
            print(f"{name} has no GPU here")
    if not options.no_cpu:
        columns["minigrad cpu"] = minigrad, "cpu"

    agree = True
    for build in (mlp, gpt):
        name, sizes, seconds, losses = build.__name__, SMALL[build] if options.small else {}, {}, {}
        for column, (T, device) in columns.items():
            seconds[column], losses[column] = measure(T, device, build, sizes, options.steps if device == "cuda" else 1)
            T.cuda.empty_cache()
            print(f"{name}  {column:14}{seconds[column] * 1e3:10.1f} ms a step   first losses {losses[column]}")
        if {"minigrad cuda", "torch cuda"} <= seconds.keys():
            print(f"{name}  {seconds['torch cuda'] / seconds['minigrad cuda']:.2f}x PyTorch; the aim is {AIMS[name]}x")
        agree &= all(math.isclose(min(step), max(step), rel_tol=1e-3) for step in zip(*losses.values()))
    if not agree:
        print("The losses disagree, so these times compare different work.")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
