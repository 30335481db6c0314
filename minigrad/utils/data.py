"""Datasets, and the loader that cuts them into batches.

>>> from minigrad.utils.data import DataLoader, TensorDataset
>>> for (x,) in DataLoader(TensorDataset(minigrad.arange(5)), batch_size=2):
...     print(x)
tensor([0, 1])
tensor([2, 3])
tensor([4])
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..core.arguments import as_input, as_int
from ..core.dtypes import float64
from ..core.missing import lazy_names
from ..ops.create import from_numpy, tensor
from ..ops.join import stack
from ..ops.random import Generator, randperm

__all__ = [
    "DataLoader", "Dataset", "IterableDataset", "Subset", "SubsetRandomSampler", "TensorDataset", "default_collate",
    "random_split",
]  # fmt: skip

__getattr__, _ = lazy_names(globals(), {})


class Dataset[T]:
    """Numbered samples. A subclass defines `__len__` and `__getitem__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__, which returns one sample")


class IterableDataset[T](Dataset[T]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__, which yields the samples")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Tensors with one row a sample: sample i is the tuple of their i-th rows."""

    def __init__(self, *tensors: Tensor) -> None:
        shapes = [tuple(as_input(each).shape) for each in tensors]
        if () in shapes or len({shape[0] for shape in shapes}) != 1:
            raise AssertionError(f"Size mismatch between tensors: each needs one row a sample, but got shapes {shapes}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([each[index] for each in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset[T](Dataset[T]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> T:
        return self.dataset[[self.indices[each] for each in index] if isinstance(index, list) else self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[float], generator: Generator | None = None) -> list[Subset]:
    """Deal the samples at random into subsets. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(counts), 1):
        counts = [math.floor(total * fraction) for fraction in counts]
        for turn in range(total - int(sum(counts))):
            counts[turn % len(counts)] += 1
    if sum(counts) != total or min(counts, default=0) < 0:
        raise ValueError(f"the lengths {list(lengths)} must be 0 or more, and add up to 1 or to the dataset's {total}")
    ends = list(itertools.accumulate((as_int(count, "each length") for count in counts), initial=0))
    order = randperm(total, generator=generator, device="cpu").tolist()
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]


class SubsetRandomSampler:
    """A sampler that visits `indices` in a new random order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        order = randperm(len(self), generator=self.generator, device="cpu").numpy()
        return iter(_positions(self.indices)[order].tolist())

    def __len__(self) -> int:
        return len(self.indices)


class _EverySample:
    """The sampler of a loader that was given none. It follows a dataset that grows."""

    def __init__(self, dataset: Any, shuffle: bool, generator: Generator | None) -> None:
        self.dataset, self.shuffle, self.generator = dataset, shuffle, generator

    def __iter__(self) -> Iterator[int]:
        count = len(self)
        return iter(randperm(count, generator=self.generator, device="cpu").tolist() if self.shuffle else range(count))

    def __len__(self) -> int:
        return len(self.dataset)


def default_collate(batch: Sequence[Any]) -> Any:
    """Make one batch of several samples: stack tensors, arrays and numbers, field by field."""
    first = batch[0]
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, np.ndarray):
        return stack([tensor(each) for each in batch])
    if isinstance(first, (int, float, np.generic)):
        return tensor(batch, dtype=float64 if isinstance(first, float) else None)
    if not isinstance(first, (Mapping, Sequence)):
        raise TypeError(
            f"a sample may hold tensors, arrays, numbers, strings, dicts and lists, but not {type(first).__name__}. "
            "Convert it in the dataset's __getitem__, or pass a collate_fn."
        )
    if any(len(sample) != len(first) for sample in batch):
        raise RuntimeError("each element in list of batch should be of equal size. Pad them, or pass a collate_fn.")
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    fields = [default_collate(field) for field in zip(*batch)]
    return type(first)(*fields) if hasattr(first, "_fields") else fields  # type: ignore[call-arg]


def _rows(dataset: Any) -> tuple[Sequence[Tensor], np.ndarray] | None:
    """If the samples are just rows of tensors: those tensors, and the row of each sample."""
    getter = getattr(type(dataset), "__getitem__", None)  # a subclass may have its own
    if getter is TensorDataset.__getitem__:
        return dataset.tensors, np.arange(len(dataset.tensors[0]))
    if getter is Subset.__getitem__ and (whole := _rows(dataset.dataset)):
        return whole[0], whole[1][_positions(dataset.indices)]
    return None


def _positions(indices: Any) -> np.ndarray:
    found = indices.numpy(force=True) if isinstance(indices, Tensor) else np.asarray(indices)
    if found.size and found.dtype.kind not in "iu":
        raise IndexError(f"samples are picked by integers, not by {found.dtype}. For a mask, use its nonzero places.")
    return found.astype(np.int64, copy=False)


class DataLoader[T]:
    """The batches of a dataset: each `for` loop over it is one epoch.

    shuffle:    take a new random order each epoch, from `generator` or else the one that `manual_seed` seeds.
    sampler:    instead, any iterable of the indices to visit.
    collate_fn: makes a batch of a list of samples; `default_collate` if left out.
    drop_last:  leave out a last batch that is not full.

    `num_workers`, `pin_memory`, `prefetch_factor` and `persistent_workers` are hints about speed, which change no
    result: batches are always made in this process, when they are asked for.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[T]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if isinstance(batch_size, bool) or not isinstance(batch_size, (int, np.integer)) or batch_size < 1:
            raise ValueError(f"batch_size should be a positive integer value, but got batch_size={batch_size!r}")
        if num_workers < 0:
            raise ValueError(f"num_workers should be 0 or more, not {num_workers}")
        if shuffle and sampler is not None:
            raise ValueError("sampler option is mutually exclusive with shuffle: each decides the order. Give one.")
        if isinstance(dataset, IterableDataset) and (shuffle or sampler is not None):
            raise ValueError("an IterableDataset comes in its own order. Leave out shuffle and sampler.")
        self.dataset, self.batch_size, self.drop_last = dataset, int(batch_size), drop_last
        self.generator = generator
        self.sampler: Any = _EverySample(dataset, bool(shuffle), generator) if sampler is None else sampler
        self.collate_fn = collate_fn or default_collate
        self.num_workers, self.pin_memory = num_workers, pin_memory

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            return map(self.collate_fn, self._grouped(self.dataset))
        batches = self._grouped(self.sampler.tolist() if isinstance(self.sampler, Tensor) else self.sampler)
        if self.collate_fn is default_collate and (found := _rows(self.dataset)):
            # One lookup a batch, where any other dataset needs one a sample and then a stack.
            tensors, rows = found
            indices = (from_numpy(rows[_positions(batch)]) for batch in batches)
            return ([each.index_select(0, index) for each in tensors] for index in indices)
        return (self.collate_fn([self.dataset[index] for index in batch]) for batch in batches)

    def _grouped(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        stream, least = iter(items), self.batch_size if self.drop_last else 1
        while len(group := list(itertools.islice(stream, self.batch_size))) >= least:
            yield group
