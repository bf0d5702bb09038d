"""Runs every check that needs no TensorFlow on a config and the files that it names."""

import math
from dataclasses import replace
from pathlib import Path

from autotune.check import (
    checkpoint_rules,
    evaluation_rules,
    flip_rules,
    model_rules,
    overrides,
    path_rules,
    task_rules,
    training_rules,
)
from autotune.check.file_checks import FileChecks, encoding_note
from autotune.check.inspected import Inspection, Library
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.finding import Finding, FindingKind, Severity, errors
from autotune.core.progress import Progress
from autotune.data.file_kinds import FileKind, kind_of_text, mistaken_for
from autotune.pipeline import encoding, family, paths
from autotune.pipeline.conformance import valid_part
from autotune.pipeline.document import Document


def inspect(
    path: Path,
    library: Library,
    changes: Overrides,
    progress: Progress,
    max_scan_seconds: float = math.inf,
    *,
    read_moved_files: bool = False,
) -> Inspection:
    """Check a config and its files. Only a config that does not parse raises InputError.

    With `read_moved_files`, if a file is missing, the local file that its path probably means is
    checked instead. That is a guess, so commands that go on to use the data do not set this option.
    """
    source = encoding.read_text(path, encoding.MAX_CONFIG_BYTES)
    folders = (Path.cwd(), path.parent)

    def parse(text: str) -> Document:
        config = Document(text, library.schema.pipeline, str(path))
        return overrides.apply(config, changes, library.schema, folders, library.fetch)

    def check_files(config: Document) -> Inspection:
        generation = model_rules.generation_of(config, library.extractors, library.generation)
        result = Inspection(config, generation, paths.inputs_of(config, folders))
        if family.family_of(config) or result.inputs:
            FileChecks(result, library, folders, progress, read_moved_files).run(max_scan_seconds)
        return result

    try:
        config = parse(source.text)
    except InputError as error:
        if (kind := kind_of_text(source.text)) not in (None, FileKind.CONFIG):
            fix = "Name a pipeline.config, such as the one in a model zoo archive"
            raise InputError.of(mistaken_for(kind, FileKind.CONFIG.value, fix), path) from error
        # Checking the files anyway saves the user a second round of errors.
        partial = check_files(parse(valid_part(source.text, library.schema.pipeline.DESCRIPTOR)))
        raise InputError([*error.findings, *_file_errors(partial)]) from error

    result = check_files(config)
    found = [
        *encoding_note(path, source),
        *model_rules.unknown_extractor(config, library.extractors),
        *_setting_findings(result, config),
        *result.findings,
        *path_rules.nonstandard_paths(config, result.inputs, changes.paths),
        *(replace(f, kind=FindingKind.SCRIPT_ONLY) for f in evaluation_rules.findings(result)),
    ]
    if changes.checkpoint is None:
        found += checkpoint_rules.forgotten_checkpoint(config, result.context)
    by_severity = list(Severity).index
    result.findings = sorted(dict.fromkeys(found), key=lambda f: by_severity(f.severity))
    result.config = config.replace({named.field: named.portable for named in result.inputs})
    return result


def findings_after_edit(
    findings: list[Finding], inspection: Inspection, edited: Document
) -> list[Finding]:
    """Return `findings` without those that an edit of the config fixes, and with any it causes."""

    def without_line(finding: Finding) -> Finding:  # An edit may move the lines.
        return replace(finding, file=None, line=None)

    before = list(map(without_line, _setting_findings(inspection, inspection.config)))
    after = list(map(without_line, _setting_findings(inspection, edited)))
    fixed = set(before) - set(after)
    kept = [finding for finding in findings if without_line(finding) not in fixed]
    return kept + [finding for finding in after if finding not in before]


def _setting_findings(inspection: Inspection, config: Document) -> list[Finding]:
    """Run the checks on settings that a search may change. They read no file."""
    found = list(model_rules.findings(config))
    if family.family_of(config) or config.has(("train_config",)):
        found += task_rules.findings(config, inspection.label_maps)
        found += training_rules.findings(config, inspection.context)
        found += flip_rules.findings(config, inspection.label_maps)
    return found


def _file_errors(partial: Inspection) -> list[Finding]:
    """Return only the errors about files. Other errors may stem from fields that did not parse."""
    config = partial.config
    path_lines = {config.line_of(named.field) for named in partial.inputs if not named.files}
    found = (f for f in errors(partial.findings) if f.file != config.file or f.line in path_lines)
    return list(dict.fromkeys(found))
