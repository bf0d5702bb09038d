"""Handles the jobs that load a trained model, and then run or export it."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from . import detections, held_out, messages, runtime, saved
from .exported import tflite


class LoadedModel:
    """Keeps the model of the last Load job, for the jobs that follow it."""

    def __init__(self) -> None:
        self._inference = runtime.module_for_version("inference")
        self._model: Any = None

    def load(self, job: messages.Load, emit: messages.Emit) -> messages.Done:
        step = None
        if job.interface and job.form == messages.TFLITE:
            self._model = tflite.TFLite(job.path, job.interface)
        elif job.config_path and job.form == messages.CHECKPOINT:
            step = saved.step_of(job.path)
            if step == 0 and not runtime.is_tf1():
                raise saved.Refusal(
                    f"the checkpoint {job.path} was saved before the first step, and has no "
                    "trained weights. Train until there is a later one"
                )
            self._model = self._inference.Checkpoint(runtime.read_configs(job.config_path))
            self._model.restore(job.path)
        else:
            self._model = self._inference.SavedModel(job.path)
        emit(messages.Loaded(step))
        return messages.Done()

    def detect_validation_set(
        self, job: messages.DetectValidationSet, emit: messages.Emit
    ) -> messages.Done:
        _, reader = detections.prepared_for_scoring(runtime.read_configs(job.config_path))
        done = itertools.count(1)
        scenes = held_out.scenes(
            self._inference.Records(reader),
            self._model.detect,
            lambda seconds: emit(messages.Detected(next(done), seconds)),
        )
        detections.write_scenes(job.detections_path, scenes)
        return messages.Done()

    def detect_photo(self, job: messages.DetectPhoto, emit: messages.Emit) -> messages.Done:
        found = detections.found_in(self._model.detect(np.load(job.pixels_path)))
        classes = found["classes"].astype(int)
        emit(messages.Found(classes.tolist(), found["scores"].tolist(), found["boxes"].tolist()))
        return messages.Done()

    def export(self, job: messages.Export, emit: messages.Emit) -> messages.Done:
        exporter = runtime.module_for_version("export")
        emit(messages.Exported(exporter.export(job, self._model)))
        return messages.Done()
