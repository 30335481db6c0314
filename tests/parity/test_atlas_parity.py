"""Each answer of the edge-case atlas is PyTorch's too."""

import numpy as np
import pytest
import torch

import minigrad
from minigrad.course.edge_cases import load_cases


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
@pytest.mark.parametrize("case", load_cases(), ids=lambda case: case.title)
def test_answer_is_pytorchs(case):
    ours, theirs = case.answer(minigrad), case.answer(torch)
    if isinstance(theirs, torch.Tensor):
        np.testing.assert_array_equal(ours.numpy(force=True), theirs.numpy(force=True), strict=True)
    else:
        assert type(ours) is type(theirs)
        assert isinstance(theirs, Exception) or ours == theirs
