"""Runs the training and evaluation loops of `model_main_tf2.py`, and watches them from outside."""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import Any, Callable, Iterator
from unittest import mock

import tensorflow as tf
from object_detection import inputs, model_lib_v2
from object_detection.builders import optimizer_builder

from .. import messages, record_order, runtime, saved
from ..training.loop_watch import LoopWatch
from ..training.supervision import Supervisor

# In some releases `compat.v1.compat.v2`, which the loop calls, is a copy of `compat.v2`.
_LOOPS_TF = model_lib_v2.tf.compat.v2
_LIBRARY_SUMMARY_EVERY_STEPS = 100
_build_optimizer = optimizer_builder.build


class _Stop(Exception):
    """Leaves one of the Object Detection API's loops."""


# Keeping the exception keeps the stopped loop's dataset iterator alive, which is slow to close.
_stopped: list[_Stop] = []


class _Observer:
    """Replaces `train_loop`'s summary and checkpoint functions, to see each loss before any save."""

    def __init__(
        self, watch: LoopWatch, steps_per_call: int, supervisor: Supervisor | None
    ) -> None:
        self._watch = watch
        self._supervisor = supervisor
        # Steps are counted here, because a "full" fine-tuning checkpoint changes the loop's count.
        self._steps = itertools.count(watch.first_step + steps_per_call, steps_per_call)
        self._summary_every = steps_per_call * -(-_LIBRARY_SUMMARY_EVERY_STEPS // steps_per_call)
        # A run without a supervisor measures peak memory, so it writes summaries on its first step.
        self._first_summary = watch.first_step % (
            steps_per_call if supervisor else self._summary_every
        )
        self._write_scalar = _LOOPS_TF.summary.scalar
        self._record_if = _LOOPS_TF.summary.record_if
        self._create_manager = _LOOPS_TF.train.CheckpointManager
        self._scalar_names: set[str] = set()
        self._step_count: Any = None
        self.save: Callable[[], str] = str  # `create_manager` replaces this placeholder

    def create_manager(self, checkpoint: Any, *args: Any, **kwargs: Any) -> Any:
        manager = self._create_manager(checkpoint, *args, **kwargs)
        self.save, self._step_count = manager.save, checkpoint.step
        if self._supervisor:  # Disable the loop's saves: its first checkpoint has no weights.
            manager.save = lambda: None
        return manager

    def record_if(self, _every_call: Any) -> Any:
        """Write summaries about every 100 steps, as `model_main_tf2.py` does, not on every call."""
        return self._record_if(
            lambda: (
                self._step_count is not None
                and self._step_count % self._summary_every == self._first_summary
            )
        )

    def write_scalar(self, name: str, value: Any, step: Any = None, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():
            return self._write_scalar(name, value, step=step, **kwargs)
        # Evaluating the `record_if` condition for each scalar would add milliseconds to a step.
        if int(self._step_count.numpy()) % self._summary_every == self._first_summary:
            self._write_scalar(name, value, step=step, **kwargs)
        if name == "Loss/total_loss":
            self._see(next(self._steps), float(value))
        elif name == "steps_per_sec" and name in self._scalar_names:  # a whole call has run by now
            self._watch.require_a_loss()
        self._scalar_names.add(name)
        return None

    def _see(self, step: int, loss: float) -> None:
        self._watch.see(step, loss)
        if self._supervisor:
            self._supervisor.after_step(step, self.save)
        if self._watch.finished:
            _stopped.append(_Stop())
            raise _stopped[-1]


def train(job: messages.Train, emit: messages.Emit) -> messages.Done:
    """Run `train_loop`, until the job's last step or until it is told to stop."""
    watch = LoopWatch(job, saved.resumed_step(job), emit)
    if watch.finished:
        return messages.Done(checkpoint=tf.train.latest_checkpoint(job.model_dir))

    supervisor = Supervisor(job, watch, emit) if job.exchange_dir else None
    stride = math.gcd(job.steps - watch.first_step, job.score_every or 0)
    # A call's steps must divide `stride`, or the loop would pass the last step or a step to score.
    steps_per_call = next(n for n in range(job.max_steps_per_call, 0, -1) if stride % n == 0)
    observer = _Observer(watch, steps_per_call, supervisor)
    scalars = mock.patch.object(_LOOPS_TF.summary, "scalar", observer.write_scalar)
    manager = mock.patch.object(_LOOPS_TF.train, "CheckpointManager", observer.create_manager)
    summaries = mock.patch.object(_LOOPS_TF.summary, "record_if", observer.record_if)
    with_worst_case = record_order.with_worst_case(job.worst_case)
    with tf.distribute.MirroredStrategy().scope(), scalars, manager, summaries, with_worst_case:
        with contextlib.suppress(_Stop):
            model_lib_v2.train_loop(
                pipeline_config_path=job.config_path,
                model_dir=job.model_dir,
                train_steps=job.steps,
                num_steps_per_iteration=steps_per_call,
            )
        watch.require_a_loss()
        if not watch.divergence and not supervisor:
            observer.save()  # `train_loop` never saves at the end
    emit(messages.Trained(runtime.gpu_peak_bytes()))
    return messages.Done(watch.divergence, tf.train.latest_checkpoint(job.model_dir))


def _optimizer_for_evaluation(*args: Any, **kwargs: Any) -> Any:
    """Build the optimizer with a `swap_weights` that works outside a distribution strategy."""
    optimizer, rates = _build_optimizer(*args, **kwargs)

    def use_averages() -> None:
        for weight, average in zip(optimizer._model_weights, optimizer._average_weights):
            weight.assign(average)

    optimizer.swap_weights = use_averages
    return optimizer, rates


@contextlib.contextmanager
def _raising_failed_steps() -> Iterator[None]:
    """Raise an evaluation step's error, which the loop would mistake for the end of the data."""
    strategy_class, errors = type(tf.distribute.get_strategy()), []
    run = strategy_class.run

    def run_and_keep_error(*args: Any, **kwargs: Any) -> Any:
        try:
            return run(*args, **kwargs)
        except Exception as error:
            errors.append(error)
            raise

    try:
        with mock.patch.object(strategy_class, "run", run_and_keep_error):
            yield
    finally:
        if errors:
            raise errors[0] from None


def evaluate(job: messages.Evaluate) -> messages.Done:
    """Run `eval_continuously` on one checkpoint, adding COCO's metrics to those in the config."""
    metrics: dict[str, Any] = {}
    evaluate_once, eval_input = model_lib_v2.eager_eval_loop, inputs.eval_input

    def evaluate_and_stop(*args: Any, **kwargs: Any) -> None:
        with _raising_failed_steps():
            metrics.update(evaluate_once(*args, **kwargs))
        raise _Stop

    asked = runtime.read_configs(job.config_path)["eval_config"].metrics_set
    coco = "" if runtime.COCO_METRICS in asked else f"metrics_set: '{runtime.COCO_METRICS}'"
    batch = "batch_size: 1" if job.one_at_a_time else ""
    once = mock.patch.object(model_lib_v2, "eager_eval_loop", evaluate_and_stop)
    no_autotuner = mock.patch.object(
        inputs, "eval_input", lambda **kwargs: runtime.without_autotuner(eval_input(**kwargs))
    )
    prefix = job.checkpoint or tf.train.latest_checkpoint(job.model_dir)
    use_checkpoint = mock.patch.object(
        model_lib_v2.tf.train, "checkpoints_iterator", return_value=[prefix]
    )
    averages = mock.patch.object(optimizer_builder, "build", _optimizer_for_evaluation)
    with once, no_autotuner, use_checkpoint, averages, contextlib.suppress(_Stop):
        model_lib_v2.eval_continuously(
            pipeline_config_path=job.config_path,
            # Per-category metrics need a patched pycocotools, and autotune does not use them.
            config_override=f"eval_config {{ {coco} {batch} include_metrics_per_category: false }}",
            sample_1_of_n_eval_examples=job.every,
            model_dir=job.model_dir,
            checkpoint_dir=job.model_dir,
            timeout=0,
        )
    return runtime.done_with_aps(metrics)
