"""Run the library's loops as `model_main_tf2.py` does, and watch them from outside their graphs."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable
from unittest import mock

import tensorflow as tf
from object_detection import inputs, model_lib_v2

from .. import messages, runtime, worst_case
from ..loop_watch import LoopWatch

# In some releases `compat.v1.compat.v2`, which the loop calls, is a copy of `compat.v2`.
_LOOPS_TF = model_lib_v2.tf.compat.v2


class _Stop(Exception):
    """The way out of the library's loops."""


# A stopped loop's frames are kept to the end of the process, as closing its iterator is slow.
_stopped: list[_Stop] = []


def _steps_per_call(steps: int, at_most: int) -> int:
    """The loop overshoots unless its steps per call divide the steps that are left."""
    return next(size for size in range(at_most, 0, -1) if steps % size == 0)


class _Observer:
    """Sees each loss as the loop writes its summary, which is before any checkpoint of it."""

    def __init__(self, watch: LoopWatch, steps_per_call: int) -> None:
        self._watch = watch
        # Steps are counted here, as a "full" fine-tuning checkpoint makes the library's count jump.
        self._steps = itertools.count(watch.first_step + steps_per_call, steps_per_call)
        self._write_scalar = _LOOPS_TF.summary.scalar
        self._create_manager = _LOOPS_TF.train.CheckpointManager
        self.manager: Any = None

    def create_manager(self, *args: Any, **kwargs: Any) -> Any:
        self.manager = self._create_manager(*args, **kwargs)
        return self.manager

    def write_scalar(self, name: str, value: Any, step: Any = None, **kwargs: Any) -> Any:
        written = self._write_scalar(name, value, step=step, **kwargs)
        if name == "Loss/total_loss" and tf.executing_eagerly():
            self._watch.see(next(self._steps), float(value))
        elif name == "learning_rate" and self._watch.finished:  # a step's last summary
            _stopped.append(_Stop())
            raise _stopped[-1]
        return written


def _saved_step(model_dir: str) -> int:
    latest = tf.train.latest_checkpoint(model_dir)
    return int(tf.train.load_variable(latest, "step/.ATTRIBUTES/VARIABLE_VALUE")) if latest else 0


def train(job: messages.Train, emit: Callable[[messages.Event], None]) -> messages.Done:
    watch = LoopWatch(job, _saved_step(job.model_dir), emit)
    if watch.finished:
        return messages.Done(checkpoint=tf.train.latest_checkpoint(job.model_dir))

    steps_per_call = _steps_per_call(job.steps - watch.first_step, job.max_steps_per_call)
    observer = _Observer(watch, steps_per_call)
    summaries = mock.patch.object(_LOOPS_TF.summary, "scalar", observer.write_scalar)
    managers = mock.patch.object(_LOOPS_TF.train, "CheckpointManager", observer.create_manager)
    with summaries, managers, worst_case.first(
        job.worst_case
    ), tf.distribute.MirroredStrategy().scope():
        with contextlib.suppress(_Stop):
            model_lib_v2.train_loop(
                pipeline_config_path=job.config_path,
                model_dir=job.model_dir,
                train_steps=job.steps,
                num_steps_per_iteration=steps_per_call,
            )
        if not watch.divergence:
            observer.manager.save()  # the library never saves at the end
    emit(messages.Trained(runtime.gpu_peak_bytes()))
    return messages.Done(watch.divergence, observer.manager.latest_checkpoint)


def evaluate(job: messages.Evaluate) -> messages.Done:
    """COCO's metrics are added to whichever the config asks for."""
    metrics: dict[str, Any] = {}
    evaluate_once, eval_input = model_lib_v2.eager_eval_loop, inputs.eval_input

    def evaluate_and_stop(*args: Any, **kwargs: Any) -> None:
        metrics.update(evaluate_once(*args, **kwargs))
        raise _Stop

    asked = runtime.read_configs(job.config_path)["eval_config"].metrics_set
    coco = "" if runtime.COCO_METRICS in asked else f"metrics_set: '{runtime.COCO_METRICS}'"
    once = mock.patch.object(model_lib_v2, "eager_eval_loop", evaluate_and_stop)
    quick = mock.patch.object(
        inputs, "eval_input", lambda **kwargs: runtime.quick_to_close(eval_input(**kwargs))
    )
    with once, quick, contextlib.suppress(_Stop):
        model_lib_v2.eval_continuously(
            pipeline_config_path=job.config_path,
            # Figures for each class need a patched pycocotools, and are not shown.
            config_override=f"eval_config {{ {coco} include_metrics_per_category: false }}",
            sample_1_of_n_eval_examples=job.every,
            model_dir=job.model_dir,
            checkpoint_dir=job.model_dir,
            timeout=0,
        )
    return runtime.scored(metrics)
