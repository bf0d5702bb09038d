"""Recognises what a file really is, so that an error can say "this is X, not Y"."""

import re
from enum import Enum
from pathlib import Path

from autotune.pipeline.encoding import LFS_ADVICE, LFS_POINTER

_START_BYTES = 2048


class FileKind(Enum):
    """Lists the files that users give by mistake. Each value completes "this is ..."."""

    LFS = "a Git LFS pointer"
    WEB_PAGE = "a saved web page (HTML)"
    XML = "an XML file"
    RICH_TEXT = "a rich text (RTF) document"
    NOTEBOOK = "a Jupyter notebook"
    JSON = "a JSON file"
    IMAGE = "an image"
    GZIP = "a gzip archive"
    ZLIB = "a zlib-compressed file"
    ZIP = "a zip archive"
    TAR = "a tar archive"
    HDF5 = "a Keras (HDF5) file"
    TFLITE = "a TFLite model"
    PICKLE = "a PyTorch or pickle file"
    CSV = "a CSV table"
    YOLO_LABELS = "a YOLO label file"
    CONFIG = "a pipeline config"
    LABEL_MAP = "a label map"
    SERVER_ERROR = "a server's error message"
    PYTHON = "a Python script"
    DARKNET = "a Darknet config"
    YAML = "a YAML file"


_SIGNATURES = {
    FileKind.LFS: re.escape(LFS_POINTER),
    FileKind.IMAGE: rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0",
    FileKind.GZIP: rb"\x1f\x8b",
    FileKind.ZLIB: rb"\x78\x9c",
    FileKind.PICKLE: rb"\x80[\x02-\x05]|PK\x03\x04.{26}[^\0]{0,200}/data\.pkl",
    FileKind.ZIP: rb"PK\x03\x04",
    FileKind.TAR: rb".{257}ustar",
    FileKind.HDF5: rb"\x89HDF",
    FileKind.TFLITE: rb"....TFL3",
    FileKind.WEB_PAGE: rb"\s*(<\?xml[^>]*>\s*)?<(?i:!doctype html|!--|html|head|body|meta|script|div)",
    FileKind.XML: rb"\s*<(\?xml|\w+[^<>]*>)",
    FileKind.RICH_TEXT: rb"\{\\rtf",
    FileKind.NOTEBOOK: rb'\s*\{\s*"(cells|nbformat)"',
    FileKind.JSON: rb"""\s*(\{\s*["'\d]|\[\s*["'{])""",
    FileKind.CSV: rb'("?[\w -]*"?[,;\t]){2,}"?[\w -]*"?\r?\n',
    FileKind.YOLO_LABELS: rb"\d+( [01]\.\d+){4}",
}
# These may match on any line of a text.
_TEXT_PATTERNS = {
    FileKind.CONFIG: r"^\s*(model|train_config|\w+_input_reader)\s*:?\s*[{<]",
    FileKind.LABEL_MAP: r"^\s*item\s*:?\s*[{<]",
    FileKind.SERVER_ERROR: r"\A\s*(40[0-9]|429)\b",
    FileKind.PYTHON: r"^(import|from) \w+",
    FileKind.DARKNET: r"^\[net\]",
    FileKind.YAML: r"^\w+:\s*\n +(- |\w+:)|^(nc|names)\s*:",
}
_FAILED_DOWNLOADS = {
    FileKind.LFS: LFS_ADVICE,
    FileKind.WEB_PAGE: "this is a saved web page (HTML), not the file that it showed. Download the raw file, as with GitHub's Raw button, and check that the link needs no login",
}


def _kind_of(start: bytes) -> FileKind | None:
    start = start.removeprefix(b"\xef\xbb\xbf")[:_START_BYTES]
    matching = (kind for kind, regex in _SIGNATURES.items() if re.match(regex, start, re.DOTALL))
    return next(matching, None)


def kind_of_text(text: str) -> FileKind | None:
    """Guess a file's kind from its text, after it failed to parse as the expected kind."""
    matching = (kind for kind, regex in _TEXT_PATTERNS.items() if re.search(regex, text, re.M))
    return _kind_of(text[:_START_BYTES].encode(errors="replace")) or next(matching, None)


def kind_of_file(path: Path) -> FileKind | None:
    """Recognise a file by its first bytes. Returns None if it is unknown or unreadable."""
    try:
        with path.open("rb") as file:
            return _kind_of(file.read(_START_BYTES))
    except OSError:
        return None


def mistaken_for(kind: FileKind, wanted: str, fix: str) -> str:
    """Return "this is KIND, not WANTED. FIX", or special advice for a failed download."""
    return _FAILED_DOWNLOADS.get(kind) or f"this is {kind.value}, not {wanted}. {fix}"
