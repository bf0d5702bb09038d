"""Read the recorded table."""

import json
from dataclasses import dataclass
from pathlib import Path

from studies.benchmarks.trainings import plan

TABLE = Path(__file__).with_name("table")


@dataclass(frozen=True)
class Row:
    """One recorded training. From the step at which it diverged, its APs count as 0."""

    run: plan.Run
    rung_aps: tuple[float, ...]  # on the validation split, at each of `plan.RUNG_FRACTIONS`
    validation_ap: float
    test_ap: float
    resampled_aps: tuple[tuple[float, ...], ...] = ()  # a bootstrap of each score of `curve`
    makes_boxes_tiny: bool = False  # compared with the checkpoint's own resolution

    @property
    def curve(self) -> tuple[float, ...]:
        """The validation AP at each rung, and at the last step."""
        return (*self.rung_aps, self.validation_ap)


def recorded_rows(table: Path = TABLE) -> list[Row]:
    """Return the planned runs that the table holds."""
    return [_row(run, run.path(table)) for run in plan.planned() if run.path(table).exists()]


def _row(run: plan.Run, path: Path) -> Row:
    figures = json.loads(path.read_bytes())
    rung_aps = [rung["ap"] for rung in figures["rungs"]]
    rung_aps += [0.0] * (len(plan.RUNG_FRACTIONS) - len(rung_aps))
    validation_ap, test_ap = (
        0.0 if figures["divergence"] else figures[split]["ap"] for split in ("validation", "test")
    )
    scores = [*figures["rungs"], *([] if figures["divergence"] else [figures["validation"]])]
    resampled = tuple(tuple(ap / 1000 for ap in score["resampled"]) for score in scores)
    return Row(run, tuple(rung_aps), validation_ap, test_ap, resampled, figures["makes_boxes_tiny"])
