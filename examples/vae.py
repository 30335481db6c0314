"""A variational autoencoder of scikit-learn's 8x8 digits, which then dreams up a new one."""

from sklearn.datasets import load_digits

import minigrad as torch
from minigrad import nn, optim
from minigrad.nn import functional as F


class VAE(nn.Module):
    def __init__(self, latent=4):
        super().__init__()
        self.latent = latent
        self.encoder = nn.Sequential(nn.Linear(64, 64), nn.ReLU(inplace=True), nn.Linear(64, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, 64), nn.ReLU(inplace=True), nn.Linear(64, 64), nn.Sigmoid())

    def forward(self, x):
        mean, log_variance = self.encoder(x).chunk(2, dim=-1)
        z = mean + torch.exp(0.5 * log_variance) * torch.randn_like(mean)  # a sample that gradients pass through
        return self.decoder(z), mean, log_variance


def train(epochs=40):
    images = torch.tensor(load_digits().data, dtype=torch.float32) / 16
    model = VAE()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)

    losses = []
    for _ in range(epochs):
        for x in images[torch.randperm(len(images))].split(64):
            rebuilt, mean, log_variance = model(x)
            divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
            loss = (F.binary_cross_entropy(rebuilt, x, reduction="sum") + divergence) / len(x)
            optimizer.zero_grad(set_to_none=True)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

    with torch.inference_mode():
        for row in model.decoder(torch.randn(model.latent)).view(8, 8).mul(4).round().long().tolist():
            print("".join(" .:*#"[shade] * 2 for shade in row))
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
