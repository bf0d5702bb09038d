"""Write trials.csv, which has one row for each trial, and other CSV files.

The columns are keys of a trial in result.json, and docs/commands.md explains them all. `stage` is
why the trial ran, `driver` numbers the autotune process that ran it, and `started_seconds` counts
from the search's start. `seconds_per_image` is the inference time on the worker's own hardware.
`latency_seconds` is set only if that hardware was one CPU thread and no GPU.
"""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.files import write_text
from autotune.core.trial import Trial
from autotune.store.formats import trial_json

_COLUMNS = (
    *("number", "stage", "outcome", "batch_size", "height", "width", "augmentations", "optimizer"),
    *("learning_rate", "epsilon", "decay", "ap", "ap50", "peak_host_bytes", "peak_gpu_bytes"),
    *("images_per_second", "steps", "startup_seconds", "train_seconds", "seed", "reason"),
    *("started_seconds", "planned_steps", "driver", "cores", "alone", "seconds_per_image"),
    *("first_step", "latency_seconds"),
)


def trials_table(trials: Sequence[Trial]) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the rows and the columns. A setting that is not in `_COLUMNS` is added at the end."""
    knobs = dict.fromkeys(name for trial in trials for name in trial.candidate.extra_knobs)
    rows = [trial_json(trial) | trial.candidate.extra_knobs for trial in trials]
    return rows, [*_COLUMNS, *knobs]


def write_table(trials: Sequence[Trial], path: Path) -> None:
    rows, columns = trials_table(trials)
    for row in rows:
        row["augmentations"] = " ".join(row["augmentations"])
    write_text(path, csv_text(rows, columns))


def csv_text(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """Round a float, and put a quote before text that a spreadsheet would run as a formula."""
    if isinstance(value, float):
        return f"{value:.6g}"
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
