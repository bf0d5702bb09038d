"""Replace slow CPU kernels with equivalent ones, so that the table is recorded sooner.

The results differ only by rounding. The costs of steps in the table are measured without these.
"""

from typing import Any


def install() -> None:
    import tensorflow as tf
    from tensorflow.python.ops import gen_nn_ops, nn_ops

    convolve, convolve_depthwise = gen_nn_ops.conv2d, nn_ops.depthwise_conv2d_native

    def conv2d(input: Any, filter: Any, strides: list[int], *rest: Any, **named: Any) -> Any:
        """Compute a 1x1 convolution as a matrix product, and any other on at least two images."""
        height, width, channels, filters = filter.shape
        if {height, width, *strides} == {1} and input.shape.is_fully_defined():
            product = tf.reshape(input, [-1, channels]) @ tf.reshape(filter, [channels, filters])
            return tf.reshape(product, [*input.shape[:-1], filters])
        if input.shape[0] == 1:  # Without AVX-512, oneDNN is 100 times slower on a batch of one.
            return convolve(tf.concat([input, input], 0), filter, strides, *rest, **named)[:1]
        return convolve(input, filter, strides, *rest, **named)

    def depthwise(input: Any, filter: Any, strides: list[int], padding: str, **named: Any) -> Any:
        """Pad a tiny feature map by hand, because oneDNN's gradient is slow when it has to."""
        side, kernel = input.shape[1], filter.shape[0]
        if padding == "SAME" and side == input.shape[2] and (side or kernel + 1) <= kernel:
            total = kernel - 1 - (side - 1) % strides[1]
            margins = [total // 2, total - total // 2]
            input, padding = tf.pad(input, [[0, 0], margins, margins, [0, 0]]), "VALID"
        return convolve_depthwise(input, filter, strides, padding, **named)

    gen_nn_ops.conv2d, nn_ops.depthwise_conv2d_native = conv2d, depthwise
