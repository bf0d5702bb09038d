"""Find the pretrained model to start from: a folder, an archive, or a name in the TF2 model zoo."""

import gzip
import http.client
import os
import re
import shutil
import tarfile
import urllib.request
import zlib
from pathlib import Path

import filelock

from autotune.core.errors import InputError
from autotune.core.files import scratch_folder
from autotune.core.progress import Progress
from autotune.core.spelling import option_name
from autotune.core.units import MIB, format_size
from autotune.data import checkpoint
from autotune.importer.config import NOT_A_BOX_MODEL
from autotune.runtime.cache import cache_folder
from autotune.store.outputs import file_digest

DEFAULT_MODEL = "ssd_mobilenet_v2_fpnlite_320x320_coco17_tpu-8"

# The zoo links to download.tensorflow.org over plain HTTP. This is the same bucket over HTTPS.
_ZOO_URL = "https://storage.googleapis.com/download.tensorflow.org/models/object_detection/tf2"
MODEL_NAME = re.compile(r"(ssd|efficientdet|faster_rcnn|centernet)_\w+_coco17_[tg]pu-\d+")
_NEEDED_MEMBER = re.compile(r"(?:^|/)(pipeline\.config|(checkpoint/|model\.ckpt)\w*[\w.-]*\w)$")


def model_folder(model: str, progress: Progress) -> Path:
    """Return the folder with the model's config and checkpoint. Archives are unpacked in the cache."""
    path = Path(model)
    if path.is_dir():
        checkpoint_in(path, model)
        return path
    if not path.is_file() and re.fullmatch(r"(mask_rcnn|centernet_\w+_kpts)[\w-]*", model):
        raise InputError.of(NOT_A_BOX_MODEL, model)
    if not path.is_file() and not MODEL_NAME.fullmatch(model):
        message = f"{option_name('model')} {model} is not a folder, an archive or a model zoo name, such as {DEFAULT_MODEL}"
        raise InputError.of(message)
    try:
        folder = cache_folder() / "models" / (file_digest(path) if path.is_file() else model)
        if not folder.is_dir():
            with scratch_folder(folder.parent) as scratch, filelock.FileLock(f"{folder}.lock"):
                if not folder.is_dir():  # Another process may have finished it in the meantime.
                    archive = path if path.is_file() else _download(model, scratch, progress)
                    _unpack(archive, scratch / "model", model)
                    (scratch / "model").rename(folder)
    except OSError as error:
        message = f"the model cannot be unpacked: {error}. Set AUTOTUNE_CACHE to unpack it in another folder"
        raise InputError.of(message, model) from error
    return folder


def checkpoint_in(folder: Path, model: str) -> str:
    """Return the prefix of the model's checkpoint. Raise InputError if the model is incomplete."""
    prefix = checkpoint.latest_under(folder)
    has_config = (folder / "pipeline.config").is_file()
    if not (has_config and prefix and checkpoint.read_checkpoint(prefix).has_data):
        message = "a model needs a pipeline.config and a complete checkpoint beside it, as in a model zoo archive"
        raise InputError.of(message, model)
    return prefix


def _download(name: str, folder: Path, progress: Progress) -> Path:
    release = "20200713" if name.startswith("centernet_hg104") else "20200711"
    url = f"{os.environ.get('AUTOTUNE_ZOO_URL') or _ZOO_URL}/{release}/{name}.tar.gz"
    archive = folder / "archive"
    progress.stage(f"Downloading {name} (once)")
    try:
        with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as file:
            total = int(response.headers.get("Content-Length", 0))
            while chunk := response.read(MIB):
                file.write(chunk)
                progress.advance(file.tell(), max(total, file.tell()), format_size(file.tell()))
    except (OSError, ValueError, http.client.HTTPException) as error:
        message = f"{url} could not be downloaded: {error}. Check the name and the network, or download it yourself and pass the file as {option_name('model')}"
        raise InputError.of(message) from error
    return archive


def _unpack(archive: Path, folder: Path, model: str) -> None:
    """Extract only the config and the checkpoint.

    The archive's own folders and links are never created, so it cannot write anywhere else.
    """
    (folder / "checkpoint").mkdir(parents=True)
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                needed = member.isfile() and _NEEDED_MEMBER.search(member.name)
                if needed and (source := tar.extractfile(member)):
                    with (folder / needed[1]).open("wb") as target:
                        shutil.copyfileobj(source, target)
            while tar.fileobj.read(MIB):  # gzip verifies its checksum only at the very end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        message = "this is not a complete .tar.gz archive. Download it again"
        raise InputError.of(message, model) from error
    checkpoint_in(folder, model)
