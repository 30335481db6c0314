"""A compiled function must do exactly what the plain one does, or refuse and do nothing."""

import copy
import dataclasses
import functools
import gc
import itertools
import random
import threading
import types

import numpy as np
import pytest

import minigrad
from minigrad import nn, optim
from minigrad.compiler import CompileError
from minigrad.compiler.compiled import MAX_TRACES
from minigrad.testing import assert_close

F = nn.functional


def batch(seed, rows=6):
    generator = minigrad.Generator().manual_seed(seed)
    return minigrad.randn(rows, 4, generator=generator), minigrad.randint(3, (rows,), generator=generator)


class Run:
    """A model in training, plain or compiled, whose step counts how often Python runs it."""

    def __init__(self, compiled, make_optimizer=optim.Adam):
        minigrad.manual_seed(0)
        layers = nn.Linear(4, 700, bias=False), nn.BatchNorm1d(700), nn.ReLU(), nn.Dropout(0.3), nn.Linear(700, 3)
        self.model = model = nn.Sequential(*layers).double()
        self.optimizer = optimizer = make_optimizer(model.parameters(), lr=0.01)
        self.cfg = cfg = types.SimpleNamespace(loss={"scales": [1.0]})

        def step(x, y):
            print("python ran")
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x.double()), y) * cfg.loss["scales"][0]
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss

        self.step = minigrad.compile(step) if compiled else step

    def state(self):
        grads = [param.grad for param in self.model.parameters()]
        found = self.model.state_dict(), self.optimizer.state_dict()["state"], grads, minigrad.get_rng_state()
        return copy.deepcopy(found)


def history(compiled, change, make_optimizer=optim.Adam):
    run = Run(compiled, make_optimizer)
    losses = [run.step(*batch(seed)) for seed in range(3)]
    change(run)
    losses += [run.step(*batch(seed)) for seed in range(3, 5)]
    return [loss.detach() for loss in losses], run.state()


CHANGES = {
    "nothing": lambda run: None,
    "learning rate": lambda run: run.optimizer.param_groups[0].update(lr=0.5),
    "another option": lambda run: run.optimizer.param_groups[0].update(weight_decay=0.5),
    "eval": lambda run: run.model.eval(),
    "frozen": lambda run: run.model[0].requires_grad_(False),
    "layer replaced": lambda run: run.model.__setitem__(2, nn.Tanh()),
    "layer option": lambda run: setattr(run.model[3], "p", 0.6),
    "parameter replaced": lambda run: setattr(run.model[4], "bias", nn.Parameter(minigrad.ones(3).double())),
    "data replaced": lambda run: setattr(run.model[4].bias, "data", minigrad.ones(3).double()),
    "model reloaded": lambda run: run.model.load_state_dict(Run(False).model.state_dict()),
    "optimizer reloaded": lambda run: run.optimizer.load_state_dict(copy.deepcopy(run.optimizer.state_dict())),
    "optimizer reset": lambda run: run.optimizer.state.clear(),
    "deep number": lambda run: run.cfg.loss["scales"].__setitem__(0, 3.0),
    "reseeded": lambda run: minigrad.manual_seed(7),
    "other shape": lambda run: run.step(*batch(9, rows=5)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_training_follows_every_change(change):
    assert_close(history(True, change), history(False, change))


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(optim.SGD, momentum=0.9, dampening=0.5, weight_decay=0.1),
        functools.partial(optim.AdamW, amsgrad=True),
        functools.partial(optim.RMSprop, momentum=0.5, centered=True),
    ],
)
def test_each_optimizer(make):
    assert_close(history(True, CHANGES["learning rate"], make), history(False, CHANGES["learning rate"], make))


def test_python_runs_once_for_each_trace(capsys):
    run = Run(True)
    scheduler = optim.lr_scheduler.StepLR(run.optimizer, 1, 0.5)
    for seed in range(4):
        run.model.train(seed % 2 == 0)
        run.step(*batch(seed))
        scheduler.step()
    assert capsys.readouterr().out.count("python ran") == 2


def test_a_returned_tensor_is_never_overwritten():
    weight = minigrad.zeros(5000)

    def step(x):
        weight.add_(x)
        twice = (x * 2).exp()
        return twice, twice + 0, weight[:2], minigrad.ones(3)

    fast = minigrad.compile(step)
    first = fast(minigrad.ones(5000))
    kept = copy.deepcopy(first)
    for result in fast(minigrad.zeros(5000) + 3):
        result.zero_()
    assert_close(first, kept)
    assert fast(minigrad.zeros(5000))[3].tolist() == [1, 1, 1]


def test_labels_are_still_checked():
    run = Run(True)
    x, y = batch(0)
    run.step(x, y)
    before = copy.deepcopy(list(run.model.parameters()))
    for label in (3, -1):
        with pytest.raises(IndexError, match=str(label)):
            run.step(x, minigrad.full_like(y, label))
    assert_close(list(run.model.parameters()), before)


def test_aliased_arguments():
    def step(a, b):
        before = b * 2
        a.add_(1)
        return before + b * 2

    fast = minigrad.compile(step)
    for arguments in (lambda x: (x, x.clone()), lambda x: (x, x), lambda x: (x, x[:]), lambda x: (x[1:], x[:2])):
        ours, theirs = minigrad.arange(3.0), minigrad.arange(3.0)
        assert_close((fast(*arguments(ours)), ours), (step(*arguments(theirs)), theirs))


def test_gradients_accumulate_and_manual_updates_count_as_writes():
    w, b = minigrad.tensor(1.0, requires_grad=True), minigrad.ones(2, requires_grad=True)

    def accumulate(x):
        ((w * x + b) ** 2).sum().backward()

    def descend():
        with minigrad.no_grad():
            w.sub_(0.125 * w.grad)
        b.data = b.data - 0.125 * b.grad
        w.grad = None

    fast = minigrad.compile(accumulate)
    for _ in range(3):
        fast(minigrad.tensor([1.0, 2.0]))
    assert (w.grad.item(), b.grad.tolist()) == (48, [12, 18])
    stale = w * w
    minigrad.compile(descend)()
    assert (w.item(), w.grad, b.tolist()) == (-5, None, [-0.5, -1.25])
    with pytest.raises(RuntimeError, match="w.sub_"):
        stale.backward()


SCALE, OFFSET, TABLE, CALLS = 2.0, minigrad.zeros(2), np.ones(2, np.float32), 0


def uses_globals(x):
    return x * SCALE + OFFSET + TABLE


def test_globals_are_followed_through_other_functions(monkeypatch, capsys):
    fast, x = minigrad.compile(lambda x: print("python ran") or uses_globals(x)), minigrad.ones(2)
    assert fast(x).tolist() == [3, 3]
    monkeypatch.setitem(globals(), "OFFSET", minigrad.tensor([1.0, 2.0]))
    assert fast(x).tolist() == [4, 5]
    assert capsys.readouterr().out.count("python ran") == 1  # another tensor is only another input
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert fast(x).tolist() == [5, 6]
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    fast(x)
    TABLE[0] = 11
    assert fast(x).tolist() == [15, 6]
    monkeypatch.setitem(globals(), "uses_globals", lambda x: -x)
    assert fast(x).tolist() == [-1, -1]


def test_classes_slots_and_properties_are_followed():
    @dataclasses.dataclass(slots=True)
    class Options:
        power: int = 2

    class Trainer:
        factor = 1.0

        def __init__(self):
            self.options, self.hidden = Options(), 0.0

        @property
        def shift(self):
            return self.hidden

        @minigrad.compile
        def step(self, x, extra=0):
            return self.factor * x**self.options.power + self.shift + extra

    trainer, x, found = Trainer(), minigrad.tensor(2.0), []
    for owner, name, value in [
        (x, "tag", 0),
        (Trainer, "factor", 2),
        (trainer.options, "power", 3),
        (trainer, "hidden", 1),
    ]:
        setattr(owner, name, value)
        found.append(trainer.step(x).item())
        gc.collect()  # of the class that slots=True has replaced
    trainer.factor = 0
    assert [*found, trainer.step(x).item(), trainer.step(x, extra=5).item()] == [4, 8, 16, 17, 1, 6]


def test_a_compiled_model_can_be_trained_from_outside():
    def grads(wrap):
        minigrad.manual_seed(0)
        model = wrap(nn.Sequential(nn.Linear(4, 600), nn.Tanh(), nn.Dropout(), nn.Linear(600, 3)))
        scale = minigrad.tensor(2.0, requires_grad=True)
        sum(F.cross_entropy(model(x * scale), y) for x, y in map(batch, range(2))).backward()
        return [scale.grad, *(param.grad for param in model.parameters())]

    assert_close(grads(minigrad.compile), grads(lambda model: model))


def test_outside_backward_notices_a_write_and_refuses_a_second_derivative():
    x, fast = minigrad.ones(2, requires_grad=True), minigrad.compile(lambda x: (x * x).sum())
    with pytest.raises(CompileError, match="inside the compiled function"):
        minigrad.autograd.grad(fast(x), x, create_graph=True)
    y = fast(x)
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


def test_derivatives_inside_the_function():
    def step(x):
        x.requires_grad_()
        (slope,) = minigrad.autograd.grad(x.sin().sum(), x, create_graph=True)
        (slope**2).sum().backward()
        return slope.detach(), minigrad.func.jvp(minigrad.exp, (x.detach(),), (slope.detach(),))[1]

    fast = minigrad.compile(step)
    for seed in range(2):
        ours, theirs = batch(seed)[0], batch(seed)[0]
        assert_close((fast(ours), ours.grad, ours.requires_grad), (step(theirs), theirs.grad, True))


def counts_calls(loss):
    global CALLS
    CALLS += 1


def faults():
    losses, loader, rng, steps = [], itertools.cycle([1, 2]), np.random.default_rng(0), 0

    def counts(loss):
        nonlocal steps
        steps += 1

    return {
        "if loss > 0": lambda loss: 1 if loss > 0 else 0,
        "loss.item()": lambda loss: loss.item(),
        "float(loss)": lambda loss: float(loss.detach()),
        "detach().numpy()": lambda loss: loss.detach().numpy(),
        "loss[loss > 0]": lambda loss: loss[None][loss[None] > 0] or loss[loss > 0],
        "losses.append(loss)": lambda loss: losses.append(loss),
        "steps += 1": counts,
        "CALLS += 1": counts_calls,
        "next(loader)": lambda loss: next(loader),
        "random.random()": lambda loss: random.random(),
        "np.random.rand()": lambda loss: np.random.rand(),
        "rng.normal()": lambda loss: rng.normal(),
        "default_rng().normal()": lambda loss: np.random.default_rng().normal(),
        "minigrad.manual_seed(1)": lambda loss: minigrad.manual_seed(1),
    }, lambda: (losses, steps, CALLS, next(loader), rng.random())


@pytest.mark.parametrize("line", faults()[0])
def test_what_cannot_be_replayed_is_refused_with_its_line_and_changes_nothing(line):
    run, (table, python_state) = Run(False), faults()
    fault, plain = table[line], run.step

    def step(x, y):
        loss = plain(x, y)
        fault(loss)
        return loss

    before, random_before = run.state(), (random.getstate(), np.random.get_state()[2])
    with pytest.raises(CompileError) as raised:
        minigrad.compile(step)(*batch(0))
    assert line in str(raised.value)
    assert_close(run.state(), before)
    assert python_state() == ([], 0, 0, 1, np.random.default_rng(0).random())
    assert (random.getstate(), np.random.get_state()[2]) == random_before


@pytest.mark.parametrize(
    "add_hook",
    [
        lambda model: model[0].weight.register_hook(lambda grad: grad),
        lambda model: model[0].register_forward_hook(print),
    ],
)
def test_a_hook_added_later_is_refused(add_hook):
    run = Run(True)
    run.step(*batch(0))
    with add_hook(run.model), pytest.raises(CompileError, match="hook"):
        run.step(*batch(0))
    assert run.step(*batch(0)).isfinite()


def test_a_scheduler_inside_the_step_is_refused():
    optimizer = optim.SGD([minigrad.ones(1, requires_grad=True)], lr=1.0)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1)
    with pytest.raises(CompileError, match=r"scheduler\.step"):
        minigrad.compile(lambda: scheduler.step())()
    assert (scheduler.last_epoch, optimizer.param_groups[0]["lr"]) == (0, 1.0)


def test_backward_into_an_outside_graph_is_refused():
    hidden = minigrad.ones(2, requires_grad=True) * 2
    with pytest.raises(CompileError, match="hidden, which was computed outside"):
        minigrad.compile(lambda: hidden.sum().backward())()


def test_an_interrupted_trace_changes_nothing():
    run = Run(False)
    plain, before = run.step, run.state()

    def step(x, y):
        plain(x, y)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        minigrad.compile(step)(*batch(0))
    assert_close(run.state(), before)
    assert plain(*batch(0)).isfinite()


def test_the_cache_is_bounded():
    fast = minigrad.compile(lambda x: x.sum())
    assert [fast(minigrad.ones(n)).item() for n in range(20)] == list(range(20))
    assert len(fast._traces) == MAX_TRACES


def test_too_much_python_state_is_refused():
    numbers = [0] * 200_000
    with pytest.raises(CompileError, match="100,000"):
        minigrad.compile(lambda x: x + numbers[0])(minigrad.ones(1))


def test_threads_do_not_share_buffers():
    fast, wrong = minigrad.compile(lambda x: ((x + 1) * 2 - x).mean()), []
    fast(minigrad.zeros(50_000))

    def work(value):
        wrong.extend(got for _ in range(50) if (got := fast(minigrad.full((50_000,), value)).item()) != value + 2)

    threads = [threading.Thread(target=work, args=(float(value),)) for value in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert wrong == []


def test_source_is_readable_and_simplified():
    weight = minigrad.ones(3, 2, requires_grad=True)
    optimizer = optim.SGD([weight], lr=0.1)

    def step(x):
        optimizer.zero_grad()
        x.cos()
        hidden = (x.sin() + x.sin()) @ weight * minigrad.ones(2).exp()
        hidden.sum().backward()
        optimizer.step()
        return hidden

    fast = minigrad.compile(step)
    with pytest.raises(RuntimeError, match="Call the compiled function"):
        fast.source  # noqa: B018
    fast(minigrad.ones(4, 3))
    source = fast.source
    assert [source.count(text) for text in ("np.cos(", "np.sin(", "np.exp(")] == [0, 1, 0]
    assert source.index("# ---- forward") < source.index("# ---- backward") < source.index("# ---- update")
    assert all(text in source for text in ("hidden = ", "grad_weight = ", "# (4, 2)", "weight -= "))
    assert '<span class="k">def</span>' in source._repr_html_()


def test_names_stay_text():
    tensors = {"a\nraise SystemExit#{0}": minigrad.ones(1), "lambda": minigrad.ones(1), "重み": minigrad.ones(1)}
    assert minigrad.compile(lambda np: sum(tensors.values()) + np)(minigrad.ones(1)).tolist() == [4]
