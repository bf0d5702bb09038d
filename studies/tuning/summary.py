"""The arms side by side, from whichever parts have been run."""

import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from autotune.core.units import GIB
from studies.tuning import prediction
from studies.tuning.arms import ARMS

_COLUMNS = {
    "AP": ("ap", 1, 3),
    "AP50": ("ap50", 1, 3),
    "Minutes": ("seconds", 60, 1),
    "Peak (GiB)": ("peak_host_bytes", GIB, 2),
}


def _spread(values: Sequence[float], digits: int) -> str:
    """The median, with the lowest and the highest."""
    median, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{median} ({low} to {high})" if len(values) > 1 else median


def lines(out: Path) -> Iterator[str]:
    yield f"| Arm | Trainings | {' | '.join(_COLUMNS)} |"
    yield "|---" * (2 + len(_COLUMNS)) + "|"
    medians = {}
    for arm in ARMS:
        if trained := [json.loads(path.read_text()) for path in out.glob(f"train-{arm}-*.json")]:
            medians[arm] = statistics.median(training["ap"] for training in trained)
            cells = (
                _spread([training[key] / unit for training in trained], digits)
                for key, unit, digits in _COLUMNS.values()
            )
            yield f"| {arm} | {len(trained)} | {' | '.join(cells)} |"
    if medians.get("optuna") and "autotune" in medians:
        yield f"autotune's median AP is {medians['autotune'] / medians['optuna']:.2f} times Optuna's."
    yield json.dumps(prediction.correlation(out), indent=1)
