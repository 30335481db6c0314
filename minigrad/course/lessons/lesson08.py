# mypy: ignore-errors
"""Lesson 8: in-place writes and version counters."""

import minigrad as mg
from minigrad.course import exercise, with_gradients

WRITES = {
    "nothing": lambda tensor: None,
    "tensor.add_(1)": lambda tensor: tensor.add_(1),
    "tensor.add_(0)": lambda tensor: tensor.add_(0),
    "tensor[1:].zero_()": lambda tensor: tensor[1:].zero_(),
}


def save_and_unpack(kind, tensor, before_saving, after_saving):
    WRITES[before_saving](tensor)
    saved = kind(tensor)
    WRITES[after_saving](tensor)
    unpacked = saved.unpack()
    return {"unpacked": unpacked, "is the same tensor": unpacked is tensor}


@exercise(
    cases=lambda random: [(random.tensor(2), old, new) for old in ("nothing", "tensor.add_(1)") for new in WRITES],
    observe=save_and_unpack,
    hint="Keep the tensor, and the number that `tensor._version` is now. Compare the two in `unpack`.",
)
class Saved:
    def __init__(self, tensor):
        self.tensor = tensor
        self.version = tensor._version

    def unpack(self):
        if self.tensor._version != self.version:
            raise RuntimeError("a saved tensor has been overwritten")
        return self.tensor


@Saved.mistake("No write is ever noticed. Store the version when saving, and compare it with the tensor's own later.")
class _(Saved.solution):
    def unpack(self):
        return self.tensor


@Saved.mistake("Writes made before the tensor was saved do no harm. Compare with the version at that time, not with 0.")
class _(Saved.solution):
    def __init__(self, tensor):
        self.tensor, self.version = tensor, 0


@Saved.mistake("A copy is safe, but it costs the memory that the counter is there to save. Keep the tensor itself.")
class _(Saved.solution):
    def __init__(self, tensor):
        super().__init__(tensor.clone())


def gradients_of_write(backward, grad, old_y, w, start):
    grad_y, grad_w = backward(grad, old_y, w, start)
    return {"gradient of the old y": grad_y, "gradient of w": grad_w, "grad afterwards": grad}


@exercise(
    cases=lambda random: [
        (random.tensor(length), random.tensor(length), random.tensor(), start)
        for length, start in [(2, 1), (3, 1), (3, 0), (3, 3), (5, 2)]
    ],
    observe=gradients_of_write,
    hint="Before `start` the op is the identity. From there on it is a product, in which `w` is broadcast.",
)
def scale_tail_backward(grad, old_y, w, start):
    grad_y = grad.clone()
    grad_y[start:] *= w
    return grad_y, (grad[start:] * old_y[start:]).sum()


@scale_tail_backward.mistake("You wrote into `grad`, so it is spoilt for everyone who reads it later. Clone it first.")
def _(grad, old_y, w, start):
    grad_w = (grad[start:] * old_y[start:]).sum()
    grad[start:] *= w
    return grad, grad_w


@scale_tail_backward.mistake("That is the rule for `=`. After `*=` the tail still depends on its old values, by `w`.")
def _(grad, old_y, w, start):
    return scale_tail_backward.solution(grad, old_y, 0, start)


@scale_tail_backward.mistake("The broadcast was not summed: one `w` multiplied every element of the tail.")
def _(grad, old_y, w, start):
    return scale_tail_backward.solution(grad, old_y, w, start)[0], grad[start:] * old_y[start:]


@scale_tail_backward.mistake("Only the tail was multiplied. The elements before `start` never met `w`.")
def _(grad, old_y, w, start):
    return grad * w, (grad * old_y).sum()


@exercise(
    cases=lambda random: [(random.leaf(length),) for length in (1, 2, 3, 5)],
    observe=with_gradients,
    hint="Collect the products in a Python list, and `mg.stack` it at the end. Then nothing is ever overwritten.",
)
def running_product(x):
    products = [x[0]]
    for i in range(1, len(x)):
        products.append(products[-1] * x[i])
    return mg.stack(products)


def filled_in(x, read):
    out = mg.zeros_like(x)
    out[0] = x[0]
    for i in range(1, len(x)):
        out[i] = read(out[i - 1]) * x[i]
    return out


@running_product.mistake("Each product still saves a view of `out`, and the next write to `out` spoils it.")
def _(x):
    return filled_in(x, lambda earlier: earlier)


@running_product.mistake(
    "The error has gone because the path has gone: `.data` and `.item()` cut the earlier factors off."
)
def _(x):
    return filled_in(x, lambda earlier: earlier.item())


@running_product.mistake("`mg.tensor(list)` copies the numbers and drops their history. Use `mg.stack`.")
def _(x):
    return x.detach().cumprod(0)


def after_update(update, a, b, rate):
    update(a, b, rate)
    return {"b afterwards": b, "a afterwards": a}


@exercise(
    cases=lambda random: [(random.leaf(*shape), random.leaf(*shape), 0.5) for shape in [(), (1,), (2,), (2, 3)]],
    observe=after_update,
    hint="The rule for `a` reads `b`. Get both gradients before you change either tensor.",
)
def update_both(a, b, rate):
    loss = (a.tanh() * b).sum()
    grad_a, grad_b = mg.autograd.grad(loss, [a, b])
    with mg.no_grad():
        a -= rate * grad_a
        b -= rate * grad_b


@update_both.mistake("The product saved `b` for the gradient of `a`, and `b` is overwritten before that is computed.")
def _(a, b, rate):
    loss = (a.tanh() * b).sum()
    b.detach().sub_(rate * a.detach().tanh())
    mg.autograd.grad(loss, a)


@update_both.mistake("The gradient of `a` used the new `b`. Neither `.data` nor a second forward pass avoids that.")
def _(a, b, rate):
    with mg.no_grad():
        b -= rate * a.tanh()
        a -= rate * b * (1 - a.tanh() ** 2)


@update_both.mistake("`b = b - ...` only moves a local name to a new tensor. The caller's `b` has not changed.")
def _(a, b, rate):
    with mg.no_grad():
        a -= rate * b * (1 - a.tanh() ** 2)
