"""Weights move both ways through a file, and loaders give PyTorch's batches."""

import numpy as np
import pytest
import safetensors.torch
import torch

import minigrad


def model(T):
    nn = T.nn
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)
    layers[5].weight = layers[3].weight
    return nn.Sequential(*layers)


def outputs(T, net):
    return np.array(net(T.tensor(np.random.default_rng(0).normal(size=(5, 1, 4, 4)).astype("float32"))).tolist())


def trained(T):
    net = model(T)
    outputs(T, net)  # moves the running statistics
    return net.eval()


def test_minigrad_weights_load_in_pytorch(tmp_path):
    ours, theirs = trained(minigrad), model(torch).eval()
    minigrad.save(ours.state_dict(), tmp_path / "w.safetensors")
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "w.safetensors"))
    np.testing.assert_allclose(outputs(torch, theirs), outputs(minigrad, ours), atol=1e-5)
    assert theirs[1].num_batches_tracked == 1


def test_pytorch_weights_load_in_minigrad(tmp_path):
    ours, theirs = model(minigrad).eval(), trained(torch)
    state = {name: tensor.clone() for name, tensor in theirs.state_dict().items()}
    safetensors.torch.save_file(state, tmp_path / "w.safetensors")
    ours.load_state_dict(minigrad.load(tmp_path / "w.safetensors"))
    np.testing.assert_allclose(outputs(minigrad, ours), outputs(torch, theirs), atol=1e-5)


def test_pytorch_optimizer_state_keeps_its_form(tmp_path):
    def converted(value):
        if isinstance(value, dict):
            return {key: converted(item) for key, item in value.items()}
        return minigrad.tensor(value.numpy()) if isinstance(value, torch.Tensor) else value

    weight = torch.ones(1, requires_grad=True)
    optimizer = torch.optim.Adam([weight])
    weight.sum().backward()
    optimizer.step()
    state = converted(optimizer.state_dict())
    minigrad.save(state, tmp_path / "o")
    assert minigrad.load(tmp_path / "o") == state


@pytest.mark.parametrize("zipped", [True, False])
def test_a_torch_save_file_is_named_and_the_advice_works(zipped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"w": torch.ones(2)}, "w.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(RuntimeError, match="torch.save") as caught:
        minigrad.load("w.pt")
    exec(str(caught.value).rpartition("installed: ")[2], {"safetensors": safetensors, "torch": torch, "path": "w.pt"})
    assert minigrad.load("weights.safetensors")["w"].tolist() == [1, 1]


def test_bfloat16_is_named(tmp_path):
    safetensors.torch.save_file({"w": torch.ones(2, dtype=torch.bfloat16)}, tmp_path / "w")
    with pytest.raises(RuntimeError, match="'w' has the dtype BF16"):
        minigrad.load(tmp_path / "w")


def plain(value):
    if hasattr(value, "dtype"):
        return str(value.dtype).partition(".")[2], value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return type(value)(map(plain, value)) if isinstance(value, (list, tuple)) else value


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "dataset",
    [
        lambda T: T.utils.data.TensorDataset(T.arange(14.0).view(7, 2), T.arange(7)),
        lambda T: T.arange(7),
        lambda T: [(np.full(2, at / 2), at, at / 4, at > 2, str(at), np.float32(at), np.int32(at)) for at in range(7)],
        lambda T: [{"x": T.ones(2) * at, "more": [at, {"name": "a"}]} for at in range(7)],
    ],
)
def test_loaders_give_the_same_batches(dataset, drop_last):
    ours, theirs = (T.utils.data.DataLoader(dataset(T), batch_size=3, drop_last=drop_last) for T in (minigrad, torch))
    assert len(ours) == len(theirs)
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize("lengths", [[0.7, 0.2, 0.1], [1 / 3] * 3, [0.29, 0.71], [1.0], [60, 41]])
def test_random_split_gives_the_same_sizes(lengths):
    ours, theirs = (list(map(len, T.utils.data.random_split(range(101), lengths))) for T in (minigrad, torch))
    assert ours == theirs
