"""Asks the trainer to build a config's model for `check`, and caches the errors that it finds."""

import contextlib
import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from autotune.check.build_rules import Plan, Refusal
from autotune.core.files import scratch_folder
from autotune.core.progress import Progress
from autotune.runtime import cache
from autotune.runtime import trainer as trainers
from autotune.runtime.worker_process import Launch
from autotune.worker import messages

_BUILD_SECONDS = 600.0
_WORKER_CODE = Path(messages.__file__).parents[1] / "building.py"


def refusals(
    plan: Plan, trainer: trainers.Trainer, launch: Launch, progress: Progress
) -> list[Refusal]:
    """Return the errors of building `plan`'s config in a worker. Raises OSError if the worker fails."""
    cached = cache.cache_folder() / "builds" / f"{_key(plan, trainer, launch)}.json"
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):  # ignore a bad cache
        return [_refusal(entry) for entry in json.loads(cached.read_bytes())]
    message = "Building the model with the trainer. The result is cached, and --quick skips this."
    progress.say(message)
    progress.stage("Building the model")
    with scratch_folder() as folder:
        for name, content in plan.files.items():
            Path(folder, name).write_bytes(content)
        for name, file in plan.checkpoint_files.items():
            Path(folder, name).symlink_to(file)
        config = Path(folder, "pipeline.config")
        config.write_bytes(plan.config_text(f"{folder}{os.sep}").encode())
        job = messages.Build(str(config), plan.with_model)
        events = trainers.ask(launch, job, time.monotonic() + _BUILD_SECONDS)
    entries = [vars(event) for event in events]
    found = [_refusal(entry) for entry in entries]
    if not any(refusal.is_trainers_fault for refusal in found):  # Those can clear up: do not cache.
        cache.save(cached, entries, progress)
    return found


def _refusal(entry: dict[str, Any]) -> Refusal:
    fields: dict[str, Any] = entry | {"path": tuple(entry["path"])}
    return Refusal(**fields)


def _key(plan: Plan, trainer: trainers.Trainer, launch: Launch) -> str:
    """Return a hash of everything that the result of a build depends on."""
    stamps = cache.stamps(trainer.description.source_files)
    stamps += cache.stamps([_WORKER_CODE, *plan.checkpoint_files.values()])
    build_inputs = (launch.python, sorted(launch.environment.items()), stamps, plan.config_text())
    digest = hashlib.sha256(repr(build_inputs).encode())
    for content in plan.files.values():
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:24]
