"""What a set of records has to teach or to score, gathered in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field

import google_crc32c

from autotune.data import example as ex
from autotune.data import images
from autotune.data.faults import Examined

_MAX_REMEMBERED = 200_000
_MASKED_RECORDS_DECODED = 8


@dataclass
class LabelStatistics:
    """Counts are of boxes, where the name does not say otherwise."""

    zero_size: int = 0
    under_a_pixel: int = 0  # in height or width, and not of zero size
    weightless: int = 0
    flagged: Counter[str] = field(default_factory=Counter)  # by feature, such as is_crowd
    most_of_one_class: int = 0  # in an image
    keypoints: int = 0
    visible_keypoints: int = 0
    decoded_mask_records: int = 0
    blank_mask_records: int = 0
    repeated_id_records: int = 0
    first_repeated_id: str = ""
    relabelled_records: int = 0  # whose image came before, with other boxes
    images: Counter[int] = field(default_factory=Counter)  # records, by the image's size and CRC
    _boxes_of_image: dict[int, int] = field(default_factory=dict)
    _source_ids: set[int] = field(default_factory=set)

    def add(self, found: Examined) -> None:
        if found.size is None:
            return
        features, (height, width) = found.features, found.size
        for ymin, xmin, ymax, xmax in found.boxes:
            if (ymax - ymin) * height < 1 or (xmax - xmin) * width < 1:
                self.zero_size += ymin == ymax or xmin == xmax
                self.under_a_pixel += ymin < ymax and xmin < xmax
        if found.boxes:
            self.weightless += sum(weight <= 0 for weight in features.get(ex.WEIGHT, ()))
            for flag in ex.FLAGS:
                if flag in features:
                    self.flagged[flag] += sum(map(bool, features[flag]))
        if len(found.class_ids) > self.most_of_one_class:
            most = max(Counter(found.class_ids).values())
            self.most_of_one_class = max(most, self.most_of_one_class)
        self.keypoints += found.keypoints
        self.visible_keypoints += found.visible_keypoints
        if found.masks and self.decoded_mask_records < _MASKED_RECORDS_DECODED:
            self.decoded_mask_records += 1
            encoded = isinstance(found.masks[0], bytes)
            blank = all(map(images.is_blank, found.masks)) if encoded else not any(found.masks)
            self.blank_mask_records += blank
        if len(self._source_ids) + len(self.images) < 2 * _MAX_REMEMBERED:
            self._remember(found)

    def _remember(self, found: Examined) -> None:
        image = found.features[ex.IMAGE][0]
        key = len(image) << 32 | google_crc32c.value(image)
        self.images[key] += 1
        boxes = hash(tuple(found.boxes))
        self.relabelled_records += self._boxes_of_image.setdefault(key, boxes) != boxes
        for source_id in filter(None, found.features.get(ex.SOURCE_ID, ())):
            if hash(source_id) in self._source_ids:
                self.repeated_id_records += 1
                self.first_repeated_id = self.first_repeated_id or ex.printable(source_id)
            self._source_ids.add(hash(source_id))

    def records_with_an_image_of(self, other: "LabelStatistics") -> int:
        return sum(count for key, count in self.images.items() if key in other.images)
