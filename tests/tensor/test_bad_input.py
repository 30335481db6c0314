"""Every public function, called with seeded nonsense, either works or refuses in minigrad's own words."""

import inspect
import math
import random
import traceback

import numpy as np
import pytest

import minigrad
from minigrad import nn, ones
from minigrad.core.memory import PACKAGE

pytestmark = [pytest.mark.cpu_only, pytest.mark.filterwarnings("ignore")]

CALLS = 40  # of each function
TENSORS = [
    *(lambda shape=shape: ones(shape) for shape in [(), (0,), (3,), (2, 3), (2, 3), (3, 3), (2, 0), (1, 2, 4, 4)]),
    lambda: ones(2, 3, requires_grad=True) * 2,
    lambda: ones(2, 3, dtype=minigrad.int64),
    lambda: ones(3, dtype=minigrad.bool),
    lambda: minigrad.tensor([5, -7]),
]
INTS = [lambda value=value: value for value in (0, 0, 1, 1, 2, 3, -1, -9, 2**70)]
ODDITIES = [0.5, math.nan, math.inf, True, None, "text", (), (1, 1), (-2, 3), (0.5,), 1j, minigrad.int64, ...]
ANYTHING = [
    *TENSORS,
    *INTS,
    *(lambda value=value: value for value in ODDITIES),
    *(lambda: [[1], [1, 2]], lambda: [ones(2), ones(3)], lambda: np.ones(3), dict),
]
# These change the state of the process, or have tests of their own.
ELSEWHERE = "save load compile draw explore diagnose record worksheet draw_storage dtype seed set_ no_grad enable_grad"
PROTOCOLS = ("__getitem__", "__setitem__", "__add__", "__iadd__", "__matmul__", "__pow__", "__and__")


def public_api():
    found = {}
    for owner in (minigrad.Tensor, minigrad, minigrad.linalg, nn.functional, nn.init, nn):
        for name in dir(owner):
            wanted = (name[0] != "_" and not name.startswith(tuple(ELSEWHERE.split()))) or name in PROTOCOLS
            function = getattr(owner, name, None) if wanted else None
            if callable(function) and function.__module__.startswith("minigrad") and name != "LinAlgError":
                found.setdefault(function, f"{owner.__name__}.{name}".removeprefix("minigrad."))
    return {name: function for function, name in found.items()}


API = public_api()


def arguments_for(name, chance):
    parameters = inspect.signature(API[name]).parameters.values()
    named = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    most = len(named) + 2 * any(each.kind is each.VAR_POSITIONAL for each in parameters)
    for at in range(chance.randint(sum(each.default is each.empty for each in named), most)):
        annotation = str(named[at].annotation) if at < len(named) else "int"
        fitting = TENSORS if annotation == "Tensor" else INTS if "int" in annotation else ANYTHING
        is_self = name.startswith("Tensor.") and at == 0
        yield chance.choice(TENSORS if is_self else fitting if chance.random() < 0.8 else ANYTHING)()


def is_explained(error, function):
    last = traceback.extract_tb(error.__traceback__)[-1]
    if last.filename == __file__ or (last.filename.startswith(PACKAGE) and last.line.startswith("raise")):
        return True
    # Python's own "'int' object is not iterable" says enough of a container.
    return inspect.isclass(function) and isinstance(error, TypeError) and "object" in str(error)


@pytest.mark.parametrize("name", API)
def test_nonsense_is_refused_clearly_and_changes_nothing(name):
    chance, unexplained = random.Random(name), []
    for _ in range(CALLS):
        args = list(arguments_for(name, chance))
        before = [each.tolist() for each in args if minigrad.is_tensor(each)]
        try:
            with minigrad.enable_grad():
                API[name](*args)
        except Exception as error:
            if not is_explained(error, API[name]):
                unexplained.append(f"{name}{tuple(args)}: {error!r}".replace("\n", ""))
            assert [each.tolist() for each in args if minigrad.is_tensor(each)] == before, args
    assert unexplained == []
