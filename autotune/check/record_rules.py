"""Turns the problems in scanned record files into findings. A repeated problem gets one finding."""

from collections import Counter
from collections.abc import Iterator

from autotune.core.finding import Finding, FindingKind, Severity
from autotune.core.units import counted
from autotune.data.file_kinds import FileKind, mistaken_for
from autotune.data.record_problems import DROP_HINT, Expectations, Kind, Problem
from autotune.data.scan import OTHER_SUBJECTS, FileProblem, Scan
from autotune.pipeline.conformance import did_you_mean

HOW_RECORDS_ARE_MADE = "Make them from the photos and their labels, with `autotune init`, the Object Detection API's dataset_tools/create_pascal_tf_record.py or a labelling tool's TFRecord export"

# The kinds of file that records are made from.
_SOURCES: dict[FileKind | None, str] = {
    FileKind.IMAGE: "photo",
    FileKind.XML: "XML file",
    FileKind.JSON: "JSON file",
    FileKind.CSV: "CSV file",
    FileKind.YOLO_LABELS: "YOLO label file",
}
_FIXES = {
    **dict.fromkeys((FileKind.ZIP, FileKind.TAR), "Unpack it"),
    FileKind.GZIP: "The trainer reads only uncompressed records. Unpack it",
    FileKind.ZLIB: "The trainer reads only uncompressed records. Write it again without compression",
}


def findings(scanned: Scan, expected: Expectations) -> Iterator[Finding]:
    """Yield the findings about whole files, and then those about records."""
    yield from _file_findings(scanned.file_problems)
    if empty := scanned.empty_files:
        others = f", like {counted(len(empty) - 1, 'other file')}" if empty[1:] else ""
        message = f"the file is empty: it has no records{others}. Check that the script that wrote it found the images, and closed its writer"
        severity = Severity.ERROR if len(empty) == scanned.summary.files else Severity.WARNING
        yield Finding(severity, message, str(empty[0]))
    for kind, subject in sorted(scanned.groups, key=lambda key: key[0].rank):
        yield _group_finding(kind, subject, scanned, expected)


def _file_findings(problems: list[FileProblem]) -> Iterator[Finding]:
    if sources := [problem for problem in problems if problem.actual_kind in _SOURCES]:
        counts = Counter(_SOURCES[problem.actual_kind] for problem in sources)
        given = " and ".join(counted(count, noun) for noun, count in counts.items())
        message = f"input_path names {given}, where the trainer reads TFRecord files. {HOW_RECORDS_ARE_MADE}"
        yield Finding(Severity.ERROR, message, str(sources[0].file))
    by_message: dict[str, list[FileProblem]] = {}
    for problem in problems:
        if problem.actual_kind not in _SOURCES:
            by_message.setdefault(_file_message(problem), []).append(problem)
    for message, (first, *others) in by_message.items():
        if others:
            message += _also_in("Also", len(others), "file", [o.file.name for o in others[:3]])
        # `shrink --drop-bad` can keep the records before the damage, if there are any.
        kind = FindingKind.BAD_RECORD if first.record else FindingKind.OTHER
        yield Finding(Severity.ERROR, message, str(first.file), record=first.record, kind=kind)


def _file_message(problem: FileProblem) -> str:
    if problem.record == 0 and problem.file.name.startswith("."):
        return "this hidden file is not a TFRecord file; macOS and some editors leave such files. TensorFlow's patterns match hidden files too. Delete it, or narrow the pattern"
    if problem.actual_kind is None:
        return problem.message
    fix = _FIXES.get(problem.actual_kind, "Check the path")
    return mistaken_for(problem.actual_kind, "a TFRecord file", fix)


def _group_finding(kind: Kind, subject: str, scanned: Scan, expected: Expectations) -> Finding:
    group = scanned.groups[kind, subject]
    first, *others = group.first
    message = describe(first.problem, first.image_name, expected, scanned.summary.by_boxes.highest)
    if 2 * scanned.unusable_records > scanned.summary.records:  # Dropping would leave too few.
        message = message.removesuffix(DROP_HINT)
    if others:
        opening = "Also, with this or other values," if subject == OTHER_SUBJECTS else "Also"
        places = [
            str(at.index) if at.file == first.location.file else f"{at.index} of {at.file.name}"
            for at in (other.location for other in others)
        ]
        message += _also_in(opening, group.records - 1, "record", places)
    mild_severity = Severity.NOTE if kind is Kind.ZERO_SIZE else Severity.WARNING
    return Finding(
        Severity.ERROR if kind.is_error else mild_severity,
        message,
        str(first.location.file),
        record=first.location.index,
        # With the wrong mask_type, the records are fine and the config is not.
        kind=FindingKind.OTHER if kind is Kind.MASK_TYPE else FindingKind.BAD_RECORD,
    )


def describe(
    problem: Problem,
    image: str | None,
    expected: Expectations,
    most_boxes: int = 0,
    with_fix: bool = True,
) -> str:
    """Return a problem's message. `most_boxes` is the highest number of boxes in any image."""
    hint = ""
    if problem.kind is Kind.UNKNOWN_TEXT and expected.label_map:
        hint = did_you_mean(problem.subject, (text.decode() for text in expected.label_map.ids))
    template = problem.kind.value if with_fix else problem.kind.value.partition(". ")[0]
    message = template.format(**vars(problem), **vars(expected), hint=hint, most_boxes=most_boxes)
    return f"in {image}, {message}" if image else message


def _also_in(opening: str, count: int, noun: str, places: list[str]) -> str:
    """Say how many more files or records have a problem. `places` names the first few."""
    etc = ", ..." if count > len(places) else ""
    return f" ({opening} in {counted(count, f'more {noun}')}: {', '.join(places)}{etc})"
