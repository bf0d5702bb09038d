"""Run every check on a config and on the files that it names, and keep what was learnt."""

import math
from pathlib import Path

from autotune.check import model_rules, overrides, schedule_rules, training_rules
from autotune.check.file_checks import FileChecks, unreadable_by_library
from autotune.check.inspected import Inspection, Library
from autotune.check.overrides import Overrides
from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity, errors
from autotune.core.generation import Generation
from autotune.core.progress import Progress
from autotune.pipeline import encoding, family
from autotune.pipeline.conformance import sound_part
from autotune.pipeline.document import Document


def inspect(
    path: Path,
    library: Library,
    changes: Overrides,
    progress: Progress,
    max_scan_seconds: float = math.inf,
) -> Inspection:
    """Raises InputError only for a config that does not parse. Other faults are findings."""
    source = encoding.read_text(path, encoding.MAX_CONFIG_BYTES)
    folders = (Path.cwd(), path.parent)

    def overridden(text: str) -> Document:
        as_written = Document(text, library.schema.pipeline, str(path))
        return overrides.apply(as_written, changes, library.schema, folders)

    def generation_of(config: Document) -> Generation:
        return model_rules.generation_of(config, library.extractors, library.generation)

    try:
        config = overridden(source.text)
    except InputError as error:
        # The files can be checked all the same, which saves the user another round.
        rest = overridden(sound_part(source.text, library.schema.pipeline.DESCRIPTOR))
        partial = Inspection(rest, generation_of(rest))
        FileChecks(partial, library, folders, progress).run(max_scan_seconds)
        raise InputError([*error.findings, *_about_named_files(partial)]) from error
    result = Inspection(config, generation_of(config))
    if source.saved_as:
        result.findings.append(unreadable_by_library(path, source.saved_as))
    result.findings += model_rules.findings(config, library.extractors)
    if family.family_of(config) or config.has(("train_config",)):
        result.findings += training_rules.findings(config, result.generation)
        FileChecks(result, library, folders, progress).run(max_scan_seconds)
        result.findings += schedule_rules.findings(result)
    by_severity = list(Severity).index
    result.findings = sorted(dict.fromkeys(result.findings), key=lambda f: by_severity(f.severity))
    return result


def _about_named_files(partial: Inspection) -> list[Finding]:
    """Any other finding in a config that does not parse may only follow from what was skipped."""
    config = partial.config
    path_lines = {config.line_of(found.field) for found in partial.inputs if not found.files}
    about_files = (
        f for f in errors(partial.findings) if f.file != config.file or f.line in path_lines
    )
    return list(dict.fromkeys(about_files))
