"""Exercises that explain your mistake.

For learners: `check(answer)`, `hint(answer)`, `solution(answer)` and `atlas()`.
For instructors: `exercise` defines one more, and docs/course.md shows how.
"""

from .cells import check, fails, hint, solution
from .edge_cases import atlas
from .exercises import Exercise, exercise
from .inputs import Random, with_gradients
from .verdicts import Verdict
