"""Views and in-place writes: aliasing, gradients and refusals."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import minigrad
from minigrad.autograd import grad
from minigrad.testing import assert_close


def ramp(*shape):
    return minigrad.arange(1.0, 1 + np.prod(shape), dtype=minigrad.float64).view(shape)


def leaf(*shape):
    return ramp(*shape).requires_grad_()


def test_a_view_has_strides_an_offset_and_its_bases_version():
    x = minigrad.zeros(3, 4)
    part = x.T[1:, ::2]
    part.fill_(1)
    assert (part.stride(), part.storage_offset(), part.is_contiguous()) == ((1, 8), 1, False)
    assert part._base is x and x._version == x.detach()._version == 1
    assert x.tolist() == [[0, 1, 1, 1], [0] * 4, [0, 1, 1, 1]]


def test_reshape_copies_only_where_view_refuses():
    x = minigrad.zeros(2, 3)
    x.reshape(6)[0], x.T.reshape(6)[1] = 1, 2
    assert x.sum().item() == 1
    with pytest.raises(RuntimeError, match=r"strides \(1, 3\).*reshape"):
        x.T.view(6)


def test_a_0_dim_result_can_be_written_and_viewed():
    total = ramp(2).sum()
    total.view(1)[0] += 1
    total.mul_(2)
    assert total.tolist() == 8


def test_an_overlapping_source_is_read_before_the_write():
    x = ramp(2, 3)
    x[:, 1:] = x[:, :-1]
    assert x.tolist() == [[1, 1, 2], [4, 4, 5]]


def test_an_overwritten_region_gets_zero_even_from_an_infinite_gradient():
    x = leaf(2)
    y = x.clone()
    y[0] = 0
    assert grad(y.sqrt().sum(), x)[0][0].item() == 0


def test_the_version_error_names_the_op_the_line_and_the_fix():
    y = leaf(2).exp()
    y[0] += 1
    with pytest.raises(
        RuntimeError, match=r"(?s)exp saved its result.*line \d+ of .*test_views.py.*y\[0\] \+= 1.*clone"
    ):
        y.sum().backward()


def test_only_values_that_backward_needs_are_checked():
    x, constant = leaf(2), ramp(2)
    y = x * 1
    loss = (y * 2 + constant).sum()
    y.add_(1), constant.add_(1)
    assert grad(loss, x)[0].tolist() == [2, 2]


def test_no_grad_and_data_may_write_to_a_leaf():
    x = leaf(2)
    with minigrad.no_grad():
        x -= 1
    x.data *= 2
    assert (x.tolist(), x.is_leaf, x.requires_grad, x._version) == ([0, 2], True, True, 1)


@pytest.mark.parametrize(
    "write, words",
    [
        (lambda x: x.requires_grad_().add_(1), "leaf"),
        (lambda x: x.requires_grad_()[0].zero_(), "view of a leaf"),
        (lambda x: x.expand(2, 3).add_(1), "expand"),
        (lambda x: x[1:].add_(x[:-1]), "clone"),
        (lambda x: x.add_(ramp(2, 3)), r"\(2, 3\).*\(3,\)"),
        (lambda x: x.__setitem__(slice(None), ramp(2)), r"\(2,\).*\(3,\)"),
        (lambda x: x.unbind()[0].mul_(leaf(1)[0]), "unbind"),
        (lambda x: minigrad.no_grad()(x.view)(3).mul_(leaf(3)), "no_grad"),
    ],
)
def test_a_refused_write_changes_nothing(write, words):
    x = ramp(3).clone()
    with pytest.raises(RuntimeError, match=words):
        write(x)
    assert (x.tolist(), x._version) == ([1, 2, 3], 0)


VIEWS = {
    "row": lambda x: x[-1] if x.ndim else x,
    "tail": lambda x: x[..., 1:] if x.ndim and x.shape[-1] > 1 else x,
    "even": lambda x: x[::2] if x.ndim else x,
    "transpose": lambda x: x.transpose(0, -1),
    "unsqueeze": lambda x: x[None],
    "squeeze": lambda x: x.squeeze(),
    "diagonal": lambda x: x.diagonal() if x.ndim > 1 else x,
}
WRITES = {
    "add_": lambda old, value: old + value,
    "mul_": lambda old, value: old * value,
    "copy_": lambda old, value: value.expand(old.shape),
    "fill_": lambda old, value: value.expand(old.shape),
}


class Writes(RuleBasedStateMachine):
    """Writes through views, beside a model that has neither: a flat vector, and each view's positions in it."""

    def __init__(self):
        super().__init__()
        self.start = (ramp(3, 3) / 9).requires_grad_()
        self.model = self.start.flatten().clone()
        self.views = [(self.start.clone(), minigrad.arange(9).view(3, 3))]

    @rule(name=st.sampled_from(sorted(VIEWS)), data=st.data())
    def view(self, name, data):
        self.views.append(tuple(map(VIEWS[name], self.pick(data))))

    @rule(name=st.sampled_from(sorted(WRITES)), data=st.data())
    def write(self, name, data):
        (target, places), (source, origins) = self.pick(data), self.pick(data)
        getattr(target, name)(source.mean().sin())
        new = WRITES[name](self.read(places), self.read(origins).mean().sin())
        self.model = self.model.index_put((places.flatten(),), new.flatten())

    def pick(self, data):
        return self.views[data.draw(st.integers(0, len(self.views) - 1))]

    def read(self, places):
        return self.model[places.flatten()].view(places.shape)

    @invariant()
    def every_view_shows_the_model(self):
        assert_close([view for view, _ in self.views], [self.read(places) for _, places in self.views])

    def derivatives(self, tensors):
        (first,) = grad(sum(each.exp().sum() for each in tensors), self.start, create_graph=True)
        return first, grad((first * self.start).sum(), self.start)

    def teardown(self):
        expected = self.derivatives([self.read(places) for _, places in self.views])
        assert_close(self.derivatives([view for view, _ in self.views]), expected)


Writes.TestCase.settings = settings(max_examples=30, stateful_step_count=10)
TestWrites = Writes.TestCase
