"""Find photos in folders, and read them as upright 8-bit RGB images."""

import os
import stat
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from autotune.core.errors import InputError

# Pillow cannot read HEIC. It is listed so that such a photo is reported instead of ignored.
SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".jp2"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".avif", ".heic", ".heif"),
}


class Unreadable(Exception):
    """A photo cannot be read. The message gives the reason."""


def find(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Return each photo once, together with its name relative to the folder that was given.

    A file that is given directly counts as a photo whatever its suffix. Broken links and folders
    that cannot be listed are returned too, so that the attempt to read them reports the problem.
    """
    found: dict[Path, tuple[Path, Path]] = {}
    for given in paths:
        if not os.path.lexists(given):
            raise InputError.of("there is no such photo or folder. Check the path", given)
        for path in files_under(given):
            if path == given or path.suffix.lower() in SUFFIXES or not os.path.isfile(path):
                name = Path(path.name) if path == given else path.relative_to(given)
                found.setdefault(path.parent.resolve() / path.name, (path, name))
    return list(found.values())


def original_name(name: str) -> str:
    """Return the name that a photo's copies share. Roboflow names each copy NAME.rf.HASH.jpg."""
    return name.partition(".rf.")[0]


def files_under(folder: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield the files under a folder in sorted order, and any folder that cannot be listed.

    Hidden files are skipped. Links are followed, except to a visited folder or an ancestor.
    """
    visited = set() if visited is None else visited
    try:
        children = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    real = folder.resolve()
    if real in visited or (folder.is_symlink() and folder.parent.resolve().is_relative_to(real)):
        return
    visited.add(real)
    for child in children:
        if not child.name.startswith("."):
            yield from files_under(child, visited)


def upright(path: Path) -> Image.Image:
    """Read a photo as 8-bit RGB, rotated as its EXIF data says. Raise Unreadable if that fails."""
    try:
        if stat.S_ISFIFO(path.stat().st_mode):  # Opening a pipe would wait forever.
            raise ValueError("it is a pipe, not a file")
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored) or stored
            if image.mode[0] in "IF":  # `convert` would clip these to white or round them to black.
                image = _to_8_bits(image, stored.format)
            return image.convert("RGB")
    except UnidentifiedImageError as error:
        reason = "it is not an image, or is in a format that cannot be read, such as HEIC"
        raise Unreadable(reason) from error
    except Exception as error:  # Pillow's decoders raise many types of error on damaged files.
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _to_8_bits(image: Image.Image, file_format: str | None) -> Image.Image:
    """Convert grey pixels of 16 or 32 bits. Pillow opens a 16-bit PGM in its 32-bit mode, `I`."""
    pixels = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode, file_format) == ("I", "PPM"):
        # TensorFlow also keeps the high byte, so this is what the model saw in training.
        return Image.fromarray((pixels >> 8).astype(np.uint8))
    # 32-bit files do not state which value is white. White is 1, 255 or 65535 if the brightest
    # pixel is within a factor of 16 below that. Otherwise the pixels' own min and max are used.
    finite = pixels[np.isfinite(pixels)]
    black, white = float(finite.min()), float(finite.max())
    for usual in (1, 255, 65535):
        if black >= 0 and usual / 16 < white <= usual:
            black, white = 0, usual
    scaled = np.nan_to_num((pixels.astype(float) - black) * 255 / (white - black))
    return Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
