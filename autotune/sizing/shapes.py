"""Choose which small shapes (a batch size and an image size) to measure, to extrapolate a large one."""

from collections.abc import Callable, Sequence

from autotune.core.candidate import Shape, Size
from autotune.pipeline.sizes import SizeRule

_MIN_SIDE = 128  # below this, most of a step's memory is weights and the kernels' workspace
_SIXTEENTHS = (1, 2, 3, 4, 6, 8, 10, 12, 14)  # the sizes to try, in sixteenths of the wanted sides
_MIN_GROWTH = 1.5  # the factor by which the pixel count grows from one measured size to the next
_MAX_SIZES = 3
_LARGER_BATCHES = (8, 6, 4)

_ShapeTest = Callable[[Shape], bool]


def sizes_up_to(wanted: Size, rule: SizeRule) -> list[Size]:
    """Return image sizes that the model accepts, in rising order and ending with `wanted`."""
    height, width = wanted
    if not height or not width:
        return [wanted]
    scaled = {Size(*(rule.nearest(side * n / 16) for side in (height, width))) for n in _SIXTEENTHS}
    return [*sorted(size for size in scaled if size.pixels < wanted.pixels), wanted]


def measure_growing_shapes(
    sizes: Sequence[Size], can_batch: bool, has_room: _ShapeTest, measure: _ShapeTest
) -> None:
    """Measure ever larger sizes with a small batch, and then one shape with another batch size.

    `measure` runs a shape and returns whether it fit in memory. `has_room` predicts whether a shape
    will fit, from the shapes measured so far.
    """
    first = next((size for size in sizes if (size.height or 0) >= _MIN_SIDE), sizes[-1])
    # If the first shape does not fit, try batch 1, and then batch 1 at the smallest size.
    starts = Shape(2 if can_batch else 1, *first), Shape(1, *first), Shape(1, *sizes[0])
    if (shape := next(filter(measure, dict.fromkeys(starts)), None)) is None:
        return

    first = shape.size
    for sizes_measured in range(1, _MAX_SIZES):
        larger = [
            Shape(shape.batch_size, *size)
            for size in sizes
            if size.pixels >= _MIN_GROWTH * shape.pixels or size == sizes[-1] != shape.size
        ]
        options = list(filter(has_room, larger))
        if not options and sizes_measured == 1:
            # One size cannot show the cost per pixel, so try another even if it may not fit.
            options = larger[:1]
        if not options or not measure(options[-1]):
            break
        shape = options[-1]

    if can_batch:
        # If the wanted size was not measured, the cost per pixel has to be extrapolated. The larger
        # batch then runs at a smaller size, so that two sizes have large peaks to compare.
        lower = [size for size in sizes if first.pixels <= size.pixels <= shape.pixels / 2]
        size = shape.size if shape.size == sizes[-1] else (lower or [first])[-1]
        larger_batch = next(filter(has_room, (Shape(n, *size) for n in _LARGER_BATCHES)), None)
        if not (larger_batch and measure(larger_batch)) and shape.batch_size > 1:
            measure(shape.at_batch(1))


def is_enough(measured: Sequence[Shape], wanted: Size, can_batch: bool) -> bool:
    """Return whether these shapes show how memory grows with both the batch and the pixels."""
    batches, sizes = {shape.batch_size for shape in measured}, {shape.size for shape in measured}
    return (len(batches) > 1 or not can_batch) and (len(sizes) > 1 or wanted in sizes)
