"""Which function answers each job about the trainer and a config's inputs."""

from __future__ import annotations

from typing import Callable

from . import describe, messages

HANDLERS: dict[type, Callable[..., messages.Done]] = {
    messages.Describe: lambda _job, emit: describe.describe(emit),
    messages.Fetch: describe.fetch,
}
