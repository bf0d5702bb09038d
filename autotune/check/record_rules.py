"""Put a scan's faults into words: one finding for each group of repeats."""

from collections import Counter
from collections.abc import Iterator

from autotune.core.finding import Finding, Severity
from autotune.core.units import counted
from autotune.data import example as ex
from autotune.data.faults import Expectations, Kind
from autotune.data.file_kinds import FileKind, mistaken_for
from autotune.data.scan import OTHER_SUBJECTS, FaultGroup, FileFault, Occurrence, Scan
from autotune.pipeline.conformance import did_you_mean

HOW_RECORDS_ARE_MADE = "Make them from the photos and their labels, with a script such as the library's dataset_tools/create_pascal_tf_record.py or a labelling tool's TFRecord export"

# What records are made from.
_SOURCES: dict[FileKind | None, str] = {
    FileKind.IMAGE: "photo",
    FileKind.XML: "XML file",
    FileKind.JSON: "JSON file",
    FileKind.CSV: "CSV file",
    FileKind.YOLO_LABELS: "YOLO label file",
}
_CURES = {
    **dict.fromkeys((FileKind.ZIP, FileKind.TAR), "Unpack it"),
    FileKind.GZIP: "The library reads only plain records. Unpack it",
    FileKind.ZLIB: "The library reads only plain records. Write it again without compression",
}
_DROP = "; `autotune shrink --drop-bad` leaves these out"
_MESSAGES = {
    Kind.CHECKSUM: f"the record is corrupt: it fails its checksum. Copy or write the file again{_DROP}",
    Kind.NOT_AN_EXAMPLE: "the record is not a tf.train.Example. Write each with `example.SerializeToString()`",
    Kind.FEATURE_TYPE: "the feature `{subject}` {detail}. Mend the script that wrote the records",
    Kind.IMAGE: f"the image {{subject}}. Store it as a JPEG or PNG{_DROP}",
    Kind.RAGGED: f"the lists are ragged: `{{subject}}` {{detail}}. Write one value for each box{_DROP}",
    Kind.MASK_TYPE: "the masks are stored as {detail}, which is not what the reader's mask_type reads. Set `mask_type: {subject}` in that input reader",
    Kind.MASK: f"the masks {{subject}} {{detail}}. Store one PNG of the image's own size for each box, in `{ex.MASK}`{_DROP}",
    Kind.KEYPOINT_COUNT: "num_keypoints is {keypoints}, and `{subject}` has {detail}. Write that many keypoints for every box, with a visibility of 0 for those that it lacks, or mend num_keypoints",
    Kind.KEYPOINT_PIXELS: "a keypoint of box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height",
    Kind.NOT_FINITE: f"box {{box}} is not finite ({{detail}}), so its object would train as background. Look for a division by a size of zero{_DROP}",
    Kind.PIXEL_COORDINATES: "box {box} is in pixels ({detail}), where normalized coordinates from 0 to 1 are expected. Divide x by the image's width and y by its height",
    Kind.INVERTED: f"box {{box}} is inverted ({{detail}}), which stops the training. Swap its min and max{_DROP}",
    Kind.OUT_OF_RANGE: f"box {{box}} is out of range, far outside the image ({{detail}}). Check for a swapped width and height, and clip to between 0 and 1{_DROP}",
    Kind.UNKNOWN_TEXT: "the class text '{subject}' is not in the label map, so its boxes would train as background. Add it there, or spell both alike.{hint}",
    Kind.ID_OUT_OF_RANGE: "class id {subject} is outside 1 to num_classes ({num_classes}), so its boxes have no class. Number the classes from 1, and set num_classes to the highest id",
    Kind.OVERHANG: "box {box} is slightly out of range ({detail}). The trainer copes; clip to between 0 and 1 to be exact",
    Kind.ZERO_SIZE: "box {box} has zero size ({detail}). The trainer copes with that",
    Kind.TOO_MANY_BOXES: "there are {detail} boxes, and the reader's max_number_of_boxes cuts them off at {max_boxes}. Set `max_number_of_boxes: {most_boxes}` in that input reader",
    Kind.ID_DISAGREES: "the class '{subject}' has {detail}. The trainer goes by the label map; check that it is the one that the records were made with",
    Kind.UNLISTED_ID: "class id {subject} is not in the label map, so evaluation leaves it out. Add it there",
    Kind.MASK_SCALE: "the masks are of another size than the image {detail}. The trainer stretches them, but cannot crop them with it. Store them at the image's size",
    Kind.KEYPOINT_OUTSIDE: "a labelled keypoint of box {box} is far outside the image ({detail}). Check for a swapped width and height, or give it a visibility of 0",
    Kind.STATED_SIZE: "the image {detail}. If it was labelled with its EXIF rotation applied, its boxes are wrong, as the trainer ignores EXIF. Store it upright, with its true size",
}


def findings(scanned: Scan, expected: Expectations) -> Iterator[Finding]:
    yield from _of_files(scanned.file_faults)
    all_empty = len(scanned.empty_files) == scanned.summary.files
    if scanned.empty_files:
        more = len(scanned.empty_files) - 1
        yield Finding(
            Severity.ERROR if all_empty else Severity.WARNING,
            f"the file is empty: it has no records{f', and nor do {more} more' if more else ''}. "
            "Check that the script that wrote it found the images, and closed its writer",
            str(scanned.empty_files[0]),
        )
    for key in sorted(scanned.groups, key=lambda key: key[0].value):
        yield _of_group(key, scanned, expected)


def droppable(scanned: Scan, expected: Expectations) -> Iterator[Finding]:
    """The findings that leaving records out can cure. A wrong setting is no fault of theirs."""
    yield from (finding for finding in _of_files(scanned.file_faults) if finding.record)
    for key in scanned.groups:
        if key[0] is not Kind.MASK_TYPE:
            yield _of_group(key, scanned, expected)


def _of_files(faults: list[FileFault]) -> Iterator[Finding]:
    sources = [fault for fault in faults if fault.foreign in _SOURCES]
    if sources:
        kinds = Counter(_SOURCES[fault.foreign] for fault in sources)
        given = " and ".join(counted(count, noun) for noun, count in kinds.items())
        message = f"input_path names {given}, where the trainer reads TFRecord files. {HOW_RECORDS_ARE_MADE}"
        yield Finding(Severity.ERROR, message, str(sources[0].file))
    repeats: dict[str, list[FileFault]] = {}
    for fault in faults:
        if fault.foreign not in _SOURCES:
            repeats.setdefault(_of_file(fault), []).append(fault)
    for message, (first, *others) in repeats.items():
        if others:
            names = ", ".join(other.file.name for other in others[:3])
            etc = ", ..." if others[3:] else ""
            message += f" (Also in {counted(len(others), 'more file')}: {names}{etc})"
        yield Finding(Severity.ERROR, message, str(first.file), record=first.record)


def _of_file(fault: FileFault) -> str:
    if fault.foreign is None:
        return fault.message
    return mistaken_for(
        fault.foreign, "a TFRecord file", _CURES.get(fault.foreign, "Check the path")
    )


def _of_group(key: tuple[Kind, str], scanned: Scan, expected: Expectations) -> Finding:
    (kind, subject), group = key, scanned.groups[key]
    first = group.first[0]
    message = describe(first, expected, scanned.summary.by_boxes.highest)
    if 2 * scanned.unusable_records > scanned.summary.records:  # too little would be left
        message = message.removesuffix(_DROP)
    message += _repeats(
        group, "This or others not named are" if subject == OTHER_SUBJECTS else "Also"
    )
    coped = Severity.NOTE if kind is Kind.ZERO_SIZE else Severity.WARNING
    severity = Severity.ERROR if kind.refused else coped
    return Finding(severity, message, str(first.frame.file), record=first.frame.index)


def describe(
    occurrence: Occurrence, expected: Expectations, most_boxes: int = 0, cure: bool = True
) -> str:
    fault, hint = occurrence.fault, ""
    if fault.kind is Kind.UNKNOWN_TEXT and expected.label_map:
        hint = did_you_mean(fault.subject, (text.decode() for text in expected.label_map.ids))
    template = _MESSAGES[fault.kind] if cure else _MESSAGES[fault.kind].partition(". ")[0]
    message = template.format(**vars(fault), **vars(expected), hint=hint, most_boxes=most_boxes)
    return f"in {occurrence.image}, {message}" if occurrence.image else message


def _repeats(group: FaultGroup, opening: str) -> str:
    first, *others = group.first
    if not others:
        return ""
    places = [
        str(other.frame.index)
        + ("" if other.frame.file == first.frame.file else f" of {other.frame.file.name}")
        for other in others
    ]
    etc = ", ..." if group.records > len(group.first) else ""
    return f" ({opening} in {counted(group.records - 1, 'more record')}: {', '.join(places)}{etc})"
