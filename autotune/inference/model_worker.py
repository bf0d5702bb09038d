"""Load a trained model in a worker process, and run it within the memory limits."""

import statistics

import numpy as np
from PIL import Image

from autotune.core.generation import Generation
from autotune.core.model_results import Metrics
from autotune.core.progress import Progress
from autotune.inference.trained_model import TrainedModel
from autotune.metrics import evaluation
from autotune.runtime import limits
from autotune.runtime.session import WorkerSession, prepare_workers
from autotune.runtime.trainer import Trainer
from autotune.worker import messages

BLANK_PHOTO = Image.new("RGB", (640, 480), "grey")


class ModelWorker(WorkerSession):
    """A worker session that holds one loaded model at a time."""

    def __init__(
        self, trainer: Trainer, generation: Generation, memory: limits.Request, progress: Progress
    ) -> None:
        launch, resolved = prepare_workers(trainer, generation, limits.resolve(memory))
        for finding in resolved.findings:
            progress.finding(finding)
        super().__init__(launch, resolved.without_headroom())
        self.detections_path = self.folder / "detections.npz"
        self._progress = progress

    def load(self, job: messages.Load, name: str | None = None) -> int | None:
        """Load a model, and return its step if it is a checkpoint. `name` is shown to the user.

        Each model gets a new process, so that an export cannot rely on what an earlier load left.
        """
        name = name or job.path
        self.stop_worker()
        self._progress.stage(f"Loading {name}")
        return self.run(job, f"loading {name}").events_of(messages.Loaded)[0].step

    def score(self, model: TrainedModel) -> tuple[Metrics | None, float]:
        """Return the validation metrics (None if no object is labelled) and the seconds per image."""
        expected = model.validation_set()[0].scanned.summary.records

        def show_progress(event: messages.Event) -> None:
            if isinstance(event, messages.Detected):
                self._progress.advance(event.images, max(event.images, expected))

        self._progress.stage("Running the model on the validation images")
        job = messages.DetectValidationSet(model.config_path, str(self.detections_path))
        events = self.run(job, "the evaluation", show_progress).events_of(messages.Detected)
        seconds = [event.seconds for event in events[1:] or events]  # The first image is slow.
        metrics = evaluation.measure(self.detections_path, model.label_map.names)
        return metrics, statistics.median(seconds)

    def detect(self, photo: Image.Image) -> messages.Found:
        """Run the loaded model on one photo."""
        np.save(pixels := self.folder / "pixels.npy", np.asarray(photo))
        result = self.run(messages.DetectPhoto(str(pixels)), "the detection")
        return result.events_of(messages.Found)[0]
