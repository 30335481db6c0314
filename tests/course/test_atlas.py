"""The atlas's cases and its widget. tests/parity checks the answers."""

import math

import pytest

import minigrad
from minigrad.cli import NOTEBOOKS
from minigrad.course import atlas
from minigrad.course.edge_cases import is_right, load_cases


def test_there_are_sixty_distinct_cases_each_with_its_lesson():
    cases = load_cases()
    assert len({case.title for case in cases}) == len({case.code for case in cases}) == len(cases) >= 60
    assert all((NOTEBOOKS / case.lesson).exists() for case in cases)


@pytest.mark.parametrize(
    ("prediction", "answer", "right"),
    [
        (" 2 ", minigrad.tensor(2.0), True),
        ("[2]", minigrad.tensor(2.0), False),
        ("tensor([0., NaN])", minigrad.tensor([0, math.nan]), True),
        ("−inf", minigrad.tensor(-math.inf), True),
        ("3, 1", (3, 1), True),
        ("torch.Size([])", (), True),
        ("0", None, False),
        ("none", None, True),
        ("An error", IndexError(), True),
        ("RuntimeError", 1, False),
        ("1", RuntimeError(), False),
        ("", 1, None),
        ("no idea", 1, None),
        ("__import__('os').getpid()", 1, None),
    ],
)
def test_predictions_are_read_as_people_type_them(prediction, answer, right):
    assert is_right(prediction, answer) is right


def test_search_predict_reveal_and_next():
    widget = atlas("TIED max")
    assert (widget.count.value[:4], widget.result.value) == ("2 of", "")
    widget.prediction.value = "[.5, .5, 0]"
    widget.reveal.click()
    assert "Right" in widget.result.value
    widget.next.click()
    assert (widget.prediction.value, widget.result.value) == ("", "")
    widget.prediction.value = "[.5, .5, 0]"
    widget.reveal.click()
    assert "Not so" in widget.result.value and "[1., 0., 0.]" in widget.result.value
    widget.search.value = "no such thing at all, xyz"
    assert widget.reveal.disabled and "No case" in widget.question.value
    widget.search.value = ""
    assert widget.menu.value == widget.cases[0]
