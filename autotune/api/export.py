"""Provides `autotune.export_config`, which `autotune export` calls."""

from autotune.api.common import Log, PathLike, path_of, progress_of, read_value
from autotune.core.errors import InputError
from autotune.core.files import write_text
from autotune.core.spelling import option_name
from autotune.core.trial import Stage
from autotune.options import values
from autotune.report.words import trial_line
from autotune.store.run_folder import RunFolder
from autotune.study import reporting


def export_config(
    run_dir: PathLike,
    trial: int,
    *,
    out: PathLike | None = None,
    storage: str | None = None,
    log: Log = None,
) -> str:
    """Return the config of one trial of a search, and write it to `out` if that is given."""
    if out and path_of(out).exists():
        message = f"this file exists, and is not overwritten. Give {option_name('out')} a new file"
        raise InputError.of(message, out)
    address = read_value("storage", storage, values.address)
    exported, config = reporting.export(RunFolder(path_of(run_dir)), trial, address)
    progress = progress_of(log)
    progress.say(trial_line(exported))
    if exported.stage in (Stage.FIT, Stage.SPEED):
        progress.say(
            "warning: this trial only measured memory and speed, and its learning rate was lowered for that. Raise the learning rate before you train this config"
        )
    elif exported.stage is not Stage.CONFIRM:
        progress.say(
            "note: this trial was a short probe, and a full training needs more memory. `autotune train` watches its memory use"
        )
    if out:
        write_text(path_of(out), config)
    return config
