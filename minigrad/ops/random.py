"""Random tensors. The streams are NumPy's, so a seed does not give PyTorch's numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import devices, dtypes
from ..core.arguments import as_int, as_shape, public
from ..core.devices import Device, backend_of
from ..core.dispatch import as_operand, is_tensor
from ..core.dtypes import numpy_dtype
from ..core.modes import switched, thread
from ..core.writes import assign
from .count import searchsorted
from .create import DType, Shape, like, new_tensor, upload

if TYPE_CHECKING:
    from .._tensor import Tensor
    from .pointwise import Operand

_STATE_BYTES = (16, 16, 1, 4)  # PCG64: its state, its increment, and half a draw that it may be holding


def _refuse_in_trace() -> None:
    if thread.mode.tracer is not None:
        raise thread.mode.tracer.seed_error()


class Generator:
    """A stream of random numbers of its own, to pass as `generator=`. It serves every device."""

    def __init__(self, device: Device = "cpu") -> None:
        self.device = devices.device("cpu" if device is None else device)
        self._seed: int | None = None
        self._numpy: Any = None

    @property
    def numpy(self) -> Any:
        """The NumPy generator behind this one. It is made on first use, since np.random is slow to import."""
        if self._numpy is None:
            self.seed()
        return self._numpy

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`."""
        _refuse_in_trace()
        self._seed = as_int(seed, "a seed") % 2**64
        self._numpy = np.random.default_rng(self._seed)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that."""
        return self.manual_seed(int(np.random.default_rng().integers(2**63))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self.seed() if self._seed is None else self._seed

    def get_state(self) -> Tensor:
        """The position in the stream, as a uint8 tensor that can be saved."""
        state = self.numpy.bit_generator.state
        fields = (state["state"]["state"], state["state"]["inc"], state["has_uint32"], state["uinteger"])
        packed = b"".join(field.to_bytes(width, "little") for field, width in zip(fields, _STATE_BYTES))
        return upload(np.frombuffer(packed, np.uint8).copy(), "cpu")

    def set_state(self, new_state: Tensor) -> Generator:
        """Go back to a position from `get_state`."""
        _refuse_in_trace()
        if not is_tensor(new_state) or new_state.dtype != dtypes.uint8 or new_state.shape != (sum(_STATE_BYTES),):
            raise RuntimeError("this is no random state of minigrad's. Pass what get_rng_state() returned.")
        fields = np.split(new_state.numpy(force=True), np.cumsum(_STATE_BYTES)[:-1])
        state, inc, has_uint32, uinteger = (int.from_bytes(field.tobytes(), "little") for field in fields)
        self.numpy.bit_generator.state = dict(
            bit_generator="PCG64", state=dict(state=state, inc=inc), has_uint32=has_uint32, uinteger=uinteger
        )
        return self


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Seed the random numbers of every device, to make a run repeatable."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Restart the default generator from an unpredictable seed, and return that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's position, as a tensor that can go into a checkpoint."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Return the default generator to a position from `get_rng_state`."""
    default_generator.set_state(new_state)


def _source(generator: Generator | None) -> Generator:
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be a minigrad.Generator, not {type(generator).__name__}")
    return generator or default_generator


def _draw(
    method: str,
    sizes: tuple[Any, ...],
    *,
    size: Shape | None = None,
    generator: Generator | None = None,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
    **unknown: Any,
) -> Tensor:
    wanted, backend = numpy_dtype(dtype), backend_of(device)
    if unknown:
        raise TypeError(f"minigrad's random functions do not take {', '.join(unknown)}")
    if wanted.kind != "f":
        raise RuntimeError(f"these random numbers need a floating-point dtype, not {wanted}. Use randint.")
    return new_tensor(backend.draw(_source(generator), method, as_shape(sizes, size), wanted), backend, requires_grad)


@public
def rand(*sizes: Any, **options: Any) -> Tensor:
    """Numbers spread evenly over [0, 1). Takes the arguments of `zeros`, and `generator`."""
    return _draw("random", sizes, **options)


@public
def randn(*sizes: Any, **options: Any) -> Tensor:
    """Normally distributed numbers of mean 0 and variance 1. Takes the arguments of `zeros`, and `generator`."""
    return _draw("standard_normal", sizes, **options)


@public
def rand_like(input: Tensor, **options: Any) -> Tensor:
    """`rand` with the shape, dtype and device of `input`."""
    return rand(input._data.shape, **like(input, options))


@public
def randn_like(input: Tensor, **options: Any) -> Tensor:
    """`randn` with the shape, dtype and device of `input`."""
    return randn(input._data.shape, **like(input, options))


@public
def randint(
    *bounds: Any,
    low: int = 0,
    high: int | None = None,
    size: Shape | None = None,
    generator: Generator | None = None,
    dtype: DType = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Integers from `low` up to but not including `high`: `randint(10, (3,))` or `randint(5, 10, (3,))`."""
    given = list(bounds)
    size = given.pop() if size is None and given else size
    high = given.pop() if high is None and given else high
    low = given.pop() if given else low
    if given or high is None or not isinstance(size, (tuple, list)):
        raise TypeError("randint takes (high, size) or (low, high, size), where size is a tuple such as (3,)")
    low, high, wanted = as_int(low, "low"), as_int(high, "high"), numpy_dtype(dtype, dtypes.int64.numpy)
    limits = np.iinfo(wanted if wanted.kind in "iu" else np.int64)
    if not limits.min <= low < high <= (2 if wanted.kind == "b" else limits.max + 1):
        raise RuntimeError(f"randint needs low < high, both within the range of {wanted}, not {low} and {high}")
    backend = backend_of(device)
    drawn = backend.draw(_source(generator), "integers", low, high, as_shape([size]))
    return new_tensor(drawn.astype(wanted, copy=False), backend, requires_grad)


@public
def randint_like(input: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint` with the shape, dtype and device of `input`."""
    return randint(*bounds, size=input._data.shape, **like(input, options))


@public
def randperm(n: int, *, generator: Generator | None = None, dtype: DType = None, device: Device = None) -> Tensor:
    """The integers from 0 to n - 1 in random order."""
    wanted, backend = numpy_dtype(dtype, dtypes.int64.numpy), backend_of(device)
    return new_tensor(backend.draw(_source(generator), "permutation", *as_shape([n])).astype(wanted), backend)


def require(holds: Tensor | bool, message: str) -> None:
    """Raise a RuntimeError unless a condition is true, in every element if it is a tensor."""
    if is_tensor(holds):
        holds._memory.backend.check_range(holds._data, 1, 2, RuntimeError, message)
    elif not holds:
        raise RuntimeError(message)


@public
def normal(mean: Operand = 0.0, std: Operand = 1.0, size: Shape | None = None, **options: Any) -> Tensor:
    """Normally distributed numbers. `mean` and `std` are tensors, or numbers with a `size`."""
    mean, std = as_operand(mean, "normal"), as_operand(std, "normal")
    require(std >= 0, "normal needs std >= 0")
    requires_grad = options.pop("requires_grad", False)
    template = mean + std
    if is_tensor(template) == (size is not None):
        raise TypeError("normal takes either tensors for mean or std, or two numbers and a size")
    with switched(grad=False):
        noise = randn_like(template, **options) if is_tensor(template) else randn(size, **options)
        drawn = (noise * std + mean).requires_grad_(requires_grad)
    return drawn + template.sign() * 0 if is_tensor(template) and template.requires_grad else drawn


@public
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability that each element gives (or `p`), and otherwise 0."""
    chance = input.detach() if p is None else p
    require((chance >= 0) & (chance <= 1), "bernoulli needs probabilities from 0 to 1")
    dtype = input.dtype if p is None else dtypes.float64
    return (rand_like(input, generator=generator, dtype=dtype) < chance).to(input.dtype)


@public
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Draw indices from each row of `input`, in proportion to its elements."""
    if input.ndim not in (1, 2) or not input.is_floating_point() or not input.shape[-1]:
        raise RuntimeError(
            f"multinomial needs a float vector or matrix, not {input.dtype} of shape {input._data.shape}"
        )
    if num_samples < 1 or (num_samples > input.shape[-1] and not replacement):
        raise RuntimeError(
            f"multinomial cannot draw {num_samples} of {input.shape[-1]} categories. Draw at least one, "
            "and pass replacement=True to draw more than there are."
        )
    weights = input.detach().double()
    require((weights >= 0) & weights.isfinite(), "multinomial: a probability is inf, NaN or below 0")
    require(weights.sum(-1) > 0, "multinomial: the probabilities of a row add up to 0")
    if not replacement:  # a race: each category arrives after an exponential time, at its own rate
        return (-rand_like(weights, generator=generator).log() / weights).argsort(-1)[..., :num_samples].contiguous()
    ends = weights.cumsum(-1)
    darts = rand(*input.shape[:-1], num_samples, **like(ends, {"generator": generator})) * ends[..., -1:]
    return searchsorted(ends, darts, right=True)


@public
def uniform_(input: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers spread evenly over [a, b)."""
    if not a <= b:
        raise RuntimeError(f"uniform_ needs a range from low to high, not from {a} to {b}")
    return assign("uniform_", input, rand_like(input, generator=generator) * (b - a) + a)


@public
def normal_(input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with normally distributed numbers."""
    return assign("normal_", input, normal(mean, std, input.shape, **like(input, {"generator": generator})))


@public
def bernoulli_(input: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with 1 with probability `p`, and otherwise 0."""
    if is_tensor(p):
        return assign("bernoulli_", input, bernoulli(p.expand(input.shape), generator=generator))
    return assign("bernoulli_", input, bernoulli(input, p, generator=generator))


@public
def random_(input: Tensor, *bounds: int, generator: Generator | None = None) -> Tensor:
    """Fill with whole numbers: `random_(5)` from 0 to 4, `random_(2, 5)` from 2 to 4."""
    if len(bounds) not in (1, 2):
        raise TypeError("random_ takes (high) or (low, high)")
    return assign("random_", input, randint_like(input, *bounds, generator=generator))
