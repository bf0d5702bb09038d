"""Turns the problems that a scan of record files found into findings, one for each repeated problem."""

from collections import Counter
from collections.abc import Iterator

from autotune.core.finding import Finding, FindingKind, Severity
from autotune.core.units import counted
from autotune.data import example as ex
from autotune.data.file_kinds import FileKind, mistaken_for
from autotune.data.record_problems import Expectations, Kind
from autotune.data.scan import OTHER_SUBJECTS, FileProblem, Occurrence, ProblemGroup, Scan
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
_HIDDEN_FIX = "TensorFlow's patterns match hidden files too. Delete it, or narrow the pattern"
_DROP = "; `autotune shrink --drop-bad` leaves these out"
_MESSAGES = {
    Kind.CHECKSUM: f"the record is corrupt: it fails its checksum. Copy or write the file again{_DROP}",
    Kind.NOT_AN_EXAMPLE: "the record is not a tf.train.Example. Write each with `example.SerializeToString()`",
    Kind.FEATURE_TYPE: "the feature `{subject}` {detail}. Fix the script that wrote the records",
    Kind.IMAGE: f"the image {{subject}}. Store it as a JPEG or PNG{_DROP}",
    Kind.RAGGED: f"the lists are ragged: `{{subject}}` {{detail}}. Write one value for each box{_DROP}",
    Kind.MASK_TYPE: "the masks are stored as {detail}, which is not what the reader's mask_type reads. Set `mask_type: {subject}` in that input reader",
    Kind.MASK: f"the masks {{subject}} {{detail}}. Store one PNG of the image's own size for each box, in `{ex.MASK}`{_DROP}",
    Kind.KEYPOINT_COUNT: "num_keypoints is {keypoints}, and `{subject}` has {detail}. Write that many keypoints for every box, with a visibility of 0 for those that it lacks, or fix num_keypoints",
    Kind.KEYPOINT_PIXELS: "a keypoint of box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height",
    Kind.NOT_FINITE: f"box {{box}} is not finite ({{detail}}), so its object would train as background. Look for a division by a size of zero{_DROP}",
    Kind.PIXEL_COORDINATES: "box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height",
    Kind.INVERTED: f"box {{box}} is inverted ({{detail}}), which stops the training. Swap its min and max{_DROP}",
    Kind.OUT_OF_RANGE: f"box {{box}} is out of range, far outside the image ({{detail}}). Check for a swapped width and height, and clip to between 0 and 1{_DROP}",
    Kind.UNKNOWN_TEXT: "the class text '{subject}' is not in the label map, so its boxes would train as background. Add it there, or spell both alike.{hint}",
    Kind.ID_OUT_OF_RANGE: "class id {subject} is outside 1 to num_classes ({num_classes}), so its boxes have no class. Number the classes from 1, and set num_classes to the highest id",
    Kind.OVERHANG: "box {box} is slightly out of range ({detail}). The trainer accepts that; clip it to between 0 and 1 to be exact",
    Kind.ZERO_SIZE: "box {box} has zero size ({detail}). The trainer accepts that",
    Kind.TOO_MANY_BOXES: "there are {detail} boxes, and the reader's max_number_of_boxes cuts them off at {max_boxes}. Set `max_number_of_boxes: {most_boxes}` in that input reader",
    Kind.ID_DISAGREES: "the class '{subject}' has {detail}. The trainer goes by the label map; check that it is the one that the records were made with",
    Kind.UNLISTED_ID: "class id {subject} is not in the label map, so evaluation leaves it out. Add it there",
    Kind.MASK_SCALE: "the masks are of another size than the image {detail}. The trainer stretches them, but cannot crop them with it. Store them at the image's size",
    Kind.KEYPOINT_OUTSIDE: "a labelled keypoint of box {box} is far outside the image ({detail}). Check for a swapped width and height, or give it a visibility of 0",
    Kind.STATED_SIZE: "the image {detail}. If it was labelled with its EXIF rotation applied, its boxes are wrong, as the trainer ignores EXIF. Store it upright, with its true size",
}


def findings(scanned: Scan, expected: Expectations) -> Iterator[Finding]:
    """Yield the findings about whole files, and then those about records."""
    yield from _file_findings(scanned.file_problems)
    if empty := scanned.empty_files:
        others = f", and nor do {len(empty) - 1} more" if empty[1:] else ""
        message = f"the file is empty: it has no records{others}. Check that the script that wrote it found the images, and closed its writer"
        severity = Severity.ERROR if len(empty) == scanned.summary.files else Severity.WARNING
        yield Finding(severity, message, str(empty[0]))
    for kind, subject in sorted(scanned.groups, key=lambda key: key[0].value):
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
            names = ", ".join(other.file.name for other in others[:3]) + ", ..." * (len(others) > 3)
            message += f" (Also in {counted(len(others), 'more file')}: {names})"
        # The records before the damage can be saved, unless there are none.
        kind = FindingKind.BAD_RECORD if first.record else FindingKind.OTHER
        yield Finding(Severity.ERROR, message, str(first.file), record=first.record, kind=kind)


def _file_message(problem: FileProblem) -> str:
    if problem.record == 0 and problem.file.name.startswith("."):
        return f"this hidden file is not a TFRecord file; macOS and some editors leave such files. {_HIDDEN_FIX}"
    if problem.actual_kind is None:
        return problem.message
    fix = _FIXES.get(problem.actual_kind, "Check the path")
    return mistaken_for(problem.actual_kind, "a TFRecord file", fix)


def _group_finding(kind: Kind, subject: str, scanned: Scan, expected: Expectations) -> Finding:
    group = scanned.groups[kind, subject]
    first = group.first[0]
    message = describe(first, expected, scanned.summary.by_boxes.highest)
    if 2 * scanned.unusable_records > scanned.summary.records:  # Too little would be left.
        message = message.removesuffix(_DROP)
    opening = "This or others not named are" if subject == OTHER_SUBJECTS else "Also"
    accepted = Severity.NOTE if kind is Kind.ZERO_SIZE else Severity.WARNING
    return Finding(
        Severity.ERROR if kind.refused else accepted,
        message + _other_records(group, opening),
        str(first.frame.file),
        record=first.frame.index,
        # With the wrong mask_type, the records are fine and the config is not.
        kind=FindingKind.OTHER if kind is Kind.MASK_TYPE else FindingKind.BAD_RECORD,
    )


def describe(
    occurrence: Occurrence, expected: Expectations, most_boxes: int = 0, with_fix: bool = True
) -> str:
    """Describe one problem in a record, naming the image if the record has a name for it."""
    problem, hint = occurrence.problem, ""
    if problem.kind is Kind.UNKNOWN_TEXT and expected.label_map:
        hint = did_you_mean(problem.subject, (text.decode() for text in expected.label_map.ids))
    template = _MESSAGES[problem.kind] if with_fix else _MESSAGES[problem.kind].partition(". ")[0]
    message = template.format(**vars(problem), **vars(expected), hint=hint, most_boxes=most_boxes)
    return f"in {occurrence.image}, {message}" if occurrence.image else message


def _other_records(group: ProblemGroup, opening: str) -> str:
    first, *others = (occurrence.frame for occurrence in group.first)
    if not others:
        return ""
    places = [f"{f.index}" + f" of {f.file.name}" * (f.file != first.file) for f in others]
    etc = ", ..." if group.records > len(group.first) else ""
    return f" ({opening} in {counted(group.records - 1, 'more record')}: {', '.join(places)}{etc})"
