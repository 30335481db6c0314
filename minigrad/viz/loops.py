"""Finding the Python loop behind a run of repeating ops.

The graph does not know about loops. But a loop leaves the same ops in the same order again and again,
each wired like its twin one period earlier.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .folding import Box

Iteration = list["Box | None"]  # None where the first iteration lacks an op, since that needed no gradient yet

FEWEST_REPEATS, LEAST_SAVED, MOST_LOOPS = 3, 6, 40
_PERIODS = 32  # all periods up to this are tried, and as many longer ones


def find_loops(boxes: Sequence[Box]) -> list[list[Iteration]]:
    """The outermost loops among boxes that are in the order of their making."""
    codes: dict[Hashable, int] = {}
    tokens = np.array([codes.setdefault(box.token, len(codes)) for box in boxes])
    wiring = _Wiring(boxes)
    loops: list[list[Iteration]] = []
    stretches = [(0, len(boxes))]
    while stretches and len(loops) < MOST_LOOPS:
        low, high = stretches.pop(max(range(len(stretches)), key=lambda at: stretches[at][1] - stretches[at][0]))
        if run := _longest_run(tokens[low:high]):
            start, end, period = low + run[0], low + run[1], run[2]
            start, end, iterations = wiring.cut_into_iterations(low, start, end, period)
            loops.append(iterations)
            stretches += [(low, start), (end, high)]
    return [loop for loop in loops if len(loop) >= FEWEST_REPEATS]


def _longest_run(tokens: np.ndarray) -> tuple[int, int, int] | None:
    """The start, end and period of the repetition whose folding saves the most."""
    order = np.argsort(tokens, kind="stable")
    gaps = np.diff(order)[np.diff(tokens[order]) == 0]
    common = collections.Counter(gaps[gaps > _PERIODS].tolist()).most_common(_PERIODS)
    best, most_saved = None, LEAST_SAVED - 1
    for period in sorted({*range(1, _PERIODS + 1), *(gap for gap, _ in common)}):
        if period * FEWEST_REPEATS > len(tokens):
            break
        breaks = np.flatnonzero(np.concatenate([[True], tokens[period:] != tokens[:-period], [True]]))
        at = int(np.argmax(np.diff(breaks)))
        start, saved = int(breaks[at]), int(breaks[at + 1] - breaks[at] - 1)
        if saved > most_saved and saved >= (FEWEST_REPEATS - 1) * period:
            best, most_saved = (start, start + saved + period, period), saved
    return best


class _Wiring:
    """Tells an op of the loop from a look-alike next to it, by what stays the same in every iteration."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.boxes = boxes
        self.place = {box: at for at, box in enumerate(boxes)}

    def traits(self, at: int) -> dict[tuple[str, int], Any]:
        box = self.boxes[at]
        found: dict[tuple[str, int], Any] = {("setting", slot): value for slot, value in enumerate(box.settings)}
        for slot, source in enumerate(box.sources):
            found["source", slot] = source
            if source in self.place:
                found["distance", slot] = at - self.place[source]
        return found

    def steady(self, start: int, end: int, period: int) -> list[dict[tuple[str, int], Any]]:
        """For each place in the body, the traits that a few inner iterations agree on."""
        count = (end - start) // period
        samples = {1, count // 2, max(count - 2, 2)}
        agreed = []
        for offset in range(period):
            first, *others = (self.traits(start + sample * period + offset) for sample in samples)
            agreed.append({key: value for key, value in first.items() if all(o.get(key) == value for o in others)})
        return agreed

    def fits(self, at: int, steady: dict[tuple[str, int], Any], start: int) -> bool:
        """What the first iteration takes from before the loop may be any distance away."""
        traits = self.traits(at)
        return all(
            traits.get(key) == value or (key[0] == "distance" and at - value < start) for key, value in steady.items()
        )

    def cut_into_iterations(self, low: int, start: int, end: int, period: int) -> tuple[int, int, list[Iteration]]:
        # x * a * b looks like one op twice over, until a and b are told apart.
        multiples = [period * times for times in range(1, 5) if period * times * FEWEST_REPEATS <= end - start]
        period = max(multiples, key=lambda each: sum(map(len, self.steady(start, end, each))) / each)
        origin, steady = start, self.steady(start, end, period)

        def misfits(places: range) -> list[int]:
            return [at for at in places if not self.fits(at, steady[(at - origin) % period], origin)]

        start = max(misfits(range(start, start + period)), default=start - 1) + 1
        end = min(misfits(range(end - period, end)), default=end)
        start += (end - start) % period
        iterations: list[Iteration] = [list(self.boxes[at : at + period]) for at in range(start, end, period)]

        first: Iteration = [None] * period
        at = start - 1
        for offset in reversed(range(period)):
            wanted = steady[(start + offset - origin) % period]
            if at >= low and self.boxes[at].token == self.boxes[start + offset].token and self.fits(at, wanted, end):
                first[offset], at = self.boxes[at], at - 1
        if period / 2 < start - 1 - at < period:
            return at + 1, end, [first, *iterations]
        return start, end, iterations
