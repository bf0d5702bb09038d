"""Builds a config with the Object Detection API's builders, and reports each error and its block.

The input pipeline runs on a few records. The model is only traced, so a large one needs little
memory.
"""

from __future__ import annotations

import contextlib
import functools
import io
import traceback
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow as tf
from object_detection import eval_util, inputs, model_lib
from object_detection.builders import model_builder, optimizer_builder, preprocessor_builder
from object_detection.utils import label_map_util

from . import messages, offline, runtime

_BATCHES_READ = 4
_BLOCKS = {
    "model": "model",
    "train_config": "train_config",
    "train_input_config": "train_input_reader",
    "eval_config": "eval_config",
}
_AUGMENTATIONS = ("train_config", "data_augmentation_options")
_CHECKPOINT = ("train_config", "fine_tune_checkpoint")


class _Traced(BaseException):
    """Aborts tf.function after one trace. It would trace twice, as the first creates variables."""


class _Build:
    """Builds the parts of one config in turn, emitting an event for each that fails."""

    def __init__(self, job: messages.Build, emit: messages.Emit) -> None:
        self._job, self._emit = job, emit
        self._configs = runtime.read_configs(job.config_path)
        self._blocks = [
            block for key, name in _BLOCKS.items() for block in _walk(self._configs[key], [name])
        ]
        self._refusal_count = 0

    @contextlib.contextmanager
    def _part(self, *path: str | int, advice: Callable[[], list[str]] = list) -> Iterator[None]:
        """Catch an error, and blame the config block at `path`, or a deeper one in the traceback.

        `advice` is called after an error, and returns values that would work for the setting.
        """
        try:
            yield
        except (Exception, offline.WouldDownload) as error:
            traceback.print_exc()
            self._refusal_count += 1
            frames = [frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)]
            maps = (local["feature_maps"] for local in frames if "feature_maps" in local)
            refused = messages.Refused(
                path=max(self._blamed(frames), list(path), key=len),
                error_type=type(error).__name__,
                message=str(getattr(error, "message", error))[-4000:],
                choices=advice(),
                feature_maps=next((len(m) for m in maps if isinstance(m, list)), None),
            )
            self._emit(refused)

    def _blamed(self, frames: list[dict[str, Any]]) -> list[str | int]:
        """Return the path of the deepest config block among the failing builder's locals."""
        for local in reversed(frames):
            if local.get("self") is self:
                break
            local_ids = set(map(id, local.values()))
            paths = [path for path, block in self._blocks if id(block) in local_ids]
            if paths:
                return max(paths, key=len)
        return []

    def run(self) -> None:
        train_config = self._configs["train_config"]
        self._build_evaluators()
        with self._part("train_config", "optimizer"):
            optimizer_builder.build(train_config.optimizer)
        earlier_refusals = self._refusal_count
        for index, step in enumerate(train_config.data_augmentation_options):
            with self._part(*_AUGMENTATIONS, index):
                preprocessor_builder.build(step)
        if not self._job.with_model:
            return
        with self._part("model"):
            model = model_builder.build(self._configs["model"], True, add_summaries=False)
        if self._refusal_count == earlier_refusals:
            dataset = self._tested_dataset(model)
        if self._refusal_count == earlier_refusals:
            with self._part("model"):
                self._trace(model, dataset)
        if self._refusal_count == earlier_refusals and train_config.fine_tune_checkpoint:
            other_types = functools.partial(self._types_that_load, model)
            with self._part(*_CHECKPOINT, advice=other_types):
                self._restore(model, train_config.fine_tune_checkpoint_type)

    def _build_evaluators(self) -> None:
        eval_config, known = self._configs["eval_config"], set(eval_util.EVAL_METRICS_CLASS_DICT)
        label_map = getattr(self._configs.get("eval_input_config"), "label_map_path", "")
        if not label_map:
            return
        legacy_metrics: set[str] = set()
        if runtime.is_tf1():
            with contextlib.suppress(ImportError):  # It needs tf.contrib.
                from object_detection.legacy import evaluator

                legacy_metrics = set(evaluator.EVAL_METRICS_CLASS_DICT) - known
        if legacy_metrics.intersection(eval_config.metrics_set):
            return
        with self._part("eval_config", advice=lambda: sorted(known)):
            categories = label_map_util.create_categories_from_labelmap(label_map)
            options = eval_util.evaluator_options_from_eval_config(eval_config)
            for scorer in eval_util.get_evaluators(eval_config, categories, options):
                if type(scorer).__name__ == "CocoDetectionEvaluator":
                    _score_a_box(scorer, categories[0]["id"])

    def _tested_dataset(self, model: Any) -> Any:
        """Return the training dataset. If reading it fails, find the first augmentation to blame."""
        steps = self._configs["train_config"].data_augmentation_options
        with contextlib.suppress(Exception):
            return self._read_batches(model, len(steps))
        earlier_refusals, dataset = self._refusal_count, None
        for count in range(len(steps) + 1):
            if self._refusal_count == earlier_refusals:
                path = (*_AUGMENTATIONS, count - 1) if count else ("train_input_reader",)
                with self._part(*path):
                    dataset = self._read_batches(model, count)
        return dataset

    def _read_batches(self, model: Any, augmentations: int) -> Any:
        """Read a few batches with only the first `augmentations` options, and return the dataset."""
        configs = self._configs
        train_config = type(configs["train_config"])()
        train_config.CopyFrom(configs["train_config"])
        del train_config.data_augmentation_options[augmentations:]
        reader = configs["train_input_config"]
        dataset = runtime.without_autograph(
            lambda _: inputs.train_input(train_config, reader, configs["model"], model=model)
        )
        dataset = runtime.without_autotuner(dataset.take(_BATCHES_READ))
        if runtime.is_tf1():
            batches = tf.compat.v1.data.make_initializable_iterator(dataset)
            batch = batches.get_next()
            with tf.compat.v1.Session() as session:
                session.run([batches.initializer, tf.compat.v1.tables_initializer()])
                for _ in range(_BATCHES_READ):
                    session.run(batch)
        else:
            for _ in dataset:
                pass
        return dataset

    def _trace(self, model: Any, dataset: Any) -> None:
        """Trace prediction, loss and post-processing, as the evaluation does."""

        def evaluate(features: Any, labels: Any) -> None:
            unpad = self._configs["train_config"].unpad_groundtruth_tensors
            model_lib.provide_groundtruth(model, model_lib.unstack_batch(labels, unpad))
            shape = features["true_image_shape"]
            predicted = model.predict(features["image"], shape, **model.get_side_inputs(features))
            model.loss(predicted, shape)
            model.postprocess(predicted, shape)
            raise _Traced

        model._is_training = False
        with contextlib.suppress(_Traced):
            if runtime.is_tf1():
                evaluate(*tf.compat.v1.data.make_initializable_iterator(dataset).get_next())
            runtime.without_autograph(
                lambda autograph: tf.function(evaluate, autograph=autograph).get_concrete_function(
                    *dataset.element_spec
                )
            )

    def _restore(self, model: Any, kind: str) -> None:
        settings = self._configs["train_config"]
        if runtime.is_tf1():
            from object_detection.utils import variables_helper

            from .tf1 import checkpoints

            wanted = model.restore_map(kind, settings.load_all_detection_checkpoint_vars)
            with checkpoints.counted():
                variables_helper.get_variables_available_in_checkpoint(
                    wanted, settings.fine_tune_checkpoint, include_global_step=False
                )
        else:
            status = tf.train.Checkpoint(**model.restore_from_objects(kind)).restore(
                settings.fine_tune_checkpoint
            )
            status.expect_partial()
            # With this option off, training restores before variables exist, and checks nothing.
            if getattr(settings, "run_fine_tune_checkpoint_dummy_computation", True):
                status.assert_existing_objects_matched()

    def _types_that_load(self, model: Any) -> list[str]:
        loading = []
        for kind in ("detection", "classification"):
            with contextlib.suppress(Exception):
                self._restore(model, kind)
                loading.append(kind)
        return loading


def _walk(block: Any, path: list[str | int]) -> Iterator[tuple[list[str | int], Any]]:
    yield path, block
    for field, value in block.ListFields():
        if hasattr(value, "ListFields"):
            yield from _walk(value, [*path, field.name])
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for index, item in enumerate(value):
                yield from _walk(item, [*path, field.name, index])


def _score_a_box(scorer: Any, class_id: int) -> None:
    """Run an evaluator on one box, because some options fail only when scores are computed."""
    box, classes = np.array([[0, 0, 9, 9]], np.float32), np.array([class_id])
    truth = {"groundtruth_boxes": box, "groundtruth_classes": classes}
    if getattr(scorer, "_skip_predictions_for_unlabeled_class", False):
        return
    found = {"detection_boxes": box, "detection_classes": classes, "detection_scores": np.ones(1)}
    with contextlib.redirect_stdout(io.StringIO()):
        scorer.add_single_ground_truth_image_info(1, truth)
        scorer.add_single_detected_image_info(1, found)
        scorer.evaluate()


def build(job: messages.Build, emit: messages.Emit) -> messages.Done:
    """Run a Build job, with downloads blocked."""
    graph = tf.Graph().as_default() if runtime.is_tf1() else contextlib.nullcontext()
    with offline.no_downloads(), graph:
        _Build(job, emit).run()
    return messages.Done()
