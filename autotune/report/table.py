"""trials.csv: one row for each trial."""

from collections.abc import Sequence
from pathlib import Path

import pandas

from autotune.core.files import write_text
from autotune.core.trial import Trial
from autotune.store.formats import trial_json

_WHOLE_NUMBERS = ("height", "width", "peak_host_bytes", "peak_gpu_bytes", "steps")
_COLUMNS = (
    *("number", "stage", "outcome", "batch_size", "height", "width", "augmentations", "optimizer"),
    *("learning_rate", "epsilon", "decay", "ap", "ap50", "peak_host_bytes", "peak_gpu_bytes"),
    *("images_per_second", "steps", "startup_seconds", "train_seconds", "seed", "reason"),
)


def write_table(trials: Sequence[Trial], path: Path) -> None:
    table = pandas.DataFrame([trial_json(trial) for trial in trials], columns=list(_COLUMNS))
    table["augmentations"] = table["augmentations"].map(" ".join)
    # A reason can quote a user's text, which a spreadsheet must not take for a formula.
    table["reason"] = table["reason"].astype("string").str.replace(r"^([=+@-])", r"'\1", regex=True)
    table = table.astype(dict.fromkeys(_WHOLE_NUMBERS, "Int64"))
    write_text(path, table.to_csv(index=False, float_format="%.6g", lineterminator="\n"))
