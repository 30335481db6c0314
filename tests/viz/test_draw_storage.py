"""Views over their storage."""

import re

import numpy as np
import pytest

import minigrad
from minigrad.viz.storage import draw_storage

VIEWS = {
    "whole": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1),
    "sliced": lambda x: x[1, ::2, 1:],
    "diagonal": lambda x: x[0].diagonal(),
    "unsqueezed": lambda x: x[:, None, 2],
    "one element": lambda x: x[1, 1, 1],
    "empty": lambda x: x[:0],
}


def indices_by_position(picture):
    """What the rows of the tensor `v` say under each position of the storage."""
    rows = re.findall(r"<td><b>v</b></td>(.*?)</tr>", picture._repr_html_())
    return re.findall(r"<td[^>]*>(.*?)</td>", "".join(rows))


@pytest.mark.parametrize("take", VIEWS.values(), ids=VIEWS)
def test_each_index_stands_under_the_element_that_it_reaches(take):
    view = take(minigrad.arange(24).reshape(2, 3, 4))  # so each value is its own position
    expected = [""] * 24
    for index, position in np.ndenumerate(view.numpy()):
        expected[position] = f"[{','.join(map(str, index))}]"
    picture = draw_storage(v=view)
    assert indices_by_position(picture) == expected
    marked = re.findall(r'>(\d+)<br><small class="mg-note">@(\d+)<', picture._repr_html_())
    assert len(marked) == view.numel() and all(value == position for value, position in marked)


def test_an_expanded_dim_is_a_colon():
    assert indices_by_position(draw_storage(v=minigrad.ones(2).expand(10**9, 2))) == ["[:,0]", "[:,1]"]


def test_views_are_grouped_by_storage():
    x = minigrad.zeros(2, 3, requires_grad=True)
    assert repr(draw_storage(x=x, copy=x.T.contiguous(), row=x.detach()[1])).splitlines() == [
        "storage 1: 6 × float32",
        "  x: shape (2, 3), offset 0, strides (3, 1), contiguous",
        "  row: shape (3,), offset 3, strides (1,), contiguous",
        "storage 2: 6 × float32",
        "  copy: shape (3, 2), offset 0, strides (2, 1), contiguous",
    ]


def test_a_large_storage_shows_its_ends():
    labels = indices_by_position(draw_storage(v=minigrad.zeros(1000, 1000).T))
    assert labels[:2] == ["[0,0]", "[1,0]"] and labels[-1] == "[999,999]" and len(labels) < 50


def test_names_stay_text():
    assert "<img" not in draw_storage(**{"<img src=x>": minigrad.ones(2)})._repr_html_()


@pytest.mark.parametrize("arguments", [(), ([1, 2],), (np.ones(2),)])
def test_anything_but_tensors_is_refused(arguments):
    with pytest.raises(TypeError, match="one or more tensors"):
        draw_storage(*arguments)
