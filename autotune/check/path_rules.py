"""What is wrong with the files that a config names, short of reading them."""

import difflib
import glob
import itertools
import os
import re
from pathlib import Path

from autotune.check.record_rules import HOW_RECORDS_ARE_MADE
from autotune.core.finding import Finding, Severity
from autotune.data import checkpoint
from autotune.data.file_kinds import FileKind, kind_of_file
from autotune.pipeline.document import Document
from autotune.pipeline.paths import Input, Role, expanded

_FILES_SAMPLED = 20
_NOUNS = {Role.RECORDS: "records", Role.LABEL_MAP: "label map", Role.CHECKPOINT: "checkpoint"}


def _option(found: Input) -> str:
    if found.role is Role.RECORDS:
        return "--eval-records" if found.for_evaluation else "--train-records"
    return "--label-map" if found.role is Role.LABEL_MAP else "--checkpoint or --no-checkpoint"


def missing(config: Document, found: Input, folders: tuple[Path, ...]) -> Finding:
    """Why nothing is at this path, as far as the path itself tells."""
    spelt, noun = config.source_of(found.field), _NOUNS[found.role]
    cure = f"Mend the path, or pass {_option(found)}"
    places = [os.path.join(folder, expanded(found.written)) for folder in folders]
    if placeholder := re.search(r"PATH_TO_BE_CONFIGURED|\$\{?\w+\}?", expanded(found.written)):
        what = "a placeholder" if placeholder[0][0] != "$" else "a variable that is not set"
        cause = f"the path of the {noun} still holds {placeholder[0]}, {what}"
    elif "\\" in found.written or not found.written.isprintable():
        cause = f"the {noun} {spelt} cannot be found: a backslash begins an escape here, so that \\t is a tab"
        cure = f"Write the path with forward slashes, or pass {_option(found)}"
    elif found.role is Role.CHECKPOINT and (latest := _latest_checkpoint(places)):
        cause, cure = f"there is no checkpoint at {spelt}", f'Did you mean "{latest}"?'
    elif found.written and any(map(os.path.isdir, places)):
        cause = f"{spelt} is a folder, not the {noun}"
        if found.role is Role.RECORDS:
            cure = _cure_for_folder(found.written, next(filter(os.path.isdir, places))) or cure
    else:
        cause = f"the {noun} {spelt} cannot be found"
        if found.written and not os.path.isabs(expanded(found.written)):
            cause += " in " + " or ".join(
                dict.fromkeys(str(folder.absolute()) for folder in folders)
            )
        cure = _similar_file(found, folders) or cure
    return config.finding(Severity.ERROR, found.field, f"{cause}. {cure}")


def _cure_for_folder(written: str, folder: str) -> str | None:
    if records := sorted(glob.glob("*record*", root_dir=folder)):
        return f'Did you mean "{os.path.join(written, records[0])}"?'
    files = itertools.islice(glob.iglob("*.*", root_dir=folder), _FILES_SAMPLED)
    kinds = {kind_of_file(path) for name in files if (path := Path(folder, name)).is_file()}
    if kinds & {FileKind.IMAGE, FileKind.XML}:
        return f"The trainer reads TFRecord files. {HOW_RECORDS_ARE_MADE}"
    return None


def _latest_checkpoint(places: list[str]) -> str | None:
    """In the folder that a path names, or lies in."""
    folders = (place if os.path.isdir(place) else os.path.dirname(place) for place in places)
    return next(
        filter(
            None,
            (checkpoint.latest_under(Path(folder)) for folder in folders if os.path.isdir(folder)),
        ),
        None,
    )


def _similar_file(found: Input, folders: tuple[Path, ...]) -> str | None:
    parent, name = os.path.split(expanded(found.written))
    for folder in folders:
        try:
            neighbours = [entry for entry in os.listdir(folder / parent) if entry != name]
        except OSError:
            continue
        if close := difflib.get_close_matches(name, neighbours, n=1, cutoff=0.8):
            return f'Did you mean "{os.path.join(parent, close[0])}"?'
    return None
