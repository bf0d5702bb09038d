"""Which function answers each job that trains or uses a model."""

from __future__ import annotations

import importlib
from typing import Callable

from . import messages


def handlers(generation: str) -> dict[type, Callable[..., messages.Done]]:
    """`generation` is the package of the running one, `.tf1` or `.tf2`."""
    library_loop = importlib.import_module(generation + ".library_loop", __package__)
    return {
        messages.Train: library_loop.train,
        messages.Evaluate: lambda job, _emit: library_loop.evaluate(job),
    }
