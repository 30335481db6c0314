"""Each layer and loss is trained beside PyTorch's, from the same weights."""

import numpy as np
import pytest
import safetensors.torch
import torch

import minigrad

SEQUENCE, IMAGES = (5, 3, 4), (3, 4, 7, 6)
CAUSAL = np.triu(np.ones((5, 5), bool), 1)
PADDED = np.arange(5) >= np.array([[5], [3], [4]])
TOKENS = np.array([[1, 0, 4, 4], [2, 5, 0, 1]])

# The class, its arguments, and its inputs: shapes of random floats, arrays, lists for tuples, a dict for keywords.
LAYERS = [
    ("Linear", (4, 3), {}, [(5, 4)]),
    ("Linear", (4, 3), dict(bias=False), [SEQUENCE]),
    ("Linear", (4, 3), {}, [(4,)]),
    ("Embedding", (6, 3), {}, [TOKENS]),
    ("Embedding", (6, 3), dict(padding_idx=-2), [TOKENS]),
    ("Conv1d", (3, 4, 2), dict(padding="same"), [SEQUENCE]),
    ("Conv1d", (3, 6, 3), dict(stride=2, padding=2, groups=3, padding_mode="circular"), [SEQUENCE]),
    ("Conv2d", (4, 2, 3), {}, [IMAGES]),
    ("Conv2d", (4, 6, (3, 2)), dict(stride=(2, 1), padding=1, dilation=2, groups=2, bias=False), [IMAGES]),
    ("Conv2d", (4, 2, 4), dict(padding="same", padding_mode="reflect"), [IMAGES[1:]]),
    ("ConvTranspose2d", (4, 2, 4, 2, 1), {}, [IMAGES]),
    ("ConvTranspose2d", (4, 6, 3), dict(stride=(2, 3), output_padding=1, groups=2), [IMAGES]),
    ("MaxPool1d", (2,), {}, [SEQUENCE]),
    ("MaxPool2d", (3, 2, 1), dict(ceil_mode=True), [IMAGES]),
    ("AvgPool1d", (3, 1, 1), {}, [SEQUENCE]),
    ("AvgPool2d", (2,), dict(ceil_mode=True), [IMAGES]),
    ("AdaptiveAvgPool2d", (1,), {}, [IMAGES]),
    ("AdaptiveAvgPool2d", ((3, None),), {}, [IMAGES]),
    ("Upsample", (), dict(scale_factor=2), [IMAGES]),
    ("Upsample", (), dict(scale_factor=1.7, mode="bilinear"), [IMAGES]),
    ("Upsample", ((4, 9),), dict(mode="bilinear", align_corners=True), [IMAGES]),
    ("BatchNorm1d", (4,), {}, [(6, 4)]),
    ("BatchNorm1d", (3,), dict(momentum=None, affine=False), [SEQUENCE]),
    ("BatchNorm2d", (4,), dict(momentum=0.3), [IMAGES]),
    ("BatchNorm2d", (4,), dict(track_running_stats=False), [IMAGES]),
    ("LayerNorm", (4,), {}, [SEQUENCE]),
    ("LayerNorm", ((7, 6),), dict(bias=False), [IMAGES]),
    ("GroupNorm", (2, 4), {}, [IMAGES]),
    ("Flatten", (), {}, [IMAGES]),
    ("Unflatten", (1, (2, 2)), {}, [IMAGES]),
    ("Dropout", (0.0,), {}, [IMAGES]),
    ("Identity", (3,), {}, [IMAGES]),
    *[(name, (), {}, [IMAGES]) for name in ("ReLU", "ReLU6", "LeakyReLU", "ELU", "GELU", "SiLU", "Softplus")],
    *[(name, (), {}, [IMAGES]) for name in ("Hardtanh", "Tanh", "Sigmoid", "LogSigmoid")],
    ("GELU", ("tanh",), {}, [IMAGES]),
    ("Softmax", (1,), {}, [IMAGES]),
    ("LogSoftmax", (-1,), {}, [IMAGES]),
    ("RNNCell", (4, 2), dict(nonlinearity="relu"), [(3, 4), (3, 2)]),
    ("GRUCell", (4, 2), {}, [(3, 4), (3, 2)]),
    ("LSTMCell", (4, 2), {}, [(3, 4), [(3, 2), (3, 2)]]),
    ("LSTMCell", (4, 2), dict(bias=False), [(4,)]),
    *[(name, (4, 2), {}, [SEQUENCE]) for name in ("RNN", "GRU", "LSTM")],
    *[(name, (4, 2), dict(bias=False, batch_first=True), [(5, 4)]) for name in ("RNN", "GRU", "LSTM")],
    ("RNN", (4, 2, 2, "relu"), dict(bidirectional=True), [SEQUENCE, (4, 3, 2)]),
    ("GRU", (4, 2, 2), dict(bidirectional=True, batch_first=True), [SEQUENCE, (4, 5, 2)]),
    ("LSTM", (4, 2, 2), dict(bidirectional=True), [SEQUENCE, [(4, 3, 2), (4, 3, 2)]]),
    ("LSTM", (4, 2, 2), {}, [(5, 4), [(2, 2), (2, 2)]]),
    ("MultiheadAttention", (4, 2), {}, [SEQUENCE] * 3 + [dict(attn_mask=CAUSAL, key_padding_mask=PADDED)]),
    ("MultiheadAttention", (4, 2), dict(bias=False), [(5, 4)] * 3 + [dict(attn_mask=(2, 5, 5))]),
    ("MultiheadAttention", (4, 2), dict(batch_first=True), [(5, 4)] * 3 + [dict(key_padding_mask=PADDED[1])]),
    (
        "MultiheadAttention",
        (4, 1),
        dict(kdim=3, vdim=2, batch_first=True),
        [SEQUENCE, (5, 6, 3), (5, 6, 2), dict(average_attn_weights=False)],
    ),
    ("TransformerEncoderLayer", (4, 2, 8, 0.0), {}, [SEQUENCE, CAUSAL, PADDED]),
    ("TransformerEncoderLayer", (4, 2, 8, 0.0, "gelu"), dict(norm_first=True, batch_first=True), [SEQUENCE]),
]

LABELS, WEIGHT = np.array([0, 3, 1, 1, 2]), np.array([0.5, 2.0, 1.0, 0.1])
CHANCES = np.random.default_rng(0).dirichlet(np.ones(4), 5)
LOSSES = [
    *[(name, {}, [(5, 4), (5, 4)]) for name in ("MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss")],
    ("SmoothL1Loss", dict(beta=0.3), [(5, 4), (5, 4)]),
    ("HuberLoss", dict(delta=0.3), [(5, 4), (5, 4)]),
    ("NLLLoss", dict(weight=WEIGHT, ignore_index=1), [(5, 4), LABELS]),
    ("CrossEntropyLoss", {}, [(5, 4), LABELS]),
    ("CrossEntropyLoss", dict(label_smoothing=0.2), [(2, 6, 4), TOKENS]),
    ("CrossEntropyLoss", dict(weight=WEIGHT, ignore_index=1, label_smoothing=0.2), [(5, 4), LABELS]),
    ("CrossEntropyLoss", dict(weight=WEIGHT, label_smoothing=0.2), [(5, 4), CHANCES]),
    ("BCELoss", dict(weight=WEIGHT), [CHANCES[::-1], CHANCES]),
    ("BCEWithLogitsLoss", {}, [(5, 4), CHANCES]),
    ("BCEWithLogitsLoss", dict(weight=WEIGHT, pos_weight=WEIGHT[::-1]), [(5, 4), CHANCES]),
    ("KLDivLoss", {}, [(5, 4), CHANCES]),
    ("KLDivLoss", dict(log_target=True), [(5, 4), (5, 4)]),
]
for reduction in ("mean", "sum", "none"):
    LAYERS += [(name, (), {**options, "reduction": reduction}, inputs) for name, options, inputs in LOSSES]


def built(T, spec, dtype, rng, leaves):
    if isinstance(spec, dict):
        return {key: built(T, each, dtype, rng, leaves) for key, each in spec.items()}
    if isinstance(spec, list):
        return tuple(built(T, each, dtype, rng, leaves) for each in spec)
    if isinstance(spec, tuple) and rng:
        leaves.append(T.tensor(rng.standard_normal(spec).astype(dtype), requires_grad=True))
        return leaves[-1]
    if isinstance(spec, np.ndarray):
        return T.tensor(spec.astype(dtype) if spec.dtype.kind == "f" else spec)
    return spec


def flat(result):
    return [each for part in result for each in flat(part)] if isinstance(result, tuple) else [result]


def train(T, layer, inputs, dtype):
    """Everything that can be seen in three steps of training the layer and its inputs, and then in eval mode."""
    rng, leaves, seen = np.random.default_rng(0), [], []
    args = list(built(T, inputs, dtype, rng, leaves))
    kwargs = args.pop() if isinstance(args[-1], dict) else {}
    leaves = [*leaves, *layer.parameters()] or [args[0].requires_grad_()]
    optimizer = T.optim.SGD(leaves, lr=1e-4 if type(layer).__name__ == "BCELoss" else 0.02, momentum=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        outputs = flat(layer(*args, **kwargs))
        sum((each * T.tensor(rng.standard_normal(each.shape).astype(dtype))).sum() for each in outputs).backward()
        seen += [each.detach().numpy().copy() for each in (*outputs, *(leaf.grad for leaf in leaves))]
        optimizer.step()
    return seen + [
        each.detach().numpy() for each in (*flat(layer.eval()(*args, **kwargs)), *layer.state_dict().values())
    ]


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "args", "options", "inputs"), LAYERS, ids=[row[0] for row in LAYERS])
def test_a_layer_trains_as_in_pytorch(name, args, options, inputs, dtype):
    torch.manual_seed(0)
    ours, theirs = (
        getattr(T.nn, name)(*args, **built(T, options, dtype, None, [])).to(getattr(T, dtype))
        for T in (minigrad, torch)
    )
    for listing in (lambda layer: layer.state_dict(), lambda layer: dict(layer.named_parameters())):
        assert list(listing(ours)) == list(listing(theirs))
    ours.load_state_dict({key: minigrad.tensor(value.numpy()) for key, value in theirs.state_dict().items()})
    tolerance = 2e-4 if dtype == "float32" else 1e-9
    for got, want in zip(train(minigrad, ours, inputs, dtype), train(torch, theirs, inputs, dtype), strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Linear", (50, 900)),
        ("Embedding", (90, 50)),
        ("Conv1d", (8, 900, 3)),
        ("Conv2d", (8, 900, 3)),
        ("ConvTranspose2d", (8, 900, 3)),
        ("LSTM", (20, 200)),
        ("GRUCell", (20, 300)),
        ("MultiheadAttention", (64, 4)),
        ("BatchNorm2d", (8,)),
        ("LayerNorm", (8,)),
    ],
)
def test_first_weights_are_spread_as_in_pytorch(name, args):
    minigrad.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (getattr(T.nn, name)(*args).state_dict() for T in (minigrad, torch))
    for key, want in theirs.items():
        quantiles = [np.quantile(each.numpy(), [0.05, 0.3, 0.7, 0.95]) for each in (ours[key], want)]
        np.testing.assert_allclose(*quantiles, atol=0.15 * np.abs(quantiles[1]).max(), err_msg=key)


def test_a_nested_model_moves_both_ways_through_a_file(tmp_path):
    def model(nn):
        block = nn.Sequential(nn.Conv2d(4, 2, 3), nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.MaxPool2d(2))
        return nn.Sequential(block, nn.Flatten(), nn.Linear(8, 3))

    ours, theirs, path = model(minigrad.nn), model(torch.nn), tmp_path / "weights.safetensors"
    images = np.random.default_rng(0).standard_normal(IMAGES).astype("float32")

    def assert_same():
        got, want = ours.eval()(minigrad.tensor(images)), theirs.eval()(torch.tensor(images))
        np.testing.assert_allclose(got.detach().numpy(), want.detach().numpy(), atol=1e-5)

    train(torch, theirs, [IMAGES], "float32")
    safetensors.torch.save_file(theirs.state_dict(), path)
    ours.load_state_dict(minigrad.load(path))
    assert_same()
    train(minigrad, ours.train(), [IMAGES], "float32")
    minigrad.save(ours.state_dict(), path)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_same()


@pytest.mark.parametrize("order", [1, 2, "inf"])
@pytest.mark.parametrize("limit", [0.5, 100])
def test_clipping_agrees(order, limit):
    found = []
    for T in (minigrad, torch):
        leaves = [T.tensor(values, requires_grad=True) for values in ([1.0, -3.0], [[2.0], [0.5]], 4.0)]
        sum((leaf**2).sum() for leaf in leaves[:2]).backward()
        norm = T.nn.utils.clip_grad_norm_(leaves, limit, order)
        found.append([norm.item(), *leaves[0].grad.tolist(), *leaves[1].grad.flatten().tolist()])
    np.testing.assert_allclose(*found, rtol=1e-6)
