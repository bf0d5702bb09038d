"""Photos as people have them: in folders, turned by their EXIF, and now and then unreadable."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from autotune.core.errors import InputError

# With the formats of phones, which Pillow cannot read, so that those are named and not passed over.
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),
}


class Unreadable(Exception):
    """The message says why."""


def find(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each photo once, with its name under the folder that was given. A file is taken as a photo."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in paths:
        if not os.path.lexists(given):
            raise InputError.of("there is no such photo or folder. Check the path", given)
        for path in _under(given) if given.is_dir() else [given]:
            name = Path(path.name) if path == given else path.relative_to(given)
            found.setdefault(Path(os.path.abspath(path)), (path, name))
    return list(found.values())


def _under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _SUFFIXES and not hidden and not path.is_dir():
            yield path


def upright(path: Path) -> Image.Image:
    """In RGB."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored) or stored
            if image.mode.startswith("I;16"):  # which `convert` would clip to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGB")
    except UnidentifiedImageError as error:
        raise Unreadable(
            "it is no image, or of a format such as HEIC that cannot be read"
        ) from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error
