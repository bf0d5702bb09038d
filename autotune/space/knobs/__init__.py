"""Finds the knobs. Every `Knob` subclass that a module here defines is part of the search."""

import functools
import importlib
import pkgutil

from autotune.core.candidate import Candidate
from autotune.pipeline import fields
from autotune.pipeline.document import Document
from autotune.space.knob import Knob


@functools.cache
def kinds() -> tuple[type[Knob], ...]:
    """Return the knob classes, sorted by their `order`."""
    modules = [f"{__name__}.{found.name}" for found in pkgutil.iter_modules(__path__)]
    for module in modules:
        importlib.import_module(module)
    defined_here = (kind for kind in Knob.__subclasses__() if kind.__module__ in modules)
    return tuple(sorted(defined_here, key=lambda kind: (kind.order, kind.name)))


@functools.lru_cache(maxsize=16)  # each edit parses the text again, and a trial asks several times
def with_candidate(config: Document, candidate: Candidate) -> Document:
    """Write a candidate's values into the config. The length of the training is not changed."""
    for kind in kinds():
        if kind.name in candidate:
            config = kind.write(config, candidate[kind.name])
    for name in filter(fields.is_path, candidate):
        config = fields.with_value(config, name, candidate[name])
    return config
