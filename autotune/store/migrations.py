"""Bring what an earlier storage format holds up to today's. Nothing is written before a resume."""

from typing import Any

STORAGE_FORMAT = 2

_PHASES_1 = {
    "champion": "previous_best",
    "speed": "throughput",
    "batch": "batch_size",
    "proposals": "tpe",
}
_FIELDS_1 = {
    "history": "incumbents",
    "exam": "fidelity",
    "champion": "previous_best",
    "reigning": "remeasured",
    "dethroned": "replaced",
}


def state_of_format_1(standing: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept the search's state as `standing`. Keys that have no field are passed over."""
    state = {_FIELDS_1.get(name, name): value for name, value in standing.items()}
    return state | {"phases_done": [_PHASES_1.get(name, name) for name in standing["stages_done"]]}
