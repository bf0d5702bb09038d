"""Runs probes, which are short trainings, on a model that is built once and then reused."""

from __future__ import annotations

import os
import time
import timeit
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from . import detections, messages, runtime
from .averaging import WeightAverage
from .batch_norm import Reestimator
from .divergence import LossWatch
from .warm_model import State, WarmModel, compacted, model_key

_BATCH_NORM_IMAGES = 64  # images used to re-estimate batch norm for the averaged weights
_INPUT_SECONDS = 0.6  # the shortest time for which the input pipeline is timed
_INPUT_BATCHES = 3  # the fewest batches over which it is timed
_TIMED_RUNS = 9
_FED_FIELDS = ("learning_rate", "epsilon")  # optimizer fields that can change without a new graph


class Prober:
    """Runs probes of the first job's model. Later jobs may change its input or learning rate."""

    def __init__(self, model_class: Callable[..., WarmModel]) -> None:
        self._model_class = model_class
        self._built: tuple[WarmModel, Reestimator] | None = None
        self._built_from = b""
        self._initial: State = []

    def run(self, job: messages.Probe, emit: messages.Emit) -> messages.Done:
        """Train up to the job's last step, and then save checkpoints and write detections if asked."""
        configs = runtime.read_configs(job.config_path)
        warm, batch_norm = self._prepare(configs, job, emit)
        initial = self._initial
        if job.resume_from:
            warm.load(job.resume_from)
        else:
            warm.restore(initial)
        step, divergence, average = _train(warm, job, emit)
        peak_bytes = runtime.gpu_peak_bytes()
        emit(messages.Trained(peak_bytes, _input_seconds(warm) if job.times_input else None))
        if divergence or not job.detections_path:
            return messages.Done(divergence=divergence)

        if job.save_to:
            _save(warm, job.save_to, warm.checkpoint_name(step), resumable=True)
        if step != job.final_step:
            if job.earlier_average:
                _include_earlier(average, warm, job.earlier_average, step)
            batch_norm.run(
                average.mean,
                initial,
                lambda: warm.update_batch_norm(warm.next_batch()),
                steps=max(2, _BATCH_NORM_IMAGES // configs["train_config"].batch_size),
            )
            if job.save_to:
                warm.restore([*warm.weights(), *initial[len(average.mean) : -1], np.int64(step)])
                _save(warm, os.path.join(job.save_to, "best"), f"step-{step}", resumable=False)
        images = warm.detect(configs, job.validation_images)
        class_ids = detections.label_map_ids(configs["eval_input_configs"][0])
        detections.write(job.detections_path, _timed(warm, images, emit), class_ids)
        return messages.Done()

    def _prepare(
        self, configs: dict[str, Any], job: messages.Probe, emit: messages.Emit
    ) -> tuple[WarmModel, Reestimator]:
        """Return the model, switched to the job's input. The first job builds the model."""
        # RMSProp's `decay` is a constant of the graph in TF1, but decays the learning rate in TF2.
        key = model_key(configs, _FED_FIELDS if runtime.is_tf1() else (*_FED_FIELDS, "decay"))
        if self._built is None:
            # The seed orders the data, so offset it, or a resumed training would repeat batches.
            warm = self._model_class(configs, job.seed + job.first_step, job.worst_case)
            self._initial = compacted(warm.state())
            self._built, self._built_from = (warm, Reestimator(warm)), key
        if key != self._built_from:
            raise RuntimeError("this worker's model was built from another config")
        warm = self._built[0]
        warm.select_input(configs, job.worst_case, job.first_record)
        weights = self._initial[: len(warm.weight_names)]
        weight_bytes = sum(array.nbytes for array in weights)
        inherited = warm.inherited_steps or None
        emit(
            messages.Built(warm.restored_variables, weight_bytes, inherited, warm.graph_operations)
        )
        return self._built


def _train(
    warm: WarmModel, job: messages.Probe, emit: messages.Emit
) -> tuple[int, str | None, WeightAverage]:
    """Train, and return the last step, a description of any divergence, and the weight average."""
    watch = LossWatch(job.explosion_factor, job.first_step)
    average = WeightAverage(job.first_step)
    step, last_step, spent_seconds = job.first_step, job.until_step, 0.0
    while step < last_step:
        started, steps_taken = time.monotonic(), step - job.first_step
        batch = warm.next_batch()
        input_seconds = time.monotonic() - started
        learning_rate = job.learning_rates[min(steps_taken, len(job.learning_rates) - 1)]
        loss = warm.step(batch, learning_rate, job.epsilon)
        step, seconds = step + 1, time.monotonic() - started
        emit(messages.Step(step, loss, seconds, input_seconds))
        divergence = watch.divergence(step, loss)
        if divergence:
            return step, divergence, average
        if steps_taken:
            spent_seconds += seconds
            seconds_left = min(job.max_train_seconds - spent_seconds, job.stop_at - time.time())
            affordable_steps = max(0, seconds_left) * steps_taken / spent_seconds
            last_step = int(min(job.until_step, step + affordable_steps))
        else:
            runtime.reset_gpu_peak()  # in the first step, cuDNN's autotuning borrows any free memory
        if job.detections_path:
            average.sample(step, last_step, warm.weights)
    return step, None, average


def _include_earlier(average: WeightAverage, warm: WarmModel, prefix: str, step: int) -> None:
    """Mix a `step-N` checkpoint's weights into `average`. This overwrites the model's weights."""

    def saved_weights() -> State:
        warm.load(prefix)
        return warm.weights()

    average.include_earlier(saved_weights, int(prefix.rpartition("-")[2]), step)


def _save(warm: WarmModel, folder: str, name: str, resumable: bool) -> None:
    """Write a checkpoint, and the file that names it as the folder's latest."""
    os.makedirs(folder, exist_ok=True)
    warm.save(os.path.join(folder, name), resumable)
    with open(os.path.join(folder, "checkpoint"), "w") as state:
        state.write(f'model_checkpoint_path: "{name}"\n')


def _input_seconds(warm: WarmModel) -> float:
    """Return the time that the input pipeline alone takes for one batch."""

    def seconds_per_batch(min_batches: int) -> float:
        started, batches = time.monotonic(), 0
        while batches < min_batches or time.monotonic() - started < _INPUT_SECONDS:
            warm.next_batch()
            batches += 1
        return (time.monotonic() - started) / batches

    seconds_per_batch(1)  # this uses up the prefetched batches
    return seconds_per_batch(_INPUT_BATCHES)


def _timed(
    warm: WarmModel, images: Iterable[detections.ImageDetections], emit: messages.Emit
) -> Iterator[detections.ImageDetections]:
    """Yield the images, and then emit the median time of running the model alone on the last one."""
    image = None
    for image in images:
        yield image
    if image:
        seconds = timeit.repeat(lambda: warm.detect_again(image), number=1, repeat=_TIMED_RUNS)
        emit(messages.InferenceTimed(float(np.median(seconds))))
