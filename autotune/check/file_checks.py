"""Find and read the files that a config names, and hold them against it and each other."""

import filecmp
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from autotune.check import checkpoint_rules, dataset_rules, keypoint_rules, path_rules, record_rules
from autotune.check.inspected import Inspection, Library, Reader, RemoteCopy
from autotune.core.errors import InputError
from autotune.core.finding import Finding, Severity
from autotune.core.progress import Progress
from autotune.data import example
from autotune.data.checkpoint import read_index
from autotune.data.faults import Expectations
from autotune.data.label_map import read_label_map
from autotune.data.scan import scan
from autotune.pipeline import family, paths
from autotune.pipeline.document import FieldPath
from autotune.pipeline.paths import EVAL_READERS, Input, Role

_PNG_MASKS = 2


def unreadable_by_library(path: Path, saved_as: str) -> Finding:
    message = f"the file is saved as {saved_as}, which the library cannot read. What autotune writes and runs is plain UTF-8"
    return Finding(Severity.NOTE, message, str(path))


class FileChecks:
    def __init__(
        self, result: Inspection, library: Library, folders: tuple[Path, ...], progress: Progress
    ) -> None:
        self._result = result
        self._config = result.config
        self._library = library
        self._folders = folders
        self._progress = progress
        self._copies: dict[Path, RemoteCopy] = {}

    def run(self, max_scan_seconds: float) -> None:
        result = self._result
        result.inputs = paths.inputs_of(self._config, self._folders)
        files = {found.field: self._locate(found) for found in result.inputs}
        for found in result.inputs:
            if found.role is Role.LABEL_MAP and files[found.field]:
                self._read_label_map(found.field[:-1], files[found.field][0])
            elif found.role is Role.CHECKPOINT and found.files:
                result.findings += checkpoint_rules.findings(self._config, found, result.generation)
            elif found.role is Role.CHECKPOINT and files[found.field]:
                saved = read_index(files[found.field][0], found.written)
                result.findings += checkpoint_rules.of_contents(
                    self._config, saved, result.generation
                )
        if (path := paths.keypoint_label_map(self._config)) and path[:-1] in result.label_maps:
            result.findings += keypoint_rules.findings(self._config, result.label_maps[path[:-1]])
        records = {
            reader: tuple(
                file
                for found in result.inputs
                if found.role is Role.RECORDS and found.field[: len(reader)] == reader
                for file in files[found.field]
            )
            for reader in paths.reader_paths(self._config)
        }
        total_bytes = sum(_bytes(held) for held in records.values())
        for reader, held in records.items():
            self._scan(reader, held, max_scan_seconds * max(_bytes(held), 1) / max(total_bytes, 1))
        result.findings += self._across_readers()
        result.findings += result.evaluation_gaps

    def _report(self, finding: Finding, about: FieldPath) -> None:
        first_evaluation = about[:2] == (*EVAL_READERS, 0)
        (self._result.evaluation_gaps if first_evaluation else self._result.findings).append(
            finding
        )

    def _locate(self, found: Input) -> tuple[Path, ...]:
        if not found.remote:
            if not found.files:
                self._report(path_rules.missing(self._config, found, self._folders), found.field)
            return found.files
        if self._library.fetch is None:
            message = f"{found.written} was not checked, as only the trainer reads remote files. Run `check` without --quick"
            self._result.findings.append(self._config.finding(Severity.NOTE, found.field, message))
            return ()
        try:
            copies = self._library.fetch(
                found.written + (".index" if found.role is Role.CHECKPOINT else "")
            )
            problem = "" if copies else "nothing is there"
        except OSError as error:
            copies, problem = [], str(error)
        if problem:
            message = f"the trainer cannot read {found.written}: {problem}. Check the path and your credentials, or copy the file here"
            self._report(self._config.finding(Severity.ERROR, found.field, message), found.field)
        self._copies |= {copy.local: copy for copy in copies}
        return tuple(copy.local for copy in copies)

    def _as_named(self, finding: Finding) -> Finding:
        """A finding in a local copy is about the remote file."""
        copy = self._copies.get(Path(finding.file or ""))
        return replace(finding, file=copy.remote) if copy else finding

    def _read_label_map(self, reader: FieldPath, file: Path) -> None:
        result = self._result
        try:
            known = next((m for m in result.label_maps.values() if m.path == file), None)
            label_map = result.label_maps[reader] = known or read_label_map(
                file, self._library.schema
            )
        except InputError as error:
            result.findings += map(self._as_named, error.findings)
            return
        result.findings += map(self._as_named, label_map.findings)
        if label_map.source.saved_as:
            result.findings.append(
                self._as_named(unreadable_by_library(file, label_map.source.saved_as))
            )

    def _scan(self, reader: FieldPath, files: tuple[Path, ...], max_seconds: float) -> None:
        config, settings = self._config, self._config.get(reader)
        training = reader[:1] != EVAL_READERS
        if not config.get((*reader, *paths.INPUT_PATH)):
            severity = Severity.ERROR if training else Severity.WARNING
            message = f'{reader[0]} names no records. Add `tf_record_input_reader {{ input_path: "..." }}`'
            self._report(config.finding(severity, reader, message), reader)
        if not files or getattr(settings, "input_type", 1) != 1:  # sequences of frames are not read
            return
        classes = family.model_field(config, "num_classes")
        relabelled = {"remap_labels", "drop_label_probabilistically"} & {
            *family.augmentation_names(config)
        }
        mask_kind = example.BYTES if settings.mask_type == _PNG_MASKS else example.FLOATS
        expected = Expectations(
            label_map=self._result.label_maps.get(reader),
            num_classes=config.get(classes) or None if classes and not relabelled else None,
            max_boxes=settings.max_number_of_boxes,
            masks=mask_kind if settings.load_instance_masks else None,
            keypoints=0
            if getattr(settings, "use_keypoint_label_map", False)
            else settings.num_keypoints,
            cuts_images=training
            and any("crop" in name or "pad" in name for name in family.augmentation_names(config)),
        )
        self._progress.stage(f"Reading the {'training' if training else 'evaluation'} records")
        partial = any(not self._copies[file].whole for file in files if file in self._copies)
        scanned = scan(files, expected, max_seconds, self._progress.advance, partial)
        self._result.readers.append(Reader(reader, files, expected, scanned))
        for finding in map(self._as_named, record_rules.findings(scanned, expected)):
            only_empty = len(scanned.empty_files) == len(files)
            self._report(finding, reader if only_empty else ())
        for finding in dataset_rules.findings(config, self._result.readers[-1]):
            self._report(finding, reader if finding.severity is Severity.ERROR else ())

    def _across_readers(self) -> Iterator[Finding]:
        config, result = self._config, self._result
        if not config.get(EVAL_READERS):
            result.evaluation_gaps.append(
                Finding(
                    Severity.WARNING,
                    "there is no eval_input_reader, so a training cannot be evaluated. Add one, or pass --eval-records",
                    config.file,
                )
            )
        elif not config.get((*EVAL_READERS, 0, *paths.LABEL_MAP)):
            result.evaluation_gaps.append(
                config.finding(
                    Severity.WARNING,
                    (*EVAL_READERS, 0),
                    "eval_input_reader has no label_map_path, which the library's evaluation needs. Add it",
                )
            )
        train, evaluation = result.train, result.evaluation
        if evaluation and not evaluation.scanned.summary.records:
            evaluation = None
        if train:
            yield from dataset_rules.untrained_classes(config, train, evaluation)
        yield from dataset_rules.capped_detections(config, result.readers)
        if train and evaluation and (shared := _first_shared(train.files, evaluation.files)):
            name = self._copies[shared].remote if shared in self._copies else shared.name
            result.evaluation_gaps.append(
                config.finding(
                    Severity.WARNING,
                    (*evaluation.path, *paths.INPUT_PATH),
                    f"evaluation reads the training records ({name}), so its scores flatter the model. Give eval_input_reader images of its own",
                )
            )
        elif (
            train
            and evaluation
            and (leak := dataset_rules.leaked_images(config, train, evaluation))
        ):
            finding, spoilt = leak
            self._report(finding, evaluation.path if spoilt else ())
        label_maps = [m for reader, m in result.label_maps.items() if reader[0] != "model"]
        if any(label_map.ids != label_maps[0].ids for label_map in label_maps):
            yield config.finding(
                Severity.WARNING,
                (*EVAL_READERS, 0, *paths.LABEL_MAP),
                "training and evaluation have label maps that differ, so classes may be scored as each other. Use one",
            )
        classes = family.model_field(config, "num_classes")
        if (
            classes
            and label_maps
            and 0 < config.get(classes) != (highest := label_maps[0].highest_id)
        ):
            lost = any(
                r.expected.num_classes
                and max(r.scanned.summary.boxes_per_class, default=0) > r.expected.num_classes
                for r in result.readers
            )
            severity = (
                Severity.ERROR if lost and highest > config.get(classes) else Severity.WARNING
            )
            yield config.finding(
                severity,
                classes,
                f"num_classes is {config.get(classes)}, and the label map's ids go up to {highest}. Set `num_classes: {highest}`",
            )


def _bytes(files: tuple[Path, ...]) -> int:
    return sum(file.stat().st_size for file in files)


def _first_shared(train: tuple[Path, ...], evaluation: tuple[Path, ...]) -> Path | None:
    """An evaluation file that is a training file, or a copy of one."""
    by_size = {file.stat().st_size: file for file in train}
    for file in evaluation:
        twin = by_size.get(size := file.stat().st_size)
        if size and twin and (file in train or filecmp.cmp(file, twin)):
            return file
    return None
