"""What `diagnose` takes and returns, and that it changes nothing."""

from html.parser import HTMLParser

import pytest

import minigrad
from minigrad import diagnose, nn, randn


def test_a_finding_as_text():
    def length(x):
        return (x * x).sum().sqrt()

    report = diagnose(length, minigrad.zeros(2, requires_grad=True))
    finding, text = report[0], str(report)
    assert report and len(report) == 1 and repr(report) == text
    assert finding.lines == [("born", __file__, length.__code__.co_firstlineno + 1, "return (x * x).sum().sqrt()")]
    for part in (finding.title, finding.cause, finding.lines[0][3], "Fix: " + finding.fix):
        assert part in " ".join(text.split())


def test_a_quiet_report_says_what_it_checked():
    report = diagnose(randn(2, requires_grad=True).sum())
    assert not report
    assert "Found nothing wrong" in str(report) and "Checked 1 op for" in report._repr_html_()


def test_the_page_has_the_marked_graph_and_names_stay_text():
    class Tags(HTMLParser):
        seen = set()

        def handle_starttag(self, tag, attributes):
            self.seen.add(tag)

    tensors = {"<blink>": minigrad.zeros(2, requires_grad=True)}
    with minigrad.record():
        loss = tensors["<blink>"].sqrt().sum()
    page = diagnose(loss)._repr_html_()
    Tags().feed(page)
    assert {"svg", "code", "pre"} <= Tags.seen and "blink" not in Tags.seen
    assert "inf starts here" in page and "&lt;blink&gt;" in page


def test_many_findings_are_cut_short():
    leaves = [minigrad.zeros((), requires_grad=True) for _ in range(25)]
    report = diagnose(sum(leaf.sqrt() for leaf in leaves))
    assert len(report) == 25 and str(report).count("Fix:") == 10 and "25 findings" in str(report)


def test_data_that_is_gone_is_an_error_and_never_a_quiet_report():
    x = randn(20, 20, requires_grad=True)
    freed, spoilt = x.tanh().sum(), (x.log() + 1).sum()
    assert not diagnose(freed)
    freed.backward()
    for loss in (freed, spoilt):
        with pytest.raises(RuntimeError, match=r"(?s)diagnose\(model, x\).*minigrad.record\(\)"):
            diagnose(loss)


def test_what_was_found_before_the_data_ran_out_is_reported():
    loss = (randn(20, 1, requires_grad=True) - randn(20)).square().mean()
    loss.backward()
    report = diagnose(loss)
    assert report[0].kind == "broadcast" and "There may be more" in str(report)


def test_looking_changes_nothing():
    model, x, calls = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()), randn(8, 4), []
    model[0].weight.register_hook(calls.append)
    loss = model(x).square().sum()
    state, random = {name: each.tolist() for name, each in model.state_dict().items()}, minigrad.get_rng_state()
    assert "Hooks were not called" in str(diagnose(model, x)) and not diagnose(loss, model)
    assert {name: each.tolist() for name, each in model.state_dict().items()} == state
    assert minigrad.equal(minigrad.get_rng_state(), random)
    assert calls == [] and all(parameter.grad is None for parameter in model.parameters())
    loss.backward()
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.5,), "not its .item"),
        (("loss",), "not str"),
        ((randn(1), 3), "not int"),
        ((lambda: 0.5,), "return a tensor"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(TypeError, match=message):
        diagnose(*arguments)
