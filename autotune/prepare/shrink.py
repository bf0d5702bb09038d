"""Implements `autotune shrink`: writes smaller copies of a config's records, and a config for them."""

import glob
from dataclasses import dataclass, field
from pathlib import Path

from autotune.check import record_rules
from autotune.check.inspected import Inspection, Reader
from autotune.core.errors import InputError
from autotune.core.files import remove_leftovers, replacing, scratch_folder, write_text
from autotune.core.finding import Finding, FindingKind, Severity, errors
from autotune.core.progress import Progress
from autotune.data import shrink, tfrecord
from autotune.data.images import DECODING_ERRORS
from autotune.data.record_problems import Examined, Kind, Problem, examine
from autotune.data.tfrecord import Frame
from autotune.pipeline import family, paths
from autotune.pipeline.document import Document, FieldPath
from autotune.pipeline.knobs import TRAIN_READER
from autotune.prepare import preflight
from autotune.prepare.preflight import Source

_AUGMENTATIONS_IN_PIXELS = {
    "random_pad_image",
    "random_absolute_pad_image",
    "random_patch_gaussian",
    "random_square_crop_by_scale",
    "random_downscale_to_target_pixels",
}


@dataclass(frozen=True)
class ShrinkRequest:
    """Holds the options of `shrink`. Images shrink to `scale` times the model's input size."""

    source: Source
    out: Path
    scale: float
    drop_bad: bool = False


@dataclass
class Shrunk:
    """Holds the result of `shrink`. `dropped` has a finding for each box or record left out."""

    config: str
    records: int = 0
    resized: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    dropped: list[Finding] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def shrink_records(request: ShrinkRequest, progress: Progress) -> Shrunk:
    """Write the smaller records and their config to `request.out`, and return what was done.

    The copies stay in a hidden folder until all are complete, so a killed run can be repeated.
    """
    out = Path(paths.storable(str(request.out.absolute())))
    remove_leftovers(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError.of("the output folder must be new or empty, so that nothing is lost", out)
    trainer = preflight.trainer_for(request.source, progress)
    with scratch_folder() as fetched:
        inspection = preflight.inspect_source(request.source, trainer, fetched, progress)
    result = Shrunk(str(out / "pipeline.config"), findings=_warnings(inspection, request))

    patterns: dict[FieldPath, str] = {}
    inputs = [i for i in inspection.inputs if i.role is paths.Role.RECORDS and i.files]
    with scratch_folder(out) as staging:
        for reader in inspection.readers:
            copier = _Copier(inspection.config, reader, request, result, progress)
            for number, named in enumerate(inputs):
                if named.reader != reader.path:
                    continue
                name = f"{'eval' if named.for_evaluation else 'train'}{number}"
                ending = f"-of-{len(named.files):05d}.record"
                progress.stage(f"Shrinking {named.written}")
                for index, file in enumerate(named.files):
                    copier.copy(file, staging / f"{name}-{index:05d}{ending}")
                shard = "?????" if len(named.files) > 1 else "00000"
                patterns[named.field] = f"{glob.escape(str(out))}/{name}-{shard}{ending}"
            copier.check_what_is_left()
            result.dropped += copier.dropped
        if result.dropped:
            write_text(staging / "dropped.txt", "".join(f"{item}\n" for item in result.dropped))
        config = preflight.runnable(inspection, out).replace(patterns)
        write_text(staging / "pipeline.config", config.text)
        # The config moves last, so that it never names records that are not there yet.
        for file in sorted(staging.iterdir(), key=lambda file: file.suffix == ".config"):
            file.rename(out / file.name)
    return result


def _warnings(inspection: Inspection, request: ShrinkRequest) -> list[Finding]:
    """Return the warnings and notes, or raise InputError if the records cannot be copied."""
    config = inspection.config
    for named in inspection.inputs:
        if named.remote and named.role is paths.Role.RECORDS:
            message = "shrink reads local records only. Copy them here, and pass --train-records and --eval-records"
            raise InputError([config.error(named.field, message)])
    droppable = [f for f in errors(inspection.findings) if f.kind is FindingKind.BAD_RECORD]
    findings = [f for f in inspection.findings if not (request.drop_bad and f in droppable)]
    if any(finding.stops_training for finding in findings):
        raise InputError(findings)
    if inspection.train is None:
        message = "shrink needs records that each hold one image, and train_input_reader has no such records"
        raise InputError([config.error(TRAIN_READER, message)])
    if family.size_of(config)[0] is None:
        message = "this config's resizer has no size, so the images are copied as they are"
        findings.append(Finding(Severity.WARNING, message))
    for name in _AUGMENTATIONS_IN_PIXELS.intersection(family.augmentation_names(config)):
        message = f"any sizes that {name} has in pixels refer to the stored images, which are now smaller. Scale those sizes down by the same factor"
        findings.append(Finding(Severity.WARNING, message))
    return [finding.as_warning() for finding in findings]


@dataclass
class _Copier:
    """Copies the record files of one reader, and adds what it did to the result."""

    config: Document
    reader: Reader
    request: ShrinkRequest
    result: Shrunk
    progress: Progress
    dropped: list[Finding] = field(default_factory=list)
    kept_records: int = 0
    kept_boxes: int = 0

    def check_what_is_left(self) -> None:
        """Warn if most records were dropped, and raise InputError if no box is left."""
        total, name = self.reader.scanned.summary.records, self.reader.path[0]
        if self.dropped and not self.kept_boxes:
            what = "box" if self.kept_records else "record"
            message = f"--drop-bad would leave out every {what} of {name}, so nothing was written. Fix the cause instead"
            causes = errors(record_rules.findings(self.reader.scanned, self.reader.expected))
            raise InputError([Finding(Severity.ERROR, message), *(causes or self.dropped[:1])])
        if 2 * self.kept_records < total:
            message = f"only {self.kept_records:,} of the {total:,} records of {name} are left. See dropped.txt, and fix the cause"
            self.result.findings.append(Finding(Severity.WARNING, message))

    def copy(self, source: Path, target: Path) -> None:
        size = source.stat().st_size
        with source.open("rb") as file, replacing(target, clean_folder=False) as copy:
            try:
                for location in tfrecord.frames(source, file):
                    if record := self._shrink(location, tfrecord.read(file, location)):
                        tfrecord.write(copy, record)
                        self.result.records += 1
                    self.progress.advance(location.offset, size)
            except tfrecord.FramingError as error:
                if not error.index:
                    raise InputError.of(str(error), source) from error
                self._drop(f"left out the file from this record on: {error}", source, error.index)
        self.result.bytes_before += size
        self.result.bytes_after += target.stat().st_size

    def _drop(self, message: str, file: Path, record: int) -> None:
        self.dropped.append(Finding(Severity.NOTE, message, str(file), record=record))

    def _shrink(self, location: Frame, record: bytes | None) -> bytes | None:
        """Return the record to write, or None if it must be left out."""
        expected = self.reader.expected
        found = examine(record, expected)
        resized = not found.unusable and self._resize(location, found)
        serious = [problem for problem in found.problems if problem.kind.is_error]
        for problem in serious:
            what = "the record" if found.unusable else f"box {problem.box}"
            cause = record_rules.describe(problem, found.image_name, expected, with_fix=False)
            self._drop(f"left out {what}: {cause}", location.file, location.index)
        if found.unusable:
            return None
        if bad_boxes := {problem.box for problem in serious if problem.box is not None}:
            shrink.drop_boxes(found.example, len(found.boxes), bad_boxes)
        self.kept_records += 1
        self.kept_boxes += len(found.boxes) - len(bad_boxes)
        self.result.resized += resized
        changed = bad_boxes or resized
        return bytes(found.example.SerializeToString(deterministic=True)) if changed else record

    def _resize(self, location: Frame, found: Examined) -> bool:
        """Resize the image in `found` if it is larger than needed. Return True if resized."""
        assert found.size  # A record whose image cannot be read is unusable.
        size = shrink.shrunk_size(found.size, self.config, self.request.scale)
        try:
            if size != found.size:
                shrink.resize(found.example, found.size, size)
        except DECODING_ERRORS as error:
            problem = Problem(Kind.IMAGE, subject=f"or a mask cannot be decoded ({error})")
            found.problems = [problem]
            if not self.request.drop_bad:
                text = record_rules.describe(problem, found.image_name, self.reader.expected)
                finding = Finding(Severity.ERROR, text, str(location.file), record=location.index)
                raise InputError([finding]) from error
        return size != found.size
