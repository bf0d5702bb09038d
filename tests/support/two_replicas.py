"""The real worker, with two logical CPUs standing in for two GPUs."""

import functools
import os
import runpy

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf

from autotune import worker

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.config.experimental.list_logical_devices = lambda kind: tf.config.list_logical_devices("CPU")
tf.distribute.MirroredStrategy = functools.partial(
    tf.distribute.MirroredStrategy, ["CPU:0", "CPU:1"]
)
del tf.config.experimental.get_memory_info, tf.config.experimental.reset_memory_stats
runpy.run_path(os.path.join(worker.__path__[0], "main.py"), run_name="__main__")
