"""What each of the library's training scripts costs beyond a probe of the same candidate."""

from dataclasses import dataclass

from autotune.core.units import MIB


@dataclass(frozen=True)
class Loop:
    """Times are in cold starts of a probe. The terms for memory err high."""

    script: str
    tf1: bool
    starts: float  # to its first step
    evaluation_starts: float  # to the evaluation's end
    more_bytes: int
    more_bytes_per_image: int
    more_share_of_model: float


# It traces the step several times and writes summaries. On SSD MobileNetV2 it took 2.7 to 4.9
# starts. With FPNLite and EfficientDet-D0 too, at batches 1 to 16, it held 315 to 834 MiB more.
TF2 = Loop("model_main_tf2.py", False, 5.0, 2.5, 350 * MIB, 20 * MIB, 0.12)
# It runs a probe's very graph, with summaries, moving averages and a saver. On SSD and Faster R-CNN
# it took 1 to 1.9 starts, and held 0.2 GiB more at batch 1 and 0.8 GiB more at batch 24.
TF1 = Loop("legacy/train.py", True, 2.5, 1.5, 250 * MIB, 10 * MIB, 0.15)
