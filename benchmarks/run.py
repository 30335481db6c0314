"""Time minigrad beside PyTorch on the CPU, one thread each.

    python benchmarks/run.py [training] [operators] [scaling] [memory] [drawing] [startup]

It prints the Markdown tables of docs/performance.md. It needs the `parity` extra.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # these would hold NumPy to an older, slower kernel
    os.environ.pop(pinned, None)

import functools
import gc
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
import torch
from models import MODELS
from operators import OPERATORS, SIZES

import minigrad


def race(*actions, seconds=0.3):
    """The seconds that each action takes, by its fastest tenth of runs. They take turns, to share any noise."""
    times = [[] for _ in actions]
    for _, (action, found) in itertools.product(range(3), zip(actions, times)):
        deadline = time.perf_counter() + seconds / 3
        while (start := time.perf_counter()) < deadline:
            action()
            found.append(time.perf_counter() - start)
    return [float(np.percentile(found, 10)) for found in times]


def table(headings, rows):
    print("\n| " + " | ".join(headings) + " |\n|---" + "|--:" * (len(headings) - 1) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def training():
    def rows():
        eager_ratios, compiled_ratios = [], []
        for name, build in MODELS.items():
            steps = build(torch), build(minigrad), minigrad.compile(build(minigrad))
            start = time.perf_counter()
            first = steps[2]().item()
            tracing = time.perf_counter() - start
            losses = [[step().item() for _ in range(count)][-1] for step, count in zip(steps, (4, 4, 3))]
            if not np.allclose(losses, losses[0], rtol=1e-2) or first == losses[2]:
                raise SystemExit(f"{name} does not train alike: the fourth losses are {losses}")
            theirs, eager, compiled = race(*steps, seconds=1)
            eager_ratios.append(theirs / eager)
            compiled_ratios.append(theirs / compiled)
            yield name, f"{theirs * 1e6:,.0f}", f"{theirs / eager:.2f}x", f"{theirs / compiled:.2f}x", f"{tracing:.2f}"
        means = (f"**{statistics.geometric_mean(ratios):.2f}x**" for ratios in (eager_ratios, compiled_ratios))
        yield "**geometric mean**", "", *means, ""

    table(["One training step", "PyTorch, µs", "minigrad", "compiled", "first compiled call, s"], rows())


def operators():
    def ratio(build, side):
        theirs, ours = race(build(torch, side), build(minigrad, side), seconds=0.15)
        return f"{theirs / ours:.2f}x"

    rows = ((name, *(ratio(build, side) for side in SIZES)) for name, build in OPERATORS.items())
    table(["Speed over PyTorch's", *(f"{side} × {side}" for side in SIZES)], rows)


def chain(T, count):
    y = T.tensor(0.3, requires_grad=True)
    for _ in range(count):
        y = y.sin()
    y.backward()


def elements(T, count):
    x = T.ones(count, 50, requires_grad=True)
    sum(x[i] for i in range(count)).sum().backward()


def scaling():
    def row(name, job, T):
        short, long = race(functools.partial(job, T, 1_000), functools.partial(job, T, 10_000), seconds=1)
        return f"{name}, {T.__name__}", f"{short * 1e3:.1f}", f"{long * 1e3:.1f}", f"{long / short:.1f}"

    jobs = {"a chain of 0-dim ops": chain, "`x[i]` in a loop": elements}
    rows = (row(name, job, T) for name, job in jobs.items() for T in (minigrad, torch))
    table(["Forward and backward", "1,000, ms", "10,000, ms", "growth"], rows)


def memory():
    def their_peak(step):
        with warnings.catch_warnings(action="ignore"), torch.profiler.profile(profile_memory=True) as profile:
            step()
        events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
        return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))

    def our_peak(step):
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def row(name, build):
        build(minigrad)()  # so that lazy imports are not counted
        theirs, ours = their_peak(build(torch)), our_peak(build(minigrad))
        return name, f"{theirs / 2**20:.2f}", f"{ours / 2**20:.2f}", f"{ours / theirs:.2f}"

    rows = (row(name, build) for name, build in list(MODELS.items())[3:])
    table(["Peak memory of a first step", "PyTorch, MiB", "minigrad, MiB", "ratio"], rows)


def drawing():
    def loop(count):
        state = weight = minigrad.ones(3, requires_grad=True)
        for _ in range(count):
            state = (state * weight).tanh()
        total = state.sum()
        total.backward()
        return total

    def row(name, *subject):
        (seconds,) = race(lambda: minigrad.draw(*subject)._repr_mimebundle_(), seconds=1)
        return name, f"{seconds:.3f}"

    minigrad.draw(loop(1))._repr_mimebundle_()
    graphs = {"3 ops": 1, "a 1,000-step loop": 1_000, "100,000 nodes": 50_000}
    block = minigrad.nn.TransformerEncoderLayer(64, 4, batch_first=True), minigrad.randn(8, 32, 64)
    rows = [row(name, loop(count)) for name, count in graphs.items()]
    table(["`draw`, laid out", "seconds"], [*rows, row("a transformer block, with its recording", *block)])


def startup():
    code = "import numpy, time; start = time.perf_counter(); import minigrad; print(time.perf_counter() - start)"
    with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode ready
        settings = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        seconds = min(float(subprocess.check_output([sys.executable, "-c", code], env=settings)) for _ in range(7))
    table(["Start-up", "ms"], [("`import minigrad`, after NumPy", f"{seconds * 1e3:.0f}")])


if __name__ == "__main__":
    sections = {each.__name__: each for each in (training, operators, scaling, memory, drawing, startup)}
    if unknown := set(sys.argv[1:]) - sections.keys():
        raise SystemExit(f"no section {', '.join(unknown)}; there are {', '.join(sections)}")
    torch.set_num_threads(1)
    gc.freeze()  # or else each full collection would walk through all that importing PyTorch has made
    for name in sys.argv[1:] or sections:
        sections[name]()
