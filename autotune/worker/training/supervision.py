"""Saves, scores and stops a training between its steps, for `autotune train`.

Scoring loads the checkpoint just saved into a second model, so scoring cannot change the weights
being trained. The training loop waits meanwhile, so the two models never compete for a device.
"""

from __future__ import annotations

import os
import signal
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from .. import detections, held_out, messages, runtime
from .loop_watch import LoopWatch
from .score_schedule import ScoreSchedule

_SAVE_EVERY_STEPS = 1000  # as in the Object Detection API's own script


class Supervisor:
    """Decides after each step whether to save a checkpoint, score it, or stop."""

    def __init__(self, job: messages.Train, watch: LoopWatch, emit: messages.Emit) -> None:
        assert job.exchange_dir
        self._job, self._watch, self._emit = job, watch, emit
        self._inference = runtime.module_for_version("inference")
        self._stop_path = os.path.join(job.exchange_dir, messages.STOP_FILE)
        self._detections_path = os.path.join(job.exchange_dir, messages.DETECTIONS_FILE)
        self._schedule = ScoreSchedule(
            job.score_every, watch.first_step, job.steps, job.validation_batches
        )
        self._saved_step, self._saved_at = watch.first_step, time.monotonic()
        self._terminated = False
        self._model: Any = None
        self._records: Any = None
        # A new thread is outside the loop's distribution strategy, summary writer and graph.
        self._thread = ThreadPoolExecutor(1)
        # A shutdown or a job scheduler sends SIGTERM to workers too, which must then save.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))

    def after_step(self, step: int, save: Callable[[], str]) -> None:
        """Save and score if that is due. `save` writes a checkpoint and returns its prefix."""
        watch = self._watch
        if watch.divergence:
            return
        self._stop_if_asked()
        if watch.loss_is_high and not watch.finished:
            return  # The run may be diverging, so these weights are not saved.
        scoring = not watch.finished and self._schedule.is_due(
            step, watch.start_seconds, watch.step_seconds
        )
        unsaved_seconds = time.monotonic() + watch.call_seconds - self._saved_at
        due = unsaved_seconds >= self._job.save_every_seconds
        due |= step // _SAVE_EVERY_STEPS > self._saved_step // _SAVE_EVERY_STEPS
        if not (watch.finished or scoring or due):
            return
        watch.flush()
        with watch.paused():
            self._saved_step, self._saved_at = step, time.monotonic()
            prefix = save()
            self._emit(messages.Saved(step, prefix))
            if scoring:
                self._score(step, prefix)
                self._stop_if_asked()

    def _stop_if_asked(self) -> None:
        if self._terminated or os.path.exists(self._stop_path):
            self._watch.finished = True

    def _score(self, step: int, prefix: str) -> None:
        started = time.monotonic()
        self._emit(messages.Scoring(step))
        try:
            setup_seconds = self._thread.submit(self._detect, prefix).result()
        except Exception as error:  # The driver then trains and scores in separate workers.
            traceback.print_exc()
            self._watch.finished = True
            message = str(error).strip().partition("\n")[0][:200]
            self._emit(messages.Scored(step, f"{type(error).__name__}: {message}"))
            return
        self._emit(messages.Scored(step))
        while os.path.exists(self._detections_path):  # The driver scores the file and deletes it.
            time.sleep(0.01)
        self._schedule.record(step, time.monotonic() - started, setup_seconds)

    def _detect(self, prefix: str) -> float:
        """Write the detections on the validation set, and return the seconds of one-time set-up."""
        started = time.monotonic()
        if self._model is None:
            configs = runtime.read_configs(self._job.config_path)
            _, reader = detections.prepared_for_scoring(configs)
            reader.load_instance_masks = False  # Only boxes are scored.
            self._records = self._inference.Records(reader)
            self._model = self._inference.Checkpoint(configs)
        setup_seconds = time.monotonic() - started
        self._model.restore(prefix)
        seconds: list[float] = []
        scenes = held_out.scenes(self._records, self._model.detect, seconds.append)
        class_ids = detections.label_map_ids(self._records.reader)
        detections.write_scenes(self._detections_path, scenes, class_ids)
        # The first image takes longer than the others, because the graph is optimized then.
        return setup_seconds + (seconds[0] - seconds[-1] if seconds else 0.0)
