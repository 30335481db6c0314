"""Fit sin(x) with a + b * T3(c + d * x), where the Chebyshev polynomial T3 has a hand-written derivative."""

import math

import minigrad as torch


class Chebyshev3(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return 4 * x**3 - 3 * x

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        return grad_output * (12 * x**2 - 3)


def train(steps=1000):
    assert torch.autograd.gradcheck(Chebyshev3.apply, (torch.randn(5, dtype=torch.double, requires_grad=True),))
    x = torch.linspace(-math.pi, math.pi, 500)
    y = torch.sin(x)
    a, b, c, d = (torch.full((), start, requires_grad=True) for start in (0.1, -0.5, 0.0, 0.2))

    losses = []
    for _ in range(steps):
        loss = (a + b * Chebyshev3.apply(c + d * x) - y).pow(2).mean()
        loss.backward()
        with torch.no_grad():
            for weight in (a, b, c, d):
                weight -= 0.01 * weight.grad
                weight.grad = None
        losses.append(loss.item())
    print(f"sin(x) ≈ {a:.3f} + {b:.3f} T3({c:.3f} + {d:.3f} x)")
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
