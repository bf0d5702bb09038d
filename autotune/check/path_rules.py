"""Checks the paths in a config, without reading the files that they lead to."""

import difflib
import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from autotune.check.record_rules import HOW_RECORDS_ARE_MADE
from autotune.core.finding import Finding
from autotune.core.units import counted
from autotune.data import checkpoint
from autotune.data.file_kinds import FileKind, kind_of_file
from autotune.pipeline import paths
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER
from autotune.pipeline.paths import Input, Role, expanded

_FILES_SAMPLED = 20


def reader_findings(config: Document, reader: FieldPath) -> Iterator[Finding]:
    """Check that a reader names records, and that any sampling weights match them."""
    inputs = len(config.get((*reader, *paths.INPUT_PATH)))
    weights = getattr(config.get(reader), paths.WEIGHTS, ())
    if not inputs:
        message = f'{reader[0]} names no records. Add `tf_record_input_reader {{ input_path: "..." }}` to that block'
        yield (config.error if reader == TRAIN_READER else config.warning)(reader, message)
    elif weights and (len(weights) != inputs or not any(weights)):
        message = f"{paths.WEIGHTS} has {counted(len(weights), 'value')} for {counted(inputs, 'input_path')}. Give one weight for each input_path, at least one of them above 0. A pattern counts as one input_path"
        yield config.error((*reader, paths.WEIGHTS), message)


def nonstandard_paths(
    config: Document, inputs: list[Input], from_options: Collection[str]
) -> Iterator[Finding]:
    """Warn of the first path that only autotune can resolve. Paths from flags are skipped."""
    for named in inputs:
        standard = expanded(named.portable)
        if standard != named.written and named.files and named.written not in from_options:
            message = f'autotune understands {config.source_of(named.field)}, but the Object Detection API\'s scripts would find no file there: they do not expand ~, variables or @N, and they read [ ] as a pattern. To use them, write "{standard}"'
            yield config.warning(named.field, message)
            return


def matched_folders(config: Document, named: Input) -> Iterator[Finding]:
    """Report a folder or broken link that a pattern matches. TensorFlow would try to read it."""
    is_local_pattern = named.role is Role.RECORDS and not named.remote
    matches = paths.matches(named.resolved) if is_local_pattern else []
    if non_files := [match for match in matches if not os.path.isfile(match)]:
        message = f'the pattern also matches "{non_files[0]}", which is not a file, so the trainer would fail on it. Remove that folder or link, or narrow the pattern'
        yield config.error(named.field, message)


def missing_files(
    config: Document,
    inputs: list[Input],
    moved: Mapping[FieldPath, Input | None],
    folders: tuple[Path, ...],
) -> Iterator[tuple[Input, Finding]]:
    """Yield an error for each path that leads to no file. Shards in one folder share an error.

    `moved` maps the field of each such path to the local file that it probably means, or to None.
    """
    in_use = {str(file) for named in inputs if named.role is Role.RECORDS for file in named.files}
    groups: dict[object, list[Input]] = {}
    for named in (named for named in inputs if named.field in moved):
        key = named.reader, named.role, _missing_folder(named, folders), bool(moved[named.field])
        groups.setdefault(key, []).append(named)
    for first, *others in groups.values():
        cause, fix = _cause_and_fix(config, first, folders, in_use)
        if others:
            cause += f", and neither can {counted(len(others), 'more path')} in that folder"
        if local := moved[first.field]:
            fix = f'Did you mean "{local.written}"?'
        yield first, config.error(first.field, f"{cause}. {fix}")


def _missing_folder(named: Input, folders: tuple[Path, ...]) -> Path:
    """Return a path's outermost missing folder, or its parent folder if none is missing."""
    path = Path(expanded(named.written).replace("\\", "/"))
    absent = (p for p in reversed(path.parents) if not any(os.path.isdir(f / p) for f in folders))
    return next(absent, path.parent)


def _cause_and_fix(
    config: Document, named: Input, folders: tuple[Path, ...], in_use: set[str]
) -> tuple[str, str]:
    """Return why nothing is at a path, as far as the path itself shows, and how to fix that."""
    option = {
        Role.RECORDS: "--eval-records" if named.for_evaluation else "--train-records",
        Role.LABEL_MAP: "--label-map",
        Role.CHECKPOINT: "--checkpoint or --no-checkpoint",
    }[named.role]
    if not config.has(named.field):
        return f"this model needs {named.field[-1]}", f"Add it, or pass {option}"
    path, noun, source = expanded(named.written), named.role.value, config.source_of(named.field)
    cause, fix = f"the {noun} {source} cannot be found", f"Fix the path, or pass {option}"
    places = [os.path.join(folder, path) for folder in folders]
    if placeholder := re.search(r"PATH_TO_BE_CONFIGURED|\$\{?\w+\}?", path):
        what = "a placeholder" if placeholder[0][0] != "$" else "a variable that is not set"
        return f"{cause}: the path still holds {placeholder[0]}, {what}", fix
    if "\\" in path or not path.isprintable():
        why = "separates folders only on Windows"
        if not path.isprintable():
            why = "begins an escape in a config, so that \\t is a tab"
        return f"{cause}: a backslash {why}", f"Use forward slashes, or pass {option}"
    if named.role is Role.CHECKPOINT and (latest := _latest_checkpoint(places)):
        return f"there is no checkpoint at {source}", f'Did you mean "{latest}"?'
    if path and (folder := next(filter(os.path.isdir, places), None)):
        advice = _advice_for_folder(named.written, folder) if named.role is Role.RECORDS else None
        return f"{source} is a folder, not the {noun}", advice or fix
    if path and not os.path.isabs(path):
        cause += " in " + " or ".join(dict.fromkeys(str(f.absolute()) for f in folders))
    return cause, _similar_file(path, folders, in_use) or fix


def _advice_for_folder(written: str, folder: str) -> str | None:
    if len(records := sorted(glob.glob("*record*", root_dir=folder))) > 1:
        return f'It holds {len(records):,} record files, from "{records[0]}" to "{records[-1]}". Name one of them, or give a pattern that matches several'
    if records:
        return f'Did you mean "{os.path.join(written, records[0])}"?'
    files = glob.glob("*.*", root_dir=folder)[:_FILES_SAMPLED]
    kinds = {kind_of_file(path) for name in files if (path := Path(folder, name)).is_file()}
    if kinds & {FileKind.IMAGE, FileKind.XML}:
        return f"The trainer reads TFRecord files. {HOW_RECORDS_ARE_MADE}"
    return None


def _latest_checkpoint(places: list[str]) -> str | None:
    """Return the newest checkpoint under one of `places`, or under its parent if not a folder."""
    for place in places:
        folder = place if os.path.isdir(place) else os.path.dirname(place)
        if os.path.isdir(folder) and (latest := checkpoint.latest_under(Path(folder))):
            return latest
    return None


def _similar_file(path: str, folders: tuple[Path, ...], in_use: set[str]) -> str | None:
    """Suggest a file with a similar name, other than the records that the config has `in_use`."""
    parent, name = os.path.split(path)
    for folder in (os.path.abspath(start / parent) for start in folders):
        others = set(glob.glob("*", root_dir=folder)) - {name}
        unused = [other for other in others if os.path.join(folder, other) not in in_use]
        if close := difflib.get_close_matches(name, unused, n=1, cutoff=0.8):
            return f'Did you mean "{os.path.join(parent, close[0])}"?'
    return None
