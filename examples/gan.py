"""A small GAN: a generator learns to make points like those of a cloud that it never sees."""

import minigrad as torch
import minigrad.nn as nn


def cloud(count):
    return torch.randn(count, 2) * torch.tensor([0.5, 0.25]) + torch.tensor([2.0, -1.0])


def network(inputs, outputs):
    def initialise(module):
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            nn.init.constant_(module.bias, 0)

    return nn.Sequential(nn.Linear(inputs, 32), nn.LeakyReLU(0.2), nn.Linear(32, outputs)).apply(initialise)


def train(steps=2000, batch=64):
    generator, critic = network(4, 2), network(2, 1)
    generator_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-3, betas=(0.5, 0.999))
    critic_optimizer = torch.optim.Adam(critic.parameters(), lr=4e-3, betas=(0.5, 0.999))
    criterion = nn.BCEWithLogitsLoss()
    real_label, fake_label = torch.ones(batch, 1), torch.zeros(batch, 1)

    distances = []  # neither player's loss measures progress, so follow the centre of the fakes
    for _ in range(steps):
        real, fake = cloud(batch), generator(torch.randn(batch, 4))

        critic.zero_grad()
        criterion(critic(real), real_label).backward()
        criterion(critic(fake.detach()), fake_label).backward()
        critic_optimizer.step()

        generator.zero_grad()
        loss = criterion(critic(fake), real_label)
        loss.backward()
        generator_optimizer.step()
        distances.append(torch.dist(fake.mean(0), real.mean(0)).item())

    print("spread of the real points:", real.std(0), "and of the fakes:", fake.detach().std(0))
    return distances, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    distances, _ = train()
    print(f"distance between the centres: {distances[0]:.4f} -> {distances[-1]:.4f}")
