"""Split photos into training and validation sets. A photo keeps its set when more are added."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from autotune.data.photos import original_name
from autotune.importer.folder import PhotoFolder, Side
from autotune.importer.records import Sample

_VALIDATION_SHARE = 0.2
# Saving a photo again, or at another size, changes its thumbnail's pixels by a few levels of 255.
# This tolerance matched all 160 photos of four data sets to their half-size copies at JPEG quality 70.
_COPY_TOLERANCE = 6


def split(
    samples: Sequence[Sample], recorded: dict[str, Side], folder: PhotoFolder
) -> tuple[list[Sample], list[Sample]]:
    """Return the training and validation sets, and add each photo's set (its side) to `recorded`.

    `recorded` is keyed by file hash and by name, so a renamed or edited photo keeps its side.
    """
    sides = _assign_sides(samples, recorded)
    train = [sample for sample in samples if sides[sample.photo.name] is Side.TRAIN]
    trained_on = {sample.digest: sample.photo.name for sample in train}
    validation = []
    for sample in samples:
        if sample.digest not in trained_on:
            validation.append(sample)
        elif sides[sample.photo.name] is Side.VALIDATION:
            reason = f"it is a copy of the training photo {trained_on[sample.digest]}, and would inflate the validation scores"
            folder.skip(sample.photo.path, reason)
    for sample in train + validation:
        name = sample.photo.name
        recorded[sample.digest] = recorded[original_name(name)] = sides[name]
    if not all(any(sample.boxes for sample in side) for side in (train, validation)):
        message = "there are too few different photos to have boxes in both the training and the validation set. Label more photos"
        raise folder.error(message)
    return train, validation


def _assign_sides(samples: Sequence[Sample], earlier: Mapping[str, Side]) -> dict[str, Side]:
    """Return each photo's side by its name.

    If the user's folder is already split, as into train/ and val/, a photo gets its side from that.
    Otherwise it keeps its side from an `earlier` import, or takes the side of one of its copies.
    The remaining photos start in the training set. Class by class, the rarest first, they move to
    the validation set until that holds `_VALIDATION_SHARE` of the class's photos. A photo is not
    moved if a class would lose its last training photo.
    """
    sides: dict[str, Side] = {}
    new_groups = []
    for group in _groups_of_copies(samples):
        known = [
            s.photo.side or earlier.get(s.digest) or earlier.get(original_name(s.photo.name))
            for s in group
        ]
        for sample, side in zip(group, known, strict=True):
            sides[sample.photo.name] = side or next(filter(None, known), Side.TRAIN)
        if not any(known):
            new_groups.append((group, _photos_per_class(group)))

    totals = _photos_per_class(samples)
    validation = _photos_per_class([s for s in samples if sides[s.photo.name] is Side.VALIDATION])
    for name in sorted(totals, key=lambda name: (totals[name], name)):
        for group, counts in new_groups:
            if validation[name] >= max(1, round(_VALIDATION_SHARE * totals[name])):
                break
            leaves_some = all(validation[other] + counts[other] < totals[other] for other in counts)
            if name in counts and leaves_some and sides[group[0].photo.name] is Side.TRAIN:
                sides |= {sample.photo.name: Side.VALIDATION for sample in group}
                validation += counts
    return sides


def _photos_per_class(samples: Sequence[Sample]) -> Counter[str]:
    """Count the photos of each class, those without boxes as "(empty)", and all as "(all)"."""
    return Counter(name for s in samples for name in (s.classes or {"(empty)"}) | {"(all)"})


def _groups_of_copies(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Group the photos that are the same file, or that look alike and have similar boxes.

    The boxes tell apart the frames of a fixed camera, which look alike when the objects are small.
    Small groups come first. Groups of equal size are sorted by file hash, as a repeatable shuffle.
    """
    mean_boxes = [np.mean([b.sides for b in s.boxes] or [(0, 0, 0, 0)], axis=0) for s in samples]
    pixels = [np.frombuffer(sample.thumbnail, np.uint8) for sample in samples]
    features = np.hstack([pixels, 255 * np.array(mean_boxes)])
    copies = DisjointSet(range(len(samples)))
    for first, second in KDTree(features).query_pairs(_COPY_TOLERANCE, p=np.inf):
        copies.merge(first, second)
    first_with_key: dict[str, int] = {}
    for index, sample in enumerate(samples):
        for key in (sample.digest, original_name(sample.photo.name)):
            copies.merge(index, first_with_key.setdefault(key, index))
    groups = [[samples[index] for index in sorted(subset)] for subset in copies.subsets()]
    return sorted(groups, key=lambda group: (len(group), group[0].digest))
