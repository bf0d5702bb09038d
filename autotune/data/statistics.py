"""Counts repeated images, and labels that a model cannot learn from, using bounded memory."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

import google_crc32c

from autotune.data import example as ex
from autotune.data import images
from autotune.data.record_problems import Examined
from autotune.data.tfrecord import Frame

_MAX_REMEMBERED = 200_000
_MASKED_RECORDS_DECODED = 8  # Only this many records are checked for blank masks.


@dataclass(slots=True)
class SeenImage:
    """Remembers the first record that held an image, and how many records hold it."""

    location: Frame  # the record's file, and its index there
    name: str | None
    labels_hash: int  # of its boxes and their classes, in any order
    records: int = 0

    def __str__(self) -> str:
        place = f"record {self.location.index} of {self.location.file.name}"
        return f"{self.name} ({place})" if self.name else place


@dataclass
class LabelStatistics:
    """Collects the counts for one input reader's records."""

    zero_size_boxes: int = 0
    subpixel_boxes: int = 0  # under a pixel high or wide, but not of zero size
    zero_weight_boxes: int = 0
    flagged_boxes: Counter[str] = field(default_factory=Counter)  # by feature, such as is_crowd
    most_of_one_class: int = 0  # the most boxes of one class in one image
    keypoints: int = 0  # the number of points, summed over all boxes
    labelled_keypoints: int = 0  # keypoints that are not NaN, and whose visibility is not 0
    decoded_mask_records: int = 0
    blank_mask_records: int = 0  # the decoded records in which every mask is blank
    repeated_id_records: int = 0  # records with the image/source_id of an earlier record
    first_repeated_id: str = ""
    relabelled_records: int = 0  # records that repeat an earlier image with different labels
    images: dict[int, SeenImage] = field(default_factory=dict)  # by the image's size and CRC
    _source_ids: set[int] = field(default_factory=set)  # as hashes

    def add(self, location: Frame, found: Examined) -> None:
        """Count one record's labels, unless its image is unreadable."""
        if found.size is None:
            return
        height, width = found.size
        for ymin, xmin, ymax, xmax in found.boxes:
            if (ymax - ymin) * height < 1 or (xmax - xmin) * width < 1:
                self.zero_size_boxes += ymin == ymax or xmin == xmax
                self.subpixel_boxes += ymin < ymax and xmin < xmax
        if found.boxes:
            self.zero_weight_boxes += sum(weight <= 0 for weight in found.values(ex.WEIGHT))
            for flag in ex.FLAGS:
                self.flagged_boxes[flag] += sum(map(bool, found.values(flag)))
        self.most_of_one_class = max([self.most_of_one_class, *Counter(found.class_ids).values()])
        self.keypoints += found.keypoints
        self.labelled_keypoints += found.labelled_keypoints
        if found.masks and self.decoded_mask_records < _MASKED_RECORDS_DECODED:
            self.decoded_mask_records += 1
            encoded = isinstance(found.masks[0], bytes)
            blank = all(map(images.is_blank, found.masks)) if encoded else not any(found.masks)
            self.blank_mask_records += blank
        if len(self._source_ids) + len(self.images) < 2 * _MAX_REMEMBERED:
            self._remember(location, found)

    def _remember(self, location: Frame, found: Examined) -> None:
        image = found.features[ex.IMAGE][0]
        key = len(image) << 32 | google_crc32c.value(image)
        labels_hash = hash(frozenset(zip_longest(found.boxes, found.class_ids)))
        seen = self.images.setdefault(key, SeenImage(location, found.image_name, labels_hash))
        seen.records += 1
        self.relabelled_records += seen.labels_hash != labels_hash
        for source_id in filter(None, found.values(ex.SOURCE_ID)):
            if hash(source_id) in self._source_ids:
                self.repeated_id_records += 1
                self.first_repeated_id = self.first_repeated_id or ex.printable(source_id)
            self._source_ids.add(hash(source_id))
