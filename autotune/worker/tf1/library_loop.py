"""Runs `legacy/train.py` and the evaluation of `legacy/eval.py`, and watches each step."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import tempfile
import threading
from typing import Any
from unittest import mock

import tensorflow.compat.v1 as tf
from object_detection.builders import graph_rewriter_builder, model_builder
from object_detection.legacy import trainer
from object_detection.utils import label_map_util

from .. import messages, record_order, runtime, saved
from ..training.loop_watch import LoopWatch
from ..training.supervision import Supervisor
from . import checkpoints, sessions
from .model import is_bad_loss
from .reader import next_record

_learning = trainer.slim.learning
_library_loop = _learning.train


class _Stop(Exception):
    """Leaves slim's training loop without saving a checkpoint."""


class _Loop:
    """Runs slim's training loop with a step function that reports each loss."""

    def __init__(
        self, job: messages.Train, watch: LoopWatch, supervisor: Supervisor | None
    ) -> None:
        self._job = job
        self._supervisor = supervisor
        self._watch = watch
        self._steps_taken = 0
        self._step = watch.first_step

    def run(self, train_op: Any, **settings: Any) -> Any:
        self._queues, self._summaries = sessions.Queues(), settings["summary_op"]
        settings.update(
            number_of_steps=self._job.steps,
            session_config=sessions.session_config(),
            train_step_fn=self._take_step,
        )
        self._saver = settings["saver"]
        if self._supervisor:  # slim's timer would save even the weights of a diverging run
            settings.update(save_interval_secs=0)
        return _library_loop(train_op, **settings)

    def _take_step(self, session: Any, train_op: Any, step_count: Any, settings: Any) -> Any:
        self._steps_taken += 1
        if self._job.worst_case and self._steps_taken == 3:
            # Reach a long run's peak memory: full queues while the summaries are computed.
            with self._watch.paused():
                self._queues.wait_until_full(session)
            threading.Thread(target=self._summarize, args=(session,), daemon=True).start()
        try:
            loss, _ = _learning.train_step(session, train_op, step_count, settings)
            self._step = int(session.run(step_count))
        except tf.errors.InvalidArgumentError as error:
            if not is_bad_loss(error):
                raise
            loss, self._step = math.nan, self._step + 1
        self._watch.see(self._step, float(loss))
        if self._supervisor:
            prefix = os.path.join(self._job.model_dir, "model.ckpt")
            self._supervisor.after_step(
                self._step, lambda: str(self._saver.save(session, prefix, self._step))
            )
        if self._watch.divergence or (self._supervisor and self._watch.finished):
            raise _Stop
        return loss, self._watch.finished

    def _summarize(self, session: Any) -> None:
        with contextlib.suppress(tf.errors.OpError, RuntimeError):  # the run may end first
            session.run(self._summaries)


def train(job: messages.Train, emit: messages.Emit) -> messages.Done:
    """Run `legacy/train.py` itself, until the job's last step or until it is told to stop."""
    from object_detection.legacy import train as script  # its flags clash with other scripts'

    watch = LoopWatch(job, saved.resumed_step(job), emit)
    if not watch.finished:
        script.FLAGS(
            ["train.py", "--train_dir", job.model_dir, "--pipeline_config_path", job.config_path]
        )
        supervisor = Supervisor(job, watch, emit) if job.exchange_dir else None
        watched = mock.patch.object(_learning, "train", _Loop(job, watch, supervisor).run)
        # The script would overwrite a pipeline.config in the folder, which may be the user's own.
        no_copy = mock.patch.object(script.tf.gfile, "Copy")
        with_worst_case = record_order.with_worst_case(job.worst_case)
        with watched, no_copy, with_worst_case, checkpoints.counted(), contextlib.suppress(_Stop):
            script.main(None)
        emit(messages.Trained(runtime.gpu_peak_bytes()))
        if not watch.finished:
            raise ValueError("the records ran out. Remove num_epochs from train_input_reader")
    return messages.Done(watch.divergence, tf.train.latest_checkpoint(job.model_dir))


def evaluate(job: messages.Evaluate) -> messages.Done:
    """Run the evaluation of `legacy/eval.py` once over the records, with COCO's metrics."""
    from object_detection.legacy import evaluator

    configs = runtime.read_configs(job.config_path)
    eval_config, reader = configs["eval_config"], configs["eval_input_configs"][0]
    eval_config.metrics_set[:] = [runtime.COCO_METRICS]
    eval_config.max_evals, eval_config.num_examples = 1, 2**31 - 1
    eval_config.num_visualizations, eval_config.export_path = 0, ""
    reader.num_epochs, reader.sample_1_of_n_examples = 1, job.every
    rewriter = configs.get("graph_rewriter_config")
    prefix = job.checkpoint or tf.train.latest_checkpoint(job.model_dir)
    use_checkpoint = mock.patch.object(tf.train, "latest_checkpoint", return_value=prefix)
    with tempfile.TemporaryDirectory() as summaries, use_checkpoint:
        metrics = evaluator.evaluate(
            lambda: next_record(reader),
            functools.partial(model_builder.build, configs["model"], is_training=False),
            eval_config,
            label_map_util.create_categories_from_labelmap(reader.label_map_path),
            job.model_dir,
            summaries,
            graph_rewriter_builder.build(rewriter, is_training=False) if rewriter else None,
        )
    return runtime.done_with_aps(metrics)
