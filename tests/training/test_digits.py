"""Whole training runs on scikit-learn's digits."""

import pytest
from sklearn.datasets import load_digits

import minigrad
from minigrad import nn, optim
from minigrad.utils.data import DataLoader, TensorDataset, random_split


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10))


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Dropout(0.1), nn.Linear(128, 10),
    )  # fmt: skip


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    images = minigrad.tensor(data.images / 16, dtype=minigrad.float32).unsqueeze(1)
    everything = TensorDataset(images, minigrad.tensor(data.target))
    return random_split(everything, [0.75, 0.25], generator=minigrad.Generator().manual_seed(0))


def start(build, epochs, seed):
    minigrad.manual_seed(seed)
    model = build()
    optimizer = optim.AdamW(model.parameters(), lr=0.01)
    return dict(model=model, optimizer=optimizer, schedule=optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs))


def train(data, epochs, model, optimizer, schedule):
    for _ in range(epochs):
        for images, labels in DataLoader(data, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()


@pytest.mark.parametrize(("build", "epochs"), [(mlp, 20), (cnn, 8)])
def test_held_out_accuracy_passes_96_percent(digits, build, epochs):
    run = start(build, epochs, seed=0)
    train(digits[0], epochs, **run)
    ((images, labels),) = DataLoader(digits[1], batch_size=len(digits[1]))
    with minigrad.no_grad():
        accuracy = (run["model"].eval()(images).argmax(1) == labels).float().mean().item()
    print(f"{build.__name__}: {accuracy:.2%} of {len(labels)}")
    assert accuracy > 0.96


@pytest.mark.parametrize("build", [mlp, cnn])
def test_a_resumed_run_equals_an_unbroken_one_exactly(digits, build, tmp_path):
    unbroken = start(build, 3, seed=0)
    train(digits[0], 3, **unbroken)

    broken = start(build, 3, seed=0)
    train(digits[0], 1, **broken)
    states = {name: part.state_dict() for name, part in broken.items()}
    minigrad.save({**states, "random": minigrad.get_rng_state()}, tmp_path / "checkpoint")

    resumed, checkpoint = start(build, 3, seed=1), minigrad.load(tmp_path / "checkpoint")
    for name, part in resumed.items():
        part.load_state_dict(checkpoint[name])
    minigrad.set_rng_state(checkpoint["random"])
    train(digits[0], 2, **resumed)

    for key, value in unbroken["model"].state_dict().items():
        assert minigrad.equal(value, resumed["model"].state_dict()[key]), key
