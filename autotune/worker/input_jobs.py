"""Which function answers each job about the trainer and a config's inputs."""

from __future__ import annotations

from typing import Callable

from . import describe, messages


def _build(job: messages.Build, emit: Callable[[messages.Event], None]) -> messages.Done:
    from . import building  # no other job should pay for its imports

    return building.build(job, emit)


HANDLERS: dict[type, Callable[..., messages.Done]] = {
    messages.Describe: lambda _job, emit: describe.describe(emit),
    messages.Build: _build,
    messages.Fetch: describe.fetch,
}
