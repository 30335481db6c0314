from collections import namedtuple

import numpy as np
import pytest

import minigrad
from minigrad.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    default_collate,
    random_split,
)


def numbers(count=10):
    return TensorDataset(minigrad.arange(count * 2.0).view(2, count).T, minigrad.arange(count))


def labels(loader):
    return [y.tolist() for _, y in loader]


class OneByOne(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def test_batches_in_order():
    loader = DataLoader(numbers(5), batch_size=2)
    assert (len(loader), labels(loader)) == (3, [[0, 1], [2, 3], [4]])
    loader = DataLoader(numbers(5), batch_size=2, drop_last=True)
    assert (len(loader), labels(loader)) == (2, [[0, 1], [2, 3]])
    assert labels(DataLoader(numbers(0), shuffle=True)) == []


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"sampler": [2, -1, 2]}, {"drop_last": True}])
@pytest.mark.parametrize(
    "pick",
    [
        lambda whole: whole,
        lambda whole: Subset(whole, range(2, 9)),
        lambda whole: Subset(Subset(whole, minigrad.tensor([9, 3, -2, 0, 3])), np.array([4, -3, 0, 1])),
    ],
)
def test_whole_batch_lookup_equals_sample_by_sample(pick, options):
    found = []
    for dataset in (pick(numbers()), OneByOne(pick(numbers()))):
        minigrad.manual_seed(1)
        batches = list(DataLoader(dataset, batch_size=3, **options))
        assert all(type(batch) is list and batch[0].is_contiguous() for batch in batches)
        found.append([[(each.dtype, each.tolist()) for each in batch] for batch in batches])
    assert found[0] == found[1] != []


def test_a_subclass_with_its_own_getitem_is_asked():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return tuple(2 * each for each in super().__getitem__(index))

    assert labels(DataLoader(Subset(Doubled(*numbers().tensors), [1, 2]), batch_size=2)) == [[2, 4]]


def test_a_batch_is_a_copy_and_stays_in_the_graph():
    data = minigrad.ones(4, requires_grad=True)
    (batch,) = next(iter(DataLoader(TensorDataset(data), batch_size=3)))
    batch.mul_(2).sum().backward()
    assert (data.tolist(), data.grad.tolist()) == ([1, 1, 1, 1], [2, 2, 2, 0])


def test_shuffling_follows_the_seed_and_the_saved_state():
    loader = DataLoader(numbers(), batch_size=10, shuffle=True)
    minigrad.manual_seed(3)
    first, state, second = labels(loader), minigrad.get_rng_state(), labels(loader)
    assert first != second
    assert sorted(first[0]) == list(range(10))
    minigrad.set_rng_state(state)
    assert labels(loader) == second
    minigrad.manual_seed(3)
    assert labels(DataLoader(numbers(), 10, True, num_workers=4, pin_memory=True, persistent_workers=True)) == first


def test_a_generator_of_its_own_leaves_the_default_alone():
    before = minigrad.get_rng_state()
    orders = [labels(DataLoader(numbers(), 10, True, generator=minigrad.Generator().manual_seed(5))) for _ in "ab"]
    assert orders[0] == orders[1]
    assert minigrad.equal(before, minigrad.get_rng_state())


def test_a_subset_sampler_reshuffles_its_indices():
    loader = DataLoader(numbers(), batch_size=10, sampler=SubsetRandomSampler(range(3, 10)))
    (first,), (second,) = labels(loader), labels(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(3, 10))
    assert (len(loader.sampler), len(DataLoader(numbers()).sampler)) == (7, 10)


def test_streams_and_collate_fn():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert list(DataLoader(Stream(), batch_size=2, collate_fn=sum)) == [1, 5, 4]
    assert list(DataLoader(numbers(3), batch_size=2, collate_fn=len)) == [2, 1]


def test_collate_keeps_the_structure():
    Pair = namedtuple("Pair", "x name")
    batch = default_collate([{"pair": Pair(np.full(2, at, "float32"), "ab"[at]), "y": at / 2} for at in range(2)])
    assert batch["pair"].x.tolist() == [[0, 0], [1, 1]]
    assert list(batch["pair"].name) == ["a", "b"]
    assert (batch["pair"].x.dtype, batch["y"].dtype) == (minigrad.float32, minigrad.float64)


@pytest.mark.parametrize(
    ("lengths", "sizes"), [([7, 3], [7, 3]), ([0.8, 0.2], [8, 2]), ([0.35, 0.35, 0.3], [4, 3, 3]), ([10, 0], [10, 0])]
)
def test_random_split_deals_every_sample_once(lengths, sizes):
    parts = random_split(numbers(), lengths)
    assert list(map(len, parts)) == sizes
    assert sorted(y.item() for part in parts for _, y in part) == list(range(10))
    assert parts[0][:2][1].tolist() == parts[0].indices[:2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TensorDataset(minigrad.ones(2), minigrad.ones(3)), AssertionError, r"\(2,\), \(3,\)"),
        (lambda: TensorDataset(np.ones(2)), TypeError, "minigrad.tensor"),
        (lambda: DataLoader(numbers(), batch_size=0), ValueError, "positive integer"),
        (lambda: DataLoader(numbers(), shuffle=True, sampler=[0]), ValueError, "mutually exclusive"),
        (lambda: DataLoader(IterableDataset(), shuffle=True), ValueError, "own order"),
        (lambda: DataLoader(numbers(), timeout=1), TypeError, "timeout"),
        (lambda: list(DataLoader(Subset(numbers(), [10]))), IndexError, "out of bounds"),
        (lambda: list(DataLoader(Subset(numbers(), [0.5]))), IndexError, "integers"),
        (lambda: random_split(numbers(), [5, 4]), ValueError, "add up"),
        (lambda: random_split(numbers(), [1.5, -0.5]), ValueError, "0 or more"),
        (lambda: default_collate([[1], [1, 2]]), RuntimeError, "equal size"),
        (lambda: default_collate([None]), TypeError, "NoneType"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
