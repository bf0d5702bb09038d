"""Train one config to its end on one thread, in the built-in trainer's process.

The command line holds a `Job` as JSON. Detections and `figures.json` are written to the job's
folder. Seconds are the process's own CPU time, so other load on the machine adds little.
"""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autotune.worker import compat, detections
from autotune.worker.batch_norm import Reestimator
from autotune.worker.divergence import LossWatch

_EXPLOSION_FACTOR = 10.0
_MAX_SCORED_IMAGES = 200
_BATCH_NORM_IMAGES = 64
_AVERAGED_FRACTION, _AVERAGED_SAMPLES = 0.2, 8
_LOSS_WINDOW = 20


@dataclass(frozen=True)
class Job:
    """One training to run. If `rung_steps` is None, the training is timed but never scored."""

    config_path: str
    test_records: str
    folder: str
    seed: int
    rung_steps: list[int] | None


def exact_mean(values: Sequence[Any]) -> Any:
    """Average in float64, since a frozen layer is recognised by weights that stay exactly the same."""
    return np.mean(values, axis=0, dtype=np.float64).astype(values[0].dtype)


class _Training:
    def __init__(self, job: Job) -> None:
        import tensorflow as tf
        from object_detection.builders import optimizer_builder

        from autotune.worker import runtime
        from autotune.worker.tf2.model import Model

        self.job, self.configs = job, runtime.read_configs(job.config_path)
        self.model = Model(self.configs, job.seed, None)
        self.initial_state = list(self.model.state())
        self.batch_norm = Reestimator(self.model)
        optimizer = self.configs["train_config"].optimizer
        chosen = getattr(optimizer, optimizer.WhichOneof("optimizer"))
        self.epsilon, self.decay = getattr(chosen, "epsilon", None), getattr(chosen, "decay", 0.0)
        self.step_count = tf.Variable(0, dtype=tf.int64)
        _, (schedule,) = optimizer_builder.build(optimizer, global_step=self.step_count)
        self.schedule = tf.function(schedule)
        self.losses: list[float] = []
        self.step_seconds: list[float] = []
        self.watch = LossWatch(_EXPLOSION_FACTOR)
        self.divergence: str | None = None

    def train_until(self, last_step: int) -> list[Any]:
        """Train under the config's own schedule, and return the mean of the latest weights."""
        spacing = max(1, int(last_step * _AVERAGED_FRACTION / _AVERAGED_SAMPLES))
        samples = []
        for step in range(len(self.losses) + 1, last_step + 1):
            started = time.process_time()
            self.step_count.assign(step - 1)
            learning_rate = float(self.schedule()) / (1 + self.decay * (step - 1))
            self.losses.append(self._step(learning_rate))
            self.step_seconds.append(time.process_time() - started)
            if divergence := self.watch.divergence(step, self.losses[-1]):
                self.divergence = divergence
                return []
            if last_step - step in range(0, spacing * _AVERAGED_SAMPLES + 1, spacing):
                samples.append(self.model.weights())
        return [exact_mean(values) for values in zip(*samples, strict=True)]

    def _step(self, learning_rate: float) -> float:
        return self.model.step(self.model.next_batch(), learning_rate, self.epsilon)

    def _update_batch_norm(self) -> None:
        self.model.update_batch_norm(self.model.next_batch())

    def score_as_probe(self, weights: list[Any], name: str) -> None:
        """Score averaged weights with fresh batch-norm statistics, and leave the training as it was."""
        state = list(self.model.state())
        steps = max(2, _BATCH_NORM_IMAGES // self.configs["train_config"].batch_size)
        self.batch_norm.run(weights, self.initial_state, self._update_batch_norm, steps)
        self._write(name, self.model.detect(self.configs, _MAX_SCORED_IMAGES))
        self.model.restore(state)

    def score_as_trained(self) -> None:
        """Score the last weights with their own batch-norm statistics, as a user would."""
        from autotune.worker import runtime
        from autotune.worker.tf2.detector import Detector

        self._write("validation", self.model.detect(self.configs, _MAX_SCORED_IMAGES))
        configs = runtime.read_configs(self.job.config_path)
        reader = configs["eval_input_configs"][0].tf_record_input_reader
        reader.input_path[:] = [self.job.test_records]
        self._write("test", Detector(self.model._model, configs, _MAX_SCORED_IMAGES))

    def _write(self, name: str, found: Any) -> None:
        detections.write(str(Path(self.job.folder, f"{name}.npz")), found)

    def recent_loss(self) -> float:
        return round(float(np.mean(self.losses[-_LOSS_WINDOW:])), 4)


def main(job: Job) -> None:
    compat.choose_keras()
    from autotune.worker import fast_kernels, runtime

    runtime.start()
    if is_scored := job.rung_steps is not None:  # A timed training must cost what a user's does.
        fast_kernels.install()
    training = _Training(job)
    startup_seconds = time.process_time()
    rungs = []
    for step in job.rung_steps or ():
        weights = training.train_until(step)
        if training.divergence:
            break
        started = time.process_time()
        training.score_as_probe(weights, f"rung-{step}")
        seconds = round(time.process_time() - started, 1)
        rungs.append({"step": step, "loss": training.recent_loss(), "scoring_seconds": seconds})
    if not training.divergence:
        training.train_until(training.configs["train_config"].num_steps)
    if is_scored and not training.divergence:
        training.score_as_trained()
    figures = {
        "startup_seconds": round(startup_seconds, 1),
        "step_seconds": round(float(np.median(training.step_seconds)), 4),
        "steps_trained": len(training.losses),
        "divergence": training.divergence,
        "final_loss": None if training.divergence else training.recent_loss(),
        "rungs": rungs,
    }
    Path(job.folder, "figures.json").write_text(json.dumps(figures), encoding="utf-8")


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])))
