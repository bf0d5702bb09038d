"""TF1 against TF2: all that differs between them outside the worker."""

from dataclasses import dataclass

from autotune.core.candidate import Buffers, QueuedBuffers
from autotune.core.units import MIB


@dataclass(frozen=True)
class ScriptOverhead:
    """What a training script costs beyond a probe of the same candidate.

    Times are in cold starts of a probe. The terms for memory err high.
    """

    starts: float  # to its first step
    evaluation_starts: float  # to the evaluation's end
    more_bytes: int
    more_bytes_per_operation: int  # of those that the batch adds to the step's graph
    more_share_of_model: float  # mostly freed tensors that malloc keeps

    def bytes(self, batch_operations: float, model_bytes: float) -> float:
        graphs = self.more_bytes_per_operation * batch_operations
        return self.more_bytes + graphs + self.more_share_of_model * model_bytes


@dataclass(frozen=True)
class Generation:
    name: str
    script: str  # the library's, whose loop confirms
    overhead: ScriptOverhead
    buffers: type[Buffers]
    object_checkpoints: bool  # keyed by object, and not by variable name
    decay_lowers_rate: bool  # RMSProp's `decay`, which is otherwise the discount of its average
    average_warms_up: bool  # the weights' moving average starts with a low decay, whatever is set
    saves_at_end: bool
    runs_without_num_steps: bool
    uses_every_gpu: bool
    sync_replicas_divides_batch: bool

    def __str__(self) -> str:
        return self.name


TF1 = Generation(
    "TF1",
    "legacy/train.py",
    # It runs a probe's very graph, with summaries, moving averages and a saver. On SSD and Faster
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
    # It traces the step several times and writes summaries. On SSD MobileNetV2 it took 2.7 to 4.9
    # starts. With FPNLite and EfficientDet-D0 too, at batches 1 to 16, it held 315 to 834 MiB more.
    # The bytes of an operation were fitted on those, and hold for a Faster R-CNN at batches 2 and 10.
    ScriptOverhead(5.0, 2.5, 350 * MIB, 80 << 10, 0.12),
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
