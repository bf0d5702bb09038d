"""Sets up TensorFlow and its devices, and holds the helpers that every kind of job uses."""

from __future__ import annotations

import importlib
import os
from typing import Any, Callable, TypeVar

import numpy as np
import tensorflow as tf

from . import compat, messages

COCO_METRICS = "coco_detection_metrics"

_T = TypeVar("_T")


def reports_peaks() -> bool:
    """Whether TensorFlow (2.6 on) can reset its memory peak, which cuDNN's autotuning inflates."""
    return hasattr(tf.config.experimental, "reset_memory_stats")


def gpu_cap_bytes() -> int:
    return messages.gpu_cap_bytes(reports_peaks())


def is_tf1() -> bool:
    """Whether to run in TF1 mode, which the driver asks for when the config is a TF1 config."""
    return bool(os.environ.get(messages.TF1_VARIABLE)) or tf.__version__.startswith("1.")


def module_for_version(name: str) -> Any:
    """Import the module of this name from tf1/ or tf2/, whichever this worker runs."""
    package = ".tf1." if is_tf1() else ".tf2."
    return importlib.import_module(package + name, __package__)


def start() -> int:
    """Set up the devices, and make the Object Detection API importable. Returns the GPU count."""
    if is_tf1():
        tf.compat.v1.disable_v2_behavior()
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "-1":  # non-NVIDIA GPUs ignore that variable
        tf.config.experimental.set_visible_devices([], "GPU")
    gpus = tf.config.experimental.get_visible_devices("GPU")
    if gpu_cap_bytes():
        os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)  # it cannot be combined with a cap
        cap = tf.config.experimental.VirtualDeviceConfiguration(memory_limit=gpu_cap_bytes() >> 20)
        for gpu in gpus:
            tf.config.experimental.set_virtual_device_configuration(gpu, [cap])
    tf.config.set_soft_device_placement(True)
    if os.environ.get(messages.FAST_KERNELS_VARIABLE):
        from . import fast_kernels

        fast_kernels.install()
    compat.supply_missing()
    if is_tf1():
        from .tf1 import compat as tf1_compat

        tf1_compat.supply_missing()
    return len(gpus)


def check_gpus(_job: messages.CheckGpus, _emit: messages.Emit) -> messages.Done:
    """Run a convolution, which needs cuDNN, and a multiplication, which needs CUDA kernels."""
    gpus = tf.config.experimental.get_visible_devices("GPU")
    if not gpus and not tf.test.is_built_with_cuda():
        print(messages.CPU_ONLY_BUILD, flush=True)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.float32, [2, 16, 16, 3])
        for name in [f"GPU:{index}" for index in range(len(gpus))] or ["CPU:0"]:
            with tf.device(name):
                features = tf.nn.conv2d(image, tf.ones([3, 3, 3, 8]), 1, "SAME")
                session.run(features * features, {image: np.ones([2, 16, 16, 3])})
    return messages.Done()


def read_configs(path: str) -> dict[str, Any]:
    """Return a pipeline.config's blocks by name, read as `train_loop` does when no TPU is used."""
    from object_detection.utils import config_util

    configs: dict[str, Any] = config_util.get_configs_from_pipeline_file(path)
    configs["train_config"].use_bfloat16 = False
    config_util.update_fine_tune_checkpoint_type(configs["train_config"])
    return configs


def done_with_aps(metrics: dict[str, Any]) -> messages.Done:
    """Return a Done with the APs in these COCO metrics. An AP of -1 (no objects) is left out."""
    ap, ap50 = (
        float(metrics["DetectionBoxes_Precision/" + name]) for name in ("mAP", "mAP@.50IOU")
    )
    return messages.Done(ap=ap, ap50=ap50) if ap >= 0 else messages.Done()


def without_autograph(trace: Callable[[bool], _T]) -> _T:
    """Call `trace(autograph)` with AutoGraph off, and again with it on if the model needs it.

    Most of the Object Detection API is TF1-style graph code. AutoGraph's conversion of that code
    changes nothing, and takes most of the start-up time.
    """
    try:
        result: _T = tf.autograph.experimental.do_not_convert(lambda: trace(False))()
        return result
    except TypeError:  # OperatorNotAllowedInGraphError is a TypeError
        return trace(True)


def without_autotuner(dataset: Any) -> Any:
    """Return the dataset with tf.data's autotuner off. With it on, closing an iterator took 43 s.

    The Object Detection API sets every buffer and thread count itself, so nothing is lost.
    """
    options = tf.data.Options()
    if hasattr(options, "autotune"):
        options.autotune.enabled = False
    return dataset.with_options(options)


def _gpus_with_peaks() -> list[str]:
    gpus = tf.config.experimental.list_logical_devices("GPU") if reports_peaks() else []
    return [gpu.name for gpu in gpus]


def reset_gpu_peak() -> None:
    for name in _gpus_with_peaks():
        tf.config.experimental.reset_memory_stats(name)


def gpu_peak_bytes() -> int | None:
    """Return the peak of bytes in use on the fullest GPU, or None if it cannot be measured."""
    memory_info = (tf.config.experimental.get_memory_info(name) for name in _gpus_with_peaks())
    return max((int(info["peak"]) for info in memory_info), default=None)
