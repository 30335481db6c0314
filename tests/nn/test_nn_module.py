import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import minigrad
from minigrad import nn
from minigrad.testing import assert_close


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
        self.head.weight = self.embed.weight
        self.register_buffer("seen", minigrad.zeros((), dtype=minigrad.int64))
        self.register_buffer("mask", minigrad.ones(3), persistent=False)
        self.scale = nn.Parameter(minigrad.ones(3))

    def forward(self, tokens):
        return self.head(self.embed(tokens) * self.scale * self.mask)


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def test_members_are_listed_in_pytorchs_order():
    model = Tied()
    assert [name for name, _ in model.named_parameters()] == ["scale", "embed.weight", "head.bias"]
    assert [name for name, _ in model.named_buffers()] == ["seen", "mask"]
    assert list(model.state_dict()) == ["scale", "seen", "embed.weight", "head.weight", "head.bias"]
    assert [name for name, _ in model.named_modules()] == ["", "embed", "head"]
    assert model.get_parameter("head.weight") is model.get_submodule("embed").weight
    with pytest.raises(AttributeError, match="no buffer 'scale'"):
        model.get_buffer("scale")


def test_a_parameter_shares_its_data_and_gives_plain_tensors():
    data = minigrad.zeros(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.tolist() == [1, 1] and parameter.is_leaf and parameter.requires_grad and not data.requires_grad
    assert type(parameter * 2) is type(parameter.detach()) is minigrad.Tensor
    assert repr(parameter).startswith("Parameter containing:\ntensor([1., 1.]")


def test_assignment_keeps_roles_straight():
    model = Tied()
    with pytest.raises(TypeError, match="nn.Parameter"):
        model.scale = model.scale * 2
    with pytest.raises(TypeError, match="must be a Module"):
        model.head = minigrad.tanh
    with pytest.raises(KeyError, match="already exists"):
        model.register_buffer("scale", minigrad.ones(1))
    with pytest.raises(KeyError, match="already exists"):
        model.train = nn.ReLU()
    with pytest.raises(KeyError, match="dot"):
        model.add_module("a.b", nn.ReLU())
    with minigrad.no_grad():
        model.scale -= 1
    model.seen, model.head.bias = model.seen + 1, None
    del model.embed
    assert list(model.state_dict()) == ["scale", "seen", "head.weight"]
    assert values(model)["seen"] == 1 and values(model)["scale"] == [0, 0, 0]


def test_usual_slips_are_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__\(\)"):
        Forgetful()
    with pytest.raises(NotImplementedError, match="forward"):
        nn.ModuleList()(1)
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential([nn.ReLU()])
    with pytest.raises(TypeError, match="must be a Module"):
        nn.Sequential(nn.ReLU)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_stays_tied_and_stands_alone(duplicate):
    model = Tied()
    twin = duplicate(model)
    assert values(twin) == values(model) and twin.head.weight is twin.embed.weight
    assert isinstance(twin.scale, nn.Parameter) and twin.scale.requires_grad
    nn.init.zeros_(twin.scale)
    assert model.scale.tolist() == [1, 1, 1]


def test_to_keeps_parameters_their_ties_and_integers():
    model = Tied()
    model(minigrad.tensor([1, 2])).sum().backward()
    before = list(model.parameters())
    assert model.double() is model
    assert all(old is new for old, new in zip(before, model.parameters()))
    assert {model.mask.dtype, model.scale.dtype, model.scale.grad.dtype} == {minigrad.float64}
    assert model.seen.dtype == minigrad.int64
    model(minigrad.tensor([1, 2])).sum().backward()
    with pytest.raises(TypeError, match="floating point"):
        model.to(minigrad.int64)


def test_modes_freezing_and_zeroing_reach_every_layer():
    model, visited = nn.Sequential(Tied(), nn.Dropout()), []
    assert not any(each.training for each in model.eval().modules())
    model.apply(lambda each: visited.append(type(each).__name__))
    assert visited == ["Embedding", "Linear", "Tied", "Dropout", "Sequential"]
    model(minigrad.tensor([1])).sum().backward()
    model.zero_grad(set_to_none=False)
    assert not any(each.grad.any() for each in model.parameters())
    model.zero_grad()
    assert all(each.grad is None for each in model.parameters())
    assert not model.requires_grad_(False)(minigrad.tensor([1])).requires_grad


def test_hooks_change_the_call_until_removed():
    layer, x = nn.Identity(), minigrad.tensor(1.0)
    before = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    with layer.register_forward_hook(lambda module, args, output: output * 10 + args[0]):
        assert layer(x).item() == 22
    assert layer(x).item() == 2
    before.remove()
    assert layer(x) is x


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("head.bias"), "Missing key.*head.bias"),
        (lambda state: state.update(extra=minigrad.ones(1)), "Unexpected key.*extra"),
        (lambda state: state.update({"head.bias": minigrad.ones(1)}), "size mismatch for head.bias"),
        (lambda state: state.update({"head.bias": [0.0] * 5}), "must be a minigrad Tensor"),
    ],
)
def test_a_failed_load_changes_nothing(spoil, message):
    model, state = Tied(), Tied().state_dict()
    before = values(model)
    spoil(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert values(model) == before


def test_a_load_into_an_unwritable_buffer_changes_nothing():
    model, source = nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    nn.init.zeros_(source.weight)
    model.running_var = minigrad.ones(1).expand(2)
    with pytest.raises(RuntimeError, match="running_var"):
        model.load_state_dict(source.state_dict())
    assert model.weight.tolist() == [1, 1]


def test_loading_converts_reports_and_may_swap():
    model = nn.LayerNorm(2)
    keys = model.load_state_dict({"weight": minigrad.tensor([2, 3]), "other": None}, strict=False)
    assert keys == (["bias"], ["other"]) and model.weight.dtype == minigrad.float32
    model.load_state_dict({"weight": model.bias, "bias": model.weight})
    assert values(model) == {"weight": [0, 0], "bias": [2, 3]}


def test_lists():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    layers = nn.ModuleList([a, b])
    layers.insert(0, c)
    layers += [a]
    assert list(layers) == [c, a, b, a] and layers[-1] is a and list(layers[1:3]) == [a, b]
    assert layers.pop(1) is a and list(layers._modules) == ["0", "1", "2"]
    with pytest.raises(IndexError):
        layers[3]
    with pytest.raises(TypeError):
        layers.insert(0, 5)
    assert list(layers) == [c, b, a]
    assert list(nn.ParameterList([minigrad.ones(1), c.bias]).state_dict()) == ["0", "1"]


def test_sequential_keeps_names_and_repeats():
    double = nn.LeakyReLU(2)
    assert nn.Sequential(double, double)(minigrad.tensor(-1.0)).item() == -4
    model = nn.Sequential(OrderedDict(act=nn.ReLU(), out=nn.Linear(1, 1)))
    assert model.out is model[1] and list(model[1:].state_dict()) == ["out.weight", "out.bias"]
    model[0] = double
    assert list(nn.Sequential(double, model, double)[1:].append(model.out)) == [model, double, model.out]
    assert model.act is double and len(model + model) == 4


def test_dicts():
    layers = nn.ModuleDict({"b": nn.Linear(1, 1)})
    layers["a"] = nn.ReLU()
    assert list(layers) == ["b", "a"] and layers.b is layers["b"] and "training" not in layers
    del layers["b"]
    with pytest.raises(KeyError):
        layers["b"]
    assert list(nn.ParameterDict({"w": minigrad.ones(1)}).state_dict()) == ["w"]


def test_repr():
    assert repr(nn.Sequential(nn.Linear(2, 3, bias=False), nn.Sequential(nn.ReLU(), nn.Dropout(0.1)))) == (
        "Sequential(\n"
        "  (0): Linear(in_features=2, out_features=3, bias=False)\n"
        "  (1): Sequential(\n"
        "    (0): ReLU()\n"
        "    (1): Dropout(p=0.1, inplace=False)\n"
        "  )\n"
        ")"
    )


def test_a_model_dies_without_the_collector():
    gc.disable()
    try:
        model = Tied()
        model(minigrad.tensor([1])).sum().backward()
        weight = weakref.ref(model.scale)
        del model
        assert weight() is None
    finally:
        gc.enable()


def test_parameters_make_a_round_trip_through_a_vector():
    source, target = nn.Linear(2, 3), nn.Linear(2, 3)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(source.parameters()), target.parameters())
    assert_close(target(minigrad.ones(2)), source(minigrad.ones(2)))
