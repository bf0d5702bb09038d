"""Reads the files that a config names, and checks them against the config and each other."""

import filecmp
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from autotune.check import checkpoint_rules, dataset_rules, moved_paths, path_rules, record_rules
from autotune.check.inspected import Inspection, Library, Reader, RemoteCopy
from autotune.core.errors import InputError
from autotune.core.finding import Finding, FindingKind, Severity
from autotune.core.progress import Progress
from autotune.data import example
from autotune.data.checkpoint import read_index
from autotune.data.label_map import read_label_map
from autotune.data.record_problems import Expectations
from autotune.data.scan import scan
from autotune.pipeline import family, paths
from autotune.pipeline.document import FieldPath
from autotune.pipeline.encoding import Decoded
from autotune.pipeline.paths import EVAL_READER, EVAL_READERS, Input, Role

# Values of two enums in the Object Detection API's input_reader.proto.
_PNG_MASKS = 2
_SINGLE_IMAGES = 1


def encoding_note(path: Path, source: Decoded) -> Iterator[Finding]:
    """Yield a note if a text file is not saved as plain UTF-8."""
    if source.saved_as:
        message = f"the file is saved as {source.saved_as}, which the Object Detection API cannot read. autotune writes and runs a plain UTF-8 copy"
        yield Finding(Severity.NOTE, message, str(path))


@dataclass
class FileChecks:
    """Reads a config's files, and adds the label maps, readers and findings to `result`."""

    result: Inspection
    library: Library
    folders: tuple[Path, ...]  # where relative paths are looked for
    progress: Progress
    read_moved_files: bool  # For a missing path, read the local file that it probably means.
    _copies: dict[Path, RemoteCopy] = field(default_factory=dict)  # by their local paths

    def run(self, max_scan_seconds: float) -> None:
        """Check every file. `max_scan_seconds` is split among the readers by their files' sizes."""
        config, generation = self.result.config, self.result.generation
        records: dict[FieldPath, list[Path]] = {r: [] for r in paths.reader_paths(config)}
        for named in self._locate():
            if named.role is Role.RECORDS:
                records[named.reader] += named.files
            elif named.role is Role.LABEL_MAP:
                self._read_label_map(named.reader, named.files[0])
            elif named.remote:
                saved = read_index(named.files[0], named.written)
                self._add(checkpoint_rules.mismatches(config, saved, generation))
            else:
                self._add(checkpoint_rules.findings(config, named, generation))
        sizes = {r: max(sum(f.stat().st_size for f in files), 1) for r, files in records.items()}
        for reader, files in records.items():
            self._scan(reader, tuple(files), max_scan_seconds * sizes[reader] / sum(sizes.values()))
        self._check_validation_set()
        self._add(dataset_rules.compare_readers(self.result))

    def _add(self, findings: Iterable[Finding], unusable_reader: FieldPath = ()) -> None:
        """Add findings. If they make EVAL_READER unusable, mark them as NO_VALIDATION_SET."""
        for finding in findings:
            if copy := self._copies.get(Path(finding.file or "")):
                finding = replace(finding, file=copy.remote)
            if unusable_reader == EVAL_READER:
                finding = replace(finding, kind=FindingKind.NO_VALIDATION_SET)
            self.result.findings.append(finding)

    def _locate(self) -> list[Input]:
        """Report the paths that lead to no file, and return the inputs that have files to read."""
        config, inputs = self.result.config, self.result.inputs
        missing = [named for named in inputs if not named.files and not named.remote]
        moved = {named.field: moved_paths.find(config, named, self.folders) for named in missing}
        for named, finding in path_rules.missing_files(config, inputs, moved, self.folders):
            self._add([finding], named.reader)
        located = []
        for named in inputs:
            if named.remote:
                named = replace(named, files=self._fetch(named))
            elif self.read_moved_files:
                named = moved.get(named.field) or named
            if named.files:
                self._add(path_rules.matched_folders(config, named), named.reader)
                located.append(named)
        return located

    def _fetch(self, named: Input) -> tuple[Path, ...]:
        """Have the trainer copy the files at a remote path, and return the local copies."""
        if self.library.fetch is None:
            message = f"{named.written} was not checked, as only the trainer reads remote files. Run `check` without --quick"
            self._add([self.result.config.note(named.field, message)])
            return ()
        suffix = ".index" if named.role is Role.CHECKPOINT else ""
        try:
            copies, problem = self.library.fetch(named.resolved + suffix), "nothing is there"
        except OSError as error:
            copies, problem = [], str(error)
        if not copies:
            message = f"the trainer cannot read {named.written}: {problem}. Check the path and your credentials, or copy the file here"
            self._add([self.result.config.error(named.field, message)], named.reader)
        self._copies |= {copy.local: copy for copy in copies}
        return tuple(copy.local for copy in copies)

    def _read_label_map(self, reader: FieldPath, file: Path) -> None:
        label_maps = self.result.label_maps
        already_read = next((m for m in label_maps.values() if m.path == file), None)
        try:
            label_maps[reader] = already_read or read_label_map(file, self.library.schema)
        except InputError as error:
            self._add(error.findings)
        else:
            self._add(label_maps[reader].findings)
            self._add(encoding_note(file, label_maps[reader].source))

    def _scan(self, path: FieldPath, files: tuple[Path, ...], max_seconds: float) -> None:
        config, training = self.result.config, path[:1] != EVAL_READERS
        self._add(path_rules.reader_findings(config, path), path)
        if not files or getattr(config.get(path), "input_type", _SINGLE_IMAGES) != _SINGLE_IMAGES:
            return
        self.progress.stage(f"Reading the {'training' if training else 'evaluation'} records")
        expected = self._expectations(path, training)
        partial = any(not self._copies[file].whole for file in files if file in self._copies)
        scanned = scan(files, expected, max_seconds, self.progress.advance, partial)
        self.result.readers.append(reader := Reader(path, files, expected, scanned))
        all_empty = len(scanned.empty_files) == len(files)
        self._add(record_rules.findings(scanned, expected), path if all_empty else ())
        for finding in dataset_rules.findings(config, reader):
            self._add([finding], path if finding.severity is Severity.ERROR else ())

    def _expectations(self, reader: FieldPath, training: bool) -> Expectations:
        config = self.result.config
        settings = config.get(reader)
        augmentations = set(family.augmentation_names(config))
        changes_labels = augmentations & {"remap_labels", "drop_label_probabilistically"}
        classes = family.model_field(config, "num_classes")
        mask_kind = example.BYTES if settings.mask_type == _PNG_MASKS else example.FLOATS
        keypoints_vary = getattr(settings, "use_keypoint_label_map", False)
        return Expectations(
            label_map=self.result.label_maps.get(reader),
            num_classes=config.get(classes) or None if classes and not changes_labels else None,
            max_boxes=settings.max_number_of_boxes,
            masks=mask_kind if settings.load_instance_masks else None,
            keypoints=0 if keypoints_vary else settings.num_keypoints,
            cuts_images=training and any(family.is_crop(n) or "pad" in n for n in augmentations),
        )

    def _check_validation_set(self) -> None:
        """Check that there is a validation set, and that it is separate from the training set."""
        config, train, validation = self.result.config, self.result.train, self.result.evaluation
        if not config.get(EVAL_READERS):
            message = "there is no eval_input_reader, so a training cannot be evaluated. Add one, or pass --eval-records"
            self._add([config.warning(EVAL_READER, message)], EVAL_READER)
        elif not config.get((*EVAL_READER, *paths.LABEL_MAP)):
            message = "eval_input_reader has no label_map_path, which the evaluation needs. Add it"
            self._add([config.warning(EVAL_READER, message)], EVAL_READER)
        elif train and validation and (shared := _first_shared_file(train, validation)):
            name = self._copies[shared].remote if shared in self._copies else shared.name
            message = f"evaluation reads the training records ({name}), so its scores are too high. Give eval_input_reader its own images"
            self._add([config.warning(validation.records_field, message)], EVAL_READER)
        elif train and validation:
            self._add(dataset_rules.leaked_images(config, train, validation))


def _first_shared_file(train: Reader, validation: Reader) -> Path | None:
    """Return a validation file that is also a training file, or a copy of one."""
    if not validation.scanned.summary.records:
        return None
    train_by_size: dict[int, list[Path]] = {}
    for file in train.files:
        train_by_size.setdefault(file.stat().st_size, []).append(file)
    for file in validation.files:
        same_size = train_by_size.get(size := file.stat().st_size, [])
        # A shallow comparison would take files of one size and modification time for copies.
        copies = (other for other in same_size if filecmp.cmp(file, other, shallow=False))
        if size and (file in same_size or any(copies)):
            return file
    return None
