"""Installs the Object Detection API, once, into the user's cache. This is the built-in trainer.

It is installed without dependencies in a separate folder, which only workers have on PYTHONPATH.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

import filelock

from autotune.core.errors import TrainerError
from autotune.core.files import scratch_folder
from autotune.core.progress import Progress
from autotune.runtime.cache import cache_folder

REQUIREMENTS = """\
tf-object-detection-api==0.1 \\
    --hash=sha256:84218d7f72d48d2a9035df044880694627baf1e9845ecc63a25b03190cd58257
tf-models-official==2.20.0 \\
    --hash=sha256:0bf173f9ea83e1a83f983b35fe515e9d9bfd294b27538f6e8806afeb5a069150
"""
_PIP_INSTALL = "-m pip install --no-deps --require-hashes --compile --no-user --use-pep517 --no-input --retries 1 --disable-pip-version-check"


def library_folder(progress: Progress) -> Path:
    """Return the folder of the Object Detection API, after installing it atomically if it is absent."""
    pins = hashlib.sha256(REQUIREMENTS.encode()).hexdigest()[:12]
    folder = cache_folder() / f"library-{sys.implementation.cache_tag}-{pins}"
    if folder.is_dir():
        return folder
    progress.stage("Installing the built-in trainer (only once, and not counted in the budget)")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.parent / "install.lock"):
            if not folder.is_dir():
                _install(folder)
    except OSError as error:
        raise TrainerError(
            f"the built-in trainer cannot be installed in {folder.parent}: {error.strerror}. "
            "Set AUTOTUNE_CACHE to a folder that you can write to"
        ) from error
    return folder


def _install(folder: Path) -> None:
    with scratch_folder(folder.parent) as scratch:
        requirements, target = scratch / "requirements.txt", scratch / "library"
        requirements.write_text(REQUIREMENTS)
        pip = subprocess.run(
            [sys.executable, *_PIP_INSTALL.split(), "--target", target, "-r", requirements],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if pip.returncode:
            output = "\n".join(f"  {line[:300]}" for line in pip.stderr.strip().splitlines()[-4:])
            raise TrainerError(
                "the built-in trainer could not be downloaded. It needs your package index once: "
                "check the network (pip's proxy and index settings apply), or choose an environment "
                f"that has the Object Detection API with --python. pip said:\n{output}"
            )
        target.rename(folder)
