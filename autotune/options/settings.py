"""Parses and merges a command's options, and turns them back into a command line or JSON."""

import glob
import os
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.finding import Finding
from autotune.core.spelling import Origin, flag_name, option_name
from autotune.options import values
from autotune.options.table import BOUND_OPTIONS, OPTIONS
from autotune.options.table import Settings as Settings
from autotune.pipeline import fields
from autotune.pipeline.conformance import did_you_mean
from autotune.pipeline.paths import expanded, is_remote
from autotune.prepare.preflight import Source
from autotune.runtime import limits
from autotune.space import knobs
from autotune.space.bounds import Bounds

# The two options of a pair cannot be given together. A flag for either one overrides both of them
# in a study file.
_CONFLICTS = {
    ("train_steps", "train_time"): "both set the length of the training",
    ("augmentations", "allow_augmentations"): "both choose the augmentations",
    ("checkpoint", "no_checkpoint"): "contradict each other",
}


def checked(given: Mapping[str, object]) -> Settings:
    """Parse flags, keyword arguments or a stored run's settings. None means "not given"."""
    written = {name: values.as_json(value) for name, value in given.items() if value is not None}
    for name in written.keys() - OPTIONS.keys():
        raise InputError.of(f"there is no option `{name}`.{did_you_mean(name, OPTIONS)}")
    origins = {name: Origin(option_name(name)) for name in written}
    try:
        for name, value in values.assignments(written.pop("knob", {})).items():
            if problem := knob_name_problem(name):
                raise ValueError(problem)
            if name in written:
                raise ValueError(f"`{name}` is also given as {option_name(name)}. Give it once")
            written[name], origins[name] = value, Origin(f"{option_name('knob')} {name}")
    except ValueError as error:
        raise origins["knob"].error(error) from None
    return parsed(written, origins)


def parsed(written: Mapping[str, Any], origins: Mapping[str, Origin]) -> Settings:
    """Parse the values of options and knobs. Raise one InputError that lists every bad value."""
    general: dict[str, Any] = {}
    bounds: dict[str, Any] = {}
    errors: list[Finding] = []
    for name, value in written.items():
        read = OPTIONS[name].read if name in OPTIONS else values.knob_values
        is_general = name in OPTIONS and name not in BOUND_OPTIONS
        try:
            (general if is_general else bounds)[name] = read(value)
        except ValueError as error:
            errors += origins[name].error(error).findings
    for pair, conflict in _CONFLICTS.items():
        if all(written.get(name) not in (None, False) for name in pair):
            first, second = (origins[name] for name in pair)
            message = f"{first.label} and {second.label} {conflict}. Give only one of them"
            errors += InputError.of(message, second.file, second.line).findings
    if errors:
        raise InputError(errors)
    return Settings(written, origins, Bounds.of(origins, **bounds), **general)


def knob_names() -> list[str]:
    """Return the names of the knobs whose values a user can give."""
    return [kind.name for kind in knobs.kinds() if kind.value_type]


def knob_name_problem(name: str) -> str | None:
    """Return why `--knob` cannot take this name, or None. Any dotted field path passes for now."""
    if fields.is_path(name) or name in (known := knob_names()):
        return None
    derived = any(kind.name == name for kind in knobs.kinds())
    cause = (
        f"`{name}` is calculated from the other knobs" if derived else f"there is no knob `{name}`"
    )
    fix = f" Name one of {', '.join(known)}, or a field by its whole path, such as model.ssd.loss.localization_weight"
    return f"{cause}.{did_you_mean(name, known) or fix}"


def source_of(pipeline: Path, settings: Settings) -> Source:
    """Bundle the config's path with `--python` and the options that replace the config's files."""
    checkpoint = "" if settings.no_checkpoint else settings.checkpoint
    files = Overrides(settings.train_records, settings.eval_records, settings.label_map, checkpoint)
    return Source(pipeline, settings.python, files)


def memory_of(settings: Settings) -> limits.Request:
    return limits.Request(settings.host_memory, settings.gpu_memory, settings.cpu)


def overridden(base: Settings, overrides: Settings) -> Settings:
    """Merge two sets of options, of which the second takes precedence."""
    given = {name for name, value in overrides.written.items() if value is not False}
    replaced = {name for pair in _CONFLICTS for name in pair if given.intersection(pair)}
    kept = {name: value for name, value in base.written.items() if name not in replaced}
    return parsed({**kept, **overrides.written}, {**base.origins, **overrides.origins})


def only(settings: Settings, names: Collection[str]) -> Settings:
    return parsed({n: v for n, v in settings.written.items() if n in names}, settings.origins)


def with_absolute_paths(
    written: Mapping[str, Any], folder: Path, only_existing: bool = False
) -> dict[str, Any]:
    """Resolve paths against `folder`. With `only_existing`, a missing file's path is unchanged."""

    def resolve(name: str, path: Any) -> Any:
        if isinstance(path, list):
            return [resolve(name, item) for item in path]
        if not path or is_remote(path):
            return path
        path = expanded(path)
        if name == "python" and os.sep not in path and not (folder / path / "bin").is_dir():
            return path  # It is not an environment's folder, so it is a command to look up in PATH.
        exists = (folder / path).exists() or glob.glob(f"{path}*", root_dir=folder)
        if only_existing and not exists:
            return path  # it may be relative to the config's folder
        is_pattern = name.endswith("_records") and glob.has_magic(path)
        base = str(folder.absolute())
        return os.path.join(glob.escape(base) if is_pattern else base, path)

    return {
        name: resolve(name, value) if name in OPTIONS and OPTIONS[name].is_path else value
        for name, value in written.items()
    }


def storable(settings: Settings) -> dict[str, Any]:
    """Return the options in the form that `checked` parses, without the database's password."""
    stored = {name: value for name, value in settings.written.items() if name in OPTIONS}
    if by_knob := {name: value for name, value in settings.written.items() if name not in OPTIONS}:
        stored["knob"] = by_knob
    if settings.storage:
        stored["storage"] = str(settings.storage)
    return stored


def command(given: Settings, study: Path | None) -> str:
    """Return the command line that repeats a search. It has no --out, so it uses a new folder."""
    words = ["autotune", "search", *filter(None, [given.pipeline])]
    words += ["--study", str(study)] if study else []
    for name, value in storable(given).items():
        read, flag = OPTIONS[name].read, flag_name(name)
        if not OPTIONS[name].help or value is False:
            continue
        if read is values.switch:
            words.append(flag)
        elif read is values.texts:
            words += (word for item in values.texts(value) for word in (flag, item))
        elif read is values.assignments:
            for knob, item in value.items():
                words += flag, f"{knob}={values.flag_text(item)}"
        elif read is values.name_sets and len(sets := values.name_sets(value)) > 1:
            words += "--knob", f"{name}={','.join('+'.join(names) or 'none' for names in sets)}"
        elif read in (values.names, values.name_sets):
            words += flag, ",".join(values.name_sets(value)[0]) or "none"
        else:
            words += flag, values.flag_text(value)
    return shlex.join(words)
