"""A convolutional network that reads scikit-learn's 8x8 digits."""

from sklearn.datasets import load_digits

import minigrad as torch
import minigrad.nn as nn
import minigrad.nn.functional as F
from minigrad.utils.data import DataLoader, TensorDataset, random_split


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, kernel_size=3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.conv2 = nn.Conv2d(8, 16, kernel_size=3, padding=1)
        self.dropout = nn.Dropout2d(0.1)
        self.head = nn.Linear(16 * 4 * 4, 10)

    def forward(self, x):
        x = F.relu(self.norm(self.conv1(x)))
        x = self.dropout(F.max_pool2d(F.relu(self.conv2(x)), 2))
        return F.log_softmax(self.head(torch.flatten(x, 1)), dim=1)


def train(epochs=8):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    digits = load_digits()
    images = torch.from_numpy(digits.images).float().unsqueeze(1) / 16
    seen, held_out = random_split(TensorDataset(images, torch.from_numpy(digits.target).long()), [0.8, 0.2])
    model = Net().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.7)

    losses = []
    for epoch in range(epochs):
        model.train()
        for data, target in DataLoader(seen, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            loss = F.nll_loss(model(data.to(device)), target.to(device))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        scheduler.step()

        model.eval()
        correct = 0
        with torch.no_grad():
            for data, target in DataLoader(held_out, batch_size=128):
                guess = model(data.to(device)).argmax(dim=1, keepdim=True)
                correct += guess.eq(target.to(device).view_as(guess)).sum().item()
        print(f"epoch {epoch + 1}: {correct / len(held_out):.1%} of held-out digits are right")
    return losses, loss


if __name__ == "__main__":
    torch.manual_seed(0)
    losses, _ = train()
    print(f"loss: {losses[0]:.4f} -> {losses[-1]:.4f}")
