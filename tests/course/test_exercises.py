"""Every exercise of every lesson passes its solution, and names each of its typical mistakes."""

from collections import Counter

import pytest

from minigrad.course.exercises import built_in

EXERCISES = built_in()
each_exercise = pytest.mark.parametrize(
    "exercise", EXERCISES, ids=lambda each: f"{each.solution.__module__.rpartition('.')[2]}-{each.name}"
)


def test_names_are_unique():
    assert [name for name, count in Counter(each.name for each in EXERCISES).items() if count > 1] == []


@each_exercise
def test_solution_passes(exercise):
    verdict = exercise.judge(exercise.solution)
    assert verdict, verdict


@each_exercise
def test_each_mistake_gets_its_own_message(exercise):
    assert len({message for _, message in exercise.mistakes}) >= 2
    for wrong, message in exercise.mistakes:
        verdict = exercise.judge(wrong)
        assert (verdict.status, verdict.message) == ("failed", message)
        assert any(label.endswith("yours") for label, _ in verdict.evidence)
