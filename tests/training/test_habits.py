"""What notebooks do to a library: interrupts at any moment, and very long runs."""

import gc
import inspect
import itertools
import sys
import traceback

import pytest

import minigrad
from minigrad import nn
from minigrad.core.memory import PACKAGE
from minigrad.core.modes import thread


def trainer():
    minigrad.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(3, 30), nn.Tanh(), nn.Linear(30, 1)), minigrad.randn(5, 3)
    optimizer = minigrad.optim.Adam(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return model, x, step


def can_be_interrupted(frame):
    """No Python code is safe from an interrupt in its own clean-up, and a generator that is closing swallows one."""
    cleaning = any(each.f_code.co_name in ("set", "close", "restore") for each, _ in traceback.walk_stack(frame))
    return frame.f_code.co_filename.startswith(PACKAGE) and not (
        cleaning or frame.f_code.co_flags & inspect.CO_GENERATOR
    )


def interrupted(action, calls):
    """Run until minigrad has made so many Python calls, and then press the stop button. False if it finished first."""
    count = itertools.count(1)

    def watch(frame, event, argument):
        if can_be_interrupted(frame) and next(count) == calls:
            raise KeyboardInterrupt

    before = sys.gettrace()
    sys.settrace(watch)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def test_an_interrupted_backward_leaves_no_partial_gradient():
    for calls in itertools.count(1):
        model, x, _ = trainer()
        if not interrupted(model(x).square().mean().backward, calls):
            break
        assert len({each.grad is None for each in model.parameters()}) == 1 and minigrad.is_grad_enabled()
    assert calls > 20


def test_an_interrupted_trace_leaves_everything_as_it_was():
    _, _, plain = trainer()
    expected = [plain().item() for _ in range(2)]
    for calls in itertools.count(1, 37):
        _, _, step = trainer()
        fast = minigrad.compile(step)
        if not interrupted(fast, calls) or fast._traces:
            break
        assert thread.mode.plain and minigrad.is_grad_enabled()
        assert [step().item(), fast().item()] == pytest.approx(expected), calls
    assert calls > 500


@pytest.mark.parametrize("compiled", [False, True])
def test_memory_stays_flat_with_the_collector_off(compiled):
    _, _, step = trainer()
    step, blocks = minigrad.compile(step) if compiled else step, []
    gc.disable()
    try:
        for steps in (1_000, 100_000):
            for _ in range(steps):
                step()
            blocks.append(sys.getallocatedblocks())
    finally:
        gc.enable()
    assert blocks[1] - blocks[0] < 200
