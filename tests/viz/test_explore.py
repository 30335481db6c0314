"""The data behind the explorer. tests/browser drives the page itself."""

import base64
import json

import numpy as np
import pytest

import minigrad
from minigrad import explore, nn, randn, tensor


def scene_of(explorer):
    return json.loads(explorer._scene)


def array_of(scene, place):
    entry = scene["arrays"][place]
    cells = np.frombuffer(base64.b64decode(entry["cells"]), "<f4" if entry["dtype"] == "float32" else "<f8")
    return cells.reshape(entry["corner"])


def test_the_steps_are_in_the_engines_order_and_end_in_its_gradients():
    x, b = randn(2, 3, requires_grad=True), randn(3, requires_grad=True)
    h = x + b
    y = h.tanh()
    loss = (y * h).sum()
    scene, arrivals = scene_of(explore(loss)), []
    assert x.grad is None
    for name, each in dict(h=h, y=y, loss=loss).items():
        each.register_hook(lambda grad, name=name: arrivals.append(name))
    loss.backward()

    label = {id: vertex["label"] for id, vertex in scene["vertices"].items()}
    flows = [step for step in scene["steps"] if step["kind"] == "backward"]
    assert [name for name in dict.fromkeys(label[step["from"]] for step in flows) if name != "t1"] == arrivals
    last = {label[step["vertex"]]: step for step in flows}
    assert (last["h"]["nth"], last["h"]["parts"], last["b"]["broadcast"]["dims"]) == (2, 2, [0])
    for name, each in dict(x=x, b=b).items():
        np.testing.assert_allclose(array_of(scene, last[name]["total"]), each.grad.numpy(), rtol=1e-6)


def test_a_whole_training_step_is_shown_with_the_weights_that_it_used():
    w = tensor(3.0, requires_grad=True)
    optimizer = minigrad.optim.SGD([w], lr=1)

    def step():
        loss = w * w
        loss.backward()
        optimizer.step()
        return loss

    scene = scene_of(explore(step))
    assert array_of(scene, scene["steps"][-2]["total"]) == 6 and w.item() == 3 and w.grad is None


def test_missing_data_is_an_error_that_shows_both_remedies():
    model, x = nn.Linear(20, 20), randn(20, 20)
    loss = model(x).tanh().sum()
    loss.backward()
    with pytest.raises(RuntimeError, match=r"(?s)explore\(model, x\).*with minigrad.record\(\)"):
        explore(loss)
    assert len(scene_of(explore(model, x))["steps"]) == 6
    with pytest.raises(RuntimeError, match="nothing to step through"):
        explore(x)


def test_a_slider_recomputes_and_leaves_the_users_tensor_alone():
    w = tensor(1.0, requires_grad=True)
    explorer = explore(lambda w: w**3, w, sliders={"w": (-2, 2)})
    explorer.sliders["w"].value = 2
    scene = scene_of(explorer)
    assert array_of(scene, scene["steps"][-2]["total"]) == 12 and w.item() == 1


@pytest.mark.parametrize(
    "sliders, cause", [({"v": (0, 1)}, "inputs are w, x"), ({"x": (0, 1)}, "one number"), ({"w": (2, 3)}, "Widen")]
)
def test_a_wrong_slider_is_explained(sliders, cause):
    with pytest.raises(ValueError, match=cause):
        explore(lambda w, x: w * x, tensor(1.0, requires_grad=True), randn(2), sliders=sliders)


def test_where_widgets_cannot_run_there_is_a_picture():
    shown = explore(tensor(1.0, requires_grad=True).exp())._repr_mimebundle_()
    assert "<svg" in shown["text/html"] and shown["image/svg+xml"].startswith("<svg")


def test_a_long_computation_is_stepped_through_at_its_ends_and_says_so():
    with minigrad.record():
        x = tensor(0.5, requires_grad=True)
        for _ in range(3100):
            x = x.sin()
    assert "leave out 100 ops" in scene_of(explore(x))["notes"][0]
