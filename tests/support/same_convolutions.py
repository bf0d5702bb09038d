"""Prints the largest error of the fast convolutions and of their gradients. It needs TensorFlow."""

import itertools

import tensorflow as tf

from autotune.worker import fast_kernels


def results(convolve, images, kernel, **options):
    with tf.GradientTape() as tape:
        tape.watch([images, kernel])
        features = convolve(images, kernel, **options)
        loss = tf.reduce_sum(features**2)
    return [features, *tape.gradient(loss, [images, kernel])]


def every_case():
    tf.random.set_seed(0)
    cases = itertools.product((1, 2), ((2, 2), (3, 3), (5, 8)), (1, 3), (1, 2), ("SAME", "VALID"))
    for batch, size, side, stride, padding in cases:
        images, options = tf.random.normal([batch, *size, 4]), {"padding": padding}
        if padding == "SAME" or side <= min(size):
            options["strides"] = [1, stride, stride, 1]
            kernel = tf.random.normal([side, side, 4, 2])
            yield from results(tf.nn.conv2d, images, kernel, **options)
            yield from results(tf.nn.depthwise_conv2d, images, kernel, **options)
    images, kernel = tf.random.normal([1, 7, 9, 4]), tf.random.normal([3, 3, 4, 2])
    yield tf.nn.conv2d(images, kernel, 1, "SAME", dilations=2)
    yield tf.nn.conv2d(images, kernel[:1, :1], 1, [[0, 0], [1, 0], [0, 2], [0, 0]])
    any_size = [tf.TensorSpec([None, None, None, 4])]
    yield tf.function(lambda x: tf.nn.conv2d(x, kernel, 2, "SAME"), input_signature=any_size)(
        images
    )


expected = list(every_case())
fast_kernels.install()
pairs = list(zip(expected, every_case(), strict=True))
assert all(a.shape == b.shape for a, b in pairs)
print(max(float(tf.norm(a - b) / tf.norm(a)) for a, b in pairs))
