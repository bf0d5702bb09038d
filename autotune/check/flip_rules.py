"""Warns of flips and rotations that turn one class into another, such as left into right.

The augmentations keep each box's class. Only the class names are examined, not the images.
"""

import re
from collections.abc import Iterator, Mapping

from autotune.core.finding import Finding
from autotune.data.label_map import LabelMap
from autotune.pipeline import family
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER

# These strings list pairs of opposite words, with a space between pairs.
_HORIZONTAL = "left/right l/r lh/rh west/east links/rechts gauche/droite izquierda/derecha esquerda/direita sinistra/destra kiri/kanan 左/右"
_VERTICAL = "down/up top/bottom north/south 上/下"
_TURNING = "counterclockwise/clockwise anticlockwise/clockwise ccw/cw"
_OPPOSITES = {
    "random_horizontal_flip": f"{_HORIZONTAL} {_TURNING}",
    "random_vertical_flip": f"{_VERTICAL} {_TURNING}",
    "random_rotation90": f"{_HORIZONTAL} {_VERTICAL} horizontal/vertical",
}


def findings(config: Document, label_maps: Mapping[FieldPath, LabelMap]) -> Iterator[Finding]:
    """Yield a warning for each augmentation that mixes up two classes of the label map."""
    label_map = label_maps.get(TRAIN_READER)
    for index, name in enumerate(family.augmentation_names(config)):
        path = (*family.AUGMENTATIONS, index, name)
        enabled = name in _OPPOSITES and getattr(config.get(path), "probability", 1) > 0
        if enabled and label_map and (pair := _opposite_classes(label_map, _OPPOSITES[name])):
            message = f"{name} changes which way an object faces and keeps its class, so it may teach the model to confuse {pair[0]!r} with {pair[1]!r}. Train without it too, and compare the AP"
            yield config.warning(path, message)


def _opposite_classes(label_map: LabelMap, opposites: str) -> tuple[str, str] | None:
    """Return two class names that differ only in a pair of opposite words."""
    names = {_words(text.decode()): text for text in label_map.ids}
    by_letters = {words.replace(" ", ""): text for words, text in names.items()}
    for word, opposite in (pair.split("/") for pair in opposites.split()):
        for words, text in names.items():
            if word.isascii() and len(word) == 1:
                # L and R mean left and right only as whole words. If there is also a class with K
                # in their place, the classes are probably the alphabet, and L and R just letters.
                in_alphabet = _with_letter(words, word, "k") in names
                other = None if in_alphabet else names.get(_with_letter(words, word, opposite))
            else:
                letters = words.replace(" ", "")
                other = by_letters.get(letters.replace(word, opposite)) if word in letters else None
            if other and label_map.ids[other] != label_map.ids[text]:
                return text.decode(), other.decode()
    return None


def _words(name: str) -> str:
    """Turn a name such as TurnLeft or turn-left into "turn left"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _with_letter(words: str, old: str, new: str) -> str:
    return " ".join(new if word == old else word for word in words.split())
