"""Random programs of views and in-place writes, run in step in PyTorch and in minigrad."""

import contextlib
import os

import numpy as np
import torch
from both import LIBRARIES, assert_same, attempt
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

VIEWS = {
    "first": lambda x: x[0],
    "column": lambda x: x[..., -1],
    "tail": lambda x: x[1:],
    "head": lambda x: x[:-1],
    "even": lambda x: x[..., ::2],
    "transpose": lambda x: x.transpose(0, -1),
    "view": lambda x: x.view(-1),
    "reshape": lambda x: x.reshape(-1),
    "unsqueeze": lambda x: x[None],
    "squeeze": lambda x: x.squeeze(),
    "diagonal": lambda x: x.diagonal(),
    "expand": lambda x: x.expand(2, *x.shape),
    "chunk": lambda x: x.chunk(2)[0],
    "detach": lambda x: x.contiguous().detach(),
    "contiguous": lambda x: x.contiguous(),
}
COMPUTATIONS = {
    "clone": lambda x, y: x.clone(),
    "scale": lambda x, y: x * 0.5,
    "sum": lambda x, y: x.sum(),
    "sin": lambda x, y: x.sin(),
    "tanh": lambda x, y: x.tanh(),
    "add": lambda x, y: x + y,
    "mul": lambda x, y: x * y,
}
WRITES = {
    "scale": lambda x, y: x.mul_(0.5),
    "tanh": lambda x, y: x.tanh_(),
    "sin": lambda x, y: x.sin_(),
    "zero": lambda x, y: x.zero_(),
    "add": lambda x, y: x.add_(y),
    "mul": lambda x, y: x.mul_(y),
    "copy": lambda x, y: x.copy_(y),
    "fill": lambda x, y: x.fill_(y.sum()),
    "element": lambda x, y: x.__setitem__(0, y.sum()),
    "list": lambda x, y: x.__setitem__([0], y.sum()),
    "augmented": lambda x, y: x.__setitem__(0, x[0].__iadd__(y.sum())),
}
PICK = st.integers(0, 7)  # counted back from the newest tensor


def start(T, shape):
    count = int(np.prod(shape))
    return [T.tensor(np.sin(np.arange(1.0, count + 1) * seed).reshape(shape)) for seed in (1, 2, 3)]


def weighted(T, tensors):
    weights = (
        T.tensor(np.cos(np.arange(each.numel()) + 1.0 * at).reshape(each.shape)) for at, each in enumerate(tensors)
    )
    return sum((each * weight).sum() for each, weight in zip(tensors, weights))


def overlap(x, y):
    return np.shares_memory(x.detach().numpy(), y.detach().numpy())


class Programs(RuleBasedStateMachine):
    @initialize(shape=st.sampled_from([(), (3,), (3, 3), (2, 3), (9, 9)]))
    def begin(self, shape):
        self.shape, self.steps, self.over = shape, [], False
        self.pools = {T: self.pool(*(each.requires_grad_() for each in start(T, shape)[:2]), T) for T in LIBRARIES}

    def pool(self, a, b, T):
        return [a, b, start(T, self.shape)[2], a * 1]

    def take(self, step):
        if not self.over:
            want, got = (attempt(step, self.pools[T], T) for T in LIBRARIES)
            if self.needlessly_refused(want, got):
                self.over = True
                return
            assert_same(got, want)
            # PyTorch may have written before it refuses, so there is nothing to compare after that.
            self.over = isinstance(want, Exception) and not self.same_values()
            self.steps += [] if isinstance(want, Exception) else [step]

    def needlessly_refused(self, want, got):
        """PyTorch also refuses a piece of chunk(), or a view of one, after a write that was no part of the graph."""
        is_piece = isinstance(want, Exception) and "has been modified inplace. This view is the output" in str(want)
        return is_piece and not isinstance(got, Exception)

    def same_values(self):
        return all(np.allclose(*(each.detach().numpy() for each in pair)) for pair in zip(*self.pools.values()))

    def pick(self, number):
        return -1 - number % len(self.pools[torch])

    @rule(name=st.sampled_from(sorted(VIEWS)), x=PICK)
    def view(self, name, x):
        x = self.pick(x)
        self.take(lambda pool, T: pool.append(VIEWS[name](pool[x])))

    @rule(name=st.sampled_from(sorted(COMPUTATIONS)), x=PICK, y=PICK)
    def compute(self, name, x, y):
        x, y = self.pick(x), self.pick(y)
        self.take(lambda pool, T: pool.append(COMPUTATIONS[name](pool[x], pool[y])))

    @rule(name=st.sampled_from(sorted(WRITES)), x=PICK, y=PICK, quietly=st.sampled_from([False] * 7 + [True]))
    def write(self, name, x, y, quietly):
        x, y = self.pick(x), self.pick(y)
        # Where overlap is not refused, PyTorch's result depends on the order of its loop.
        target = self.pools[torch][x]
        copied = overlap(target, self.pools[torch][y])
        if 0 in target.stride() and name in ("list", "zero"):
            return  # PyTorch deprecates the first on an expanded tensor, and cannot differentiate the second

        def step(pool, T):
            _ = pool[x].grad_fn  # without this, PyTorch may take a stale view for a leaf
            with T.no_grad() if quietly else contextlib.nullcontext():
                WRITES[name](pool[x], pool[y].clone() if copied else pool[y])

        self.take(step)

    @invariant()
    def values_and_aliasing_agree(self):
        if not self.over:
            assert self.same_values()
            theirs, ours = ([overlap(pool[-1], each) for each in pool] for pool in self.pools.values())
            assert ours == theirs

    def gradients(self, T):
        pool = self.pools[T]
        first = T.autograd.grad(weighted(T, pool), pool[:2], create_graph=True)
        raw = T.autograd.grad(weighted(T, pool), pool[:2], retain_graph=True)
        second = T.autograd.grad(weighted(T, [*first, *pool[:2]]), pool[:2])
        return [each.detach() for each in (*raw, *first, *second)]

    def tangents(self, T):
        def program(a, b):
            pool = self.pool(a * 1, b * 1, T)
            for step in self.steps:
                step(pool, T)
            return tuple(pool)

        a, b, c = start(T, self.shape)
        return T.func.jvp(program, (a, b), (c, c * c))

    def teardown(self):
        if hasattr(self, "pools") and not self.over:
            for derivatives in (self.gradients, self.tangents):
                want, got = (attempt(derivatives, T) for T in LIBRARIES)
                if not self.needlessly_refused(want, got):
                    assert_same(got, want)


EXAMPLES = 3000 if os.environ.get("MINIGRAD_FULL_PARITY") else 100
Programs.TestCase.settings = settings(max_examples=EXAMPLES, stateful_step_count=12)
TestPrograms = Programs.TestCase
