"""A network trained on its own derivatives: it solves u'' = -u with u(0) = 0 and u'(0) = 1, and so finds sin."""

import math

import minigrad as torch
import minigrad.nn as nn


def derivative(u, t):
    return torch.autograd.grad(u, t, grad_outputs=torch.ones_like(u), create_graph=True)[0]


def train(steps=1500):
    model = nn.Sequential(nn.Linear(1, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=steps)
    t = torch.linspace(0, math.pi, 40).reshape(-1, 1).requires_grad_(True)

    losses = []
    for _ in range(steps):
        u = model(t)
        speed = derivative(u, t)
        residual = derivative(speed, t) + u
        loss = residual.square().mean() + u[0, 0] ** 2 + (speed[0, 0] - 1) ** 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
    print(f"largest distance from sin: {(model(t) - t.sin()).abs().max().item():.4f}")
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
