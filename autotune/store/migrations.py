"""Read a search's state from older storage formats. The database changes only if the run resumes."""

from collections.abc import Mapping
from typing import Any

STORAGE_FORMAT = 3


def migrated_state(attributes: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the search's state from an Optuna study's user attributes, or None if it has none.

    From formats 1 and 2, only the winner of earlier nightly runs is kept. The search rebuilds the rest
    of its state from the stored trials that measured memory, and starts every training again.
    """
    state = attributes.get("state") or attributes.get("standing") or None
    if state is None or attributes.get("format") == STORAGE_FORMAT:
        return state
    return {"previous_best": state.get("previous_best", state.get("champion"))}
