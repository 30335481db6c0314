"""The programs in examples/ learn, and what they compute can be drawn."""

import runpy
import statistics
from pathlib import Path

import pytest

import minigrad

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_learns_and_draws(path):
    errors, loss = runpy.run_path(str(path))["train"]()
    assert statistics.mean(errors[-5:]) < 0.7 * errors[0]
    assert "gradient" in minigrad.draw(loss).svg


def test_there_are_seven():
    assert len(EXAMPLES) == 7
