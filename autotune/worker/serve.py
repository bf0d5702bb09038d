"""The worker's main loop, which runs jobs one after another until the driver goes away."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import threading
import traceback
from typing import BinaryIO, Callable

from . import messages


def serve(jobs: BinaryIO, events: BinaryIO) -> None:
    """Import TensorFlow, and then answer each job with its events. This never returns."""

    def emit(event: messages.Event) -> None:
        events.write(messages.encode(event))
        events.flush()

    inbox: queue.Queue[messages.Job] = queue.Queue()
    threading.Thread(target=_read_jobs, args=(jobs, inbox), daemon=True).start()
    try:
        gc.disable()
        from . import compat

        compat.choose_keras()

        from . import runtime, saved

        gpu_count = runtime.start()
        handlers = _handlers()
        # Imported objects live for ever, so spare the garbage collector from walking them.
        gc.freeze()
        gc.enable()
        emit(messages.Ready(gpu_count))
        while True:
            job = inbox.get()
            if type(job) not in handlers:
                raise RuntimeError("the driver sent a line that is not a job")
            try:
                emit(handlers[type(job)](job, emit))
            except saved.Refusal as refusal:
                emit(messages.Done(refusal=str(refusal)))
    except Exception as error:
        # TensorFlow's state is unknown after a failure, so the worker exits.
        with contextlib.suppress(OSError):  # the log's disk may be full
            traceback.print_exc()
        emit(messages.Failed.of(error))
    finally:
        os._exit(1)


def _handlers() -> dict[type, Callable[..., messages.Done]]:
    """Return the function that runs each type of job. `runtime.start` must have been called."""
    from . import runtime

    model = runtime.module_for_version("model")
    from . import describe, footprint, model_jobs, probing

    library_loop = runtime.module_for_version("library_loop")
    loaded = model_jobs.LoadedModel()
    return {
        messages.Probe: probing.Prober(model.Model).run,
        messages.Train: library_loop.train,
        messages.Evaluate: lambda job, _emit: library_loop.evaluate(job),
        messages.Load: loaded.load,
        messages.DetectValidationSet: loaded.detect_validation_set,
        messages.DetectPhoto: loaded.detect_photo,
        messages.Export: loaded.export,
        messages.Weigh: footprint.weigh,
        messages.Describe: describe.describe,
        messages.Fetch: describe.fetch,
        messages.Build: _build,
        messages.CheckGpus: runtime.check_gpus,
    }


def _build(job: messages.Build, emit: messages.Emit) -> messages.Done:
    from . import building  # imported late, so that other jobs do not wait for its imports

    return building.build(job, emit)


def _read_jobs(jobs: BinaryIO, inbox: queue.Queue[messages.Job]) -> None:
    """Queue the jobs, and exit when the pipe closes, as it does even if the driver gets SIGKILL."""
    for line in jobs:
        inbox.put(messages.decode(line))
    os._exit(0)
