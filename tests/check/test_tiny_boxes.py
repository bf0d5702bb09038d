"""`check` measures boxes as the model will see them."""

import pytest

from autotune.check.inspection import inspect
from autotune.check.overrides import Overrides
from autotune.core.progress import Progress
from autotune.prepare.check import _summary
from tests.support.inputs import image_bytes, record, write_records

STRETCHED = "fixed_shape_resizer { height: 128 width: 128 }"
PADDED = (
    "keep_aspect_ratio_resizer { min_dimension: 128 max_dimension: 128 pad_to_max_dimension: true }"
)


@pytest.mark.parametrize(("resizer", "tiny"), [(STRETCHED, 0), (PADDED, 12)])
def test_padding_does_not_count_towards_the_size_of_a_box(project, library, resizer, tiny):
    project.edit(STRETCHED, resizer)
    wide = record(boxes=[(0.1, 0.1, 0.28, 0.28)], image=image_bytes(size=(64, 256)))
    large_square = record(image=image_bytes(size=(300, 300)))  # It is the largest, but not typical.
    write_records(project.train, [*[wide] * 12, large_square])
    inspection = inspect(project.config, library, Overrides(), Progress())
    assert _summary(inspection.train, inspection.config).tiny_boxes["128x128"] == tiny
