"""Replaces the convolutions that oneDNN runs slowly on an x86 CPU, above all without AVX-512.

Only probes use these replacements, which match TensorFlow's own results up to rounding.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops, nn_ops

_convolve, _convolve_depthwise = gen_nn_ops.conv2d, nn_ops.depthwise_conv2d_native


def install() -> None:
    """Replace the two functions that all of TensorFlow's 2-D convolution layers call."""
    gen_nn_ops.conv2d, nn_ops.depthwise_conv2d_native = convolve, convolve_depthwise


def _is_plain(padding: str, options: dict[str, Any]) -> bool:
    is_channels_last = options.get("data_format") in (None, "NHWC")
    is_dilated = max(options.get("dilations") or [1]) > 1
    return padding in ("SAME", "VALID") and is_channels_last and not is_dilated


def convolve(input: Any, filter: Any, strides: list[int], padding: str, **options: Any) -> Any:
    """Run a 1x1 convolution as a matrix product, and a batch of one image as a 3-D convolution.

    oneDNN's 2-D convolution of a single image is over 100 times slower than that of two images.
    """
    shape, (height, width, channels, filters) = input.shape.as_list(), filter.shape.as_list()
    if _is_plain(padding, options) and shape[-1] == channels:
        if {height, width, *strides} == {1} and None not in shape:
            product = tf.reshape(input, [-1, channels]) @ tf.reshape(filter, [channels, filters])
            return tf.reshape(product, [*shape[:-1], filters])
        if shape[0] in (1, None):
            return tf.nn.conv3d(input[:, None], filter[None], [1, *strides], padding)[:, 0]
    return _convolve(input, filter, strides, padding, **options)


def convolve_depthwise(
    input: Any, filter: Any, strides: list[int], padding: str, **options: Any
) -> Any:
    """Run a depthwise convolution.

    A feature map no larger than the kernel is padded explicitly, or oneDNN's gradient is slow.
    """
    side, width = input.shape.as_list()[1:3]
    kernel, kernel_width = filter.shape.as_list()[:2]
    is_tiny = side and side == width and side <= kernel == kernel_width
    if is_tiny and padding == "SAME" and _is_plain(padding, options):
        total = kernel - 1 - (side - 1) % strides[1]
        margins = [total // 2, total - total // 2]
        input, padding = tf.pad(input, [[0, 0], margins, margins, [0, 0]]), "VALID"
    return _convolve_depthwise(input, filter, strides, padding, **options)
