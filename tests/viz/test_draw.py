"""What `draw` says about a graph, and that looking changes nothing."""

import gc
import html
import re
import weakref
from xml.etree import ElementTree

import pytest

import minigrad
from minigrad import draw, nn, randn, tensor


def words(picture):
    """All the text of a picture, in order, which also proves that the SVG is well formed."""
    root = ElementTree.fromstring(picture.svg)
    pieces = [each.text or "" for each in root.iter("{http://www.w3.org/2000/svg}text")]
    return " ".join(" ".join(pieces).split())


def leaf(value):
    return tensor(value, requires_grad=True)


def test_names_values_rules_and_the_sum_at_a_reused_tensor():
    a, b = leaf(2.0), leaf(-3.0)
    c = a * b
    d = c + 10
    loss = d * a
    before = words(draw(loss))
    assert "c = a * b" in before and "d = c + 10" in before and "loss = d * a" in before
    assert "No gradients yet" in before and "g *" not in before
    loss.backward()
    after = words(draw(loss))
    assert "g * b 2 × (−3) = −6" in after
    assert re.search(r"gradient −2 (−6 \+ 4|4 \+ \(−6\))", after)


def test_chosen_names_win_and_others_are_found_in_containers():
    weights, model = {"gain": [leaf(2.0)]}, nn.Linear(1, 1)
    y = model(weights["gain"][0].view(1))
    text = words(draw(y, names={"result": y}))
    assert "result =" in text and "weights['gain'][0]" in text and "model.weight" in text


def test_shapes_that_look_alike_in_print_are_told_apart():
    x = leaf([1.0, 2.0])
    scalar, one, empty = x[0], x[1:], x[:0]
    text = words(draw(scalar, one, empty))
    assert "scalar = x[0] () 0-dim" in text and "one = x[1:] (1,)" in text and "empty = x[:0] (0,) empty" in text


def test_a_broadcast_a_view_and_a_write_are_visible():
    x, b = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([10.0, 20.0])
    y = x + b
    y *= 2
    row = y[0]
    loss = row.sum()
    loss.backward()
    text = words(draw(loss))
    assert "undoes broadcast (2,) → (2, 2)" in text and "summed over dim 0" in text
    assert "view: shares the memory of y" in text and "written in place, by mul_" in text


def sgd_step(w):
    minigrad.optim.SGD([w], lr=1).step()


def through_data(w):
    w.data -= w.grad


def through_numpy(w):
    w.detach().numpy()[...] = -3


@pytest.mark.parametrize("update", [sgd_step, through_data, through_numpy])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_an_updated_weight_is_shown_as_it_was_used(update, shape):
    w = minigrad.full(shape, 3.0, requires_grad=True)
    for _ in range(2):  # the second time, the weight has been written before
        w.grad, w.data[...] = None, 3
        loss = (w * w).sum()
        loss.backward()
        update(w)
        text = words(draw(loss))
        assert "value 3 gradient 6" in text and "since changed to −3" in text


def test_large_tensors_are_summarised_when_recorded_and_said_to_be_gone_when_not():
    x = minigrad.arange(200.0, requires_grad=True)
    loss = (x * 2).tanh().sum()
    loss.backward()
    assert "Large values and gradients are not all kept" in words(draw(loss))
    recorded = words(draw(lambda x: (x * 2).sum(), x))
    assert "from 0 to 398" in recorded and "not all kept" not in recorded


def test_a_kept_loss_does_not_keep_activations():
    x = randn(50, 50, requires_grad=True)
    hidden = x.tanh()
    corner = hidden[0, :2]
    loss, array = (corner * corner).sum() + hidden.sum(), weakref.ref(hidden._data)
    loss.backward()
    del hidden, corner
    gc.collect()
    assert array() is None and "(50, 50)" in words(draw(loss))


def test_looking_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())
    x, calls = randn(5, 3), []
    model[0].weight.register_hook(calls.append)
    loss = model(x).square().sum()
    state, random = {key: each.clone() for key, each in model.state_dict().items()}, minigrad.get_rng_state()
    draw(model, x), draw(loss)
    assert calls == [] and all(each.grad is None for each in model.parameters())
    assert minigrad.equal(random, minigrad.get_rng_state())
    minigrad.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)
    loss.backward()
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", 'a"b\\N', "x & {y|z}", "%&amp;", "重み", "]]>-->"])
def test_a_name_stays_text(name):
    x = leaf(1.0)
    picture = draw(x * 2, names={name: x})
    assert name in words(picture) and "<script" not in picture.html
    assert name in html.unescape(picture.source) or "\\" in name


@pytest.mark.parametrize(
    "ending, start", [(".svg", b"<svg"), (".PNG", b"\x89PNG"), (".pdf", b"%PDF"), (".dot", b"digraph")]
)
def test_saving_needs_no_graphviz_on_the_path(ending, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = tmp_path / f"a picture{ending}"
    draw(leaf(1.0) * 2).save(path)
    assert path.read_bytes().startswith(start)


MISTAKES = [
    (lambda: draw(), TypeError, "expected tensors"),
    (lambda: draw(3.0), TypeError, "float"),
    (lambda: draw(lambda: "text"), TypeError, "must return a tensor"),
    (lambda: draw(leaf(1.0), names=["x"]), TypeError, "names must map"),
    (lambda: draw(leaf(1.0), depth=-1), ValueError, "depth"),
    (lambda: draw(leaf(1.0), detail="all"), ValueError, "detail"),
    (lambda: draw(leaf(1.0), max_nodes=10**6), ValueError, "1 to 500"),
    (lambda: draw(leaf(1.0).expand(10**5, 10**5)[0]), ValueError, "smaller inputs"),
    (lambda: draw(leaf(1.0).detach().expand(10**5, 10**5)), ValueError, "100000, 100000"),
    (lambda: draw(leaf(1.0)).save("graph.jpg"), ValueError, ".svg"),
]


@pytest.mark.parametrize("call, error, cause", MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_is_explained(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_a_list_that_holds_itself_is_read_once():
    y = leaf(1.0) * 2
    outputs = [y]
    outputs.append(outputs)
    assert draw(outputs).source == draw(y).source


# Large graphs


def size_of(picture):
    return [int(each) for each in re.findall(r'(?:width|height)="(\d+)pt"', picture.svg)[:2]]


def boxes_of(picture):
    return int(re.search(r"(\d+) node", repr(picture))[1])


def simulate(x, rate, steps):
    for _ in range(steps):
        x = (x * rate).sin() + 0.1
    return x


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("steps", [200, 1000])
def test_a_loop_folds_into_one_body(steps, recorded):
    x, rate = leaf(0.5), leaf(1.1)
    if recorded:
        picture = draw(simulate, x, rate, steps)
    else:
        end = simulate(x, rate, steps)
        end.backward()
        picture = draw(end)
    assert f"× {steps}" in words(picture) and "gradient by iteration" in words(picture)
    assert boxes_of(picture) == 5 and max(size_of(picture)) < 900


def test_loops_fold_inside_loops():
    x, rate = leaf(0.5), leaf(1.1)
    for _ in range(5):
        x = simulate(x, rate, 20).exp().log()
    assert {"× 5", "× 20"} <= set(re.findall(r"× \d+", words(draw(x))))


def test_modules_open_by_depth():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3), nn.Tanh()), nn.Linear(3, 1))
    closed, half, opened = (words(draw(model, randn(4, 2), depth=depth)) for depth in (0, 1, 3))
    assert "13 parameters" in closed and "Linear" not in closed
    assert "0: Sequential" in half and "Tanh" not in half
    assert "0.0.weight" in opened and "tanh(" in opened


def test_what_will_not_fold_is_cut_and_says_so():
    terms = [leaf(float(at)) for at in range(3)]
    picks = minigrad.randint(6, (2000,)).tolist()
    for pick in picks:
        terms.append([minigrad.add, minigrad.mul, minigrad.atan2][pick % 3](terms[-1], terms[-1 - pick // 3]).sin())
    picture = draw(terms[-1], max_nodes=60)
    assert boxes_of(picture) <= 60 and re.search(r"budget of 60 boxes \(max_nodes\): [\d,]+ nodes", words(picture))


# Worksheets


def test_a_worksheet_gives_away_nothing_that_its_key_shows():
    x, w = leaf(3.0), leaf(-7.0)
    loss = (w * x) ** 2
    sheet = minigrad.worksheet(loss)
    for answer in ("−21", "441", "294", "−126"):
        assert answer in words(sheet.answers) and answer not in sheet.svg + sheet.source
    assert "441" in words(minigrad.worksheet(loss, show_values=True))
    assert x.grad is None


def test_a_worksheet_must_be_workable_by_hand():
    with pytest.raises(ValueError, match="too large to work out by hand"):
        minigrad.worksheet(minigrad.sum, randn(20, 20, requires_grad=True))
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        minigrad.worksheet(minigrad.sum, randn(2))
