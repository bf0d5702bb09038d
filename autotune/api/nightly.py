"""Provides `autotune.nightly`, which `autotune nightly` calls."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

from autotune.api.common import Log, PathLike, path_of, progress_of, read_options
from autotune.api.export_model import read_format
from autotune.api.init import init
from autotune.api.search import tune
from autotune.api.train import train
from autotune.core.errors import AutotuneError
from autotune.core.files import scratch_folder
from autotune.core.progress import Progress
from autotune.core.result import Status
from autotune.core.trial import Outcome
from autotune.importer.folder import Skipped
from autotune.importer.project import STUDY
from autotune.inference.export_model import export_model
from autotune.inference.publish import publish
from autotune.inference.trained_model import model_request
from autotune.options import settings
from autotune.options.keywords import MemoryOptions, NightlyOptions
from autotune.options.study_file import read_study
from autotune.prepare import preflight
from autotune.store.run_folder import RunFolder
from autotune.study.winners_model import folder_to_train_in


@dataclass(frozen=True)
class Night:
    """The result of `nightly`."""

    outcome: Literal["published", "refused", "unconfirmed"]
    verdict: str  # the outcome and its reason, in words
    run: str  # the search's folder
    folder: str  # where the published model is kept
    skipped: list[Skipped]  # the files that `init` left out of the records
    export: str | None = None  # the path of the new model, whether or not it was published
    ap: float | None = None  # of the new model
    previous_ap: float | None = None  # of the model that was published before
    images: int | None = None  # how many validation images the two models were compared on


def nightly(
    photos: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    format: Literal["saved-model", "tflite"] = "tflite",
    quantize: Literal["float16", "int8"] | None = None,
    input_type: Literal["float32", "uint8"] | None = None,
    log: Log = None,
    **options: Unpack[NightlyOptions],
) -> Night:
    """Make records, tune, train and export. Update `out`/published if the model is no worse."""
    progress, given = progress_of(log), read_options(nightly, options, NightlyOptions)
    export_format = read_format(format, quantize, input_type)
    study = path_of(out).absolute() / STUDY
    python = given.python or (read_study(study).python if study.is_file() else None)
    project = init(photos, out, model=model, python=python, log=progress)
    for entry in project.skipped:
        progress.say(f"Left out {entry.path}: {entry.reason}")
    folder = study.with_name("published")
    chosen = settings.overridden(read_study(study), given)
    # Of the search's options, only these also apply to the training and the export.
    names = ("python", *MemoryOptions.__optional_keys__)
    machine: dict[str, Any] = {name: chosen.written.get(name) for name in names}
    # A model that cannot be exported is refused now, rather than after hours of training.
    with scratch_folder() as scratch:
        source = settings.source_of(Path(chosen.pipeline or project.config), chosen)
        trainer = preflight.trainer_for(source, progress)
        inspection = preflight.inspect_source(source, trainer, scratch, Progress(), 0)
        export_format.check(inspection.config, inspection.generation)
    run = tune(study=study, log=progress, **options)
    progress.job_ended()
    common = str(run.folder), str(folder), project.skipped
    if run.status != Status.CONFIRMED or not run.config:
        total = f"{math.ceil(chosen.budget / 60) + 20}m"  # on resuming, --budget is the new total
        resume = f"autotune search --resume --out {shlex.quote(str(run.folder))} --budget {total}"
        verdict = f"The search ended with the status `{run.status}`, so nothing was published. {run.verdict} If it needs more time, run `{resume}`."
        return Night("unconfirmed", verdict, *common)

    model_dir = folder_to_train_in(RunFolder(run.folder), run.details)
    if not (run.details.model and run.details.model.finished):
        training = train(run.config, model_dir, log=progress, **machine)
        if training.outcome != Outcome.OK:
            raise AutotuneError(
                f"the training in {model_dir} failed, so nothing was published: {training.reason}"
            )
    request = model_request(model_dir, settings.checked(machine))
    export = export_model(request, model_dir / "export", export_format, progress)
    decision = publish(request, Path(export.path), folder, progress)
    scores = decision.ap, decision.previous_ap, decision.images
    if decision.published:
        verdict = f"The new model is published in {folder}, because {decision.reason}."
        return Night("published", verdict, *common, export.path, *scores)
    verdict = f"The model in {folder} is kept, because {decision.reason}."
    return Night("refused", verdict, *common, export.path, *scores)
