"""Loading a state dict: all of it or none of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._tensor import Tensor
from ..core.modes import no_grad
from ..core.refusals import check_target


class IncompatibleKeys(NamedTuple):
    """The names that only the model has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def load_into(targets: Mapping[str, Tensor], given: Mapping[str, Any], strict: bool, owner: str) -> IncompatibleKeys:
    if not isinstance(given, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, not {type(given).__name__}. Pass model.state_dict().")
    keys = IncompatibleKeys([key for key in targets if key not in given], [key for key in given if key not in targets])
    shared = [key for key in targets if key in given]
    problems = [
        f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}."
        for kind, names in zip(("Missing", "Unexpected"), keys)
        if strict and names
    ]
    for key in shared:
        if not isinstance(given[key], Tensor):
            problems.append(f"{key!r} must be a minigrad Tensor, not {type(given[key]).__name__}.")
        elif given[key].shape != targets[key].shape:
            problems.append(
                f"size mismatch for {key}: its shape is {tuple(given[key].shape)} in the state_dict, and "
                f"{tuple(targets[key].shape)} in the model."
            )
    if problems:
        raise RuntimeError(
            "\n\t".join([f"Error(s) in loading state_dict for {owner}. Nothing was changed.", *problems])
        )

    with no_grad():
        # Whatever can fail comes before the first write. Copies, since a value may be one of the targets.
        values = {key: given[key].to(targets[key], copy=True) for key in shared}
        for key in shared:
            check_target(f"load_state_dict, at {key}", targets[key], ())
        for key, value in values.items():
            targets[key].copy_(value)
    return keys
