"""Run probes on one warm shape."""

from __future__ import annotations

import time
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from object_detection import inputs

from . import batch_norm, messages, runtime, worst_case
from .detections import Detector
from .divergence import LossWatch
from .warm_model import State, WarmModel, seeded_model

# Weights are averaged over the last part of a probe before they are scored. At a held peak rate
# the last step's weights are a noisy draw, and their mean stands in for the schedule's cooling.
_AVERAGED_SHARE = 0.2
_AVERAGED_SAMPLES = 8
_BATCH_NORM_IMAGES = 64


def rate_at(job: messages.Probe, step: int) -> float:
    warmed_up = min(1.0, (step + 1) / max(job.warmup_steps, 1))
    return job.learning_rate * warmed_up / (1.0 + job.decay * step)


class Prober:
    """The first job fixes the shape and the optimizer. Later ones may differ in all else."""

    def __init__(self) -> None:
        self._warm: WarmModel | None = None
        self._detector: Detector | None = None
        self._initial: dict[int, State] = {}
        self._datasets: dict[bytes, Any] = {}
        self._input_key = b""
        self._batches: Any = None
        self._strategy: Any = None

    def run(self, job: messages.Probe, emit: Callable[[messages.Event], None]) -> messages.Done:
        configs = runtime.read_configs(job.config_path)
        warm = self._warm or self._build(configs, job)
        self._select_input(warm.model, configs, job)
        if job.seed not in self._initial:
            self._initial[job.seed] = warm.initial_state(job.seed)
        emit(messages.Built(warm.restored_variables))

        state, opening = (
            _load(job.resume_from) if job.resume_from else (self._initial[job.seed], [])
        )
        warm.restore(state)
        watch = LossWatch(job.explosion_factor, opening)
        divergence, weights = self._train(warm, job, int(state[-1]), watch, emit)
        emit(messages.Trained(runtime.gpu_peak_bytes()))
        if divergence:
            return messages.Done(divergence=divergence)
        if job.save_to:
            with open(job.save_to, "wb") as file:
                np.savez(file, *warm.state(), opening=watch.opening)
        if job.detections_path:
            batch_norm.reestimate(
                warm,
                weights,
                self._initial[job.seed],
                lambda: warm.step(next(self._batches), 0.0, job.epsilon),
                steps=max(2, _BATCH_NORM_IMAGES // configs["train_config"].batch_size),
            )
            self._detector = self._detector or Detector(
                warm.model, configs, job.max_held_out_images
            )
            self._detector.write(job.detections_path)
        return messages.Done()

    def _build(self, configs: dict[str, Any], job: messages.Probe) -> WarmModel:
        several_gpus = len(tf.config.experimental.list_logical_devices("GPU")) > 1
        self._strategy = (
            tf.distribute.MirroredStrategy() if several_gpus else tf.distribute.get_strategy()
        )
        with self._strategy.scope():
            model = seeded_model(configs["model"], job.seed)
        self._select_input(model, configs, job)
        self._warm = WarmModel(model, configs, self._strategy, self._batches)
        self._initial[job.seed] = self._warm.state()
        return self._warm

    def _select_input(self, model: Any, configs: dict[str, Any], job: messages.Probe) -> None:
        """Only one reader runs at a time, so that only one holds buffers."""
        train_config, reader = configs["train_config"], configs["train_input_config"]
        parts = [reader, *train_config.data_augmentation_options]
        key = b"|".join(part.SerializeToString() for part in parts) + repr(job.worst_case).encode()
        if key == self._input_key:
            return

        def dataset(context: Any = None) -> Any:
            batches = inputs.train_input(
                train_config, reader, configs["model"], model=model, input_context=context
            )
            return runtime.quick_to_close(batches.repeat())

        def distributed(_autograph: bool) -> Any:
            if self._strategy.num_replicas_in_sync == 1:
                return dataset()
            return self._strategy.experimental_distribute_datasets_from_function(dataset)

        self._batches = None
        if key not in self._datasets:
            with worst_case.first(job.worst_case):
                self._datasets[key] = runtime.without_autograph(distributed)
        self._batches, self._input_key = iter(self._datasets[key]), key

    def _train(
        self,
        warm: WarmModel,
        job: messages.Probe,
        first_step: int,
        watch: LossWatch,
        emit: Callable[[messages.Event], None],
    ) -> tuple[str | None, State]:
        """Returns the divergence, if any, and the weights to score."""
        spacing = max(1, int(job.until_step * _AVERAGED_SHARE / _AVERAGED_SAMPLES))
        mean: State = []
        samples, spent_seconds = 0, 0.0
        for step in range(first_step + 1, job.until_step + 1):
            started = time.monotonic()
            batch = next(self._batches)
            input_seconds = time.monotonic() - started
            loss = warm.step(batch, rate_at(job, step - 1), job.epsilon)
            seconds = time.monotonic() - started
            emit(messages.Step(step, loss, seconds, input_seconds))
            divergence = watch.divergence(step, loss)
            if divergence:
                return divergence, []
            if step == first_step + 1:
                runtime.reset_gpu_peak()  # cuDNN's autotuning borrows whatever is free
            else:
                spent_seconds += seconds
            left = job.until_step - step
            if (
                job.detections_path
                and left % spacing == 0
                and left <= job.until_step * _AVERAGED_SHARE
            ):
                samples += 1
                weights = [variable.numpy() for variable in warm.weights]
                mean = [m + (w - m) / samples for m, w in zip(mean, weights)] if mean else weights
            if spent_seconds > job.max_train_seconds:
                break
        return None, mean or [variable.numpy() for variable in warm.weights]


def _load(path: str) -> tuple[State, list[float]]:
    with np.load(path) as saved:
        state = [saved[f"arr_{index}"] for index in range(len(saved.files) - 1)]
        return state, saved["opening"].tolist()
