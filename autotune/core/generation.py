"""Lists every difference between TF1 and TF2 configs that matters outside the worker."""

from dataclasses import dataclass

from autotune.core.candidate import Buffers, QueuedBuffers
from autotune.core.units import MIB


@dataclass(frozen=True)
class ScriptOverhead:
    """The time and memory that the training script needs beyond a probe of the same candidate.

    Times are in "starts": multiples of a probe's start-up time in a new worker. The memory
    figures are overestimates.
    """

    starts: float  # the time until the script's first step
    evaluation_starts: float  # the time that the Object Detection API's evaluation takes
    constant_bytes: int  # the extra host memory that does not depend on the model or the batch
    bytes_per_operation: int  # for each operation that the batch adds to the step's graph
    share_of_model: float  # times the model's bytes; mostly freed tensors that malloc keeps

    def bytes(self, batch_operations: float, model_bytes: float) -> float:
        """Return how much more host memory the script holds than a probe."""
        graphs = self.bytes_per_operation * batch_operations
        return self.constant_bytes + graphs + self.share_of_model * model_bytes


@dataclass(frozen=True)
class Generation:
    """How the Object Detection API trains under one major version of TensorFlow."""

    name: str
    script: str  # the Object Detection API's training script
    overhead: ScriptOverhead
    buffers: type[Buffers]  # the input pipeline's settings that this version obeys
    object_checkpoints: bool  # checkpoints are keyed by object, not by variable name
    # RMSProp's `decay` lowers the learning rate, in place of discounting old gradients.
    decay_lowers_rate: bool
    average_warms_up: bool  # the weights' moving average ramps up to `moving_average_decay`
    saves_at_end: bool  # the script saves a checkpoint after its last step
    runs_without_num_steps: bool
    uses_every_gpu: bool
    # `sync_replicas` divides the batch size by `replicas_to_aggregate`, even on one machine.
    sync_replicas_divides_batch: bool

    def __str__(self) -> str:
        return self.name


TF1 = Generation(
    "TF1",
    "legacy/train.py",
    # The script adds summaries, moving averages and a saver to a probe's graph. On SSD and Faster
    # R-CNN it took 1 to 1.9 starts, and held 0.2 GiB more at batch 1 and 0.8 GiB more at batch 24.
    ScriptOverhead(2.5, 1.5, 250 * MIB, 40 << 10, 0.15),
    QueuedBuffers,
    object_checkpoints=False,
    decay_lowers_rate=False,
    average_warms_up=False,
    saves_at_end=True,
    runs_without_num_steps=True,
    uses_every_gpu=False,
    sync_replicas_divides_batch=True,
)
TF2 = Generation(
    "TF2",
    "model_main_tf2.py",
    # The script traces the step repeatedly and writes summaries. On SSD MobileNetV2 it took 2.7 to 5.3
    # starts. With FPNLite and EfficientDet-D0 too, at batches 1 to 16, it held 315 to 834 MiB more.
    # The bytes per operation were fitted on those runs, and hold for Faster R-CNN at batches 2 and 10.
    ScriptOverhead(5.5, 2.5, 350 * MIB, 80 << 10, 0.12),
    Buffers,
    object_checkpoints=True,
    decay_lowers_rate=True,
    average_warms_up=True,
    saves_at_end=False,
    runs_without_num_steps=False,
    uses_every_gpu=True,
    sync_replicas_divides_batch=False,
)


def of_tensorflow(version: str) -> Generation:
    return TF1 if version.startswith("1.") else TF2
